//! What the providers' node images share.

use serde_json::json;

use super::recipe::{Item, Naming, Recipe, copy, copy_as, layer};
use crate::{
    parts::{CondaPackages, GoModule, NODE_PROGRAMS, Part},
    versions::{ContainerdRelease, Kubernetes},
};

pub(crate) const DEBIAN: Part = Part::DebianFiles(NODE_PROGRAMS);
pub(crate) const CNI_PLUGINS: [&str; 3] = ["host-local", "loopback", "ptp"];

/// The label on every image whose program is not the one that its name promises.
pub(crate) const STAND_IN: &str = "dev.loadproof.stand-in";

pub(crate) fn pause() -> Recipe {
    Recipe {
        naming: Naming::Exact("registry.k8s.io/pause:3.10".into()),
        config: json!({"Entrypoint": ["/pause", "-P"], "Labels": {STAND_IN: "catatonit"}}),
        layers: vec![layer([copy_as(&DEBIAN, "usr/bin/catatonit", "pause")])],
    }
}

pub(crate) fn kubernetes_programs(kubernetes: Kubernetes, names: &[&str], to: &str) -> Vec<Item> {
    copy(&Part::Conda(CondaPackages::kubernetes(kubernetes)), "bin", names, to)
}

/// From 1.34 kubeadm passes flags that Debian's etcd 3.5 lacks.
pub(crate) fn etcd(kubernetes: Kubernetes, to: &str) -> Vec<Item> {
    match kubernetes.etcd_tag.trim_end_matches("-0") {
        version if version.starts_with("3.5.") => copy(&DEBIAN, "usr/bin", &["etcd"], to),
        version => copy_as(&Part::Go(GoModule::etcd(version)), "server", &format!("{to}/etcd")),
    }
}

/// The part that has containerd's programs, and their folder in it.
pub(crate) fn containerd_source(containerd: ContainerdRelease) -> (Part, &'static str) {
    if containerd.is_debians() { (DEBIAN, "usr/bin") } else { (Part::Go(GoModule::containerd(containerd)), "") }
}

pub(crate) fn containerd_programs(containerd: ContainerdRelease, daemons_to: &str, clients_to: &str) -> Vec<Item> {
    let (part, from) = containerd_source(containerd);
    [
        copy(&part, from, &["containerd", "containerd-shim-runc-v2"], daemons_to),
        copy(&part, from, &["ctr"], clients_to),
        copy(&Part::Go(GoModule::crictl()), "", &["crictl"], clients_to),
    ]
    .concat()
}
