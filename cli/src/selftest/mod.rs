//! `loadproof selftest`: runs the catalogue against saboteurs on live clusters, to prove that each check can fail.

mod score;

use anyhow::Result;
use loadproof_harness::{
    catalogue::Case,
    cell::{Job, Mode},
    exit::Exit,
    finding::Witness,
    known_faults::{KnownFault, KnownFaults},
    progress,
    report::{CellReport, terminal},
    selection,
};

use self::score::{Attempt, Score};
use crate::{
    scope::Scope,
    setup::{self, Choices},
    signals::Signals,
    words::word,
    worker::{self, Event, Orders},
};

/// The second round repeats only the attempts in which a known race lost the image.
const MOST_ROUNDS: usize = 2;

/// Prove that every check can fail: run the catalogue against saboteurs on live clusters
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    scope: Scope,
    /// Switch a witness off, which must make the selftest fail
    #[arg(long, value_name = "WITNESS", value_parser = word::<Witness>())]
    without: Option<Witness>,
}

pub(crate) async fn run(args: Args) -> Result<Exit> {
    args.scope.validate()?;
    let (signals, out) = (Signals::listen_for_a_run()?, tempfile::tempdir()?);
    let mut settings = args.scope.settings(out.path())?;
    settings.without = args.without;
    let faults = loadproof_scenarios::expectations()?.known_faults;
    let Some(prepared) = signals.unless(setup::prepare(&args.choices, args.scope.needs())).await.transpose()? else {
        return Ok(signals.received().unwrap_or(Exit::CouldNotTell));
    };

    let mut errors = prepared.errors.clone();
    let mut scores = Vec::new();
    for plan in prepared.cells.iter().take_while(|_| signals.received().is_none()) {
        let (mut cases, _) = args.scope.choose(loadproof_scenarios::cases(plan.provider.kind, plan.runtime.kind));
        selection::order(&mut cases, None);
        let job = Job { plan: plan.clone(), settings: settings.clone() };
        let attempts = attempt_all(&job, &cases, &faults, &signals, &mut errors).await;
        let score = Score::of(&cases, &attempts);
        progress::say(&format!("\n{score}"));
        scores.push(score);
    }
    prepared.release().await;
    errors.iter().for_each(|error| progress::note(&setup::shown(&format!("error: {error}"))));
    Ok(signals.received().unwrap_or_else(|| Score::exit(&scores, errors.is_empty())))
}

/// Runs each check of one cell in each of its modes, and prints the attempts as they end.
async fn attempt_all(
    job: &Job,
    cases: &[Case],
    faults: &KnownFaults,
    signals: &Signals,
    errors: &mut Vec<String>,
) -> Vec<Attempt> {
    let (mut cell, mut attempts, mut _step) = (job.blank_report(), Vec::new(), None);
    let mut tasks: Vec<(String, Mode)> =
        cases.iter().flat_map(|case| modes(case, &cell, faults).into_iter().map(|mode| (case.id(), mode))).collect();
    for _ in 0..MOST_ROUNDS {
        if tasks.is_empty() || signals.received().is_some() {
            break;
        }
        let earlier = attempts.len();
        let listen = |event: Event| match event {
            Event::StepStarted(what) => _step = Some(progress::step(what)),
            Event::CellDescribed(described) => cell = *described,
            Event::CleanUpFailed(trouble) => errors.push(trouble),
            Event::CheckFinished(index, report) => {
                if attempts.is_empty() {
                    progress::say(&format!("\n{}", terminal::heading(&cell)));
                }
                let attempt = Attempt::new(tasks[index].1, *report, &cell, faults);
                progress::say(&terminal::inert(&attempt.line()));
                attempts.push(attempt);
            }
        };
        let ran = worker::supervise(job, &Orders { tasks: tasks.clone(), ..Orders::default() }, signals, listen).await;
        errors.extend(ran.err().map(|error| format!("{}: {error:#}", job.plan.name())));
        tasks = attempts[earlier..].iter().filter_map(Attempt::task_to_repeat).collect();
    }
    attempts
}

/// Each way in which a check is to be seen failing.
fn modes(case: &Case, cell: &CellReport, faults: &KnownFaults) -> Vec<Mode> {
    if case.check.is_provoked() {
        return vec![Mode::Honest, Mode::WithoutCause];
    }
    // Where a fault holds also depends on the nodes' containerd, which is not known before the boot.
    let may_hold = |fault: &KnownFault| {
        let mut fault = fault.clone();
        fault.containerd = None;
        fault.holds_in(cell)
    };
    let may_have_a_fault = faults.iter().any(|fault| fault.checks.contains(&case.id()) && may_hold(fault));
    may_have_a_fault
        .then_some(Mode::Honest)
        .into_iter()
        .chain(case.check.saboteurs.iter().copied().map(Mode::Sabotaged))
        .collect()
}
