//! Runs checks in one cell. `conformance`, `selftest` and the rstest cases all come through here.

mod pool;
mod settings;
mod verdict;

use std::{
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, SystemTime},
};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard, Semaphore, SemaphorePermit};

use self::pool::{Access, Pool, Seat};
pub use self::{
    settings::{JOB_VARIABLE, Job, Settings},
    verdict::{Expectations, Ran},
};
use crate::{
    cache::Cache,
    catalogue::{Case, Check},
    cluster::Cluster,
    plan::{CellPlan, ProviderKind, RuntimeKind},
    report::{CellReport, Span, Verdict},
    saboteur::Saboteur,
    trial::{Outcome, Stop, Trial},
    unpoisoned,
};

/// Every wait in a check has a deadline of its own. This one is for a wait that somebody forgot.
const CHECK_LIMIT: Duration = Duration::from_secs(1200);

/// After an error in a check that was alone, a cluster that takes longer to answer is replaced.
const RECOVERY_LIMIT: Duration = Duration::from_secs(30);

/// What is done to a check to see whether it can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Mode {
    /// Nothing.
    Honest,
    /// Its loader is broken.
    Sabotaged(Saboteur),
    /// It is a provoked check, and its cause is taken away.
    WithoutCause,
}

/// One cell, with its clusters. It needs a process of its own, whose `DOCKER_HOST` is the runtime's.
pub struct Cell {
    shared: Arc<Shared>,
    expectations: Expectations,
    pool: Pool,
    /// Keeps the line for a job short, so that a check with a cluster of its own soon makes room for the next cluster.
    waiting_room: Semaphore,
}

/// What every check of a cell can reach.
pub(crate) struct Shared {
    pub(crate) plan: Arc<CellPlan>,
    pub(crate) settings: Settings,
    pub(crate) cache: Cache,
    pub(crate) hangs: AtomicUsize,
    /// How often a race that can strike any check has done so.
    strikes: AtomicUsize,
    pub(crate) tell: Box<dyn Fn(String) + Send + Sync>,
    jobs: Semaphore,
    host_images: RwLock<()>,
    report: Mutex<CellReport>,
    serial: AtomicUsize,
}

impl Mode {
    /// What tells this run of a check from its others, in folders, names and markers.
    pub(crate) fn suffix(self) -> String {
        match self {
            Self::Honest => String::new(),
            Self::Sabotaged(saboteur) => format!(".{saboteur}"),
            Self::WithoutCause => ".without-cause".to_owned(),
        }
    }
}

impl Cell {
    /// A cell with no cluster yet. `tell` gets a line of progress whenever a long step begins.
    pub fn new(job: Job, expectations: Expectations, tell: impl Fn(String) + Send + Sync + 'static) -> Result<Self> {
        let shared = Arc::new(Shared {
            jobs: Semaphore::new(job.settings.jobs),
            report: Mutex::new(job.blank_report()),
            plan: Arc::new(job.plan),
            settings: job.settings,
            cache: Cache::locate()?,
            hangs: AtomicUsize::new(0),
            strikes: AtomicUsize::new(0),
            host_images: RwLock::new(()),
            tell: Box::new(tell),
            serial: AtomicUsize::new(0),
        });
        Ok(Self { pool: Pool::new(Arc::clone(&shared)), shared, expectations, waiting_room: Semaphore::new(1) })
    }

    /// What is known of the cell so far, without its checks.
    pub fn report(&self) -> CellReport {
        self.shared.report().clone()
    }

    /// Runs one check. Call it for many at once: they share clusters, and take turns where they must.
    pub async fn run(&self, case: &Case, mode: Mode) -> Ran {
        if let Some(Err(why)) = self.shared.settings.loader.as_ref().map(|custom| custom.takes(case.loader.input)) {
            return Ran::unstarted(case, Verdict::Skip, why);
        }
        let check = &case.check;
        let last_access = if check.is_alone { Access::Alone } else { Access::WithOthers };
        let needs = match check.second_cluster {
            Some(second) => vec![(check.cluster, Access::WithOthers), (second, last_access)],
            None => vec![(check.cluster, last_access)],
        };
        let mut seats: Vec<Seat> =
            needs.into_iter().map(|(spec, access)| self.pool.reserve(spec, access, mode)).collect();
        let ran = self.run_seated(case, mode, &mut seats).await;
        for seat in seats {
            self.pool.leave(seat).await;
        }
        ran.unwrap_or_else(|error| Ran::unstarted(case, Verdict::Error, format!("{error:#}")))
    }

    /// Lets go of every cluster and waits until the keepers have removed them. Gives what could not be removed.
    pub async fn close(&self) -> Vec<String> {
        self.pool.close().await
    }

    async fn run_seated(&self, case: &Case, mode: Mode, seats: &mut [Seat]) -> Result<Ran> {
        // The last cluster first: a check must not block the shared cluster while it waits for a turn to boot another.
        let mut clusters: Vec<Arc<Cluster>> = Vec::new();
        for seat in seats.iter_mut().rev() {
            clusters.insert(0, self.pool.enter(seat).await?);
        }
        let job = match case.check.own_cluster() {
            Some(_) => self.shared.jobs.acquire().await?,
            None => {
                let _next_in_line = self.waiting_room.acquire().await?;
                self.shared.jobs.acquire_many(self.shared.jobs_taken_by(&case.check)?).await?
            }
        };
        let start_s = self.shared.now_s();
        let expects_a_hang = self.expectations.expects_a_hang(&self.shared.report(), case);
        let trial = Trial::new(Arc::clone(&self.shared), case.clone(), mode, clusters.clone(), expects_a_hang)?;
        let body = tokio::time::timeout(CHECK_LIMIT, (case.check.body)(trial.clone())).await;
        let mut outcome =
            body.unwrap_or_else(|_| Err(anyhow!("the check did not end within {} s", CHECK_LIMIT.as_secs()).into()));
        outcome = worse(outcome, trial.release_names().await.map_err(Stop::Error));
        if case.check.is_alone {
            outcome = worse(outcome, trial.start_nodes().await);
            if let (Err(Stop::Error(_)), Some(cluster)) = (&outcome, clusters.last()) {
                let recovery = tokio::time::timeout(RECOVERY_LIMIT, cluster.await_recovery()).await;
                if !matches!(recovery, Ok(Ok(()))) {
                    cluster.spend();
                }
            }
        }
        let work = self.shared.span("check", start_s);
        drop(job);

        // The status takes up to 30 s to catch up, in which other checks go on.
        seats[1..].iter_mut().for_each(Seat::step_out);
        if mode == Mode::Honest && matches!(outcome, Ok(()) | Err(Stop::Found)) {
            seats[0].make_room().await;
            outcome = worse(outcome, trial.settle_status().await);
        }
        if outcome.is_ok() {
            outcome = trial.notice_late_changes().await;
        }
        Ok(verdict::reach(&self.shared, &self.expectations, (case, mode), &trial, outcome, work).await)
    }
}

impl Shared {
    pub(crate) fn name(&self) -> String {
        self.report().name()
    }

    /// Held while we add or remove a host's image. Every k3d import lists them all, and podman can fail such a listing.
    pub(crate) async fn changing_host_images(&self) -> Option<RwLockWriteGuard<'_, ()>> {
        if self.is_k3d_on_podman() { Some(self.host_images.write().await) } else { None }
    }

    /// Held while a cluster boots. k3d follows its nodes' logs, and podman 4.3 ends such a stream when it reads half
    /// of an event from its file, to which every exec of a check appends.
    async fn pausing_checks(&self) -> Result<Option<SemaphorePermit<'_>>> {
        if !self.is_k3d_on_podman() {
            return Ok(None);
        }
        Ok(Some(self.jobs.acquire_many(self.settings.jobs.try_into()?).await?))
    }

    /// A check that is alone on the shared cluster may start it again, which needs the same pause as a boot.
    fn jobs_taken_by(&self, check: &Check) -> Result<u32> {
        Ok(if check.is_alone && self.is_k3d_on_podman() { self.settings.jobs.try_into()? } else { 1 })
    }

    fn is_k3d_on_podman(&self) -> bool {
        (self.plan.provider.kind, self.plan.runtime.kind) == (ProviderKind::K3d, RuntimeKind::Podman)
    }

    /// Held while a loader runs.
    pub(crate) async fn reading_host_images(&self) -> RwLockReadGuard<'_, ()> {
        self.host_images.read().await
    }

    pub(crate) fn next_serial(&self) -> usize {
        self.serial.fetch_add(1, Ordering::Relaxed)
    }

    /// Seconds since the run began, which may have been in another process.
    pub(crate) fn now_s(&self) -> f64 {
        SystemTime::now().duration_since(self.settings.started).unwrap_or_default().as_secs_f64()
    }

    pub(crate) fn span(&self, name: &str, start_s: f64) -> Span {
        let round = |seconds: f64| (seconds * 100.0).round() / 100.0;
        Span { name: name.to_owned(), start_s: round(start_s), wall_s: round(self.now_s() - start_s) }
    }

    fn report(&self) -> MutexGuard<'_, CellReport> {
        unpoisoned(&self.report)
    }
}

/// An error hides no findings, as the trial keeps those.
fn worse(first: Outcome, second: Outcome) -> Outcome {
    match (first, second) {
        (Ok(()) | Err(Stop::Found), Err(stop)) | (Err(stop), _) => Err(stop),
        (Ok(()), Ok(())) => Ok(()),
    }
}
