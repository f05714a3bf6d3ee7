//! One check while it runs: what a scenario's function is given, and all that it can do.

mod disrupt;
mod evidence;
mod host;
mod listing;
mod load;
mod observe;
mod pull;
mod reproduce;
mod status;
mod system;

use std::{
    cell::{RefCell, RefMut},
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use anyhow::Context;

pub(crate) use self::listing::NOT_ASKED_FOR;
pub use self::load::Load;
use self::reproduce::Step;
use crate::{
    catalogue::Case,
    cell::{Mode, Shared},
    cluster::Cluster,
    command::{Command, Record},
    finding::{Finding, Witness},
    fixture::{Fixture, Image, Shape},
    judge::Wanted,
    node::Node,
    report::{LoadReport, Span},
    saboteur::Saboteur,
    witness::{status::Status, store::Store},
};

/// What a check's function returns.
pub type Outcome<T = ()> = Result<T, Stop>;

/// Why a check's function ended early. Any error converts into one, so `?` means "we could not tell".
#[derive(Debug)]
#[non_exhaustive]
pub enum Stop {
    /// There are findings, and the trial has them.
    Found,
    /// The check cannot run here, for this reason.
    Skip(String),
    /// We could not tell.
    Error(anyhow::Error),
}

/// One check while it runs, looking at one of its clusters.
#[derive(Clone)]
pub struct Trial {
    state: Rc<State>,
    cluster: usize,
}

struct State {
    shared: Arc<Shared>,
    case: Case,
    mode: Mode,
    clusters: Vec<Arc<Cluster>>,
    /// Whether a known fault says that its loader hangs.
    expects_a_hang: bool,
    folder: PathBuf,
    log: RefCell<Log>,
}

/// All that has happened in a check.
#[derive(Default)]
pub(crate) struct Log {
    pub(crate) findings: Vec<Finding>,
    pub(crate) notes: Vec<String>,
    pub(crate) loads: Vec<LoadReport>,
    pub(crate) spans: Vec<Span>,
    /// How many times a witness was asked. A check that asked none has proved nothing.
    pub(crate) judgements: usize,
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
    stores: BTreeMap<String, Store>,
    statuses: BTreeMap<String, Status>,
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

impl Trial {
    pub(crate) fn new(
        shared: Arc<Shared>,
        case: Case,
        mode: Mode,
        clusters: Vec<Arc<Cluster>>,
        expects_a_hang: bool,
    ) -> anyhow::Result<Self> {
        let folder =
            shared.settings.out.join(shared.name()).join(case.scenario).join(format!("{}{}", case.name, mode.suffix()));
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let state = State { shared, case, mode, clusters, expects_a_hang, folder, log: RefCell::default() };
        Ok(Self { state: Rc::new(state), cluster: 0 })
    }

    /// The cluster.
    pub fn cluster(&self) -> &Cluster {
        &self.state.clusters[self.cluster]
    }

    /// The same check, looking at the cluster that it declared with `beside`.
    pub fn second(&self) -> Outcome<Self> {
        self.state.clusters.get(1).context("the check declares no second cluster")?;
        Ok(Self { state: Rc::clone(&self.state), cluster: 1 })
    }

    /// The check's own folder, where loaders run. It is handed over with the reproducer.
    pub fn folder(&self) -> &Path {
        &self.state.folder
    }

    /// A fixture of this check's own, under a name of its own. `role` tells its images apart, as in `app`.
    pub fn image(&self, role: &str) -> Image {
        self.fixture(role, Shape::OneLayer).named(format!("example.test/{}:v1", self.path(role)))
    }

    /// As [`image`](Self::image), with this shape.
    pub fn shaped_image(&self, role: &str, shape: Shape) -> Image {
        self.fixture(role, shape).named(format!("example.test/{}:v1", self.path(role)))
    }

    /// Content that no other check or loader has.
    pub fn fixture(&self, role: &str, shape: Shape) -> Fixture {
        let marker = format!("{}{}/{role}", self.state.case.id(), self.state.mode.suffix());
        let fixture = Fixture::new(&marker, shape, self.cluster().architecture);
        self.log().fixtures.push(fixture.clone());
        fixture
    }

    /// A repository path that no other check or run has: the [`token`](Self::token), scenario, check and role.
    pub fn path(&self, role: &str) -> String {
        format!("{}/{}{}/{role}", self.token(), self.state.case.id(), self.state.mode.suffix())
    }

    /// Fourteen characters with the run's id. An image name that holds them is removed from the host after the run.
    pub fn token(&self) -> &str {
        self.state.clusters[0].name()
    }

    /// Six characters that no other check has, for a name with no room for a whole [`path`](Self::path).
    pub fn stamp(&self) -> String {
        let id = format!("{}{}", self.state.case.id(), self.state.mode.suffix());
        crate::text::short_id(&crate::fixture::digest(id.as_bytes()))[..6].to_owned()
    }

    /// A name for a pod or another object that no other has.
    pub fn object_name(&self) -> String {
        format!("loadproof-{}", self.state.shared.next_serial())
    }

    /// Whether a provoked check is to set up its cause. `selftest` takes the cause away, and the check must then fail.
    pub fn provokes(&self) -> bool {
        self.state.mode != Mode::WithoutCause
    }

    /// Whether any of the findings that the check is meant to provoke has been found so far.
    pub fn has_a_provoked_finding(&self) -> bool {
        self.log().findings.iter().any(|finding| self.state.case.check.provokes.contains(&finding.id))
    }

    /// Whether this witness may be asked. Only `selftest --without` switches one off.
    pub fn may_ask(&self, witness: Witness) -> bool {
        self.state.shared.settings.without != Some(witness)
    }

    /// The image given with `--upgrade-controller`.
    pub fn upgrade_controller(&self) -> Option<&str> {
        self.state.shared.settings.upgrade_controller.as_deref()
    }

    /// Says something beside the verdict.
    pub fn note(&self, note: impl Into<String>) {
        self.log().notes.push(note.into());
    }

    /// Records a judgement that the check made itself, and stops the check if it has findings.
    pub fn conclude(&self, findings: impl IntoIterator<Item = Finding>) -> Outcome {
        self.tally(findings).inspect_err(|_| self.beyond_the_reproducer("judges by more than what pods print"))
    }

    fn tally(&self, findings: impl IntoIterator<Item = Finding>) -> Outcome {
        let mut log = self.log();
        log.judgements += 1;
        let before = log.findings.len();
        log.findings.extend(findings);
        if log.findings.len() == before { Ok(()) } else { Err(Stop::Found) }
    }

    /// Runs a command that must succeed on a node, and records it for the reproducer.
    pub async fn on_node(&self, node: &Node, command: Command) -> Outcome<String> {
        self.record(Step::Run(node.command_on_host(&command)));
        Ok(node.output(command).await?)
    }

    /// Runs a command that must succeed on the host, in the check's folder, and records it for the reproducer.
    pub async fn on_host(&self, command: Command) -> Outcome<String> {
        self.record(Step::Run(command.clone()));
        Ok(command.dir(self.folder()).run().await.and_then(Record::into_stdout)?)
    }

    /// Says that the reproducer cannot repeat what follows, as in `reads the proxy's record`.
    pub fn beyond_the_reproducer(&self, what: &str) {
        self.record(Step::Unscripted(what.to_owned()));
    }

    pub(crate) fn log(&self) -> RefMut<'_, Log> {
        self.state.log.borrow_mut()
    }

    /// What the check covered, as in `2 images, 2 nodes`.
    pub(crate) fn coverage(&self) -> String {
        let nodes = crate::text::count(self.state.clusters.iter().map(|cluster| cluster.nodes().len()).sum(), "node");
        match self.log().ledgers.iter().map(|ledger| ledger.wanted.len()).max() {
            Some(0) | None => nodes,
            Some(images) => format!("{}, {nodes}", crate::text::count(images, "image")),
        }
    }

    fn saboteur(&self) -> Option<Saboteur> {
        if let Mode::Sabotaged(saboteur) = self.state.mode { Some(saboteur) } else { None }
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
