//! A cell's clusters: booted when first needed, shared by the checks that ask for the same, let go after the last.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Result, anyhow};
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, OwnedSemaphorePermit, RwLock, Semaphore, watch};

use super::{Mode, Shared};
use crate::{
    cluster::{self, Boot, Cluster, Spec},
    keeper::{Keeper, Site},
    provider::Blueprint,
    sweep, unpoisoned,
};

/// Beside the shared one. More would use up a default host's inotify instances.
const MOST_OWN_CLUSTERS: usize = 2;

pub(super) struct Pool {
    shared: Arc<Shared>,
    run: u32,
    slots: Mutex<BTreeMap<(&'static str, bool), Arc<Slot>>>,
    room: Arc<Semaphore>,
    /// Two boots at once take as long as one after the other, and risk kubeadm's deadlines.
    booting: tokio::sync::Mutex<()>,
    keepers: Mutex<Vec<Arc<Keeper>>>,
    booted: AtomicUsize,
    troubles: Mutex<Vec<String>>,
}

/// A check's claim on a cluster.
pub(super) struct Seat {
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
    seats: AtomicUsize,
    /// Has a receiver for each check that is on its way to share the cluster.
    arrivals: watch::Sender<()>,
    gate: Arc<RwLock<()>>,
    tenant: tokio::sync::Mutex<Tenant>,
}

#[derive(Default)]
struct Tenant {
    /// A failed boot is remembered, so that each check does not try again.
    cluster: Option<Result<Arc<Cluster>, String>>,
    keeper: Option<Arc<Keeper>>,
    room: Option<OwnedSemaphorePermit>,
}

impl Seat {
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
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            run: fastrand::u32(..),
            slots: Mutex::default(),
            room: Arc::new(Semaphore::new(MOST_OWN_CLUSTERS)),
            booting: tokio::sync::Mutex::new(()),
            keepers: Mutex::default(),
            booted: AtomicUsize::new(0),
            troubles: Mutex::default(),
        }
    }

    pub(super) fn reserve(&self, spec: Spec, access: Access, mode: Mode) -> Seat {
        let provokes = mode != Mode::WithoutCause || spec.prepare.is_none();
        let new = || {
            Arc::new(Slot {
                spec,
                provokes,
                seats: AtomicUsize::new(0),
                arrivals: watch::Sender::new(()),
                gate: Arc::default(),
                tenant: Default::default(),
            })
        };
        let slot = Arc::clone(unpoisoned(&self.slots).entry((spec.name, provokes)).or_insert_with(new));
        slot.seats.fetch_add(1, Ordering::SeqCst);
        let on_its_way = (access == Access::WithOthers).then(|| slot.arrivals.subscribe());
        Seat { slot, on_its_way, with_others: None, alone: None }
    }

    pub(super) async fn enter(&self, seat: &mut Seat) -> Result<Arc<Cluster>> {
        let gate = Arc::clone(&seat.slot.gate);
        if seat.on_its_way.is_some() {
            seat.with_others = Some(gate.read_owned().await);
            seat.on_its_way = None;
        } else {
            // In line at the gate, it would hold up checks that are still booting their second cluster.
            seat.slot.arrivals.closed().await;
            seat.alone = Some(gate.write_owned().await);
        }
        let slot = &seat.slot;
        let mut tenant = slot.tenant.lock().await;
        if matches!(&tenant.cluster, Some(Ok(cluster)) if cluster.is_spent()) {
            self.evict(&mut tenant).await;
        }
        if tenant.cluster.is_none() {
            if tenant.room.is_none() && !slot.spec.is_shared() {
                tenant.room = Some(Arc::clone(&self.room).acquire_owned().await?);
            }
            let booted = self.boot(slot, &mut tenant).await;
            tenant.cluster =
                Some(booted.map_err(|error| format!("the {} cluster did not start: {error:#}", slot.spec.name)));
        }
        tenant.cluster.clone().expect("set above").map_err(|why| anyhow!(why))
    }

    pub(super) async fn leave(&self, mut seat: Seat) {
        seat.step_out();
        let slot = seat.slot;
        if slot.seats.fetch_sub(1, Ordering::SeqCst) == 1 && !slot.spec.is_shared() {
            let mut tenant = slot.tenant.lock().await;
            if slot.seats.load(Ordering::SeqCst) == 0 {
                self.evict(&mut tenant).await;
                tenant.room = None;
            }
        }
    }

    pub(super) async fn close(&self) -> Vec<String> {
        let keepers = std::mem::take(&mut *unpoisoned(&self.keepers));
        futures::future::join_all(keepers.iter().map(|keeper| self.let_go(keeper))).await;
        std::mem::take(&mut *unpoisoned(&self.troubles))
    }

    async fn evict(&self, tenant: &mut Tenant) {
        tenant.cluster = None;
        if let Some(keeper) = tenant.keeper.take() {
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

    async fn boot(&self, slot: &Slot, tenant: &mut Tenant) -> Result<Arc<Cluster>> {
        let _turn = self.booting.lock().await;
        let _pause = self.shared.pausing_checks().await?;
        let Shared { plan, settings, cache, .. } = &*self.shared;
        let name = sweep::cluster_name(self.run, self.booted.fetch_add(1, Ordering::Relaxed) + 1);
        (self.shared.tell)(format!("{}: booting the {} cluster, {name}", self.shared.name(), slot.spec.name));
        let start_s = self.shared.now_s();
        let site = Site { plan, cache, program: &settings.keeper_program, keep: settings.keep };
        let keeper = Arc::new(Keeper::new(&site, &name).await?);
        unpoisoned(&self.keepers).push(Arc::clone(&keeper));
        tenant.keeper = Some(Arc::clone(&keeper));
        if let Some(why) = keeper.start(&site).await? {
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
        let cluster = cluster::boot(keeper, boot, slot.spec.prepare, settings.jobs).await?;

        if cluster.told_helper.is_some() {
            self.note("k3d's helper image is told the runtime's socket, to get past k3d#1272".to_owned());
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
        let containerd = cluster.system.container_runtime_version.trim_start_matches("containerd://");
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
