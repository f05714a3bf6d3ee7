//! kind's configuration file.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    node::StoreKind,
    patience::Patience,
    provider::{Blueprint, blueprint::status_period, parse_user_config},
    store::crio,
};

pub(super) const HOSTS_FOLDER: &str = "/etc/containerd/certs.d";

pub(super) fn config(blueprint: &Blueprint) -> Result<Value> {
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
    let patience = Patience::of_this_process();
    let mut kubelet = json!({"kind": "KubeletConfiguration", "nodeStatusUpdateFrequency": status_period(patience)});
    if !blueprint.caps_status {
        kubelet["nodeStatusMaxImages"] = (-1).into();
    }
    if blueprint.has_cgroup_v1 {
        // From 1.35 a kubelet refuses such a host. kubeadm before 1.31 warns about the key and drops it.
        kubelet["failCgroupV1"] = false.into();
    }
    add_patches(&mut config, [kubelet]);
    if blueprint.user_config.is_none() {
        add_patches(&mut config, quick_control_plane());
    }
    if blueprint.store == StoreKind::Crio {
        let on_crio = |kind: &str| json!({"kind": kind, "nodeRegistration": {"criSocket": crio::SOCKET}});
        add_patches(&mut config, ["InitConfiguration", "JoinConfiguration"].map(on_crio));
    }
    Ok(config)
}

/// Adds patches for kubeadm after those that are there.
pub(super) fn add_patches(config: &mut Value, patches: impl IntoIterator<Item = Value>) {
    let mut all = config["kubeadmConfigPatches"].as_array().cloned().unwrap_or_default();
    all.extend(patches.into_iter().map(|patch| patch.to_string().into()));
    config["kubeadmConfigPatches"] = all.into();
}

/// kubeadm spends seconds on RSA keys, and etcd's syncs wait behind every load. On a busy machine the only scheduler
/// and controller manager lose their election, and end. None of it has to do with images.
///
/// kind applies the patch whose version it writes: v1beta3 for Kubernetes 1.23 to 1.35, and v1beta4 after that.
fn quick_control_plane() -> [Value; 2] {
    [
        json!({
            "apiVersion": "kubeadm.k8s.io/v1beta3",
            "kind": "ClusterConfiguration",
            "featureGates": {"PublicKeysECDSA": true},
            "etcd": {"local": {"extraArgs": {"unsafe-no-fsync": "true"}}},
            "controllerManager": {"extraArgs": {"leader-elect": "false"}},
            "scheduler": {"extraArgs": {"leader-elect": "false"}},
        }),
        json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "kind": "ClusterConfiguration",
            "encryptionAlgorithm": "ECDSA-P256",
            "etcd": {"local": {"extraArgs": [{"name": "unsafe-no-fsync", "value": "true"}]}},
            "controllerManager": {"extraArgs": [{"name": "leader-elect", "value": "false"}]},
            "scheduler": {"extraArgs": [{"name": "leader-elect", "value": "false"}]},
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
    fn every_node_of_an_image_with_crio_registers_with_its_socket() {
        let count = |store| {
            config(&Blueprint { store, ..Blueprint::default() }).unwrap().to_string().matches("crio.sock").count()
        };
        assert_eq!([StoreKind::Crio, StoreKind::Containerd].map(count), [2, 0]);
    }

    #[test]
    fn only_our_own_control_plane_is_tuned() {
        let is_tuned = |user_config| {
            let config = config(&Blueprint { user_config, ..Blueprint::default() }).unwrap();
            config.to_string().contains("ClusterConfiguration")
        };
        assert_eq!([None, Some("kind: Cluster".to_owned())].map(is_tuned), [true, false]);
    }

    #[test]
    fn the_kubelet_is_told_to_accept_cgroup_v1_only_where_it_has_to() {
        let is_told = |has_cgroup_v1| {
            let config = config(&Blueprint { has_cgroup_v1, ..Blueprint::default() }).unwrap();
            config["kubeadmConfigPatches"][0].as_str().unwrap().contains(r#""failCgroupV1":false"#)
        };
        assert_eq!([true, false].map(is_told), [true, false]);
    }
}
