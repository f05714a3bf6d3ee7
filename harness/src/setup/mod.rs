//! From flags to cells that are ready to run: finds, fetches and starts every part.

mod choices;
pub mod doctor;
pub(crate) mod images;
#[cfg(test)]
mod live_tests;
mod outline;
mod parts;
mod plan;
mod programs;
mod providers;
mod release;
mod runtimes;
#[cfg(test)]
mod test_server;
mod web;
pub mod words;

use anyhow::{Context, Result};
use futures::{Stream, StreamExt, future::join_all, stream};
use loadproof_cluster::{cache::Cache, plan::CellPlan, progress, runtime::Runtime};
use loadproof_lab::{Lab, RuntimeVersion, Setup};
use loadproof_model::{
    cell::{ImageStore, RuntimeKind},
    text,
};
use strum::VariantArray;

use self::parts::Parts;
pub use self::{
    choices::{Choices, NodesFrom, RuntimeFrom, containerd_release},
    runtimes::Guards,
};
pub(crate) use self::{
    outline::{CellOutline, NodeSource, Outline},
    programs::Programs,
    providers::ProviderSource,
    runtimes::RuntimeSource,
};
use crate::catalogue::Sidecar;

const LAB_RUNTIMES: [(RuntimeKind, ImageStore); 3] = [
    (RuntimeKind::Docker, ImageStore::Classic),
    (RuntimeKind::Docker, ImageStore::Containerd),
    (RuntimeKind::Podman, ImageStore::Classic),
];

/// The runtimes of a run. They keep running until this is released or dropped.
pub struct Prepared {
    parts: Parts,
    /// Each has started, or has the cause why not.
    runtimes: Vec<Result<Runtime, String>>,
    guards: Guards,
}

/// Starts each runtime that the choices call for. Its cells will have these sidecars.
pub async fn prepare(choices: &Choices, sidecars: &[Sidecar]) -> Result<Prepared> {
    let cache = Cache::locate()?;
    let outline = Outline::draw(choices, &cache).await?;
    let lab = choices.lab(cache.clone());
    for (kind, source) in &outline.runtimes {
        match source {
            RuntimeSource::PassedOver(obstacle) => progress::note(&shown(&format!("{kind} is left out: {obstacle}"))),
            RuntimeSource::Lab(reason) => progress::note(&shown(&format!("using the lab's {kind}: {reason}"))),
            _ => {}
        }
    }
    outline.passed_over.iter().for_each(|why| progress::note(&shown(why)));

    let start = outline.runtimes.iter().map(|(kind, source)| source.start(*kind, choices.image_store, &lab, &cache));
    let (mut runtimes, mut guards) = (Vec::new(), Guards::default());
    for ((kind, _), started) in outline.runtimes.iter().zip(join_all(start).await) {
        match started {
            Ok(Some((runtime, more))) => {
                runtimes.push(Ok(runtime));
                guards.absorb(more);
            }
            Ok(None) => {}
            Err(error) => runtimes.push(Err(format!("{kind}: {}", cause(error)))),
        }
    }
    let parts = Parts { choices: choices.clone(), outline, cache, lab, sidecars: sidecars.to_vec() };
    Ok(Prepared { parts, runtimes, guards })
}

/// Each runtime that a run may have left something on: the user's, and the lab's that have state. Fetches nothing.
pub async fn runtimes_at_hand() -> Result<(Vec<Runtime>, Guards)> {
    let cache = Cache::locate()?;
    let lab = Lab::new(cache.clone(), Setup::Forbidden);
    let users = runtimes::choose(&Choices::default()).await.into_iter();
    let mut sources: Vec<_> = users
        .filter(|(_, source)| !matches!(source, RuntimeSource::Lab(_)))
        .map(|(kind, source)| (kind, None, source, lab.clone()))
        .collect();
    for lab in RuntimeVersion::VARIANTS.iter().map(|version| lab.clone().with_runtime_version(*version)) {
        for (kind, store) in LAB_RUNTIMES.into_iter().filter(|(kind, store)| lab.has_used(*kind, *store)) {
            sources.push((kind, Some(store), RuntimeSource::Lab("an earlier run used it".to_owned()), lab.clone()));
        }
    }

    let (mut runtimes, mut guards) = (Vec::<Runtime>::new(), Guards::default());
    for (kind, store, source, lab) in sources {
        match source.start(kind, store, &lab, &cache).await {
            Ok(Some((runtime, more))) => {
                guards.absorb(more);
                if runtimes.iter().all(|known| known.socket != runtime.socket) {
                    runtimes.push(runtime);
                }
            }
            Ok(None) => {}
            Err(error) => progress::note(&format!("{kind} is left out: {}", cause(error))),
        }
    }
    Ok((runtimes, guards))
}

impl Prepared {
    /// Why a runtime did not start, and then each cell or why it cannot be set up, by runtime and then by provider.
    ///
    /// A cell's parts are fetched when it is asked for, so the first does not wait for those of the others.
    pub fn cells(&self) -> impl Stream<Item = Result<CellPlan, String>> + Unpin + '_ {
        let failed = self.runtimes.iter().filter_map(|runtime| runtime.as_ref().err().cloned().map(Err));
        let plans = stream::iter(self.outlined()).then(async |(cell, runtime)| {
            let plan = self.parts.plan(cell, runtime).await;
            plan.map_err(|error| format!("{}-{}: {}", cell.provider, cell.runtime, cause(error)))
        });
        stream::iter(failed).chain(Box::pin(plans))
    }

    /// The cell of choices that call for just one.
    pub async fn only_cell(&self) -> Result<CellPlan> {
        self.cells().next().await.context("no runtime is at hand")?.map_err(anyhow::Error::msg)
    }

    /// Each cell whose runtime has started.
    pub(crate) fn outlined(&self) -> Vec<(&CellOutline, &Runtime)> {
        let runtime_of = |cell: &CellOutline| self.runtimes.iter().flatten().find(|one| one.kind == cell.runtime);
        self.parts.outline.cells.iter().filter_map(|cell| Some((cell, runtime_of(cell)?))).collect()
    }

    /// Each cell that nobody named and that cannot work here, with what mends it.
    pub(crate) fn passed_over(&self) -> &[String] {
        &self.parts.outline.passed_over
    }

    /// Lets go of the runtimes and services that set-up started.
    pub async fn release(self) {
        self.guards.release().await;
    }
}

fn cause(error: anyhow::Error) -> String {
    shown(&format!("{error:#}"))
}

/// Text that holds a tool's words or a user's URL, made fit for a terminal and a report.
pub fn shown(words: &str) -> String {
    text::printable(&text::without_secrets(words))
}
