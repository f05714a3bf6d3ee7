//! One run of `loadproof conformance` as a child, since a process can serve only one runtime and one set-up.

use std::{
    fs::{self, File},
    path::Path,
    process::Stdio,
};

use anyhow::{Context, Result};
use loadproof_cluster::command::Command;
use loadproof_model::exit::Exit;
use rustix::process::{Pid, Signal, kill_process};

use crate::{
    report::{REPORT_FILE, Report},
    run::signals::Signals,
    stored,
};

pub(super) enum Ending {
    Ran(Report),
    /// With the reason.
    NoReport(String),
    /// We got a signal, and the run has cleaned up.
    Stopped(Exit),
}

/// Runs that share their flags.
pub(super) struct Runs {
    command: Command,
    signals: Signals,
}

impl Runs {
    pub(super) fn new(flags: Vec<String>) -> Result<Self> {
        Ok(Self {
            command: Command::new(std::env::current_exe()?).arg("conformance").args(flags),
            signals: Signals::listen("stopping the run; a second signal does not wait for it")?,
        })
    }

    /// A run that prints as usual.
    pub(super) async fn run_aloud(&self, out: &Path) -> Result<Ending> {
        self.run(self.command.to_process().into(), out).await
    }

    /// A run with one more flag, whose output goes to `conformance.log` beside its report.
    pub(super) async fn run_quietly(&self, flag: &str, out: &Path) -> Result<Ending> {
        let path = out.join("conformance.log");
        let log = fs::create_dir_all(out).and_then(|()| File::create(&path));
        let log = log.with_context(|| format!("cannot create {}", path.display()))?;
        // Bad releases are expected here, and are no results of the workflow's own.
        let mut process = self.command.clone().arg(flag).without_env("GITHUB_ACTIONS").to_process();
        process.stdout(log.try_clone()?).stderr(log);
        Ok(match self.run(process.into(), out).await? {
            Ending::NoReport(ending) => {
                let log = fs::read_to_string(&path).unwrap_or_default();
                let error = log.lines().find_map(|line| line.strip_prefix("error: "));
                Ending::NoReport(format!("{} (see {})", error.unwrap_or(&ending), path.display()))
            }
            ending => ending,
        })
    }

    async fn run(&self, mut process: tokio::process::Command, out: &Path) -> Result<Ending> {
        let report = out.join(REPORT_FILE);
        if report.exists() {
            fs::remove_file(&report).with_context(|| format!("cannot remove the earlier {}", report.display()))?;
        }
        // In a group of its own it gets Ctrl-C once, from us. A second one would cut its clean-up short.
        process.arg("--out").arg(out).stdin(Stdio::null()).process_group(0);
        let mut child = process.spawn().context("cannot start loadproof")?;
        let ended = self.signals.unless(child.wait()).await;
        if let (None, Some(id)) = (ended, child.id().and_then(|id| Pid::from_raw(id.cast_signed()))) {
            let _ = kill_process(id, Signal::TERM);
        }
        let status = child.wait().await?;
        Ok(match (self.signals.received(), stored::report(&report)) {
            (Some(exit), _) => Ending::Stopped(exit),
            // A run that refuses its input leaves a blank report, and the reason in its output.
            (None, Ok(report)) if !report.cells.is_empty() || !report.errors.is_empty() => Ending::Ran(report),
            (None, _) => Ending::NoReport(format!("the run ended with {status}")),
        })
    }
}
