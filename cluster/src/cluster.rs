//! A cluster whose nodes are containers of a runtime: one that the suite boots, or a user's own.

use std::{fmt, sync::Mutex};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Node as NodeObject;
use loadproof_model::cell::ProviderKind;

use crate::{
    node::{Node, StoreKind},
    runtime::Runtime,
    unpoisoned,
};

/// A cluster and its nodes.
#[derive(Debug)]
pub struct Cluster {
    /// The provider's name for it.
    pub name: String,
    /// The provider that made it.
    pub provider: ProviderKind,
    /// The runtime that holds its nodes.
    pub runtime: Runtime,
    /// Each `host:port` that is known to lead to its API server.
    pub(crate) addresses: Vec<String>,
    members: Mutex<Vec<(Node, State)>>,
}

/// Whether a node's container runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It does.
    Running,
    /// It does not.
    Stopped,
}

impl Cluster {
    /// A cluster of which no node is known yet.
    pub fn new(name: &str, provider: ProviderKind, runtime: &Runtime) -> Self {
        let (name, runtime) = (name.to_owned(), runtime.clone());
        Self { name, provider, runtime, addresses: Vec::new(), members: Mutex::default() }
    }

    /// Makes a container one of its nodes, or notes a node's new state.
    pub fn set_node(&self, name: &str, state: State) -> Result<Node> {
        let mut members = unpoisoned(&self.members);
        if let Some(member) = members.iter_mut().find(|(known, _)| known.name == name) {
            member.1 = state;
            return Ok(member.0.clone());
        }
        let node = Node::new(name, self.provider, &self.runtime)?;
        members.push((node.clone(), state));
        Ok(node)
    }

    /// The same cluster with these nodes, which run.
    #[must_use]
    pub fn with_nodes(self, nodes: impl IntoIterator<Item = Node>) -> Self {
        Self { members: Mutex::new(nodes.into_iter().map(|node| (node, State::Running)).collect()), ..self }
    }

    /// Whether a node that runs has this store.
    pub fn has(&self, store: StoreKind) -> bool {
        self.nodes().iter().any(|node| node.store() == store)
    }

    /// The nodes that run, in the order in which they became known.
    pub fn nodes(&self) -> Vec<Node> {
        self.nodes_that_are(State::Running)
    }

    /// The nodes in one state.
    pub fn nodes_that_are(&self, state: State) -> Vec<Node> {
        unpoisoned(&self.members).iter().filter(|member| member.1 == state).map(|(node, _)| node.clone()).collect()
    }

    /// The last node. In a cluster that the suite boots, that is a worker if there is one.
    pub fn worker(&self) -> Node {
        unpoisoned(&self.members).last().expect("a cluster has a node").0.clone()
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} cluster {} on {}", self.provider, self.name, self.runtime.kind)
    }
}

/// Whether Kubernetes calls a node Ready, or why not.
pub fn is_ready(node: &NodeObject) -> anyhow::Result<()> {
    let conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let ready = conditions.into_iter().find(|condition| condition.type_ == "Ready").context("no Ready condition")?;
    ensure!(ready.status == "True", "not Ready: {}", ready.message.as_deref().unwrap_or_default());
    Ok(())
}
