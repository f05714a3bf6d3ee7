//! What a cell's checks are held to, and what comes of one.

use loadproof_model::{
    finding::FindingId,
    known_faults::KnownFaults,
    verdict::{CheckRecord, Rules},
};

use crate::{
    catalogue::Case,
    report::{CellReport, CheckReport},
};

/// What checks are compared with.
pub struct Expectations {
    /// The faults that we ship, whose wrong listings have snapshots.
    pub known_faults: KnownFaults,
    /// The faults of `--known-faults`, which have no snapshots.
    pub users_faults: KnownFaults,
    /// The body of a snapshot, by scenario and name.
    pub snapshot: fn(&str, &str) -> Option<&'static str>,
}

/// A check that has ended.
#[derive(Clone, Debug)]
pub struct Ran {
    /// Its verdict and all that goes with it.
    pub report: CheckReport,
    /// The name of the snapshot that its listing was compared with, if it was.
    pub snapshot: Option<String>,
    /// What the verdict was made from.
    pub(crate) record: CheckRecord,
}

impl Expectations {
    /// The same, for one cell.
    pub fn in_cell<'a>(&'a self, cell: &'a CellReport) -> Rules<'a> {
        Rules { cell, built_in: &self.known_faults, users: &self.users_faults, snapshot: self.snapshot }
    }

    pub(super) fn expects_a_hang(&self, cell: &CellReport, case: &Case) -> bool {
        let expected = [&self.known_faults, &self.users_faults].map(|list| list.expected(cell, &case.id()));
        expected.concat().iter().any(|fault| fault.findings == [FindingId::Hung].into())
    }
}
