//! Puts cells together from parts that several of them share.

use std::collections::BTreeMap;

use futures::future::join_all;
use loadproof_cluster::{
    plan::{CellPlan, ProviderProgram, Sidecars},
    progress, provider,
    runtime::Runtime,
};
use loadproof_lab::LabImage;
use loadproof_model::cell::ProviderKind;

use super::{NodeSource, Outline, cause, parts::Parts};
use crate::catalogue::Sidecar;

const NOT_ASKED_FOR: &str = "not asked for";

/// A part that several cells share, or the cause of its failure.
type Shared<T> = Result<T, String>;

/// The parts that need no runtime, and so can be fetched while the runtimes start.
pub(super) struct SharedParts {
    providers: BTreeMap<ProviderKind, Shared<ProviderProgram>>,
    registry: Shared<LabImage>,
    proxy: Shared<LabImage>,
}

impl SharedParts {
    pub(crate) async fn gather(parts: &Parts<'_>) -> Self {
        let Outline { providers, cells, .. } = parts.outline;
        let providers = providers.iter().filter(|_| !cells.is_empty()).map(async |(kind, source)| {
            let lab_nodes = async {
                if cells.iter().any(|cell| cell.provider == *kind && matches!(cell.nodes, NodeSource::Lab(_))) {
                    parts.lab_nodes(*kind, source.version()).await?;
                }
                Ok(())
            };
            let both = tokio::try_join!(parts.provider(*kind, source), lab_nodes);
            (*kind, both.map(|(provider, ())| provider).map_err(cause))
        });
        let uses_lab = cells.iter().any(|cell| !parts.outline.pulls_helpers(cell.runtime));
        let sidecar = async |sidecar| match parts.sidecars.contains(&sidecar) && uses_lab {
            true => parts.lab_sidecar(sidecar).await.map_err(cause),
            false => Err(NOT_ASKED_FOR.to_owned()),
        };
        let (providers, registry, proxy) =
            tokio::join!(join_all(providers), sidecar(Sidecar::Registry), sidecar(Sidecar::Proxy));
        Self { providers: providers.into_iter().collect(), registry, proxy }
    }

    pub(crate) async fn cells_on(&self, runtime: &Runtime, parts: &Parts<'_>) -> Vec<Shared<CellPlan>> {
        let outlines = || parts.outline.cells.iter().filter(|cell| cell.runtime == runtime.kind);
        let nodes = join_all(outlines().map(async |cell| -> Shared<_> {
            let provider = self.providers[&cell.provider].clone()?;
            if let Some(obstacle) = provider::obstacle(runtime, cell.provider) {
                return Err(cause(obstacle.into()));
            }
            let nodes = parts.nodes(runtime, &provider, &cell.nodes).await.map_err(cause)?;
            Ok((provider, nodes))
        }));
        let sidecar = async |sidecar, built: &Shared<LabImage>| {
            if !parts.sidecars.contains(&sidecar) {
                return Err(NOT_ASKED_FOR.to_owned());
            }
            if parts.outline.pulls_helpers(runtime.kind) {
                return parts.pull_sidecar(runtime, sidecar).await.map_err(cause);
            }
            let image = built.as_ref()?;
            image.load_into(runtime).await.map_err(cause)?;
            Ok(image.name.clone())
        };
        let (nodes, registry, proxy) =
            tokio::join!(nodes, sidecar(Sidecar::Registry, &self.registry), sidecar(Sidecar::Proxy, &self.proxy));
        for (sidecar, image) in [(Sidecar::Registry, &registry), (Sidecar::Proxy, &proxy)] {
            if let Some(cause) = image.as_ref().err().filter(|cause| *cause != NOT_ASKED_FOR) {
                progress::note(&format!("{} has no {sidecar} sidecar: {cause}", runtime.kind));
            }
        }
        let sidecars = Sidecars { registry, proxy };
        let plans = outlines().zip(nodes).map(|(cell, parts)| match parts {
            Ok((provider, nodes)) => {
                Ok(CellPlan { runtime: runtime.clone(), provider, nodes, sidecars: sidecars.clone() })
            }
            Err(cause) => Err(format!("{}-{}: {cause}", cell.provider, cell.runtime)),
        });
        plans.collect()
    }
}
