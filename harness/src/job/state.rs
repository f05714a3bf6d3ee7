//! What every check of a cell can reach.

use std::{
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicUsize, Ordering},
    },
    time::SystemTime,
};

use anyhow::Result;
use loadproof_cluster::{cache::Cache, loader::Loader, plan::CellPlan, provider, unpoisoned};
use loadproof_model::report::{CellReport, Span};
use tokio::sync::{OwnedRwLockReadGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::{Job, Settings};

pub(crate) struct CellState {
    pub(crate) plan: Arc<CellPlan>,
    pub(crate) settings: Settings,
    pub(crate) cache: Cache,
    pub(crate) hangs: AtomicUsize,
    pub(crate) tell: Box<dyn Fn(String) + Send + Sync>,
    /// A loader in place of the provider's.
    pub(crate) loader: Option<Arc<dyn Loader>>,
    engine: Arc<RwLock<()>>,
    host_images: RwLock<()>,
    report: Mutex<CellReport>,
    serial: AtomicUsize,
}

impl CellState {
    pub(crate) fn new(
        job: Job,
        loader: Option<Arc<dyn Loader>>,
        tell: Box<dyn Fn(String) + Send + Sync>,
    ) -> Result<Self> {
        Ok(Self {
            engine: Arc::default(),
            report: Mutex::new(job.blank_report()),
            loader: job.settings.loader.clone().map(|custom| Arc::new(custom) as Arc<dyn Loader>).or(loader),
            plan: Arc::new(job.plan),
            settings: job.settings,
            cache: Cache::locate()?,
            hangs: AtomicUsize::new(0),
            host_images: RwLock::new(()),
            tell,
            serial: AtomicUsize::new(0),
        })
    }

    pub(crate) fn name(&self) -> String {
        self.report().name()
    }

    /// Held while we add or remove a host's image.
    pub(crate) async fn changing_host_images(&self) -> Option<RwLockWriteGuard<'_, ()>> {
        if self.needs_a_quiet_engine() { Some(self.host_images.write().await) } else { None }
    }

    /// Held while a check works.
    pub(crate) async fn working(&self) -> OwnedRwLockReadGuard<()> {
        Arc::clone(&self.engine).read_owned().await
    }

    /// Held while the provider starts nodes.
    pub(crate) async fn pausing_checks(&self) -> Option<RwLockWriteGuard<'_, ()>> {
        if self.needs_a_quiet_engine() { Some(self.engine.write().await) } else { None }
    }

    pub(crate) fn needs_a_quiet_engine(&self) -> bool {
        provider::of(self.plan.provider.kind).needs_a_quiet_engine(self.plan.runtime.kind)
    }

    /// Held while a loader may list the host's images.
    pub(crate) async fn listing_host_images(&self) -> RwLockReadGuard<'_, ()> {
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

    pub(crate) fn report(&self) -> MutexGuard<'_, CellReport> {
        unpoisoned(&self.report)
    }
}
