//! What kind's configuration needs with `--patience`: kubeadm and the kubelet have deadlines of their own.

use serde_json::{Value, json};

use super::config::add_patches;
use crate::patience;

const PATCHES: &str = "/kind/patches";

/// kubeadm finds the pod that a patch is for by the file's name.
const CONTROL_PLANE: [&str; 4] =
    ["etcd.json", "kube-apiserver.json", "kube-controller-manager.json", "kube-scheduler.json"];

pub(super) fn stretch_kubeadm(config: &mut Value) {
    let (long, short) = (patience::seconds(240), patience::seconds(60));
    let timeouts =
        json!({"controlPlaneComponentHealthCheck": long, "kubeletHealthCheck": long, "kubernetesAPICall": short});
    let newer = |kind: &str| json!({"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": kind, "timeouts": timeouts});
    let older = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta3",
        "kind": "ClusterConfiguration",
        "apiServer": {"timeoutForControlPlane": long},
    });
    add_patches(config, [newer("InitConfiguration"), newer("JoinConfiguration"), older]);
}

/// The kubelet kills an API server that is only slow, and the probes' handshakes make it slower.
///
/// Gives the files that must lie beside the configuration, whose first node is its only control plane.
pub(super) fn drop_probes(config: &mut Value) -> Vec<(&'static str, String)> {
    let mount = |file: &str| json!({"hostPath": file, "containerPath": format!("{PATCHES}/{file}"), "readOnly": true});
    config["nodes"][0]["extraMounts"] = CONTROL_PLANE.map(mount).into();
    let read_them =
        |version: &str| json!({"apiVersion": version, "kind": "InitConfiguration", "patches": {"directory": PATCHES}});
    add_patches(config, ["kubeadm.k8s.io/v1beta3", "kubeadm.k8s.io/v1beta4"].map(read_them));
    let without_probes = |file: &'static str| {
        let name = file.trim_end_matches(".json");
        let container = json!({"name": name, "livenessProbe": null, "readinessProbe": null, "startupProbe": null});
        (file, json!({"spec": {"containers": [container]}}).to_string())
    };
    CONTROL_PLANE.map(without_probes).into()
}

#[cfg(test)]
mod tests {
    use super::{super::config::config, *};
    use crate::provider::Blueprint;

    #[test]
    fn the_control_plane_alone_gets_every_patch_in_the_folder_that_kubeadm_reads() {
        let mut config = config(&Blueprint { nodes: 2, ..Blueprint::default() }).unwrap();
        let files = drop_probes(&mut config);
        assert_eq!((files.len(), &config["nodes"][1]), (4, &json!({"role": "worker"})));
        assert!(config["kubeadmConfigPatches"].to_string().contains("/kind/patches"));
        assert_eq!(
            config["nodes"][0]["extraMounts"][1],
            json!({"hostPath": files[1].0, "containerPath": "/kind/patches/kube-apiserver.json", "readOnly": true})
        );
        assert!(files[1].1.contains(r#""name":"kube-apiserver""#) && files[1].1.contains(r#""livenessProbe":null"#));
    }
}
