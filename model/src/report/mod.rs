//! The contents of `report.json`. Stored reports must keep opening: a new field needs a default.

mod merge;
mod read;
pub mod samples;
mod skip;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use merge::merged_by;
pub use read::REPORT_FILE;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use skip::SkipKind;
use strum::{Display, EnumString, VariantArray, VariantNames};

use crate::{
    cell::{Client, ImageStore, NodeOrigin, ProviderKind, RuntimeKind},
    exit::Exit,
    finding::{Finding, FindingId, Strike},
    word,
};

/// The version of the format that this release writes.
pub const SCHEMA: u32 = 1;

word! {
    /// How a check ended.
    #[derive(Default)]
    pub enum Verdict {
        /// The claim holds.
        Pass,
        /// The claim does not hold; the findings say why.
        Fail,
        /// The check did not run; the reason says why.
        Skip,
        /// We could not check; the reason says why.
        #[default]
        Error,
    }
}

word! {
    /// How much of the catalogue a run takes.
    pub enum Profile {
        /// The five reported failures.
        Seeds,
        /// All that needs no cluster of its own and no long wait.
        Quick,
        /// Everything.
        Full,
    }
}

/// The results of one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// The version of this format.
    pub schema: u32,
    /// Whether the run came to its end, with a verdict for every check that it planned.
    pub complete: bool,
    /// Seconds from start to end.
    pub wall_s: f64,
    /// The version of loadproof that ran.
    #[serde(default)]
    pub loadproof: String,
    /// When the run began, in RFC 3339.
    #[serde(default)]
    pub started: String,
    /// The profile that chose the checks.
    #[serde(default)]
    pub profile: Option<Profile>,
    /// The part of the checks that this run took, if it did not take all.
    #[serde(default)]
    pub shard: Option<Shard>,
    /// The seed of `--shuffle`.
    #[serde(default)]
    pub shuffle: Option<u64>,
    /// Whether `--strict` made known faults fail the run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub strict: bool,
    /// What kept a cell from starting or the run from ending.
    #[serde(default)]
    pub errors: Vec<String>,
    /// Only in the report that a gate merges from others: why it is red, or an empty list if it is green.
    #[serde(default)]
    pub objections: Option<Vec<String>>,
    /// The cells that ran.
    pub cells: Vec<CellReport>,
}

/// Part `index` of `count`, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    /// Which part.
    pub index: usize,
    /// How many parts there are.
    pub count: usize,
}

/// One provider at one version on one runtime, with one node image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CellReport {
    /// kind, k3d or minikube.
    pub provider: ProviderKind,
    /// The provider's version.
    pub provider_version: String,
    /// Docker or podman.
    pub runtime: RuntimeKind,
    /// Where the node image comes from.
    pub nodes: NodeOrigin,
    /// Whether every cluster was owned by a keeper in a container, and none fell back to the host.
    pub keeper: bool,
    /// The name given with `--cell-name`, which stands for `provider-runtime` in policies.
    #[serde(default)]
    pub label: Option<String>,
    /// The SHA-256 of the provider's program.
    #[serde(default)]
    pub provider_sha256: String,
    /// The runtime's version.
    #[serde(default)]
    pub runtime_version: String,
    /// Whether the runtime runs without root.
    #[serde(default)]
    pub rootless: bool,
    /// Where the runtime keeps images.
    #[serde(default)]
    pub image_store: Option<ImageStore>,
    /// The node image's name.
    #[serde(default)]
    pub node_image: String,
    /// The nodes' architecture, as in `amd64`.
    #[serde(default)]
    pub architecture: String,
    /// The kubelet's version. Empty if no cluster started.
    #[serde(default)]
    pub kubernetes_version: String,
    /// The version of the nodes' containerd. Empty if no cluster started.
    #[serde(default)]
    pub containerd_version: String,
    /// The command given with `--loader`.
    #[serde(default)]
    pub loader: Option<String>,
    /// Why the lab was used, for the runtime or the nodes.
    #[serde(default)]
    pub lab_reasons: Vec<String>,
    /// Parts that are not the real thing, each with what it is instead.
    #[serde(default)]
    pub stand_ins: BTreeMap<String, String>,
    /// What else a reader must know about the set-up.
    #[serde(default)]
    pub notes: Vec<String>,
    /// How many of the cell's checks the profile left out.
    #[serde(default)]
    pub left_out: usize,
    /// How many checks each scenario has in this cell, before `--profile`, `--check` and `--shard` take their part.
    /// A gate tells from this whether its reports hold a whole scenario.
    #[serde(default)]
    pub scenario_sizes: BTreeMap<String, usize>,
    /// Work that belongs to no check, such as booting a cluster.
    #[serde(default)]
    pub spans: Vec<Span>,
    /// The checks, in the catalogue's order.
    pub checks: Vec<CheckReport>,
}

/// A stretch of the run's time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Span {
    /// What was done, as in `boot`, `load` or `pod`.
    pub name: String,
    /// Seconds from the start of the run.
    pub start_s: f64,
    /// How many seconds it took.
    pub wall_s: f64,
}

/// One named claim with one verdict.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckReport {
    /// The scenario's name.
    pub scenario: String,
    /// The check's name in the scenario.
    pub check: String,
    /// How it ended.
    pub verdict: Verdict,
    /// Whether we caused the fault on purpose, to test our diagnosis and not the user's tools.
    pub provoked: bool,
    /// What was found wrong. A provoked check that passes has the findings that it provoked.
    pub findings: Vec<Finding>,
    /// The id of the known fault that this failure matches exactly.
    #[serde(default)]
    pub known_fault: Option<String>,
    /// More about the known fault.
    #[serde(default)]
    pub known_fault_details: Option<FaultDetails>,
    /// The id of a known fault that was expected here and no longer occurs.
    #[serde(default)]
    pub fixed_fault: Option<String>,
    /// What the check claims.
    #[serde(default)]
    pub claim: String,
    /// What it covered, as in `2 images, 2 nodes`.
    #[serde(default)]
    pub summary: String,
    /// Why it was skipped, why we could not check, or why a provoked check failed.
    #[serde(default)]
    pub reason: Option<String>,
    /// What kind of reason a skip has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip_kind: Option<SkipKind>,
    /// What the check has to say beside its verdict.
    #[serde(default)]
    pub notes: Vec<String>,
    /// Whether the verdict or the findings varied under `--repeat`. The other fields are those of the worst round.
    #[serde(default)]
    pub flaky: bool,
    /// The verdict of each round under `--repeat`.
    #[serde(default)]
    pub rounds: Vec<Verdict>,
    /// Seconds from the start of the run.
    #[serde(default)]
    pub start_s: f64,
    /// Seconds of work, without the wait for the node status.
    #[serde(default)]
    pub wall_s: f64,
    /// Where its time went.
    #[serde(default)]
    pub spans: Vec<Span>,
    /// Each run of a loader.
    #[serde(default)]
    pub loads: Vec<LoadReport>,
    /// The normalised listing that a healthy cluster gives.
    #[serde(default)]
    pub expected_listing: Option<String>,
    /// The normalised listing that was seen.
    #[serde(default)]
    pub actual_listing: Option<String>,
    /// The check's `reproduce.sh`, relative to the report's folder.
    #[serde(default)]
    pub reproducer: Option<String>,
    /// Logs, events and listings from the nodes, relative to the report's folder.
    #[serde(default)]
    pub evidence: Vec<String>,
}

/// What a report repeats of a known fault's entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FaultDetails {
    /// What goes wrong, in a user's words.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub summary: String,
    /// The upstream report, if there is one.
    pub link: Option<String>,
    /// How a user can avoid it.
    pub avoid: String,
    /// The last day, as `YYYY-MM-DD`, on which a gate accepts it.
    pub expires: Option<String>,
}

/// What a loader claimed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LoadReport {
    /// The command, ready to paste.
    pub command: String,
    /// Its exit status, or null if it did not end.
    pub status: Option<i32>,
    /// The end of its output.
    pub output: String,
}

impl Report {
    /// Every check of every cell.
    pub fn checks(&self) -> impl Iterator<Item = &CheckReport> {
        self.cells.iter().flat_map(|cell| &cell.checks)
    }

    /// The exit code of a run in which known faults are accepted.
    pub fn exit(&self) -> Exit {
        if self.checks().any(|check| check.is_new_failure() || check.flaky) {
            Exit::Failed
        } else if !self.complete || !self.errors.is_empty() || self.has(Verdict::Error) {
            Exit::CouldNotTell
        } else if self.checks().any(CheckReport::tested_the_tools) {
            Exit::Success
        } else {
            Exit::NothingRan
        }
    }

    /// The run's own exit code: with `--strict`, any failure counts.
    pub fn exit_as_asked(&self) -> Exit {
        if self.strict && self.has(Verdict::Fail) { Exit::Failed } else { self.exit() }
    }

    fn has(&self, verdict: Verdict) -> bool {
        self.checks().any(|check| check.verdict == verdict)
    }
}

impl CellReport {
    /// The note that a cell with a remote client has.
    pub const REMOTE_CLIENT: &str = "podman's client is remote";

    /// Begins the note for what would have made a gate red, but for `on-trial` or a baseline.
    pub const WAIVED: &str = "does not stop the release, as ";

    /// Begins the note that describes the host.
    pub const MACHINE: &str = "the engine's machine: ";

    /// How its runtime's client worked.
    pub fn client(&self) -> Client {
        if self.notes.iter().any(|note| note == Self::REMOTE_CLIENT) { Client::Remote } else { Client::Local }
    }

    /// Its name in policies and folders: the label, else as in `kind-podman`.
    pub fn name(&self) -> String {
        self.label.clone().unwrap_or_else(|| format!("{}-{}", self.provider, self.runtime))
    }

    /// Its check with this `scenario/check`.
    pub fn check(&self, id: &str) -> Option<&CheckReport> {
        self.checks.iter().find(|check| check.id() == id)
    }

    /// Whether it has this check, which passed, if only after a race's strike.
    pub(crate) fn has_passed(&self, id: &str) -> bool {
        self.check(id).is_some_and(|check| check.settled().0 == Verdict::Pass)
    }

    /// Whether its nodes or its runtime came from the lab.
    pub fn used_the_lab(&self) -> bool {
        self.nodes == NodeOrigin::Lab || !self.lab_reasons.is_empty()
    }
}

impl CheckReport {
    /// A check with this verdict and nothing else to say yet.
    pub fn new(scenario: &str, check: &str, verdict: Verdict) -> Self {
        Self { scenario: scenario.to_owned(), check: check.to_owned(), verdict, ..Self::default() }
    }

    /// `scenario/check`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.scenario, self.check)
    }

    /// The kinds of its findings. Those of struck attempts count only if it has no others.
    pub fn finding_ids(&self) -> BTreeSet<FindingId> {
        let own = self.unstruck_ids();
        if own.is_empty() { self.findings.iter().map(|finding| finding.id).collect() } else { own }
    }

    /// The attempts that a known race struck.
    pub fn strikes(&self) -> BTreeSet<&Strike> {
        self.findings.iter().filter_map(|finding| finding.strike.as_ref()).collect()
    }

    /// Whether a known race is all that went wrong: it struck, and the next attempt passed.
    pub fn is_only_struck(&self) -> bool {
        self.strikes().iter().any(|strike| self.known_fault.as_ref() == Some(&strike.race))
    }

    /// What two runs of one candidate must agree on: the verdict and the findings, but for a race's strikes.
    pub fn settled(&self) -> (Verdict, BTreeSet<FindingId>) {
        if self.is_only_struck() { (Verdict::Pass, self.unstruck_ids()) } else { (self.verdict, self.finding_ids()) }
    }

    /// Orders the results of one check from best to worst.
    pub(crate) fn badness(&self) -> impl Ord + use<> {
        let is = |verdict: Verdict| self.verdict == verdict;
        (
            self.is_new_failure(),
            self.flaky,
            is(Verdict::Error),
            is(Verdict::Fail),
            !self.is_only_struck(),
            is(Verdict::Pass),
        )
    }

    pub(crate) fn unstruck_ids(&self) -> BTreeSet<FindingId> {
        self.findings.iter().filter(|finding| finding.strike.is_none()).map(|finding| finding.id).collect()
    }

    /// Whether it failed, and not as a known fault.
    pub fn is_new_failure(&self) -> bool {
        self.verdict == Verdict::Fail && self.known_fault.is_none()
    }

    /// Whether it came to a verdict about the user's tools.
    pub fn tested_the_tools(&self) -> bool {
        !self.provoked && matches!(self.verdict, Verdict::Pass | Verdict::Fail)
    }
}
