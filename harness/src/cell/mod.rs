//! Runs checks in one cell. `conformance`, `selftest` and the rstest cases all come through here.

mod attempt;
mod expectations;
mod pool;
mod room;
mod twin;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use loadproof_cluster::{
    loader::{Loader, Request},
    plan::CellPlan,
    provider,
    runtime::{host::Host, room::Room},
    unpoisoned,
};
use loadproof_model::{
    report::CellReport,
    verdict::{self, Attempt, CheckRecord, Control, Decision, Ending, strikes},
};
use tokio::sync::{OnceCell, Semaphore};

pub use self::expectations::{Expectations, Ran};
use self::pool::{Access, Pool, Reservation};
use crate::{
    booted::{BootedCluster, Spec},
    catalogue::{Case, Scenario},
    job::{CellState, Job},
    saboteur::Mode,
};

/// One cell, with its clusters. It needs a process of its own, whose `DOCKER_HOST` is the runtime's.
pub struct Cell {
    shared: Arc<CellState>,
    expectations: Expectations,
    /// Where to find the controls of known faults.
    scenarios: Vec<Scenario>,
    pool: Pool,
    /// Where checks run in place of the shared cluster, by their ids.
    moved: BTreeMap<String, Spec>,
    jobs: Semaphore,
    /// It keeps the line for a job short, so that a check with a cluster of its own soon makes room for the next cluster.
    waiting_room: Semaphore,
    /// The jobs of each twin, which come on top of the others, as its checks mostly wait for their loads.
    twins: BTreeMap<&'static str, Semaphore>,
    /// Each check runs once, however many others have it as their control.
    records: Mutex<BTreeMap<String, Arc<OnceCell<CheckRecord>>>>,
}

impl Cell {
    /// A cell with no cluster yet. `tell` gets a line of progress whenever a long step begins.
    pub fn new(
        job: Job,
        expectations: Expectations,
        scenarios: Vec<Scenario>,
        loader: Option<Arc<dyn Loader>>,
        tell: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<Self> {
        let shared = Arc::new(CellState::new(job, loader, Box::new(tell))?);
        let (pool, [jobs, waiting_room]) =
            (Pool::new(Arc::clone(&shared)), [shared.settings.jobs, 1].map(Semaphore::new));
        let (moved, twins, records) = Default::default();
        Ok(Self { shared, expectations, scenarios, pool, moved, jobs, waiting_room, twins, records })
    }

    /// Spreads the checks that are about to run over several clusters, where that is faster.
    pub(crate) async fn spread(&mut self, cases: &[&Case]) {
        let CellState { plan, settings, loader, .. } = &*self.shared;
        let is_plain = loader.is_none() && settings.cluster_config.is_none() && !settings.keep && settings.jobs > 1;
        if is_plain
            && provider::of(plan.provider.kind).gains_from_a_twin()
            // Each check says so if the engine does not answer.
            && let Ok(host) = Host::of(&plan.runtime).await
        {
            self.moved = twin::spread(cases, Room::on(&plan.runtime, &host));
            let twins = self.moved.values().filter(|spec| spec.is_a_twin());
            self.twins = twins.map(|twin| (twin.name, Semaphore::new(twin::JOBS))).collect();
            self.pool.twins = self.twins.len();
        }
    }

    /// What is known of the cell so far, without its checks.
    pub(crate) fn report(&self) -> CellReport {
        self.shared.report().clone()
    }

    /// Runs one check and, if it looks like a known fault, that fault's control. Call it for many at once: they share
    /// clusters, and take turns where they must.
    pub async fn run(&self, case: &Case, mode: Mode) -> Ran {
        let record = self.record_once(case, mode).await;
        let cell = self.report();
        let rules = self.expectations.in_cell(&cell);
        // A saboteur spares the controls, so it is caught only if it would be beside ones that pass.
        let Decision { mut report, mut snapshot, .. } = verdict::decide(&record, &rules, &|_| Control::Passed);
        if mode == Mode::Honest && report.known_fault.is_some() {
            let mut controls: BTreeMap<String, CheckRecord> = BTreeMap::new();
            for control in self.cases_named(&rules.controls(&case.id())) {
                controls.insert(control.id(), self.record_once(&control, mode).await);
            }
            Decision { report, snapshot, .. } =
                verdict::decide(&record, &rules, &|id| Control::of(controls.get(id), &rules));

            let all: Vec<Arc<OnceCell<CheckRecord>>> = unpoisoned(&self.records).values().cloned().collect();
            let strikes_in =
                |record: &CheckRecord| verdict::decide(record, &rules, &|_| Control::Passed).report.strikes().len();
            strikes::withdraw_excuse(
                &mut report,
                all.iter().filter_map(|one| one.get()).map(strikes_in).sum(),
                all.len(),
            );
        }
        Ran { report, snapshot, record }
    }

    /// Lets go of every cluster and waits until the keepers have removed them. Gives what could not be removed.
    pub async fn close(&self) -> Vec<String> {
        self.pool.close().await
    }

    fn cases_named(&self, ids: &[&str]) -> Vec<Case> {
        let CellPlan { provider, runtime, .. } = &*self.shared.plan;
        let cases = self.scenarios.iter().flat_map(|scenario| scenario.cases(provider.kind, runtime.kind));
        cases.filter(|case| ids.contains(&case.id().as_str())).collect()
    }

    async fn record_once(&self, case: &Case, mode: Mode) -> CheckRecord {
        let once = Arc::clone(unpoisoned(&self.records).entry(case.id() + &mode.suffix()).or_default());
        once.get_or_init(|| self.record(case, mode)).await.clone()
    }

    async fn record(&self, case: &Case, mode: Mode) -> CheckRecord {
        let mut record = CheckRecord::new(case.scenario, &case.name);
        (record.claim, record.provokes) = (case.check.claim.to_owned(), case.check.provokes.clone());
        let provider = &self.shared.plan.provider.program;
        let request = Request {
            provider,
            cluster: "any",
            way: case.loader,
            sources: &[Request::ANY_SOURCE.to_owned()],
            nodes: None,
        };
        if let Some(Err(why)) = self.shared.loader.as_ref().map(|loader| loader.command(&request)) {
            record
                .attempts
                .push(Attempt { skip_kind: Some(request.skip_kind(&why)), ..Attempt::new(Ending::Skipped(why.0)) });
        }
        let mut reservations: Vec<Reservation> = Vec::new();
        while verdict::wants_another_attempt(&record, &self.expectations.in_cell(&self.report())) {
            // The new ones first, or a cluster of its own would be deleted between two attempts.
            self.leave(std::mem::replace(&mut reservations, self.reserve(case, mode))).await;
            let attempt = self.attempt(case, mode, &record, &mut reservations).await;
            record.attempts.push(attempt.unwrap_or_else(|error| Attempt::new(attempt::could_not_tell(&error))));
        }
        self.leave(reservations).await;
        record
    }

    fn reserve(&self, case: &Case, mode: Mode) -> Vec<Reservation> {
        let check = &case.check;
        let last_access = if check.is_alone { Access::Alone } else { Access::WithOthers };
        let needs = match check.second_cluster {
            Some(second) => vec![(check.cluster, Access::WithOthers), (second, last_access)],
            None => vec![(self.cluster_of(case), last_access)],
        };
        needs.into_iter().map(|(spec, access)| self.pool.reserve(spec, access, mode)).collect()
    }

    fn cluster_of(&self, case: &Case) -> Spec {
        *self.moved.get(&case.id()).unwrap_or(&case.check.cluster)
    }

    async fn leave(&self, reservations: Vec<Reservation>) {
        for reservation in reservations {
            self.pool.leave(reservation).await;
        }
    }
}

/// Boots the cluster that a cell's checks would share. It stays until this process ends.
pub(crate) async fn boot_one(job: Job) -> Result<Arc<BootedCluster>> {
    let pool = Pool::new(Arc::new(CellState::new(job, None, Box::new(drop))?));
    pool.enter(&mut pool.reserve(Spec::SHARED, Access::WithOthers, Mode::Honest)).await
}
