//! What a check that is alone on its cluster can do to it.

use anyhow::anyhow;

use super::{Outcome, Stop, Trial, reproduce::Step};
use crate::{command::Command, node::Node, witness::layers};

impl Trial {
    /// A node that is not the control plane. Skips the check on a user's cluster that has none.
    pub fn a_worker(&self) -> Outcome<Node> {
        let has_one = self.cluster().nodes().len() > 1;
        has_one.then(|| self.cluster().worker()).ok_or_else(|| Stop::Skip("the cluster has only one node".to_owned()))
    }

    /// Does something while a node's containerd has no room for new content. The full disk is a tiny one of our own.
    pub async fn with_a_full_disk(&self, node: &Node, work: impl IntoFuture<Output = Outcome>) -> Outcome {
        self.must_be_alone()?;
        let snapshots = layers::snapshotter_folder(node).await?;
        let root = snapshots.rsplit_once('/').map_or("", |(root, _)| root);
        let ingest = format!("{root}/io.containerd.content.v1.content/ingest");
        self.on_node(node, Command::of(["mkdir", "-p", &ingest])).await?;
        self.on_node(node, Command::of(["mount", "-t", "tmpfs", "-o", "size=4k", "full", &ingest])).await?;
        self.on_node(node, Command::of(["dd", "if=/dev/zero", &format!("of={ingest}/filler"), "bs=4096", "count=1"]))
            .await?;
        let outcome = work.await;
        self.on_node(node, Command::of(["umount", "-l", &ingest])).await?;
        outcome
    }

    /// Stops nodes' containers. They are started again when the check ends.
    pub async fn stop_nodes(&self, nodes: &[Node]) -> Outcome {
        self.must_be_alone()?;
        self.cluster().mark_stopped(nodes);
        self.on_host(self.cluster().stop_command(nodes)).await.map(drop)
    }

    /// Starts the nodes that were stopped, and waits until they can run pods.
    pub async fn start_nodes(&self) -> Outcome {
        let stopped = self.cluster().stopped();
        if stopped.is_empty() {
            return Ok(());
        }
        self.on_host(self.cluster().start_command(&stopped)).await?;
        self.cluster().mark_stopped(&[]);
        self.await_recovery().await
    }

    /// Stops and starts the whole cluster, with the provider's commands if it has them, else with the runtime's.
    pub async fn restart_cluster(&self) -> Outcome {
        self.must_be_alone()?;
        let cluster = self.cluster();
        let Some(commands) = cluster.dialect().stop_and_start(cluster.name()) else {
            self.stop_nodes(&cluster.nodes()).await?;
            return self.start_nodes().await;
        };
        for arguments in commands {
            self.on_host(cluster.provider(arguments).deadline(std::time::Duration::from_secs(300))).await?;
        }
        self.await_recovery().await
    }

    /// Restarts a systemd service on every node, which only kind's nodes have.
    pub async fn restart_service(&self, service: &str) -> Outcome {
        self.must_be_alone()?;
        for node in self.cluster().nodes() {
            self.on_node(&node, Command::of(["systemctl", "restart", service])).await?;
        }
        self.await_recovery().await
    }

    /// Adds a node with the provider's command. Later checks get a new cluster.
    pub async fn add_node(&self) -> Outcome<Node> {
        self.must_be_alone()?;
        let cluster = self.cluster();
        let arguments = cluster
            .dialect()
            .add_node(&cluster.plan, &cluster.blueprint)
            .ok_or_else(|| Stop::Skip("the provider cannot add a node".to_owned()))?;
        cluster.spend();
        self.on_host(cluster.provider(arguments).deadline(std::time::Duration::from_secs(300))).await?;
        self.record(Step::AwaitNodes);
        Ok(cluster.admit_new_node().await?)
    }

    /// Deletes the cluster with the provider's command. Later checks get a new one.
    pub async fn delete_cluster(&self) -> Outcome {
        self.must_be_alone()?;
        let cluster = self.cluster();
        cluster.spend();
        self.on_host(cluster.provider(cluster.dialect().delete(cluster.name()))).await.map(drop)
    }

    async fn await_recovery(&self) -> Outcome {
        self.record(Step::AwaitNodes);
        Ok(self.timed("recover", self.cluster().await_recovery()).await?)
    }

    fn must_be_alone(&self) -> Outcome {
        let is_alone = self.state.case.check.is_alone && self.cluster + 1 == self.state.clusters.len();
        if is_alone {
            Ok(())
        } else {
            Err(anyhow!("only a check that is declared `alone` may disturb its cluster").into())
        }
    }
}
