//! A process that is known by its ID and its start time, so that a reused ID is never signalled.

use std::{
    fs,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Process {
    pub id: u32,
    /// In clock ticks since boot.
    started: u64,
}

impl Process {
    /// The process with this ID, unless it has ended.
    pub(super) fn find(id: u32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        // The name, in brackets, may hold anything. After it come the state and, 19 fields on, the start time.
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        fields.next().filter(|state| !matches!(*state, "Z" | "X"))?;
        Some(Self { id, started: fields.nth(18)?.parse().ok()? })
    }

    pub(super) fn is_alive(self) -> bool {
        Self::find(self.id) == Some(self)
    }

    /// Asks it to end, and kills it if it has not after `grace`.
    pub(super) async fn stop(self, grace: Duration) {
        self.end_with(Signal::TERM, grace).await;
        self.kill().await;
    }

    pub(super) async fn kill(self) {
        self.end_with(Signal::KILL, Duration::from_secs(5)).await;
    }

    async fn end_with(self, signal: Signal, patience: Duration) {
        if let Some(id) = Pid::from_raw(self.id.cast_signed()).filter(|_| self.is_alive()) {
            let _ = kill_process(id, signal);
        }
        let started = Instant::now();
        while self.is_alive() && started.elapsed() < patience {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_recorded_process_is_stopped() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let process = Process::find(child.id()).unwrap();
        Process { started: process.started + 1, ..process }.stop(Duration::ZERO).await;
        assert!(process.is_alive());
        process.stop(Duration::from_secs(5)).await;
        assert!(!process.is_alive() && !child.wait().unwrap().success());
    }
}
