//! A cell's clusters: booted when first needed, shared by the checks that ask for the same, let go after the last.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Result, anyhow};
use loadproof_cluster::{
    provider::Blueprint,
    runtime::{host::Host, room::Room},
    unpoisoned,
};
use tokio::sync::{
    OnceCell, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, OwnedSemaphorePermit, RwLock, Semaphore, watch,
};

use super::{Mode, room};
use crate::{
    booted::{self, Boot, BootedCluster, Spec},
    job::CellState,
    keeper::{Keeper, sweep},
    report::CellReport,
};

pub(super) struct Pool {
    shared: Arc<CellState>,
    run: u32,
    slots: Mutex<BTreeMap<(&'static str, bool), Arc<Slot>>>,
    host: OnceCell<Host>,
    /// How many are up beside the shared cluster. They have room of their own.
    pub(super) twins: usize,
    room: Arc<Semaphore>,
    spare_room: AtomicUsize,
    /// Two boots at once take as long as one after the other, and risk kubeadm's deadlines.
    booting: tokio::sync::Mutex<()>,
    keepers: Mutex<Vec<Arc<Keeper>>>,
    booted: AtomicUsize,
    troubles: Mutex<Vec<String>>,
}

/// A check's claim on a cluster.
pub(super) struct Reservation {
    slot: Arc<Slot>,
    /// Held from the reservation until it has entered, by a check that shares the cluster.
    on_its_way: Option<watch::Receiver<()>>,
    with_others: Option<OwnedRwLockReadGuard<()>>,
    alone: Option<OwnedRwLockWriteGuard<()>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    WithOthers,
    Alone,
}

struct Slot {
    spec: Spec,
    provokes: bool,
    reservations: AtomicUsize,
    /// Has a receiver for each check that is on its way to share the cluster.
    arrivals: watch::Sender<()>,
    gate: Arc<RwLock<()>>,
    state: tokio::sync::Mutex<SlotState>,
}

#[derive(Default)]
struct SlotState {
    /// A failed boot is remembered, so that each check does not try again.
    cluster: Option<Result<Arc<BootedCluster>, String>>,
    keeper: Option<Arc<Keeper>>,
    room: Option<OwnedSemaphorePermit>,
}

impl Reservation {
    pub(super) fn step_out(&mut self) {
        (self.on_its_way, self.with_others, self.alone) = (None, None, None);
    }

    /// Stops being alone, behind the checks that are waiting to be.
    pub(super) async fn make_room(&mut self) {
        if self.alone.take().is_some() {
            self.with_others = Some(Arc::clone(&self.slot.gate).read_owned().await);
        }
    }
}

impl Pool {
    pub(super) fn new(shared: Arc<CellState>) -> Self {
        Self {
            shared,
            run: fastrand::u32(..),
            slots: Mutex::default(),
            host: OnceCell::new(),
            twins: 0,
            room: Arc::new(Semaphore::new(0)),
            spare_room: AtomicUsize::new(0),
            booting: tokio::sync::Mutex::new(()),
            keepers: Mutex::default(),
            booted: AtomicUsize::new(0),
            troubles: Mutex::default(),
        }
    }

    pub(super) fn reserve(&self, spec: Spec, access: Access, mode: Mode) -> Reservation {
        let provokes = mode != Mode::WithoutCause || spec.prepare.is_none();
        let new = || {
            Arc::new(Slot {
                spec,
                provokes,
                reservations: AtomicUsize::new(0),
                arrivals: watch::Sender::new(()),
                gate: Arc::default(),
                state: Default::default(),
            })
        };
        let slot = Arc::clone(unpoisoned(&self.slots).entry((spec.name, provokes)).or_insert_with(new));
        slot.reservations.fetch_add(1, Ordering::SeqCst);
        let on_its_way = (access == Access::WithOthers).then(|| slot.arrivals.subscribe());
        Reservation { slot, on_its_way, with_others: None, alone: None }
    }

    pub(super) async fn enter(&self, reservation: &mut Reservation) -> Result<Arc<BootedCluster>> {
        let gate = Arc::clone(&reservation.slot.gate);
        if reservation.on_its_way.is_some() {
            reservation.with_others = Some(gate.read_owned().await);
            reservation.on_its_way = None;
        } else {
            // In line at the gate, it would hold up checks that are still booting their second cluster.
            reservation.slot.arrivals.closed().await;
            reservation.alone = Some(gate.write_owned().await);
        }
        let (slot, host) = (&reservation.slot, self.host.get_or_try_init(|| self.fit_to_the_host()).await?);
        let mut state = slot.state.lock().await;
        if matches!(&state.cluster, Some(Ok(cluster)) if cluster.is_retired()) {
            self.evict(&mut state).await;
        }
        if state.cluster.is_none() {
            if state.room.is_none() && !slot.spec.is_shared() && !slot.spec.is_a_twin() {
                state.room = Some(Arc::clone(&self.room).acquire_owned().await?);
            }
            let booted = self.boot(slot, host, &mut state).await;
            state.cluster =
                Some(booted.map_err(|error| format!("the {} cluster did not start: {error:#}", slot.spec.name)));
        }
        state.cluster.clone().expect("set above").map_err(|why| anyhow!(why))
    }

    pub(super) async fn leave(&self, mut reservation: Reservation) {
        reservation.step_out();
        let slot = reservation.slot;
        if slot.reservations.fetch_sub(1, Ordering::SeqCst) == 1 && !slot.spec.is_shared() {
            let mut state = slot.state.lock().await;
            if slot.reservations.load(Ordering::SeqCst) == 0 {
                self.evict(&mut state).await;
                state.room = None;
            }
        }
    }

    /// For when no check waits for a job any more.
    pub(super) fn use_spare_room(&self) {
        self.room.add_permits(self.spare_room.swap(0, Ordering::Relaxed));
    }

    pub(super) async fn close(&self) -> Vec<String> {
        let keepers = std::mem::take(&mut *unpoisoned(&self.keepers));
        futures::future::join_all(keepers.iter().map(|keeper| self.let_go(keeper))).await;
        std::mem::take(&mut *unpoisoned(&self.troubles))
    }

    async fn fit_to_the_host(&self) -> Result<Host> {
        let host = Host::of(&self.shared.plan.runtime).await?;
        self.note(format!("{}{host}", CellReport::MACHINE));
        let room = Room::on(&self.shared.plan.runtime, &host);
        let fitting = room::fitting(room, self.twins);
        let [at_first, later] =
            room::wanted(self.shared.needs_a_quiet_engine(), host.processors).map(|wanted| wanted.min(fitting));
        self.room.add_permits(at_first);
        self.spare_room.store(later - at_first, Ordering::Relaxed);
        if let Some(room) = room.filter(|_| fitting < room::USUAL) {
            self.note(format!("fewer clusters are up at once than usual; for a faster run, {}", room.scarce.mend()));
        }
        Ok(host)
    }

    async fn evict(&self, state: &mut SlotState) {
        state.cluster = None;
        if let Some(keeper) = state.keeper.take() {
            self.let_go(&keeper).await;
        }
    }

    async fn let_go(&self, keeper: &Keeper) {
        let start_s = self.shared.now_s();
        let _changing = self.shared.changing_host_images().await;
        match keeper.let_go().await {
            Ok(true) => self.shared.report().spans.push(self.shared.span("delete", start_s)),
            Ok(false) => {}
            Err(error) => unpoisoned(&self.troubles).push(format!("{error:#}; `loadproof clean` removes what is left")),
        }
    }

    async fn boot(&self, slot: &Slot, host: &Host, state: &mut SlotState) -> Result<Arc<BootedCluster>> {
        // The pause first, so that boots which are due go before the longest checks, and do not wait for them.
        let _pause = self.shared.pausing_checks().await;
        let _turn = self.booting.lock().await;
        let CellState { plan, settings, .. } = &*self.shared;
        let name = sweep::cluster_name(self.run, self.booted.fetch_add(1, Ordering::Relaxed) + 1);
        (self.shared.tell)(format!("{}: booting the {} cluster, {name}", self.shared.name(), slot.spec.name));
        let start_s = self.shared.now_s();
        let keeper = Arc::new(Keeper::new(&self.shared, &name).await?);
        unpoisoned(&self.keepers).push(Arc::clone(&keeper));
        state.keeper = Some(Arc::clone(&keeper));
        if let Some(why) = keeper.start(&self.shared).await? {
            self.shared.report().keeper = false;
            self.note(format!(
                "the provider ran on the host, as it cannot in a keeper's container: {}",
                why.replace(&name, "…")
            ));
        }
        let blueprint = Blueprint {
            name: name.clone(),
            nodes: slot.spec.nodes,
            node_image: plan.nodes.image.clone(),
            has_cgroup_v1: host.has_cgroup_v1,
            user_config: settings.cluster_config.clone().filter(|_| slot.spec.is_shared()),
            ..Blueprint::default()
        };
        let boot = Boot {
            plan: Arc::clone(plan),
            blueprint,
            folder: keeper.home.0.clone(),
            provokes: slot.provokes,
            awaits_ready: true,
        };
        let cluster = booted::boot(keeper, boot, slot.spec.prepare, settings.jobs).await?;

        cluster.helper_with_socket.iter().for_each(|helper| self.note(helper.note.to_owned()));
        if let Some(version) = cluster.system.container_runtime_version.strip_prefix("cri-o://") {
            self.note(format!(
                "the nodes run CRI-O {version}, which does not say whether it has all of an image's layers"
            ));
        }
        if settings.keep {
            self.note(format!(
                "kept the {} cluster {name}: KUBECONFIG={}",
                slot.spec.name,
                cluster.kubeconfig().display()
            ));
        }
        let mut report = self.shared.report();
        report.architecture = cluster.architecture.to_string();
        report.kubernetes_version = cluster.system.kubelet_version.trim_start_matches('v').to_owned();
        let containerd = cluster.system.container_runtime_version.strip_prefix("containerd://").unwrap_or_default();
        report.containerd_version = containerd.trim_start_matches('v').trim_end_matches("+unknown").to_owned();
        report.spans.push(self.shared.span("boot", start_s));
        Ok(Arc::new(cluster))
    }

    fn note(&self, note: String) {
        let notes = &mut self.shared.report().notes;
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
}
