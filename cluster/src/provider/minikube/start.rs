//! The flags, variables and files of `minikube start`.

use loadproof_model::{cell::RuntimeKind, known_faults::release_of};

use crate::{
    command::{Command, Environment},
    patience::Patience,
    plan::CellPlan,
    provider::{Blueprint, Recipe, blueprint::status_period},
    runtime::Runtime,
    setting,
};

/// minikube puts this folder first on its `PATH`.
const SUDO: &str = ".minikube/bin/sudo";

/// minikube copies what is in `files` to every node. It tells only Docker of a proxy, and no other store.
const PROXY_SETTINGS: [&str; 2] = [
    ".minikube/files/etc/systemd/system/containerd.service.d/proxy.conf",
    ".minikube/files/etc/systemd/system/crio.service.d/proxy.conf",
];

pub(super) fn recipe(plan: &CellPlan, blueprint: &Blueprint) -> Recipe {
    let mut recipe = plain(plan, &blueprint.name, &blueprint.node_image, blueprint.nodes);
    let period = format!("node-status-update-frequency={}", status_period(Patience::of_this_process()));
    // The releases that need the flag have a default Kubernetes that knows it.
    let refuses_the_host = blueprint.has_cgroup_v1
        && plan.nodes.images().lab_node.is_none()
        && release_of(&plan.provider.version).is_none_or(|release| release.minor >= 38);
    let kubelet = [&*period]
        .into_iter()
        .chain((!blueprint.caps_status).then_some("node-status-max-images=-1"))
        .chain(refuses_the_host.then_some("fail-cgroupv1=false"));
    recipe.commands[0].words.extend(kubelet.map(|flag| format!("--extra-config=kubelet.{flag}")));
    if !blueprint.proxy_variables.is_empty() {
        let lines = blueprint.proxy_variables.iter().map(|(name, value)| format!("Environment={name}={value}\n"));
        let settings = format!("[Service]\n{}", String::from_iter(lines));
        recipe.files.extend(PROXY_SETTINGS.map(|file| (file, settings.clone())));
    }
    recipe
}

pub(super) fn plain(plan: &CellPlan, name: &str, node_image: &str, nodes: usize) -> Recipe {
    let runtime = &plan.runtime;
    let store = setting("MINIKUBE_CONTAINER_RUNTIME").filter(|store| ["cri-o", "crio"].contains(&store.as_str()));
    let start = Command::new(&plan.provider.program)
        .args(["-p", name, "start", "--driver", &runtime.kind.to_string(), "--base-image", node_image])
        .args(["--nodes", &nodes.to_string(), "--container-runtime", store.as_deref().unwrap_or("containerd")])
        .args(["--cpus=no-limit", "--memory=no-limit", "--wait=none"])
        // With no registry in reach, it would remove the node's own images in order to replace them.
        .args(plan.nodes.images().lab_node.map(|_| "--cache-images=false"))
        .envs(&environment(runtime, plan.nodes.images().lab_node));
    let calls_sudo = runtime.kind == RuntimeKind::Podman && !runtime.rootless;
    let files = Vec::from_iter(calls_sudo.then(|| (SUDO, include_str!("sudo.sh").to_owned())));
    Recipe { files, commands: vec![start] }
}

/// Variables and not flags, since `node add` and `node start` need them too, and have no such flags.
pub(super) fn environment(runtime: &Runtime, lab_node: Option<&str>) -> Environment {
    // It refuses to run as root unless it is forced to.
    let mut settings = vec![("FORCE", "true"), ("INSTALL_ADDONS", "false"), ("WANTUPDATENOTIFICATION", "false")];
    settings.extend(runtime.rootless.then_some(("ROOTLESS", "true")));
    // A lab node holds the Kubernetes that its tag names, with its images, and has nowhere to download from.
    if let Some(kubernetes) = lab_node.and_then(|image| image.rsplit_once(':')?.1.split('-').next()) {
        settings.extend([("KUBERNETES_VERSION", kubernetes), ("CNI", "bridge")]);
        settings.extend([("PRELOAD", "false"), ("CACHE_IMAGES", "false")]);
    }
    settings.into_iter().map(|(name, value)| (format!("MINIKUBE_{name}"), Some(value.to_owned()))).collect()
}
