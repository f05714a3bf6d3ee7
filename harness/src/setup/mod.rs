//! From flags to cells that are ready to run: finds, fetches and starts every part.

mod choices;
pub mod doctor;
pub(crate) mod images;
#[cfg(test)]
mod live_tests;
mod outline;
mod parts;
mod programs;
mod providers;
mod release;
mod runtimes;
mod shared_parts;
#[cfg(test)]
mod test_server;
mod web;
pub mod words;

use anyhow::Result;
use futures::future::join_all;
use loadproof_cluster::{cache::Cache, plan::CellPlan, progress, runtime::Runtime};
use loadproof_lab::{Lab, RuntimeVersion, Setup};
use loadproof_model::{
    cell::{ImageStore, RuntimeKind},
    text,
};
use strum::VariantArray;

pub use self::{
    choices::{Choices, NodesFrom, RuntimeFrom, containerd_release},
    runtimes::Guards,
};
pub(crate) use self::{
    outline::{NodeSource, Outline},
    programs::Programs,
    providers::ProviderSource,
    runtimes::RuntimeSource,
};
use self::{parts::Parts, shared_parts::SharedParts};
use crate::catalogue::Sidecar;

const LAB_RUNTIMES: [(RuntimeKind, ImageStore); 3] = [
    (RuntimeKind::Docker, ImageStore::Classic),
    (RuntimeKind::Docker, ImageStore::Containerd),
    (RuntimeKind::Podman, ImageStore::Classic),
];

/// The cells of a run. Their runtimes keep running until this is released or dropped.
#[derive(Default)]
pub struct Prepared {
    /// The cells that are ready, by runtime and then by provider.
    pub cells: Vec<CellPlan>,
    /// What could not be set up, each with its cause.
    pub errors: Vec<String>,
    /// Each cell that nobody named and that cannot work here, with what mends it.
    pub(crate) passed_over: Vec<String>,
    guards: Guards,
}

/// Sets up each cell that the choices call for, with these sidecars. One that fails does not stop the others.
pub async fn prepare(choices: &Choices, sidecars: &[Sidecar]) -> Result<Prepared> {
    let cache = Cache::locate()?;
    let outline = Outline::draw(choices, &cache).await?;
    let lab = choices.lab(cache.clone());
    let parts = Parts { choices, outline: &outline, cache: &cache, lab: &lab, sidecars };
    for (kind, source) in &outline.runtimes {
        match source {
            RuntimeSource::PassedOver(obstacle) => progress::note(&shown(&format!("{kind} is left out: {obstacle}"))),
            RuntimeSource::Lab(reason) => progress::note(&shown(&format!("using the lab's {kind}: {reason}"))),
            _ => {}
        }
    }
    outline.passed_over.iter().for_each(|why| progress::note(&shown(why)));

    let start = outline.runtimes.iter().map(|(kind, source)| source.start(*kind, choices.image_store, &lab, &cache));
    let (started, shared_parts) = tokio::join!(join_all(start), SharedParts::gather(&parts));

    let mut prepared = Prepared { passed_over: outline.passed_over.clone(), ..Prepared::default() };
    let mut runtimes = Vec::new();
    for ((kind, _), started) in outline.runtimes.iter().zip(started) {
        match started {
            Ok(Some((runtime, guards))) => {
                runtimes.push(runtime);
                prepared.guards.absorb(guards);
            }
            Ok(None) => {}
            Err(error) => prepared.errors.push(format!("{kind}: {}", cause(error))),
        }
    }
    for cell in join_all(runtimes.iter().map(|runtime| shared_parts.cells_on(runtime, &parts))).await.concat() {
        match cell {
            Ok(cell) => prepared.cells.push(cell),
            Err(error) => prepared.errors.push(error),
        }
    }
    Ok(prepared)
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
