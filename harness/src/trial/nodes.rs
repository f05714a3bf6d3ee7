//! Commands on nodes, and what a check that is alone on its cluster can do to it.

use std::time::Duration;

use anyhow::anyhow;
use loadproof_cluster::{cluster::State, command::Command, node::Node, store};

use super::{Nodes, Outcome, Stop, reproduce::Step};

impl Nodes<'_> {
    /// Runs a command that must succeed on a node, and records it for the reproducer.
    pub async fn run(&self, node: &Node, command: Command) -> Outcome<String> {
        self.record(Step::Run(node.command_on_host(&command)));
        Ok(node.output(command).await?)
    }

    /// A node that is not the control plane. Skips the check on a user's cluster that has none.
    pub fn a_worker(&self) -> Outcome<Node> {
        let has_one = self.cluster().nodes().len() > 1;
        has_one.then(|| self.cluster().worker()).ok_or_else(|| Stop::Skip("the cluster has only one node".to_owned()))
    }

    /// Does something while a node's store has no room for new content. The full disk is a tiny one of our own.
    pub async fn with_a_full_disk(&self, node: &Node, work: impl IntoFuture<Output = Outcome>) -> Outcome {
        self.must_be_alone()?;
        let ingest = store::of(node).folders(node).await?.ingest;
        self.run(node, Command::of(["mkdir", "-p", &ingest])).await?;
        self.run(node, Command::of(["mount", "-t", "tmpfs", "-o", "size=4k", "full", &ingest])).await?;
        self.run(node, Command::of(["dd", "if=/dev/zero", &format!("of={ingest}/filler"), "bs=4096", "count=1"]))
            .await?;
        let outcome = work.await;
        self.run(node, Command::of(["umount", "-l", &ingest])).await?;
        outcome
    }

    /// Stops nodes' containers. They are started again when the check ends.
    pub async fn stop(&self, nodes: &[Node]) -> Outcome {
        self.must_be_alone()?;
        for (node, command) in nodes.iter().filter_map(|node| Some((node, self.cluster().tool().before_a_stop()?))) {
            self.run(node, command).await?;
        }
        self.switch(nodes, State::Stopped).await
    }

    /// Starts the nodes that were stopped, and waits until they can run pods.
    pub async fn start(&self) -> Outcome {
        let stopped = self.cluster().nodes_that_are(State::Stopped);
        if stopped.is_empty() {
            return Ok(());
        }
        self.switch(&stopped, State::Running).await?;
        self.await_recovery().await
    }

    /// Stops and starts the whole cluster, with the provider's commands if it has them, else with the runtime's.
    pub async fn restart_cluster(&self) -> Outcome {
        self.must_be_alone()?;
        let cluster = self.cluster();
        let Some([stop, start]) = cluster.tool().stop_and_start(cluster.name()) else {
            self.stop(&cluster.nodes()).await?;
            return self.start().await;
        };
        self.call_provider(stop).await?;
        self.call_provider_in_a_pause(start).await?;
        self.await_recovery().await
    }

    /// Restarts a systemd service on every node. The check must require `Capability::Services`.
    pub async fn restart_service(&self, service: &str) -> Outcome {
        self.must_be_alone()?;
        for node in self.cluster().nodes() {
            self.run(&node, Command::of(["systemctl", "restart", service])).await?;
        }
        self.await_recovery().await
    }

    /// Adds a node with the provider's command. Later checks get a new cluster.
    pub async fn add(&self) -> Outcome<Node> {
        self.must_be_alone()?;
        let cluster = self.cluster();
        let arguments = cluster
            .tool()
            .add_node(&cluster.plan, &cluster.blueprint)
            .ok_or_else(|| Stop::Skip("the provider cannot add a node".to_owned()))?;
        cluster.retire();
        self.call_provider_in_a_pause(arguments).await?;
        self.record(Step::AwaitNodes);
        Ok(cluster.admit_new_node().await?)
    }

    /// Deletes the cluster with the provider's command. Later checks get a new one.
    pub async fn delete_cluster(&self) -> Outcome {
        self.must_be_alone()?;
        let cluster = self.cluster();
        cluster.retire();
        self.call_provider(cluster.tool().delete(cluster.name())).await
    }

    async fn switch(&self, nodes: &[Node], state: State) -> Outcome {
        let (cluster, is_a_start) = (self.cluster(), state == State::Running);
        let mark = |state| nodes.iter().try_for_each(|node| cluster.set_node(&node.name, state).map(drop));
        // After a failure either way, the check's end starts them.
        mark(State::Stopped)?;
        let by_the_provider = nodes.iter().map(|node| cluster.tool().stop_and_start_node(cluster.name(), &node.name));
        if let Some(commands) = by_the_provider.collect::<Option<Vec<[Vec<String>; 2]>>>() {
            for [stop, start] in commands {
                self.call_provider(if is_a_start { start } else { stop }).await?;
            }
        } else {
            let verb: &[&str] = if is_a_start { &["start"] } else { &["stop", "-t", "10"] };
            self.host().run(cluster.runtime.cli().args(verb).args(nodes.iter().map(|node| &node.name))).await?;
        }
        Ok(mark(state)?)
    }

    async fn call_provider(&self, arguments: Vec<String>) -> Outcome {
        self.host().run(self.cluster().call_provider(arguments).deadline(Duration::from_secs(300))).await.map(drop)
    }

    /// For a command that starts nodes, which needs the same pause as a boot.
    async fn call_provider_in_a_pause(&self, arguments: Vec<String>) -> Outcome {
        self.stop_working();
        let pause = self.state.shared.pausing_checks().await;
        let outcome = self.call_provider(arguments).await;
        drop(pause);
        self.state.working.replace(Some(self.state.shared.working().await));
        outcome
    }

    async fn await_recovery(&self) -> Outcome {
        self.record(Step::AwaitNodes);
        Ok(self.timed("recover", self.cluster().await_recovery()).await?)
    }

    fn must_be_alone(&self) -> Outcome {
        let is_alone = self.state.check.is_alone && self.cluster + 1 == self.state.clusters.len();
        if is_alone {
            Ok(())
        } else {
            Err(anyhow!("only a check that is declared `alone` may disturb its cluster").into())
        }
    }
}
