//! `loadproof selftest`: runs the catalogue against saboteurs on live clusters, to prove that each check can fail.

mod score;

use anyhow::Result;
use futures::StreamExt;
use loadproof_cluster::progress;
use loadproof_model::{
    exit::Exit,
    finding::{FindingId, Witness},
    known_faults::KnownFaults,
};

use self::score::{Score, Tried};
use super::Suite;
use crate::{
    catalogue::{Case, selection},
    job::Job,
    report::{CellReport, terminal},
    run::{
        scope::Scope,
        signals::Signals,
        worker::{self, Event, Orders},
    },
    saboteur::{Mode, Saboteur},
    setup::{self, Choices, words::word},
};

/// Prove that every check can fail: run the catalogue against saboteurs on live clusters
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    scope: Scope,
    /// Switch a witness off, which must make the selftest fail
    #[arg(long, value_name = "WITNESS", value_parser = word::<Witness>())]
    without: Option<Witness>,
}

/// Gives the exit code.
pub async fn run(suite: &Suite, args: Args) -> Result<Exit> {
    args.scope.validate(suite)?;
    let (signals, out) = (Signals::listen_for_a_run()?, tempfile::tempdir()?);
    let mut settings = args.scope.settings(out.path())?;
    settings.without = args.without;
    let expectations = suite.expectations(&[])?;
    let sidecars = args.scope.needs(suite, &expectations);
    let Some(prepared) = signals.unless(setup::prepare(&args.choices, &sidecars)).await.transpose()? else {
        return Ok(signals.received().unwrap_or(Exit::CouldNotTell));
    };

    let (mut errors, mut scores, mut cells) = (Vec::new(), Vec::new(), prepared.cells());
    while let Some(cell) = signals.unless(cells.next()).await.flatten() {
        let Ok(plan) = cell.map_err(|error| errors.push(error)) else { continue };
        let (mut cases, _) = args.scope.choose(suite.cases(plan.provider.kind, plan.runtime.kind));
        selection::order(&mut cases, None);
        let job = Job { plan, settings: settings.clone() };
        let attempts = attempt_all(suite, &job, &cases, &expectations.known_faults, &signals, &mut errors).await;
        let score = Score::of(&cases, &attempts);
        progress::say(&format!("\n{score}"));
        scores.push(score);
    }
    drop(cells);
    prepared.release().await;
    errors.iter().for_each(|error| progress::note(&setup::shown(&format!("error: {error}"))));
    Ok(signals.received().unwrap_or_else(|| Score::exit(&scores, &errors)))
}

/// Runs each check of one cell in each of its modes, and prints the attempts as they end.
async fn attempt_all(
    suite: &Suite,
    job: &Job,
    cases: &[Case],
    faults: &KnownFaults,
    signals: &Signals,
    errors: &mut Vec<String>,
) -> Vec<Tried> {
    let (mut cell, mut attempts, mut _step) = (job.blank_report(), Vec::new(), None);
    let tasks: Vec<(String, Mode)> =
        cases.iter().flat_map(|case| modes(case, &cell, faults).into_iter().map(|mode| (case.id(), mode))).collect();
    let listen = |event: Event| match event {
        Event::StepStarted(what) => _step = Some(progress::step(what)),
        Event::CellDescribed(described) => cell = *described,
        Event::CleanUpFailed(trouble) => errors.push(trouble),
        Event::CheckFinished(index, report, _) => {
            if attempts.is_empty() {
                progress::say(&format!("\n{}", terminal::heading(&cell)));
            }
            let attempt = Tried { mode: tasks[index].1, report: *report };
            progress::say(&loadproof_model::text::inert(&attempt.line()));
            attempts.push(attempt);
        }
    };
    let ran =
        worker::supervise(suite, job, &Orders { tasks: tasks.clone(), ..Orders::default() }, signals, listen).await;
    errors.extend(ran.err().map(|error| format!("{}: {error:#}", job.plan.name())));
    attempts
}

/// Each way in which a check is to be seen failing.
fn modes(case: &Case, cell: &CellReport, faults: &KnownFaults) -> Vec<Mode> {
    if case.check.is_provoked() {
        return vec![Mode::Honest, Mode::WithoutCause];
    }
    let mut modes: Vec<Mode> = case.check.saboteurs.iter().copied().map(Mode::Sabotaged).collect();
    // A known fault may mask the check's own saboteurs. The check must then see that fault, and something worse.
    if let Some(fault) = faults.may_expect(cell, &case.id()).first() {
        let worse = if fault.findings.contains(&FindingId::Hung) { Saboteur::DoNothing } else { Saboteur::Hang };
        modes.insert(0, Mode::Honest);
        modes.extend(Some(Mode::Sabotaged(worse)).filter(|mode| !modes.contains(mode)));
    }
    modes
}
