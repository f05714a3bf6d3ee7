//! The kind and k3d clusters on a runtime, found by the labels of their containers.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde_json::Value;

use crate::{
    cluster::{Cluster, State},
    provider::{self, Facts},
    runtime::Runtime,
};

pub(super) async fn on(host: &Runtime) -> Result<Vec<Cluster>> {
    let list = |label| host.cli().args(["ps", "--all", "--quiet", "--filter", &format!("label={label}")]).output();
    let ids = try_join_all(provider::all().map(|(_, provider)| list(provider.facts().cluster_label))).await?.join("\n");
    if ids.trim().is_empty() {
        return Ok(Vec::new());
    }
    // It exits 1 if a container has gone in the meantime, and still describes the others.
    let record = host.cli().args(["container", "inspect"]).args(ids.split_whitespace()).run().await?;
    let containers: Vec<Value> =
        serde_json::from_str(&record.stdout).with_context(|| format!("cannot inspect the nodes: {}", record.stderr))?;
    group(host, containers)
}

pub(super) fn group(host: &Runtime, mut containers: Vec<Value>) -> Result<Vec<Cluster>> {
    containers.sort_by_key(|container| container["Name"].as_str().map(str::to_owned));
    let mut clusters = BTreeMap::new();
    for (container, (provider, tool)) in containers.iter().flat_map(|one| provider::all().map(move |tool| (one, tool)))
    {
        let &Facts { cluster_label, role_label, node_roles, .. } = tool.facts();
        let label = |key: &str| container["Config"]["Labels"][key].as_str();
        let (Some(cluster), Some(name)) = (label(cluster_label), container["Name"].as_str()) else { continue };
        let name = name.trim_start_matches('/');
        let cluster = clusters.entry((provider, cluster)).or_insert_with(|| Cluster::new(cluster, provider, host));
        // A stopped control plane publishes nothing, yet its context still means the nodes that run.
        let runs = |one: &Value| one["State"]["Status"] == "running";
        let is_sibling = |one: &Value| one["Config"]["Labels"][cluster_label] == cluster.name;
        let ports = match !runs(container) && containers.iter().any(|one| is_sibling(one) && runs(one)) {
            true => &container["HostConfig"]["PortBindings"],
            false => &container["NetworkSettings"]["Ports"],
        };
        for binding in ports["6443/tcp"].as_array().into_iter().flatten() {
            let part = |key: &str| binding[key].as_str().unwrap_or_default();
            cluster.addresses.insert(0, address(part("HostIp"), part("HostPort")));
        }
        cluster.addresses.push(address(name, "6443"));
        if label(role_label).is_some_and(|role| node_roles.contains(&role)) {
            cluster.set_node(name, if runs(container) { State::Running } else { State::Stopped })?;
        }
    }
    let has_nodes =
        |cluster: &Cluster| !cluster.nodes().is_empty() || !cluster.nodes_that_are(State::Stopped).is_empty();
    Ok(clusters.into_values().filter(has_nodes).collect())
}

/// One spelling for all the names of this machine.
fn address(host: &str, port: &str) -> String {
    let own_names = ["", "0.0.0.0", "::", "::1", "localhost", "host.docker.internal"];
    let host = host.trim_matches(['[', ']']);
    format!("{}:{port}", if own_names.contains(&host) { "127.0.0.1" } else { host })
}

impl Cluster {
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
