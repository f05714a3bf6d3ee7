//! What became of each part that a run of the tests planned.

use std::{collections::BTreeMap, time::Instant};

use anyhow::Result;
use loadproof_cluster::progress;
use loadproof_model::exit::Exit;

use super::outcome::Outcome;

#[derive(Default)]
pub(super) struct Tally {
    /// Each with its name and its seconds.
    ran: Vec<(String, u64, Outcome)>,
    /// The names of those that could not run, by the reason.
    not_run: BTreeMap<String, Vec<String>>,
    /// The tests that need what only the contributor can give, each with that.
    pub skipped: Vec<String>,
}

impl Tally {
    /// An error means that the part could not run.
    pub(super) async fn run(&mut self, name: &str, part: impl Future<Output = Result<impl Into<Outcome>>>) {
        let started = Instant::now();
        match part.await {
            Ok(outcome) => self.ran.push((name.to_owned(), started.elapsed().as_secs(), outcome.into())),
            Err(error) => {
                progress::note(&format!("{name} cannot run: {error:#}"));
                let reason = format!("{error:#}").lines().next().unwrap_or_default().to_owned();
                self.not_run.entry(reason).or_default().push(name.to_owned());
            }
        }
    }

    pub(super) fn has_a_failure(&self) -> bool {
        self.ran.iter().any(|(.., outcome)| !outcome.passed)
    }

    pub(super) fn has_run(&self, start_of_name: &str) -> bool {
        self.ran.iter().any(|(name, ..)| name.starts_with(start_of_name))
    }

    /// The lines to print, and the exit code.
    pub(super) fn conclude(&self) -> (Vec<String>, Exit) {
        let mut lines = Vec::new();
        for (name, seconds, Outcome { passed, skipped, panics }) in &self.ran {
            lines.push(format!("{:6} {name} ({seconds} s)", if *passed { "ok" } else { "FAILED" }));
            lines.extend(panics.iter().map(|line| format!("         {line}")));
            lines.extend(skipped.iter().map(|why| format!("         skipped, not passed: {why}")));
        }
        lines.extend(self.skipped.iter().map(|why| format!("skipped, not passed: {why}")));
        let not_run = Vec::from_iter(self.not_run.iter().map(|(why, names)| format!("{} ({why})", names.join(", "))));
        lines.extend((!not_run.is_empty()).then(|| format!("Could not run {}.", not_run.join("; "))));
        let exit = match self.has_a_failure() {
            true => Exit::Failed,
            false if !not_run.is_empty() || self.ran.is_empty() => Exit::CouldNotTell,
            false => Exit::Success,
        };
        if exit == Exit::Success {
            lines.push(format!("All {} parts that were planned ran and passed.", self.ran.len()));
        }
        (lines, exit)
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::*;

    #[rstest::rstest]
    #[case(&[Some(true)], Exit::Success, "All 1 parts that were planned ran and passed.")]
    #[case(&[Some(true), None, None], Exit::CouldNotTell, "Could not run 1, 2 (a made-up reason).")]
    #[case(&[None, Some(false)], Exit::Failed, "Could not run 0 (a made-up reason).")]
    #[tokio::test]
    async fn a_part_that_did_not_run_is_no_pass(
        #[case] parts: &[Option<bool>],
        #[case] exit: Exit,
        #[case] last: &str,
    ) {
        let mut tally = Tally::default();
        for (index, part) in parts.iter().enumerate() {
            tally.run(&index.to_string(), async { part.context("a made-up reason") }).await;
        }
        let (lines, ending) = tally.conclude();
        assert_eq!((ending, &**lines.last().unwrap()), (exit, last));
    }
}
