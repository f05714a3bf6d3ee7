//! A cluster that is yet to be made.

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use crate::{command::Command, node::StoreKind, patience::Patience};

/// The name of a cluster's kubeconfig in the folder where it is created.
pub const KUBECONFIG: &str = "kubeconfig";

/// What a cluster is to be like, in no provider's words.
#[derive(Clone, Debug, Default)]
pub struct Blueprint {
    /// The name of the cluster and of its network.
    pub name: String,
    /// How many nodes it has. All of them run pods.
    pub nodes: usize,
    /// The node image.
    pub node_image: String,
    /// The store that the node image runs.
    pub store: StoreKind,
    /// The nodes' proxy variables.
    pub proxy_variables: BTreeMap<String, String>,
    /// Archives for k3s's air-gap folder.
    pub air_gap: Vec<PathBuf>,
    /// Whether the node status keeps its default cap of 50 images.
    pub caps_status: bool,
    /// Flags for the kubelets of a k3d cluster, as in `eviction-hard=…`, which override ours.
    pub kubelet_flags: Vec<String>,
    /// Whether the engine's machine has cgroup v1.
    pub has_cgroup_v1: bool,
    /// The text of the user's own configuration file, which then decides the number of nodes.
    pub user_config: Option<String>,
}

/// How often our kubelets report. It is also their deadline for a report, so a slow machine keeps the default.
pub(super) fn status_period(patience: Patience) -> &'static str {
    if patience.is_slow() { "10s" } else { "4s" }
}

/// How to create a cluster.
#[derive(Clone, Debug, Default)]
pub struct Recipe {
    /// Files to write into an empty folder.
    pub files: Vec<(&'static str, String)>,
    /// Commands to run there.
    pub commands: Vec<Command>,
}

impl Recipe {
    /// Writes its files, each as `edit` gives it. Scripts are made executable.
    pub fn write_files(&self, folder: &Path, edit: impl Fn(&str) -> String) -> io::Result<()> {
        for (name, text) in &self.files {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(&path, edit(text))?;
            if text.starts_with("#!") {
                fs::set_permissions(path, fs::Permissions::from_mode(0o755))?;
            }
        }
        Ok(())
    }
}

/// A copy of the provider's helper image that knows where the runtime's socket is.
#[derive(Clone, Debug)]
pub struct HelperWithSocket {
    /// Its name.
    pub image: String,
    /// The commands that make it.
    pub commands: Vec<Command>,
    /// What a report says of it.
    pub note: &'static str,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_machines_kubelets_are_not_hurried() {
        assert_eq!(["1", "2", "100"].map(|factor| status_period(factor.parse().unwrap())), ["4s", "10s", "10s"]);
    }
}
