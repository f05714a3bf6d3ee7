//! Puts one cell together from its parts. The cache keeps those that several cells share.

use anyhow::Result;
use loadproof_cluster::{
    plan::{CellPlan, Sidecars},
    progress, provider,
    runtime::Runtime,
};

use super::{NodeSource, cause, outline::CellOutline, parts::Parts};
use crate::catalogue::Sidecar;

impl Parts {
    pub(super) async fn plan(&self, cell: &CellOutline, runtime: &Runtime) -> Result<CellPlan> {
        if let Some(obstacle) = provider::obstacle(runtime, cell.provider) {
            return Err(obstacle.into());
        }
        let (_, source) = self.outline.sources_of(cell);
        let provider_and_nodes = async {
            let lab_nodes = async {
                if matches!(cell.nodes, NodeSource::Lab(_)) {
                    self.lab_nodes(cell.provider, source.version()).await?;
                }
                Ok(())
            };
            let (provider, ()) = tokio::try_join!(self.provider(cell.provider, source), lab_nodes)?;
            anyhow::Ok((self.nodes(runtime, &provider, &cell.nodes).await?, provider))
        };
        let sidecar = async |sidecar| {
            if !self.sidecars.contains(&sidecar) {
                return Err("not asked for".to_owned());
            }
            let image = self.sidecar(runtime, sidecar).await.map_err(cause);
            image.inspect_err(|cause| progress::note(&format!("{} has no {sidecar} sidecar: {cause}", runtime.kind)))
        };
        let (both, registry, proxy) =
            tokio::join!(provider_and_nodes, sidecar(Sidecar::Registry), sidecar(Sidecar::Proxy));
        let (nodes, provider) = both?;
        Ok(CellPlan { runtime: runtime.clone(), provider, nodes, sidecars: Sidecars { registry, proxy } })
    }
}
