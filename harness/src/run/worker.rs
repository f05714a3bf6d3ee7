//! Runs one cell in a process of its own, since testcontainers knows one runtime for each process.
//!
//! The worker prints an event on each line. The end of its standard input tells it to stop, so it also cleans up
//! after a parent that was killed.

use std::{fs, io::Write, os::unix::process::CommandExt, process::Stdio};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream::FuturesUnordered};
use loadproof_model::verdict::CheckRecord;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{Suite, own_images::OwnImages};
use crate::{
    cell::Cell,
    job::Job,
    report::{CellReport, CheckReport},
    run::signals::Signals,
    saboteur::Mode,
};

/// The variable that names the file with a worker's [`Orders`].
pub(crate) const ORDERS_VARIABLE: &str = "LOADPROOF_ORDERS";

/// Comes before each event, as a test program and a user's checks print other lines too.
const EVENT: &str = "loadproof-event ";

/// What a worker is to run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Orders {
    /// Checks by id, in the order in which to start them.
    pub(crate) tasks: Vec<(String, Mode)>,
    /// The text of each `--known-faults` file, which the parent has found valid.
    pub(crate) users_faults: Vec<String>,
    pub(crate) own_images: OwnImages,
}

/// What a worker tells.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Event {
    /// A long step has begun.
    StepStarted(String),
    /// More is known of the cell.
    CellDescribed(Box<CellReport>),
    /// The task with this index has its verdict.
    CheckFinished(usize, Box<CheckReport>, Box<CheckRecord>),
    /// Something could not be removed.
    CleanUpFailed(String),
}

/// Starts a worker and hands each of its events to `listen`. A signal stops it, and it still cleans up.
pub(crate) async fn supervise(
    suite: &Suite,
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
        .args(&suite.worker_arguments)
        .env(ORDERS_VARIABLE, &orders_file)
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
            line = lines.next_line() => {
                let Some(line) = line? else { break };
                let Some((_, event)) = line.split_once(EVENT) else { continue };
                listen(serde_json::from_str(event).with_context(|| format!("the cell's process said: {line}"))?);
            }
        }
        // It has read them by now, and nobody would remove them after a SIGKILL.
        drop(files.take_if(|_| go_on.is_some()));
    }
    let status = child.wait().await?;
    ensure!(status.success(), "the cell's process ended with {status}");
    Ok(())
}

/// The worker's side.
pub async fn work(suite: Suite) -> Result<()> {
    let (job, file) = (Job::of_this_process()?, std::env::var_os(ORDERS_VARIABLE).unwrap_or_default());
    let orders: Orders = serde_json::from_slice(&fs::read(file)?).context("cannot read the orders")?;
    let suite = orders.own_images.add_to(suite);
    let (expectations, cases) =
        (suite.expectations(&orders.users_faults)?, suite.cases(job.plan.provider.kind, job.plan.runtime.kind));
    let loader = suite.loader.map(|(_, loader)| loader);
    let mut cell = Cell::new(job, expectations, suite.scenarios, loader, |step| emit(&Event::StepStarted(step)))?;
    let find = |id: &String| cases.iter().find(|case| case.id() == *id).with_context(|| format!("no check {id}"));
    let chosen = orders.tasks.iter().map(|(id, _)| find(id)).collect::<Result<Vec<_>>>()?;
    cell.spread(&chosen).await;
    let describe = || emit(&Event::CellDescribed(Box::new(cell.report())));

    let mut running = FuturesUnordered::new();
    for (index, (case, (_, mode))) in chosen.into_iter().zip(&orders.tasks).enumerate() {
        let cell = &cell;
        running.push(async move { (index, cell.run(case, *mode).await) });
    }
    let all_checks = async move {
        while let Some((index, ran)) = running.next().await {
            describe();
            emit(&Event::CheckFinished(index, Box::new(ran.report), Box::new(ran.record)));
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
    Ok(())
}

/// The parent may be gone, and the clean-up must go on.
fn emit(event: &Event) {
    if let Ok(line) = serde_json::to_string(event) {
        let _ = writeln!(std::io::stdout(), "{EVENT}{line}");
    }
}
