//! The only place that knows kind's and k3d's flags, files and labels.

mod k3d;
pub(crate) mod kind;

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;

use crate::{
    command::Command,
    loader::Loader,
    plan::{CellPlan, ProviderKind},
};

/// The name of a cluster's kubeconfig in the folder where it is created.
pub(crate) const KUBECONFIG: &str = "kubeconfig";

/// The labels in which the providers write a container's cluster.
pub(crate) const CLUSTER_LABELS: [&str; 2] = ["io.x-k8s.kind.cluster", "k3d.cluster"];

/// What a cluster is to be like, in no provider's words.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Blueprint {
    /// The name of the cluster and of its network.
    pub name: String,
    /// How many nodes it has. All of them run pods.
    pub nodes: usize,
    /// The node image.
    pub node_image: String,
    /// The nodes' proxy variables.
    pub proxy_variables: BTreeMap<String, String>,
    /// Archives for k3s's air-gap folder.
    pub air_gap: Vec<PathBuf>,
    /// Whether the node status keeps its default cap of 50 images.
    pub caps_status: bool,
    /// Flags for the kubelets of a k3d cluster, as in `eviction-hard=…`, which override ours.
    pub kubelet_flags: Vec<String>,
    /// The text of the user's own configuration file, which then decides the number of nodes.
    pub user_config: Option<String>,
}

/// How to create a cluster: files to write into an empty folder, then commands to run there.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recipe {
    pub(crate) files: Vec<(&'static str, String)>,
    pub(crate) commands: Vec<Command>,
}

/// One provider's words for what the harness needs.
pub(crate) trait Dialect: Sync {
    fn create(&self, plan: &CellPlan, blueprint: &Blueprint) -> Result<Recipe>;

    /// The arguments that delete a cluster.
    fn delete(&self, cluster: &str) -> Vec<String>;

    /// The arguments of a load, up to its images or archives. `Err` says why the provider has no such load.
    fn load(&self, cluster: &str, loader: Loader, nodes: Option<&[String]>) -> Result<Vec<String>, String>;

    /// The arguments that stop and start a whole cluster, if the provider has such commands.
    fn stop_and_start(&self, cluster: &str) -> Option<[Vec<String>; 2]>;

    /// The arguments that add a node, if the provider can.
    fn add_node(&self, plan: &CellPlan, blueprint: &Blueprint) -> Option<Vec<String>>;

    /// The container that a load makes and, if it fails, leaves for the next to use as it is.
    fn load_helper(&self, cluster: &str) -> Option<String>;

    /// Where a node's containerd reads `hosts.toml` files.
    fn registry_hosts_folder(&self) -> &'static str;
}

pub(crate) fn dialect(provider: ProviderKind) -> &'static dyn Dialect {
    match provider {
        ProviderKind::Kind => &kind::Kind,
        ProviderKind::K3d => &k3d::K3d,
    }
}

/// Refuses a `--cluster-config` that the provider could not be given.
pub fn check_user_config(provider: ProviderKind, text: &str) -> Result<()> {
    let wanted = match provider {
        ProviderKind::Kind => "Cluster",
        ProviderKind::K3d => "Simple",
    };
    let config = parse_user_config(text)?;
    anyhow::ensure!(
        config["kind"] == wanted,
        "a configuration for {provider} has `kind: {wanted}`, not {}",
        config["kind"]
    );
    Ok(())
}

fn parse_user_config(text: &str) -> Result<serde_json::Value> {
    Ok(serde_saphyr::from_str(text.trim_start_matches('\u{feff}'))?)
}

fn words<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    words.into_iter().map(str::to_owned).collect()
}
