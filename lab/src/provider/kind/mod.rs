//! kind, and its node: Debian with systemd.

mod preloaded;

use semver::Version;
use serde_json::json;

use super::Packaging;
use crate::{
    parts::{
        DebianPackages, GoModule, NODE_SYSTEM, Part,
        image::{
            nodes::{CNI_PLUGINS, DEBIAN, containerd_programs, kubernetes_programs, pause},
            recipe::{Item, Layer, Naming, Recipe, copy, copy_as, layer, links, own_files},
        },
    },
    versions::{ContainerdRelease, Kubernetes, NodeVersions},
};

pub(super) const PACKAGING: Packaging = Packaging {
    program: |version| (Part::Go(GoModule::new("kind", "sigs.k8s.io/kind", &version.to_string(), &[""])), ""),
    node,
    helper: None,
    stand_ins: [("kindnetd", "a script that writes the CNI configuration"), COREDNS],
    containerd_since: CONTAINERD_SINCE,
};

pub(super) const COREDNS: (&str, &str) = ("coredns", "CoreDNS 1.8.4 under the tag that kubeadm expects");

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

fn node(naming: Naming, versions: NodeVersions) -> Recipe {
    let version = vec![Item::Text { to: "kind/version".into(), text: format!("v{}\n", versions.kubernetes) }];
    with_systemd(
        naming,
        versions,
        NODE_SYSTEM,
        [settings(versions.kubernetes), version, enable("containerd.service"), enable("kubelet.service")].concat(),
    )
}

/// A node that boots this system, guards the host, and has containerd with the images that kubeadm needs.
pub(super) fn with_systemd(naming: Naming, versions: NodeVersions, system: DebianPackages, own: Vec<Item>) -> Recipe {
    let NodeVersions { kubernetes, containerd } = versions;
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
            Layer::Whole(Part::DebianSystem(system)),
            layer([
                kubernetes_programs(kubernetes, &["kubeadm", "kubectl", "kubelet"], "usr/bin"),
                copy(&DEBIAN, "usr/lib/cni", &CNI_PLUGINS, "opt/cni/bin"),
            ]),
            layer([copy_as(&Part::Store(preloaded::images(kubernetes)), "", "var/lib/containerd")]),
            layer([containerd_programs(containerd, "usr/local/bin", "usr/local/bin"), debians_cni_folder]),
            layer([own_files("any-node"), own, links("etc/systemd/system", MASKED_UNITS, "/dev/null")]),
        ],
    }
}

fn enable(unit: &str) -> Vec<Item> {
    links("etc/systemd/system/multi-user.target.wants", [unit], &format!("../{unit}"))
}

/// The node's own files, as they suit this kubelet.
fn settings(kubernetes: Kubernetes) -> Vec<Item> {
    let mut files = own_files("kind-node");
    for file in &mut files {
        // kind gives these kubelets the cgroupfs driver, and its own node build changes containerd to match.
        if let (Item::Text { text, .. }, ..24) = (file, kubernetes.minor) {
            *text = text.replace("SystemdCgroup = true", "SystemdCgroup = false");
        }
    }
    // It ignores pins, and spares only the pause image that it is told of.
    files.extend((kubernetes.minor < 23).then(|| Item::Text {
        to: "etc/default/kubelet".into(),
        text: format!("KUBELET_EXTRA_ARGS=--pod-infra-container-image={}\n", pause().name()),
    }));
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    fn have(kubernetes: &str, words: &str) -> bool {
        let files = settings(kubernetes.parse().unwrap());
        files.iter().any(|file| matches!(file, Item::Text { text, .. } if text.contains(words)))
    }

    #[test]
    fn containerd_has_the_cgroup_driver_that_kind_gives_the_kubelet() {
        assert_eq!(["1.22", "1.23", "1.24"].map(|version| have(version, "SystemdCgroup = true")), [false, false, true]);
    }

    #[test]
    fn a_kubelet_that_ignores_pins_is_told_of_the_pause_image() {
        assert_eq!(["1.22", "1.23"].map(|version| have(version, "--pod-infra-container-image")), [true, false]);
    }
}
