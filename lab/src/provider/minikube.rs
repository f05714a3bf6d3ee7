//! minikube, and its node: kind's, with the SSH server and the user through which minikube sets it up.

use super::{Packaging, kind};
use crate::{
    parts::{
        CondaPackages, MINIKUBE_SYSTEM, Part,
        image::recipe::{Item, Naming, Recipe, links, own_files},
    },
    versions::{ContainerdRelease, NodeVersions},
};

pub(super) const PACKAGING: Packaging = Packaging {
    program: |version| (Part::Conda(CondaPackages::alone("minikube", &version.to_string())), "bin"),
    node,
    helper: None,
    stand_ins: [("cni", "the ptp plugin, with no routes between nodes"), kind::COREDNS],
    containerd_since: &[(semver::Version::new(1, 38, 0), ContainerdRelease::NEWEST)],
};

fn node(naming: Naming, versions: NodeVersions) -> Recipe {
    // minikube writes the kubelet's unit itself. `guard-host` runs before systemd does, and so covers that one too.
    let kinds_alone = ["kubelet", "default-cni", "config.toml"];
    let mut files = own_files("kind-node");
    files.retain(|file| matches!(file, Item::Text { to, .. } if !kinds_alone.iter().any(|part| to.contains(part))));
    files.extend(own_files("minikube-node"));
    // Where these are, minikube downloads none.
    let folder = format!("var/lib/minikube/binaries/v{}", versions.kubernetes);
    files.extend(links(&folder, ["kubeadm"], "/usr/local/bin/kubeadm-for-old-coredns"));
    files.extend(["kubectl", "kubelet"].map(|name| links(&folder, [name], &format!("/usr/bin/{name}"))).concat());
    kind::with_systemd(naming, versions, MINIKUBE_SYSTEM, files)
}
