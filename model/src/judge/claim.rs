//! Judges the loader's exit status against what arrived.

use super::{Expectation, Judgement, Wanted};
use crate::finding::{Finding, FindingId};

/// From here up, a status means that a program could not be run or was killed.
const CRASHED: i32 = 126;

/// What a loader owes for its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Promise {
    /// It must load it.
    Loads,
    /// It never promised to load it, so a truthful refusal is right too.
    MayRefuse,
    /// It cannot be loaded whole, so exit 0 is a lie.
    MustRefuse,
}

/// What a loader said.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// Its exit status, or `None` if it did not end.
    pub status: Option<i32>,
    /// The same in words, as in `exited 1`.
    pub ending: String,
    /// What it owes.
    pub promise: Promise,
}

impl Claim {
    pub(super) fn judge(&self, wanted: &[Wanted], judgement: &mut Judgement) {
        let has_not_arrived = |finding: &Finding| {
            let is_of_this_load =
                |one: &Wanted| one.expectation == Expectation::Arrives && finding.image.as_ref() == Some(&one.name);
            matches!(finding.id, FindingId::Missing | FindingId::Stale | FindingId::Incomplete)
                && wanted.iter().any(is_of_this_load)
        };
        let is_one_missing = judgement.findings.iter().any(|one| one.id == FindingId::Missing && has_not_arrived(one));
        let ending = &self.ending;
        if self.status.is_some_and(|status| status >= CRASHED) && self.promise != Promise::Loads {
            judgement.doubts.push(format!("the loader {ending}, which is a crash and not a refusal"));
        }
        let blame = |id, what: &str| Some(Finding::new(id, format!("the loader {what}")));
        let verdict = match (self.status, self.promise) {
            (None, _) => blame(FindingId::Hung, ending),
            (Some(0), Promise::MustRefuse) => {
                blame(FindingId::FalseSuccess, "exited 0 for a load that cannot have worked")
            }
            (Some(0), _) if is_one_missing => blame(FindingId::FalseSuccess, "exited 0, but an image did not arrive"),
            (Some(0), _) | (_, Promise::MustRefuse) => None,
            _ if judgement.findings.is_empty() && judgement.doubts.is_empty() => {
                blame(FindingId::FalseFailure, &format!("{ending}, although every image arrived"))
            }
            (_, Promise::Loads) if !judgement.findings.is_empty() => {
                blame(FindingId::LoadFailed, &format!("{ending} on valid input"))
            }
            _ => None,
        };
        // A loader that owned up to a failure is not blamed again for each image that it did not bring.
        if self.status != Some(0) {
            judgement.findings.retain(|finding| !has_not_arrived(finding));
        }
        judgement.findings.extend(verdict);
    }
}
