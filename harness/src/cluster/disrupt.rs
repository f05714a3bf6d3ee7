//! Stops, starts and grows a cluster. Only a check that is alone on it may.

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;

use super::{Cluster, Member, READY_LIMIT, await_nodes, is_ready};
use crate::{command::Command, node::Node, wait, witness::collection::kubelet_config};

impl Cluster {
    pub(crate) fn stop_command(&self, nodes: &[Node]) -> Command {
        self.plan.runtime.cli().args(["stop", "-t", "10"]).args(nodes.iter().map(|node| &node.name))
    }

    pub(crate) fn start_command(&self, nodes: &[Node]) -> Command {
        self.plan.runtime.cli().arg("start").args(nodes.iter().map(|node| &node.name))
    }

    pub(crate) fn mark_stopped(&self, nodes: &[Node]) {
        for member in self.members().iter_mut() {
            member.is_stopped = nodes.iter().any(|node| node.name == member.node.name);
        }
    }

    pub(crate) fn stopped(&self) -> Vec<Node> {
        self.members().iter().filter(|member| member.is_stopped).map(|member| member.node.clone()).collect()
    }

    /// Waits until every node can run pods again. `Ready` alone may be left over from before a restart.
    pub async fn await_recovery(&self) -> Result<()> {
        for node in self.nodes() {
            wait::until(&format!("{} to come back", node.name), READY_LIMIT, || async {
                node.output(Node::crictl().args(["images", "-q"])).await?;
                kubelet_config(&self.client, &node.name).await
            })
            .await?;
        }
        await_nodes(&self.client, self.nodes().len(), is_ready).await.map(drop)
    }

    /// Waits for one more node to join, and makes it a member.
    pub(crate) async fn admit_new_node(&self) -> Result<Node> {
        let known = self.nodes();
        let all = await_nodes(&self.client, known.len() + 1, is_ready).await?;
        let mut new = all.iter().map(ResourceExt::name_any).filter(|name| known.iter().all(|node| &node.name != name));
        let name = new.next().context("no node is new")?;
        ensure!(new.next().is_none(), "more than one node is new");
        let node = Node::new(&name, self.plan.provider.kind, &self.plan.runtime)?;
        self.members().push(Member::new(node.clone()));
        Ok(node)
    }
}
