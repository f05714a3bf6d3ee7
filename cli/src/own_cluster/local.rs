//! The kind and k3d clusters on a runtime, found by the labels of their containers.

use std::{collections::BTreeMap, fmt};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use loadproof_harness::{node::Node, plan::ProviderKind};
use serde_json::Value;

use super::host::Host;

/// Each provider's labels for a container's cluster and role, and the roles that are Kubernetes nodes.
const LABELS: [(ProviderKind, &str, &str, [&str; 2]); 2] = [
    (ProviderKind::Kind, "io.x-k8s.kind.cluster", "io.x-k8s.kind.role", ["control-plane", "worker"]),
    (ProviderKind::K3d, "k3d.cluster", "k3d.role", ["server", "agent"]),
];

/// A cluster whose nodes are containers of one of the user's runtimes.
#[derive(Clone, Debug)]
pub(crate) struct LocalCluster {
    pub name: String,
    pub provider: ProviderKind,
    pub host: Host,
    /// The nodes that are running.
    pub nodes: Vec<Node>,
    /// The names of those that are not.
    pub stopped: Vec<String>,
    /// Each `host:port` that leads to its API server.
    pub addresses: Vec<String>,
}

pub(super) async fn on(host: &Host) -> Result<Vec<LocalCluster>> {
    let list =
        |label| host.client.clone().args(["ps", "--all", "--quiet", "--filter", &format!("label={label}")]).output();
    let ids = try_join_all(LABELS.map(|(_, label, ..)| list(label))).await?.join("\n");
    if ids.trim().is_empty() {
        return Ok(Vec::new());
    }
    // It exits 1 if a container has gone in the meantime, and still describes the others.
    let record = host.client.clone().args(["container", "inspect"]).args(ids.split_whitespace()).run().await?;
    let containers: Vec<Value> =
        serde_json::from_str(&record.stdout).with_context(|| format!("cannot inspect the nodes: {}", record.stderr))?;
    group(host, containers)
}

pub(super) fn group(host: &Host, mut containers: Vec<Value>) -> Result<Vec<LocalCluster>> {
    containers.sort_by_key(|container| container["Name"].as_str().map(str::to_owned));
    let mut clusters = BTreeMap::new();
    for (container, (provider, cluster_label, role_label, node_roles)) in
        containers.iter().flat_map(|container| LABELS.map(|labels| (container, labels)))
    {
        let label = |key: &str| container["Config"]["Labels"][key].as_str();
        let (Some(cluster), Some(name)) = (label(cluster_label), container["Name"].as_str()) else { continue };
        let name = name.trim_start_matches('/');
        let cluster = clusters.entry((provider, cluster)).or_insert_with(|| LocalCluster {
            name: cluster.to_owned(),
            provider,
            host: host.clone(),
            nodes: Vec::new(),
            stopped: Vec::new(),
            addresses: Vec::new(),
        });
        for binding in container["NetworkSettings"]["Ports"]["6443/tcp"].as_array().into_iter().flatten() {
            let part = |key: &str| binding[key].as_str().unwrap_or_default();
            cluster.addresses.insert(0, address(part("HostIp"), part("HostPort")));
        }
        cluster.addresses.push(address(name, "6443"));
        if !label(role_label).is_some_and(|role| node_roles.contains(&role)) {
            continue;
        }
        if container["State"]["Status"] == "running" {
            cluster.nodes.push(host.node(name, provider)?);
        } else {
            cluster.stopped.push(name.to_owned());
        }
    }
    Ok(clusters.into_values().filter(|cluster| !cluster.nodes.is_empty() || !cluster.stopped.is_empty()).collect())
}

/// One spelling for all the names of this machine.
fn address(host: &str, port: &str) -> String {
    let own_names = ["", "0.0.0.0", "::", "::1", "localhost", "host.docker.internal"];
    let host = host.trim_matches(['[', ']']);
    format!("{}:{port}", if own_names.contains(&host) { "127.0.0.1" } else { host })
}

impl LocalCluster {
    /// The name that its provider gives its context.
    pub(crate) fn usual_context(&self) -> String {
        format!("{}-{}", self.provider, self.name)
    }

    /// Whether a kubeconfig's server is this cluster. Names prove nothing: contexts are renamed and outlive clusters.
    pub(super) fn is_served_at(&self, server: &str) -> bool {
        let authority = server.trim_start_matches("https://").trim_end_matches('/');
        authority.rsplit_once(':').is_some_and(|(host, port)| self.addresses.contains(&address(host, port)))
    }
}

impl fmt::Display for LocalCluster {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} cluster {} on {}", self.provider, self.name, self.host.kind)
    }
}
