//! Runs one cell in a process of its own, since testcontainers knows one runtime for each process.
//!
//! The worker prints an event on each line. The end of its standard input tells it to stop, so it also cleans up
//! after a parent that was killed.

use std::{fs, io::Write, os::unix::process::CommandExt, path::Path, process::Stdio};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream::FuturesUnordered};
use loadproof_harness::{
    cell::{Cell, Job, Mode},
    exit::Exit,
    known_faults::KnownFaults,
    report::{CellReport, CheckReport},
};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::signals::Signals;

/// The hidden subcommand that calls [`work`].
pub(crate) const SUBCOMMAND: &str = "__cell";

/// What a worker is to run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Orders {
    /// Checks by id, in the order in which to start them.
    pub(crate) tasks: Vec<(String, Mode)>,
    /// The text of each `--known-faults` file, which the parent has found valid.
    pub(crate) users_faults: Vec<String>,
}

/// What a worker tells.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Event {
    /// A long step has begun.
    StepStarted(String),
    /// More is known of the cell.
    CellDescribed(Box<CellReport>),
    /// The task with this index has its verdict.
    CheckFinished(usize, Box<CheckReport>),
    /// Something could not be removed.
    CleanUpFailed(String),
}

/// Starts a worker and hands each of its events to `listen`. A signal stops it, and it still cleans up.
pub(crate) async fn supervise(
    job: &Job,
    orders: &Orders,
    signals: &Signals,
    mut listen: impl FnMut(Event),
) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let orders_file = folder.path().join("orders.json");
    fs::write(&orders_file, serde_json::to_vec(orders)?)?;
    let mut process = job
        .command(&job.settings.keeper_program, &folder.path().join("job.json"))?
        .arg(SUBCOMMAND)
        .arg(&orders_file)
        .to_process();
    // Its own process group, so that Ctrl-C reaches it only through us.
    process.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = tokio::process::Command::from(process).spawn().context("cannot start the cell's process")?;

    let mut go_on = child.stdin.take();
    let mut lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
    let mut files = Some(folder);
    loop {
        tokio::select! {
            _ = signals.arrival(), if go_on.is_some() => go_on = None,
            line = lines.next_line() => match line? {
                Some(line) => listen(serde_json::from_str(&line).with_context(|| format!("the cell's process said: {line}"))?),
                None => break,
            },
        }
        // It has read them by now, and nobody would remove them after a SIGKILL.
        drop(files.take_if(|_| go_on.is_some()));
    }
    let status = child.wait().await?;
    ensure!(status.success(), "the cell's process ended with {status}");
    Ok(())
}

/// The worker's side.
pub(crate) async fn work(orders: &Path) -> Result<Exit> {
    let (job, orders): (Job, Orders) = (Job::of_this_process()?, serde_json::from_slice(&fs::read(orders)?)?);
    let mut expectations = loadproof_scenarios::expectations()?;
    for text in &orders.users_faults {
        expectations.users_faults.extend(KnownFaults::parse(
            text,
            "--known-faults",
            &loadproof_scenarios::check_ids(),
        )?);
    }
    let cases = loadproof_scenarios::cases(job.plan.provider.kind, job.plan.runtime.kind);
    let cell = Cell::new(job, expectations, |step| emit(&Event::StepStarted(step)))?;
    let describe = || emit(&Event::CellDescribed(Box::new(cell.report())));

    let mut running = FuturesUnordered::new();
    for (index, (id, mode)) in orders.tasks.iter().enumerate() {
        let (case, cell) =
            (cases.iter().find(|case| case.id() == *id).with_context(|| format!("no check {id}"))?, &cell);
        running.push(async move { (index, cell.run(case, *mode).await.report) });
    }
    let all_checks = async move {
        while let Some((index, report)) = running.next().await {
            describe();
            emit(&Event::CheckFinished(index, Box::new(report)));
        }
    };
    // A thread of its own: tokio would wait for the read when it shuts down, even after a panic.
    let (input_is_open, input_closed) = tokio::sync::oneshot::channel::<()>();
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        drop(input_is_open);
    });
    tokio::select! {
        () = all_checks => {}
        _ = input_closed => {}
    }
    cell.close().await.into_iter().for_each(|trouble| emit(&Event::CleanUpFailed(trouble)));
    describe();
    Ok(Exit::Success)
}

/// The parent may be gone, and the clean-up must go on.
fn emit(event: &Event) {
    if let Ok(line) = serde_json::to_string(event) {
        let _ = writeln!(std::io::stdout(), "{line}");
    }
}
