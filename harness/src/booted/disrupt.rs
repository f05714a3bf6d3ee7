//! Waits for a cluster that a check has restarted or grown.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use loadproof_cluster::{
    cluster::{State, is_ready},
    node::Node,
    patience, store, wait,
    witness::collection::kubelet_config,
};

use super::{BootedCluster, READY_LIMIT, await_nodes};

/// Until a node has told its new address, the API server dials the old one, and would give up only after 30 s.
const ANSWER_LIMIT: Duration = Duration::from_secs(3);

impl BootedCluster {
    /// Waits until every node can run pods again. `Ready` alone may be left over from before a restart.
    pub(crate) async fn await_recovery(&self) -> Result<()> {
        for node in self.nodes() {
            wait::until(&format!("{} to come back", node.name), READY_LIMIT, || async {
                store::of(&node).images(&node).await?;
                patience::timeout(ANSWER_LIMIT, kubelet_config(&self.client, &node.name)).await?
            })
            .await?;
        }
        await_nodes(&self.client, self.provider, self.nodes().len(), is_ready).await.map(drop)
    }

    /// Waits for one more node to join, and makes it a member.
    pub(crate) async fn admit_new_node(&self) -> Result<Node> {
        let known = self.nodes();
        let all = await_nodes(&self.client, self.provider, known.len() + 1, is_ready).await?;
        let mut new = all.iter().map(ResourceExt::name_any).filter(|name| known.iter().all(|node| &node.name != name));
        let name = new.next().context("no node is new")?;
        ensure!(new.next().is_none(), "more than one node is new");
        let node = self.set_node(&name, State::Running)?;
        node.traits().await?;
        Ok(node)
    }
}
