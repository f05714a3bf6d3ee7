//! The providers' clusters on a runtime, found by the labels of their containers.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bollard::Docker;
use futures::future::join_all;
use serde_json::Value;

use crate::{
    cluster::{Cluster, State},
    provider::{self, Facts},
    runtime::{Runtime, as_json, containers, is_not_found},
};

pub(super) async fn on(host: &Runtime) -> Result<Vec<Cluster>> {
    let labels = Vec::from_iter(provider::all().map(|(_, provider)| provider.facts().cluster_label));
    let containers = match host.api()? {
        Some(api) => {
            through_api(&api, &labels).await.with_context(|| format!("cannot list {}'s containers", host.kind))
        }
        None => through_client(host, &labels).await,
    };
    group(host, containers?)
}

async fn through_api(api: &Docker, labels: &[&str]) -> Result<Vec<Value>> {
    let mut listed = containers::all(api).await?;
    listed.retain(|one| one.labels().any(|(label, _)| labels.contains(&label)));
    let described =
        join_all(listed.iter().map(async |one| as_json(api.inspect_container(one.name(), None).await))).await;
    Ok(described.into_iter().filter(|one| !one.as_ref().is_err_and(is_not_found)).collect::<Result<_, _>>()?)
}

async fn through_client(host: &Runtime, labels: &[&str]) -> Result<Vec<Value>> {
    let listed = host.cli().args(["ps", "--all", "--format", "{{.ID}} {{json .Labels}}"]).output().await?;
    let lines = listed.lines().filter(|line| labels.iter().any(|label| line.contains(label)));
    let ids = Vec::from_iter(lines.filter_map(|line| line.split(' ').next()));
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    // It exits 1 if a container has gone in the meantime, and still describes the others.
    let record = host.cli().args(["container", "inspect"]).args(ids).run().await?;
    serde_json::from_str(&record.stdout).with_context(|| format!("cannot inspect the nodes: {}", record.stderr))
}

pub(super) fn group(host: &Runtime, mut containers: Vec<Value>) -> Result<Vec<Cluster>> {
    containers.sort_by_key(|container| container["Name"].as_str().map(str::to_owned));
    let mut clusters = BTreeMap::new();
    let runs = |container: &Value| container["State"]["Status"] == "running";
    for (provider, tool) in provider::all() {
        let &Facts { cluster_label, role_label, node_roles, api_port, chooses_addresses, .. } = tool.facts();
        let labels = Vec::from_iter(containers.iter().filter_map(|one| label(one, cluster_label)));
        let cluster_of = |container| Some(tool.cluster_of(label(container, cluster_label)?, &labels));
        for container in &containers {
            let (Some(own), Some(name)) = (cluster_of(container), container["Name"].as_str()) else { continue };
            let (name, port) = (name.trim_start_matches('/'), api_port.to_string());
            let cluster = clusters.entry((provider, own)).or_insert_with(|| Cluster::new(own, provider, host));
            // A stopped control plane publishes nothing, yet its context still means the nodes that run.
            let is_away = !runs(container) && containers.iter().any(|one| cluster_of(one) == Some(own) && runs(one));
            let settings = &container["NetworkSettings"];
            let ports = if is_away { &container["HostConfig"]["PortBindings"] } else { &settings["Ports"] };
            for binding in ports[format!("{port}/tcp")].as_array().into_iter().flatten() {
                let part = |key: &str| binding[key].as_str().unwrap_or_default();
                cluster.addresses.insert(0, address(part("HostIp"), part("HostPort")));
            }
            let networks = settings["Networks"].as_object().into_iter().flat_map(|all| all.values());
            let hosts = networks.flat_map(|one| [&one["IPAddress"], &one["IPAMConfig"]["IPv4Address"]]);
            let hosts = hosts.filter_map(Value::as_str).filter(|host| chooses_addresses && !host.is_empty());
            cluster.addresses.extend([name].into_iter().chain(hosts).map(|host| address(host, &port)));
            if label(container, role_label).is_some_and(|role| node_roles.contains(&role)) {
                cluster.set_node(name, if runs(container) { State::Running } else { State::Stopped })?;
            }
        }
    }
    let has_nodes =
        |cluster: &Cluster| !cluster.nodes().is_empty() || !cluster.nodes_that_are(State::Stopped).is_empty();
    Ok(clusters.into_values().filter(has_nodes).collect())
}

fn label<'a>(container: &'a Value, key: &str) -> Option<&'a str> {
    container["Config"]["Labels"][key].as_str()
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
        format!("{}{}", provider::of(self.provider).facts().context_prefix, self.name)
    }

    /// Whether a kubeconfig's server is this cluster. Names prove nothing: contexts are renamed and outlive clusters.
    pub(super) fn is_served_at(&self, server: &str) -> bool {
        let authority = server.trim_start_matches("https://").trim_end_matches('/');
        authority.rsplit_once(':').is_some_and(|(host, port)| self.addresses.contains(&address(host, port)))
    }
}
