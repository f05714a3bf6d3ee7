//! One check while it runs: what a scenario's function is given, and all that it can do.
//!
//! Most checks need only [`Trial::image`] and [`Trial::load`]. The rest is grouped by subject.

mod bulk;
mod evidence;
mod fixtures;
mod host;
pub(crate) mod listing;
mod load;
mod lost_log;
mod nodes;
mod observe;
mod places;
mod registries;
mod reproduce;
mod status;
mod subjects;
mod system;

use std::{
    cell::{RefCell, RefMut},
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
    rc::Rc,
    sync::Arc,
};

use anyhow::Context;
use loadproof_cluster::{
    loader::{Input, LoadMode},
    node::Node,
};
use tokio::sync::OwnedRwLockReadGuard;

pub use self::{load::Load, subjects::*};

use loadproof_model::{
    Error,
    finding::{Finding, FindingId},
    judge::Wanted,
    report::SkipKind,
    verdict::{Attempt, Ending, LoadRecord},
    witness::{status::Status, store::Store},
};

use self::reproduce::Step;
use crate::{
    booted::BootedCluster,
    fixture::{Fixture, Image, Shape},
    job::CellState,
    report::Span,
    saboteur::{Mode, Saboteur, Scene},
};

/// What a check's function returns.
pub type Outcome<T = ()> = Result<T, Stop>;

/// Why a check's function ended early. Any error converts into one, so `?` means "we could not check".
#[derive(Debug)]
#[non_exhaustive]
pub enum Stop {
    /// There are findings, and the trial has them.
    Found,
    /// The check cannot run here, for this reason.
    Skip(String),
    /// The same, for a kind of reason that a gate may accept by itself.
    SkipAs(SkipKind, String),
    /// We could not check.
    Error(Error),
}

/// One check while it runs, looking at one of its clusters.
#[derive(Clone)]
pub struct Trial {
    state: Rc<State>,
    cluster: usize,
}

/// What a trial is told of its check.
pub(crate) struct CheckFacts {
    pub(crate) id: String,
    pub(crate) claim: &'static str,
    pub(crate) way: LoadMode,
    pub(crate) provokes: BTreeSet<FindingId>,
    pub(crate) is_alone: bool,
    /// Whether the `loadproof` command knows it by its id.
    pub(crate) is_built_in: bool,
    /// Whether it needs more than the provider's own commands can set up.
    pub(crate) has_special_cluster: bool,
    /// Whether a known fault says that its loader hangs.
    pub(crate) expects_a_hang: bool,
}

/// Which run of a check this is. Each has names and content of its own.
#[derive(Clone, Copy)]
pub(crate) struct Variant {
    pub(crate) mode: Mode,
    /// Counted from 1.
    pub(crate) attempt: usize,
}

struct State {
    shared: Arc<CellState>,
    check: CheckFacts,
    variant: Variant,
    clusters: Vec<Arc<BootedCluster>>,
    folder: PathBuf,
    log: RefCell<Log>,
    /// A pause of the checks waits until this is gone.
    working: RefCell<Option<OwnedRwLockReadGuard<()>>>,
}

/// All that has happened in a check.
#[derive(Default)]
struct Log {
    findings: Vec<Finding>,
    notes: Vec<String>,
    loads: Vec<LoadRecord>,
    spans: Vec<Span>,
    judgements: usize,
    listing: Option<String>,
    /// Its coverage and its evidence, as they were before it removed its images.
    wound_up: Option<(String, Vec<PathBuf>)>,
    ledgers: [Ledger; 2],
    fixtures: Vec<Fixture>,
    steps: Vec<Step>,
    literals: Vec<host::Literal>,
    on_host: BTreeMap<String, String>,
    serial: usize,
}

/// What must be true of one cluster, and what was last seen of it by node.
#[derive(Clone, Default)]
struct Ledger {
    wanted: Vec<Wanted>,
    /// What a failed load did bring. It is not listed, but must not go away either.
    unclaimed: Vec<Wanted>,
    /// Names that are judged, and left out of the listing.
    unlisted: Vec<String>,
    /// The names that the last look found fault with.
    faulty: BTreeSet<String>,
    stores: BTreeMap<String, Store>,
    statuses: BTreeMap<String, Status>,
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(Error::from(error.into()))
    }
}

impl Variant {
    fn suffix(self) -> String {
        self.mode.suffix() + &if self.attempt > 1 { format!(".attempt-{}", self.attempt) } else { String::new() }
    }
}

impl Trial {
    pub(crate) fn new(
        shared: Arc<CellState>,
        check: CheckFacts,
        variant: Variant,
        clusters: Vec<Arc<BootedCluster>>,
        working: OwnedRwLockReadGuard<()>,
    ) -> anyhow::Result<Self> {
        let folder = shared.settings.out.join(shared.name()).join(format!("{}{}", check.id, variant.suffix()));
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let state =
            State { shared, check, variant, clusters, folder, log: RefCell::default(), working: Some(working).into() };
        Ok(Self { state: Rc::new(state), cluster: 0 })
    }

    pub(crate) fn stop_working(&self) {
        self.state.working.take();
    }

    /// The cluster.
    pub fn cluster(&self) -> &BootedCluster {
        &self.state.clusters[self.cluster]
    }

    /// The same check, looking at the cluster that it declared with `beside`.
    pub fn second(&self) -> Outcome<Self> {
        self.state.clusters.get(1).context("the check declares no second cluster")?;
        Ok(Self { state: Rc::clone(&self.state), cluster: 1 })
    }

    /// A fixture of this check's own, under a name of its own. `role` tells its images apart, as in `app`.
    pub fn image(&self, role: &str) -> Image {
        self.fixtures().shaped_image(role, Shape::OneLayer)
    }

    /// Whether a provoked check is to set up its cause. `selftest` takes the cause away, and the check must then fail.
    pub fn provokes(&self) -> bool {
        self.state.variant.mode != Mode::WithoutCause
    }

    /// Says something beside the verdict.
    pub fn note(&self, note: impl Into<String>) {
        self.log().notes.push(note.into());
    }

    /// Records a judgement that the check made itself, and stops the check if it has findings.
    pub fn conclude(&self, findings: impl IntoIterator<Item = Finding>) -> Outcome {
        self.tally(findings)
            .inspect_err(|_| self.witnesses().beyond_the_reproducer("judges by more than what pods print"))
    }

    fn tally(&self, findings: impl IntoIterator<Item = Finding>) -> Outcome {
        let mut log = self.log();
        log.judgements += 1;
        let before = log.findings.len();
        log.findings.extend(findings);
        if log.findings.len() == before { Ok(()) } else { Err(Stop::Found) }
    }

    /// What this check's loader is given.
    pub(crate) fn input(&self) -> Input {
        self.state.check.way.input
    }

    /// Keeps what a report needs of the nodes, and expects nothing more of them, so that its images can be removed.
    pub(crate) async fn wind_up(&self, outcome: &Outcome) {
        let evidence = if outcome.is_err() { self.save_evidence().await } else { Vec::new() };
        let coverage = self.coverage();
        self.log().wound_up = Some((coverage, evidence));
        *self.ledger() = Ledger::default();
    }

    /// The evidence of a trial that has been wound up.
    pub(crate) fn early_evidence(&self) -> Option<Vec<PathBuf>> {
        self.log().wound_up.clone().map(|(_, evidence)| evidence)
    }

    /// All that has happened, but for the files that are yet to be handed over.
    pub(crate) fn attempt(&self, ending: Ending, work: &Span) -> Attempt {
        let mut attempt = Attempt::new(ending);
        (attempt.summary, attempt.start_s, attempt.wall_s) = (self.coverage(), work.start_s, work.wall_s);
        let log = self.log();
        attempt.summary = log.wound_up.clone().map_or(attempt.summary, |(coverage, _)| coverage);
        (attempt.judgements, attempt.findings) = (log.judgements, log.findings.clone());
        (attempt.loads, attempt.listing) = (log.loads.clone(), log.listing.clone());
        (attempt.notes, attempt.spans) = (log.notes.clone(), log.spans.clone());
        attempt
    }

    fn log(&self) -> RefMut<'_, Log> {
        self.state.log.borrow_mut()
    }

    /// What the check covered, as in `2 images, 2 nodes`.
    fn coverage(&self) -> String {
        let nodes =
            loadproof_model::text::count(self.state.clusters.iter().map(|cluster| cluster.nodes().len()).sum(), "node");
        match self.log().ledgers.iter().map(|ledger| ledger.wanted.len()).max() {
            Some(0) | None => nodes,
            Some(images) => format!("{}, {nodes}", loadproof_model::text::count(images, "image")),
        }
    }

    fn saboteur(&self) -> Option<Saboteur> {
        if let Mode::Sabotaged(saboteur) = self.state.variant.mode { Some(saboteur) } else { None }
    }

    fn scene<'a>(&'a self, nodes: &'a [Node], images: &'a [Image], wanted: &'a [Wanted]) -> Scene<'a> {
        Scene { nodes, images, wanted, fixtures: self.log().fixtures.clone(), folder: &self.state.folder }
    }

    fn ledger(&self) -> RefMut<'_, Ledger> {
        RefMut::map(self.log(), |log| &mut log.ledgers[self.cluster])
    }

    fn record(&self, step: Step) {
        self.log().steps.push(step);
    }

    fn new_file_name(&self, stem: &str) -> String {
        let mut log = self.log();
        log.serial += 1;
        format!("{stem}-{}.tar", log.serial)
    }

    async fn timed<T>(&self, name: &str, work: impl Future<Output = T>) -> T {
        let start_s = self.state.shared.now_s();
        let value = work.await;
        self.log().spans.push(self.state.shared.span(name, start_s));
        value
    }
}
