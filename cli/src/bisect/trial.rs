//! One run of `loadproof conformance` as a child, since a process can serve only one runtime and one set-up.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::Path,
    process::Stdio,
};

use anyhow::{Context, Result};
use loadproof_harness::{
    command::Command,
    report::{REPORT_FILE, Report},
};
use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{self, SignalKind};

pub(super) enum Ending {
    Ran(Report),
    /// With the reason.
    NoReport(String),
    /// We got this signal, and the run has cleaned up.
    Stopped(u8),
}

/// Runs that share their flags.
pub(super) struct Trials {
    command: Command,
    interrupt: unix::Signal,
    terminate: unix::Signal,
    hang_up: unix::Signal,
}

impl Trials {
    pub(super) fn new(flags: Vec<String>) -> Result<Self> {
        Ok(Self {
            command: Command::new(std::env::current_exe()?).arg("conformance").args(flags),
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
            hang_up: unix::signal(SignalKind::hangup())?,
        })
    }

    /// A run that prints as usual.
    pub(super) async fn run_aloud(&mut self, out: &Path) -> Result<Ending> {
        self.run(self.command.to_process(), out).await
    }

    /// A run with one more flag, whose output goes to `conformance.log` beside its report.
    pub(super) async fn run_quietly(&mut self, flag: &str, out: &Path) -> Result<Ending> {
        let path = out.join("conformance.log");
        let log = fs::create_dir_all(out).and_then(|()| File::create(&path));
        let log = log.with_context(|| format!("cannot create {}", path.display()))?;
        // Bad releases are expected here, and are no results of the workflow's own.
        let mut process = self.command.clone().arg(flag).without_env("GITHUB_ACTIONS").to_process();
        process.stdout(log.try_clone()?).stderr(log);
        Ok(match self.run(process, out).await? {
            Ending::NoReport(ending) => {
                let log = fs::read_to_string(&path).unwrap_or_default();
                let error = log.lines().find_map(|line| line.strip_prefix("error: "));
                Ending::NoReport(format!("{} (see {})", error.unwrap_or(&ending), path.display()))
            }
            ending => ending,
        })
    }

    async fn run(&mut self, mut process: std::process::Command, out: &Path) -> Result<Ending> {
        let report = out.join(REPORT_FILE);
        if report.exists() {
            fs::remove_file(&report).with_context(|| format!("cannot remove the earlier {}", report.display()))?;
        }
        // In a group of its own it gets Ctrl-C once, from us. A second one would cut its clean-up short.
        process.arg("--out").arg(out).stdin(Stdio::null()).process_group(0);
        let mut child = tokio::process::Command::from(process).spawn().context("cannot start loadproof")?;
        let mut stopped_by = None;
        let status = loop {
            let signal = tokio::select! {
                status = child.wait() => break status?,
                _ = self.interrupt.recv() => Signal::INT,
                _ = self.terminate.recv() => Signal::TERM,
                _ = self.hang_up.recv() => Signal::HUP,
            };
            stopped_by = u8::try_from(signal.as_raw()).ok();
            if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
                let _ = kill_process(pid, signal);
            }
        };
        Ok(match (stopped_by, Report::read(&report)) {
            (Some(signal), _) => Ending::Stopped(signal),
            // A run that refuses its input leaves a blank report, and the reason in its output.
            (None, Ok(report)) if !report.cells.is_empty() || !report.errors.is_empty() => Ending::Ran(report),
            (None, _) => Ending::NoReport(format!("the run ended with {status}")),
        })
    }
}
