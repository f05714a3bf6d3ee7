//! The node images, and k3d's helper. Layers run from the least changed to the most, so that runtimes share them.

use std::collections::BTreeMap;

use loadproof_harness::plan::ProviderKind;
use serde_json::json;

use super::{
    ARCHIVE, preloaded,
    recipe::{Item, Layer, Naming, Recipe, busybox, copy, copy_as, layer, libraries, links, own_files},
};
use crate::{
    Containerd,
    parts::{DOCKER, GoModule, KUBERNETES, KUBERNETES_VERSION, NODE_PROGRAMS, NODE_SYSTEM, Part},
};

const DEBIAN: Part = Part::DebianFiles(NODE_PROGRAMS);
const CONDA: Part = Part::Conda(KUBERNETES);
const CNI_PLUGINS: [&str; 3] = ["host-local", "loopback", "ptp"];

/// Units that would reach the host's kernel, consoles or disks from a privileged container.
const MASKED_UNITS: [&str; 11] = [
    "console-getty.service",
    "fstrim.timer",
    "getty-static.service",
    "getty.target",
    "getty@tty1.service",
    "proc-sys-fs-binfmt_misc.automount",
    "systemd-binfmt.service",
    "systemd-journald-audit.socket",
    "systemd-modules-load.service",
    "systemd-pstore.service",
    "systemd-sysctl.service",
];

pub(crate) fn node(provider: ProviderKind, containerd: Containerd) -> Recipe {
    let major = match containerd {
        Containerd::V1 => 1,
        Containerd::V2 => 2,
    };
    let naming = Naming::hashed(format!("{provider}-node-containerd{major}"), format!("v{KUBERNETES_VERSION}"));
    match provider {
        ProviderKind::Kind => kind_node(naming, containerd),
        ProviderKind::K3d => k3d_node(naming, containerd),
    }
}

pub(crate) fn k3d_tools() -> Recipe {
    let docker = copy(&Part::DebianFiles(DOCKER), "usr/bin", &["docker"], "bin");
    Recipe {
        naming: Naming::hashed("k3d-tools", "stand-in"),
        config: json!({"Entrypoint": ["/app/k3d-tools"], "WorkingDir": "/app", "Env": ["PATH=/bin"]}),
        layers: vec![layer([busybox(DOCKER), docker, libraries(DOCKER, &[]), own_files("k3d-tools")])],
    }
}

pub(crate) fn stand_ins(provider: ProviderKind) -> BTreeMap<String, String> {
    let own = match provider {
        ProviderKind::Kind => [
            ("kindnetd", "a script that writes the CNI configuration"),
            ("coredns", "CoreDNS 1.8.4 under the tag that kubeadm expects"),
        ],
        ProviderKind::K3d => [
            ("k3s", "a script that starts the real containerd, kubelet and control plane"),
            ("k3d-tools", "a script around `docker save`"),
        ],
    };
    own.into_iter().chain([("pause", "catatonit")]).map(|(part, instead)| (part.into(), instead.into())).collect()
}

fn kind_node(naming: Naming, containerd: Containerd) -> Recipe {
    let enable = |unit: &str| links("etc/systemd/system/multi-user.target.wants", [unit], &format!("../{unit}"));
    // Debian's build of containerd looks for the plugins there.
    let debians_cni_folder = match containerd {
        Containerd::V1 => links("usr/lib", ["cni"], "/opt/cni/bin"),
        Containerd::V2 => Vec::new(),
    };
    Recipe {
        naming,
        config: json!({
            "Entrypoint": ["/usr/local/bin/entrypoint", "/sbin/init"],
            "StopSignal": "SIGRTMIN+3",
            "Env": ["container=docker", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"],
        }),
        layers: vec![
            Layer::Whole(Part::DebianSystem(NODE_SYSTEM)),
            layer([
                copy(&CONDA, "bin", &["kubeadm", "kubectl", "kubelet"], "usr/bin"),
                copy(&DEBIAN, "usr/lib/cni", &CNI_PLUGINS, "opt/cni/bin"),
            ]),
            layer([copy_as(&Part::Store(preloaded::for_kind()), "", "var/lib/containerd")]),
            layer([containerd_programs(containerd, "usr/local/bin", "usr/local/bin"), debians_cni_folder]),
            layer([
                own_files("any-node"),
                own_files("kind-node"),
                vec![Item::Text { to: "kind/version".into(), text: format!("v{KUBERNETES_VERSION}\n") }],
                enable("containerd.service"),
                enable("kubelet.service"),
                links("etc/systemd/system", MASKED_UNITS, "/dev/null"),
            ]),
        ],
    }
}

/// What k3s holds inside its one program is in `/opt/k3s`, off the `PATH` that witnesses get.
fn k3d_node(naming: Naming, containerd: Containerd) -> Recipe {
    let kubernetes = ["kubeadm", "kubelet", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];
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
                libraries(NODE_PROGRAMS, &["usr/sbin/runc"]),
                copy(&CONDA, "bin", &["kubectl"], "bin"),
                copy(&CONDA, "bin", &kubernetes, "opt/k3s"),
                copy(&DEBIAN, "usr/bin", &["etcd"], "opt/k3s"),
                copy(&DEBIAN, "usr/sbin", &["runc"], "opt/k3s"),
                copy(&DEBIAN, "usr/lib/cni", &CNI_PLUGINS, "opt/k3s/cni"),
                copy_as(&Part::Image(preloaded::pause()), ARCHIVE, "opt/k3s/pause.tar"),
            ]),
            layer([containerd_programs(containerd, "opt/k3s", "bin")]),
            layer([own_files("any-node"), own_files("k3d-node")]),
        ],
    }
}

fn containerd_programs(containerd: Containerd, daemons_to: &str, clients_to: &str) -> Vec<Item> {
    let (part, from) = match containerd {
        Containerd::V1 => (DEBIAN, "usr/bin"),
        Containerd::V2 => (Part::Go(GoModule::containerd()), ""),
    };
    [
        copy(&part, from, &["containerd", "containerd-shim-runc-v2"], daemons_to),
        copy(&part, from, &["ctr"], clients_to),
        copy(&Part::Go(GoModule::crictl()), "", &["crictl"], clients_to),
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_needs_only_its_own_parts() {
        let keys = |provider, containerd| {
            Part::Image(node(provider, containerd)).inputs().iter().map(Part::key).collect::<Vec<_>>().join(" ")
        };
        let (old_k3d, new_kind) = (keys(ProviderKind::K3d, Containerd::V1), keys(ProviderKind::Kind, Containerd::V2));
        for part in ["go/containerd", "debian/node-system", "images/store"] {
            assert!(new_kind.contains(part) && !old_k3d.contains(part), "{part}");
        }
    }
}
