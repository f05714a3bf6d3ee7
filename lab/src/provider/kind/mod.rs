//! kind, and its node: Debian with systemd.

mod preloaded;

use semver::Version;
use serde_json::json;

use super::Packaging;
use crate::{
    parts::{
        GoModule, NODE_SYSTEM, Part,
        image::{
            nodes::{CNI_PLUGINS, DEBIAN, containerd_programs, kubernetes_programs},
            recipe::{Item, Layer, Naming, Recipe, copy, copy_as, layer, links, own_files},
        },
    },
    versions::{ContainerdRelease, NodeVersions},
};

pub(super) const PACKAGING: Packaging = Packaging {
    module: |version| GoModule::new("kind", "sigs.k8s.io/kind", &version.to_string(), &[""]),
    node,
    helper: None,
    stand_ins: [
        ("kindnetd", "a script that writes the CNI configuration"),
        ("coredns", "CoreDNS 1.8.4 under the tag that kubeadm expects"),
    ],
    // containerd 2.3 reports its configuration as version 4.
    knows_containerd_2: Version::new(0, 32, 0),
    containerd_since: CONTAINERD_SINCE,
};

/// From the Dockerfile of the base image that each release names.
const CONTAINERD_SINCE: &[(Version, ContainerdRelease)] = &[
    (Version::new(0, 27, 0), ContainerdRelease("2.0.2")),
    (Version::new(0, 28, 0), ContainerdRelease("2.1.0")),
    (Version::new(0, 29, 0), ContainerdRelease("2.1.1")),
    (Version::new(0, 30, 0), ContainerdRelease("2.1.3")),
    (Version::new(0, 31, 0), ContainerdRelease("2.2.0")),
    (Version::new(0, 32, 0), ContainerdRelease("2.3.1")),
    (Version::new(0, 33, 0), ContainerdRelease::NEWEST),
];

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

fn node(naming: Naming, NodeVersions { kubernetes, containerd }: NodeVersions) -> Recipe {
    let enable = |unit: &str| links("etc/systemd/system/multi-user.target.wants", [unit], &format!("../{unit}"));
    // Debian's build of containerd looks for the plugins there.
    let debians_cni_folder =
        if containerd.is_debians() { links("usr/lib", ["cni"], "/opt/cni/bin") } else { Vec::new() };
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
                kubernetes_programs(kubernetes, &["kubeadm", "kubectl", "kubelet"], "usr/bin"),
                copy(&DEBIAN, "usr/lib/cni", &CNI_PLUGINS, "opt/cni/bin"),
            ]),
            layer([copy_as(&Part::Store(preloaded::images(kubernetes)), "", "var/lib/containerd")]),
            layer([containerd_programs(containerd, "usr/local/bin", "usr/local/bin"), debians_cni_folder]),
            layer([
                own_files("any-node"),
                own_files("kind-node"),
                vec![Item::Text { to: "kind/version".into(), text: format!("v{kubernetes}\n") }],
                enable("containerd.service"),
                enable("kubelet.service"),
                links("etc/systemd/system", MASKED_UNITS, "/dev/null"),
            ]),
        ],
    }
}
