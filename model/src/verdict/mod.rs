//! From what a check recorded to its verdict, by one rule: an excuse needs evidence, from this very run, that a broken
//! loader could not give.

mod attempt;
mod listing;
mod race;
mod record;
pub mod rounds;
pub mod strikes;
#[cfg(test)]
mod tests;

pub(crate) use attempt::reconsider;
pub use listing::NOT_ASKED_FOR;
pub use record::{Attempt, CellRecord, CheckRecord, Ending, LoadRecord};

use crate::{
    known_faults::{KnownFault, KnownFaults},
    report::{CellReport, CheckReport, FaultDetails, Verdict},
    text,
};

/// A race that strikes one check in fifty strikes some check of a hundred twice in a row in one run of 25.
pub(crate) const MOST_ATTEMPTS: usize = 3;

/// Begins the note in which a report keeps a user's entry.
pub(crate) const OWN_ENTRY: &str = "--known-faults lists ";

/// What a cell's checks are held to.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    /// The cell. Its checks are not read.
    pub cell: &'a CellReport,
    /// The faults that we ship, whose wrong listings have snapshots.
    pub built_in: &'a KnownFaults,
    /// The faults of `--known-faults`.
    pub users: &'a KnownFaults,
    /// The body of a snapshot, by scenario and name.
    pub snapshot: fn(&str, &str) -> Option<&'static str>,
}

/// How a known fault's control ended in the same cell and run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// It passed, if only after a race's strike.
    Passed,
    /// It failed, was skipped or did not run.
    NotPassed,
    /// It ended in an error.
    CouldNotTell,
}

/// Answers for the ids that [`Rules::controls`] gives.
pub type Controls<'a> = &'a dyn Fn(&str) -> Control;

/// A check's verdict.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    /// The verdict and all that goes with it.
    pub report: CheckReport,
    /// The name of the snapshot that its listing was compared with, if it was.
    pub snapshot: Option<String>,
}

/// The verdict of a check.
pub fn decide(record: &CheckRecord, rules: &Rules, control: Controls) -> Decision {
    let mut struck = Vec::new();
    for (index, attempt) in record.attempts.iter().enumerate() {
        match race::strike(record, attempt, index + 1, rules) {
            Some(strike) => struck.push(strike),
            None => return race::after(struck, attempt::decide(record, attempt, rules, control), rules),
        }
    }
    race::unconfirmed(record, struck, rules)
}

/// The verdicts of all checks of one run of a cell, each beside its controls and under the bound on strikes.
pub fn decide_all(records: &[CheckRecord], rules: &Rules) -> Vec<CheckReport> {
    let control = |id: &str| Control::of(records.iter().find(|record| record.id() == id), rules);
    let mut checks: Vec<CheckReport> = records.iter().map(|record| decide(record, rules, &control).report).collect();
    strikes::bound(&mut checks);
    checks
}

/// Whether a race may have struck the last attempt, so that only another can tell.
pub fn wants_another_attempt(record: &CheckRecord, rules: &Rules) -> bool {
    let number = record.attempts.len();
    number < MOST_ATTEMPTS
        && record.attempts.last().is_none_or(|last| race::strike(record, last, number, rules).is_some())
}

/// What a user's entry says of this check, so that the report can be read without the list.
pub(crate) fn own_entry(id: &str, cell: &CellReport, check: &CheckReport) -> String {
    let ids = check.unstruck_ids();
    let findings = if ids.is_empty() { "a race".to_owned() } else { text::joined(ids) };
    format!("{OWN_ENTRY}{id} for {} with {} on {} ({findings})", check.id(), cell.provider, cell.runtime)
}

impl Control {
    /// How this check counts as a control. Whether it passed does not depend on a control of its own.
    pub fn of(record: Option<&CheckRecord>, rules: &Rules) -> Self {
        match record.map(|record| decide(record, rules, &|_| Self::Passed).report.settled().0) {
            Some(Verdict::Pass) => Self::Passed,
            Some(Verdict::Error) => Self::CouldNotTell,
            Some(Verdict::Fail | Verdict::Skip) | None => Self::NotPassed,
        }
    }
}

impl<'a> Rules<'a> {
    /// The checks whose results this one's verdict may depend on.
    pub fn controls(&self, check_id: &str) -> Vec<&'a str> {
        let faults = [self.built_in, self.users].map(|list| list.may_expect(self.cell, check_id)).concat();
        faults.into_iter().filter_map(|fault| fault.control.as_deref()).collect()
    }

    /// The entries that can excuse this check: ours, then those of the user's that do more than amend one of ours.
    fn expected(&self, check_id: &str) -> [Vec<&'a KnownFault>; 2] {
        let [built_in, mut users] = [self.built_in, self.users].map(|list| list.expected(self.cell, check_id));
        users.retain(|own| !built_in.iter().any(|ours| ours.id == own.id && own.findings.is_subset(&ours.findings)));
        [built_in, users]
    }

    /// Marks a check as this fault, with what the user's last entry of that id says.
    fn excuse(&self, check: &mut CheckReport, fault: &KnownFault) {
        let amendments = self.users.expected(self.cell, &check.id());
        let own = amendments.into_iter().rfind(|own| own.id == fault.id).unwrap_or(fault);
        let or_ours = |own: &str, ours: &str| if own.is_empty() { ours } else { own }.to_owned();
        let note = own_entry(&fault.id, self.cell, check);
        if self.users.iter().any(|own| std::ptr::eq(own, fault)) && !check.notes.contains(&note) {
            check.notes.push(note);
        }
        check.known_fault = Some(fault.id.clone());
        check.known_fault_details = Some(FaultDetails {
            summary: or_ours(&own.summary, &fault.summary),
            link: own.link.clone().or(fault.link.clone()),
            avoid: or_ours(&own.avoid, &fault.avoid),
            expires: own.expires.or(fault.expires).map(|date| date.to_string()),
        });
    }
}
