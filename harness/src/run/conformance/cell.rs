//! Runs one cell's rounds, and prints each verdict as it comes.

use std::collections::BTreeMap;

use loadproof_cluster::progress;
use loadproof_model::verdict::{CheckRecord, rounds, strikes};

use super::{
    Args,
    display::{Display, relative},
};
use crate::{
    catalogue::selection,
    cell::Expectations,
    job::Job,
    report::{self, CellReport, CheckReport, Report, terminal},
    run::{
        Suite,
        signals::Signals,
        worker::{self, Event, Orders},
    },
    saboteur::Mode,
};

/// Adds the cell to the report. Gives whether every check got its verdict in every round.
pub(super) async fn run(
    args: &Args,
    job: &Job,
    (suite, expectations, orders): (&Suite, &Expectations, &Orders),
    signals: &Signals,
    report: &mut Report,
) -> bool {
    let all = suite.cases(job.plan.provider.kind, job.plan.runtime.kind);
    let mut scenario_sizes: BTreeMap<String, usize> = BTreeMap::new();
    all.iter().for_each(|case| *scenario_sizes.entry(case.scenario.to_owned()).or_default() += 1);
    let mut cell = job.blank_report();
    let (chosen, left_out) = args.scope.choose(all.clone());
    let cases = selection::with_controls(&chosen, all, &expectations.in_cell(&cell));
    let left_out = left_out.iter().filter(|left| cases.iter().all(|case| case.id() != left.id())).count();

    let mut results: BTreeMap<String, Vec<CheckReport>> = BTreeMap::new();
    for round in (0..args.repeat.get()).take_while(|_| signals.received().is_none()) {
        let mut ordered = cases.clone();
        selection::order(&mut ordered, args.shuffle.map(|seed| seed.wrapping_add(round as u64)));
        let tasks = ordered.iter().map(|case| (case.id(), Mode::Honest)).collect();
        let orders = Orders { tasks, ..orders.clone() };
        // A later round must not overwrite the evidence of an earlier one.
        let subfolder = (round > 0).then(|| format!("round-{}", round + 1));
        let (out, mut job) = (&job.settings.out, job.clone());
        job.settings.out.extend(&subfolder);

        let mut display = Display::new(args, &cell, &ordered, out);
        let earlier = cell.clone();
        let mut records: Vec<CheckRecord> = Vec::new();
        let listen = |event: Event| match event {
            Event::StepStarted(what) => display.step(what),
            Event::CellDescribed(described) => cell = merge(&earlier, *described),
            Event::CleanUpFailed(trouble) => report.errors.push(trouble),
            Event::CheckFinished(_, mut check, record) => {
                records.push(*record);
                if let Some(subfolder) = &subfolder {
                    check
                        .reproducer
                        .iter_mut()
                        .chain(&mut check.evidence)
                        .for_each(|file| *file = format!("{subfolder}/{file}"));
                }
                display.check(&cell, &check);
                results.entry(check.id()).or_default().push(*check);
            }
        };
        if let Err(error) = worker::supervise(suite, &job, &orders, signals, listen).await {
            report.errors.push(format!("{}: {error:#}", cell.name()));
        }
        display.finish(&cell);
        if let Err(error) = report::write_records(&cell, records, &job.settings.out) {
            report.errors.push(format!("{error:#}"));
        }
    }

    let is_whole =
        cases.iter().all(|case| results.get(&case.id()).is_some_and(|rounds| rounds.len() == args.repeat.get()));
    let mut checks: Vec<CheckReport> =
        cases.iter().filter_map(|case| rounds::fold(results.remove(&case.id())?)).collect();
    let too_often = strikes::bound(&mut checks);
    checks
        .iter()
        .filter(|check| check.flaky || too_often.contains(&check.id()))
        .for_each(|check| progress::say(&terminal::check(check, &relative(&job.settings.out))));
    report.cells.push(CellReport { checks, left_out, scenario_sizes, ..cell });
    is_whole
}

fn merge(earlier_rounds: &CellReport, this_round: CellReport) -> CellReport {
    let spans = [earlier_rounds.spans.clone(), this_round.spans.clone()].concat();
    CellReport { spans, keeper: earlier_rounds.keeper && this_round.keeper, ..this_round }
}
