//! What a check recorded, before anything is made of it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    finding::{Finding, FindingId},
    report::{CellReport, LoadReport, SkipKind, Span},
    witness::execs::Unawaited,
};

/// The contents of `records.json`: one round of one cell, from which its verdicts can be made again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CellRecord {
    /// The cell, without its checks.
    pub cell: CellReport,
    /// What each check recorded.
    pub checks: Vec<CheckRecord>,
}

/// All that happened in one check of one cell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckRecord {
    /// The scenario's name.
    pub scenario: String,
    /// The check's name in the scenario.
    pub check: String,
    /// What the check claims.
    pub claim: String,
    /// The exact findings that it causes on purpose.
    pub provokes: BTreeSet<FindingId>,
    /// Its attempts, each with fresh content. There is more than one only if a race may have struck.
    pub attempts: Vec<Attempt>,
}

/// One run of a check's function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    /// How it ended.
    pub ending: Ending,
    /// What kind of reason it has, if it was skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_kind: Option<SkipKind>,
    /// How many times a witness was asked. An attempt that asked none has proved nothing.
    pub judgements: usize,
    /// What the judge found.
    pub findings: Vec<Finding>,
    /// Each run of a loader.
    pub loads: Vec<LoadRecord>,
    /// The normalised listing of its images, if it has any.
    pub listing: Option<String>,
    /// What it has to say beside its verdict.
    pub notes: Vec<String>,
    /// What it covered, as in `2 images, 2 nodes`.
    pub summary: String,
    /// Seconds from the start of the run.
    pub start_s: f64,
    /// Seconds of work.
    pub wall_s: f64,
    /// Where its time went.
    pub spans: Vec<Span>,
    /// Its `reproduce.sh`, relative to the report's folder.
    pub reproducer: Option<String>,
    /// Logs, events and listings from the nodes, relative to the report's folder.
    pub evidence: Vec<String>,
}

/// How an attempt ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// At its end, or at its first findings.
    #[default]
    Whole,
    /// It cannot run here, for this reason.
    Skipped(String),
    /// We could not check, for this reason.
    Error(String),
}

/// One run of a loader.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoadRecord {
    /// What it claimed.
    #[serde(flatten)]
    pub report: LoadReport,
    /// The names that it was to bring.
    #[serde(default)]
    pub images: Vec<String>,
    /// Its commands that, by the engine's events, it did not wait for.
    #[serde(default)]
    pub unawaited: Vec<Unawaited>,
}

impl CheckRecord {
    /// A check with no attempt yet.
    pub fn new(scenario: &str, check: &str) -> Self {
        Self { scenario: scenario.to_owned(), check: check.to_owned(), ..Self::default() }
    }

    /// `scenario/check`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.scenario, self.check)
    }
}

impl Attempt {
    /// An attempt that ended like this, with nothing else to say yet.
    pub fn new(ending: Ending) -> Self {
        Self { ending, ..Self::default() }
    }
}
