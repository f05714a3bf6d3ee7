//! kind's words.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Blueprint, Dialect, KUBECONFIG, Recipe, parse_user_config, words};
use crate::{
    command::Command,
    loader::{Input, Loader},
    plan::CellPlan,
};

/// On a node: the manifest of kindnetd.
pub(crate) const CNI_MANIFEST: &str = "/kind/manifests/default-cni.yaml";

/// On a control-plane node: the manifests that it ships, and those that kubeadm wrote.
pub(crate) const MANIFEST_FOLDERS: [&str; 2] = ["/kind/manifests", "/etc/kubernetes/manifests"];

/// On a node: the kubelet's configuration.
pub(crate) const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";

const CONFIG: &str = "cluster.yaml";
const HOSTS_FOLDER: &str = "/etc/containerd/certs.d";

pub(super) struct Kind;

impl Dialect for Kind {
    fn create(&self, plan: &CellPlan, blueprint: &Blueprint) -> Result<Recipe> {
        let mut command = Command::new(&plan.provider.program)
            .args(["create", "cluster", "--name", &blueprint.name, "--image", &blueprint.node_image])
            .args(["--config", CONFIG, "--kubeconfig", KUBECONFIG])
            // Otherwise all clusters share the network `kind`, which is never removed.
            .env(
                &format!("KIND_EXPERIMENTAL_{}_NETWORK", plan.runtime.kind.to_string().to_uppercase()),
                &blueprint.name,
            );
        for (name, value) in &blueprint.proxy_variables {
            command = command.env(name, value);
        }
        Ok(Recipe { files: vec![(CONFIG, format!("{:#}\n", config(blueprint)?))], commands: vec![command] })
    }

    fn delete(&self, cluster: &str) -> Vec<String> {
        words(["delete", "cluster", "--name", cluster])
    }

    fn load(&self, cluster: &str, loader: Loader, nodes: Option<&[String]>) -> Result<Vec<String>, String> {
        let source = match loader.input {
            Input::Images => "docker-image",
            Input::Archives => "image-archive",
        };
        let mut arguments = words(["load", source, "--name", cluster]);
        arguments.extend(nodes.map(|nodes| format!("--nodes={}", nodes.join(","))));
        Ok(arguments)
    }

    fn stop_and_start(&self, _cluster: &str) -> Option<[Vec<String>; 2]> {
        None
    }

    fn add_node(&self, _plan: &CellPlan, _blueprint: &Blueprint) -> Option<Vec<String>> {
        None
    }

    fn load_helper(&self, _cluster: &str) -> Option<String> {
        None
    }

    fn registry_hosts_folder(&self) -> &'static str {
        HOSTS_FOLDER
    }
}

fn config(blueprint: &Blueprint) -> Result<Value> {
    let mut config = match &blueprint.user_config {
        Some(text) => parse_user_config(text)?,
        None => {
            let role = |index: usize| json!({"role": if index == 0 { "control-plane" } else { "worker" }});
            json!({"kind": "Cluster", "apiVersion": "kind.x-k8s.io/v1alpha4", "nodes": (0..blueprint.nodes).map(role).collect::<Value>()})
        }
    };
    config["networking"]["apiServerAddress"] = "127.0.0.1".into();
    // containerd 1.7 reads no hosts.toml unless told to, and refuses this setting beside a user's `mirrors`.
    if config["containerdConfigPatches"].is_null() {
        let patch = format!("[plugins.\"io.containerd.grpc.v1.cri\".registry]\nconfig_path = \"{HOSTS_FOLDER}\"");
        config["containerdConfigPatches"] = json!([patch]);
    }
    let mut kubelet = json!({"kind": "KubeletConfiguration", "nodeStatusUpdateFrequency": "4s"});
    if !blueprint.caps_status {
        kubelet["nodeStatusMaxImages"] = (-1).into();
    }
    let mut patches = config["kubeadmConfigPatches"].as_array().cloned().unwrap_or_default();
    patches.push(kubelet.to_string().into());
    if blueprint.user_config.is_none() {
        patches.extend(quick_control_plane().map(|patch| patch.to_string().into()));
    }
    config["kubeadmConfigPatches"] = patches.into();
    Ok(config)
}

/// kubeadm spends seconds on RSA keys, and etcd's syncs wait behind every load. Neither has to do with images.
///
/// kind applies the patch whose version it writes: v1beta3 for Kubernetes 1.23 to 1.35, and v1beta4 after that.
fn quick_control_plane() -> [Value; 2] {
    [
        json!({
            "apiVersion": "kubeadm.k8s.io/v1beta3",
            "kind": "ClusterConfiguration",
            "featureGates": {"PublicKeysECDSA": true},
            "etcd": {"local": {"extraArgs": {"unsafe-no-fsync": "true"}}},
        }),
        json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "ClusterConfiguration",
            "encryptionAlgorithm": "ECDSA-P256",
            "etcd": {"local": {"extraArgs": [{"name": "unsafe-no-fsync", "value": "true"}]}},
        }),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_nodes_and_patches_are_kept_and_the_api_stays_on_loopback() {
        let text = "\u{feff}kind: Cluster\r\nnetworking: {apiServerAddress: 0.0.0.0}\r\nnodes: [{role: control-plane}]\r\n\
                    kubeadmConfigPatches: [theirs]\r\ncontainerdConfigPatches: [mirrors]\r\n";
        let config =
            config(&Blueprint { nodes: 2, user_config: Some(text.to_owned()), ..Blueprint::default() }).unwrap();
        assert_eq!(config["nodes"], json!([{"role": "control-plane"}]));
        assert_eq!(config["networking"]["apiServerAddress"], "127.0.0.1");
        assert_eq!(config["kubeadmConfigPatches"][0], "theirs");
        assert_eq!(config["containerdConfigPatches"], json!(["mirrors"]));
    }

    #[test]
    fn only_our_own_control_plane_is_tuned() {
        let is_tuned = |user_config| {
            let config = config(&Blueprint { user_config, ..Blueprint::default() }).unwrap();
            config.to_string().contains("ClusterConfiguration")
        };
        assert_eq!([None, Some("kind: Cluster".to_owned())].map(is_tuned), [true, false]);
    }
}
