//! What `inspect` and `verify` conclude.

use loadproof_model::{exit::Exit, finding::Finding, judge::Judgement};
use serde::Serialize;

/// What is wrong, what may be, and what we could not check.
#[derive(Debug, Default, Serialize)]
pub struct Answer {
    /// What is wrong.
    pub findings: Vec<Finding>,
    /// What may go wrong.
    pub warnings: Vec<String>,
    /// What we could not check.
    pub doubts: Vec<String>,
}

impl Answer {
    pub(crate) fn add(&mut self, judgement: Judgement) {
        self.findings.extend(judgement.findings);
        self.doubts.extend(judgement.doubts);
    }

    /// Success only with no finding and no doubt.
    pub fn exit(&self) -> Exit {
        exit(&self.findings, &self.doubts)
    }
}

/// The value, or else one more of these doubts or warnings.
pub(crate) fn or_tell<T>(outcome: anyhow::Result<T>, lines: &mut Vec<String>) -> Option<T> {
    outcome.map_err(|error| lines.push(format!("{error:#}"))).ok()
}

/// A fault outranks a doubt, and a doubt is never a success.
pub(crate) fn exit<T>(faults: &[T], doubts: &[String]) -> Exit {
    match (faults, doubts) {
        ([], []) => Exit::Success,
        ([], _) => Exit::CouldNotTell,
        _ => Exit::Failed,
    }
}
