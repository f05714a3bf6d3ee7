//! k3d, its helper, and its node: a script in place of k3s.

use semver::Version;
use serde_json::json;

use super::Packaging;
use crate::{
    parts::{
        DOCKER, GoModule, NODE_PROGRAMS, Part, UTIL_LINUX,
        image::{
            ARCHIVE,
            nodes::{CNI_PLUGINS, DEBIAN, containerd_programs, etcd, kubernetes_programs, pause},
            recipe::{Item, Naming, Recipe, busybox, copy, copy_as, layer, libraries, own_files},
        },
    },
    versions::{ContainerdRelease, NodeVersions},
};

pub(super) const PACKAGING: Packaging = Packaging {
    program: |version| (Part::Go(module(version)), ""),
    node,
    helper: Some(helper),
    stand_ins: [
        ("k3s", "a script that starts the real containerd, kubelet and control plane"),
        ("k3d-tools", "a script around `docker save`"),
    ],
    containerd_since: CONTAINERD_SINCE,
};

const CONTAINERD_SINCE: &[(Version, ContainerdRelease)] = &[(Version::new(0, 0, 0), ContainerdRelease::NEWEST)];

fn module(version: &Version) -> GoModule {
    let path = format!("github.com/k3d-io/k3d/v{}", version.major);
    let linker_flags = format!("-X {path}/version.Version=v{version}");
    GoModule { linker_flags, ..GoModule::new("k3d", &path, &version.to_string(), &[""]) }
}

fn helper() -> Recipe {
    let docker = copy(&Part::DebianFiles(DOCKER), "usr/bin", &["docker"], "bin");
    Recipe {
        naming: Naming::hashed("k3d-tools", "stand-in"),
        config: json!({"Entrypoint": ["/app/k3d-tools"], "WorkingDir": "/app", "Env": ["PATH=/bin"]}),
        layers: vec![layer([busybox(DOCKER), docker, libraries(DOCKER, &[]), own_files("k3d-tools")])],
    }
}

/// What k3s holds inside its one program is in `/opt/k3s`, off the `PATH` that witnesses get.
fn node(naming: Naming, NodeVersions { kubernetes, containerd }: NodeVersions) -> Recipe {
    // As k3s does: until 1.24 a kubelet took Docker by default, and 1.22 spares only the pause image that it is told of.
    let old_flags = format!("--container-runtime=remote --pod-infra-container-image={}", pause().name());
    let flags = if kubernetes.minor < 24 { &old_flags } else { "" };
    // Until 1.23 the scheduler also served plain HTTP, to anyone.
    let scheduler_flags = if kubernetes.minor < 23 { "--port=0" } else { "" };
    let release = format!("version=v{kubernetes}\nkubelet_args='{flags}'\nscheduler_args='{scheduler_flags}'\n");
    let daemons = ["kubeadm", "kubelet", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];
    Recipe {
        naming,
        config: json!({
            "Entrypoint": ["/bin/k3s"],
            "Volumes": {"/var/lib/rancher/k3s": {}, "/var/lib/kubelet": {}, "/var/lib/cni": {}, "/var/log": {}},
            "Env": [
                "PATH=/bin",
                "KUBECONFIG=/etc/rancher/k3s/k3s.yaml",
                "CONTAINERD_NAMESPACE=k8s.io",
                "CONTAINERD_ADDRESS=/run/k3s/containerd/containerd.sock",
            ],
        }),
        layers: vec![
            layer([
                busybox(NODE_PROGRAMS),
                copy(&Part::DebianFiles(UTIL_LINUX), "usr/bin", &["flock"], "bin"),
                libraries(NODE_PROGRAMS, &["usr/sbin/runc"]),
                kubernetes_programs(kubernetes, &["kubectl"], "bin"),
                kubernetes_programs(kubernetes, &daemons, "opt/k3s"),
                etcd(kubernetes, "opt/k3s"),
                copy(&DEBIAN, "usr/sbin", &["runc"], "opt/k3s"),
                copy(&DEBIAN, "usr/lib/cni", &CNI_PLUGINS, "opt/k3s/cni"),
                copy_as(&Part::Image(pause()), ARCHIVE, "opt/k3s/pause.tar"),
            ]),
            layer([containerd_programs(containerd, "opt/k3s", "bin")]),
            layer([
                own_files("any-node"),
                own_files("k3d-node"),
                vec![Item::Text { to: "etc/k3s/release".into(), text: release }],
            ]),
        ],
    }
}
