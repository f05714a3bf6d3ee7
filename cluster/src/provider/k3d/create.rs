//! The flags of `k3d cluster create`.

use std::net::TcpListener;

use anyhow::{Context, Result};
use loadproof_model::{known_faults::release_of, reference::Reference};
use semver::Version;

use super::{BOOT_LIMIT_S, images};
use crate::{
    command::Command,
    patience::{self, Patience},
    plan::CellPlan,
    provider::{Blueprint, KUBECONFIG, Recipe, blueprint::status_period, parse_user_config, words},
};

const CONFIG: &str = "cluster.yaml";
const ALL_NODES: &str = "server:*;agent:*";

/// k3s would pull these at start, for no check's sake. It ignores a name that its release does not have.
const ADD_ONS: [&str; 5] = ["gateway-api-crd", "local-storage", "metrics-server", "servicelb", "traefik"];

pub(super) fn recipe(plan: &CellPlan, blueprint: &Blueprint) -> Result<Recipe> {
    let name = &blueprint.name;
    let port = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).context("no free port")?.port();
    let k3d = Command::new(&plan.provider.program).envs(&images::environment(plan.nodes.tools_image.as_deref()));
    let mut create = k3d
        .clone()
        .args(["cluster", "create", name, "--image", &blueprint.node_image, "--network", name])
        .args(["--api-port", &format!("127.0.0.1:{port}")])
        .args(["--timeout", &patience::seconds(BOOT_LIMIT_S), "--no-rollback"])
        .args(["--kubeconfig-update-default=false", "--kubeconfig-switch-context=false"]);
    create = match blueprint.user_config {
        Some(_) => create.args(["--config", CONFIG]),
        None => create.args(["--agents", &(blueprint.nodes - 1).to_string()]),
    };
    let user_config = blueprint.user_config.as_deref().map(parse_user_config).transpose()?;
    let maps_ports = user_config.is_some_and(|config| !config["ports"].is_null());
    create = create.args((!maps_ports).then_some("--no-lb"));
    let nodes = if blueprint.nodes == 1 { "server:*" } else { ALL_NODES };
    create = create.args(without_add_ons(!blueprint.proxy_variables.is_empty()));
    // It ends k3s when a node comes back with another address, as every node does on podman.
    create = create.arg("--k3s-arg=--disable-network-policy@server:*");
    create = create
        .args(kubelet_flags(plan, blueprint).iter().map(|flag| format!("--k3s-arg=--kubelet-arg={flag}@{nodes}")));
    create = create.args(blueprint.proxy_variables.iter().map(|(name, value)| format!("--env={name}={value}@{nodes}")));
    for (index, archive) in plan.nodes.pause_archive.iter().chain(&blueprint.air_gap).enumerate() {
        let source = archive.to_string_lossy().replace('@', r"\@");
        create =
            create.arg(format!("--volume={source}:/var/lib/rancher/k3s/agent/images/loadproof-{index}.tar@{nodes}"));
    }
    let write_kubeconfig = k3d.args(["kubeconfig", "write", name, "--output", KUBECONFIG]);
    let files = blueprint.user_config.iter().map(|text| (CONFIG, text.clone())).collect();
    Ok(Recipe { files, commands: vec![create, write_kubeconfig] })
}

/// A proxy would see CoreDNS being pulled. Elsewhere it stays, as `k3d cluster start` needs its manifest.
fn without_add_ons(has_a_proxy: bool) -> Vec<String> {
    let add_ons = ADD_ONS.into_iter().chain(has_a_proxy.then_some("coredns"));
    add_ons.map(|add_on| format!("--k3s-arg=--disable={add_on}@server:*")).collect()
}

pub(super) fn kubelet_flags(plan: &CellPlan, blueprint: &Blueprint) -> Vec<String> {
    let period = format!("node-status-update-frequency={}", status_period(Patience::of_this_process()));
    // A node sees the host's disk, so a full one would have its kubelet collect the images that we load.
    let ours = ["image-gc-high-threshold=100", "eviction-hard=nodefs.available<1Mi", &period];
    let ours = ours.into_iter().chain((!blueprint.caps_status).then_some("node-status-max-images=-1"));
    let ours = ours.chain(plan.runtime.rootless.then_some("feature-gates=KubeletInUserNamespace=true"));
    let refuses_the_host = blueprint.has_cgroup_v1 && may_refuse_cgroup_v1(&blueprint.node_image);
    let ours = ours.chain(refuses_the_host.then_some("fail-cgroupv1=false"));
    let is_overridden =
        |flag: &&str| blueprint.kubelet_flags.iter().any(|theirs| theirs.split('=').next() == flag.split('=').next());
    [words(ours.filter(|flag| !is_overridden(flag))), blueprint.kubelet_flags.clone()].concat()
}

/// From 1.35 a kubelet refuses cgroup v1, and before 1.31 it refuses the flag. A tag that is no version is a new build.
fn may_refuse_cgroup_v1(node_image: &str) -> bool {
    let version = node_image.parse::<Reference>().ok().and_then(|image| release_of(&image.tag?));
    version.is_none_or(|version| version >= Version::new(1, 31, 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behind_a_proxy_no_manifest_of_k3s_1_37_starts_a_pod() {
        for manifest in ["coredns", "gateway-api-crd", "local-storage", "metrics-server", "traefik"] {
            let flag = format!("--k3s-arg=--disable={manifest}@server:*");
            assert!(without_add_ons(true).contains(&flag), "{manifest}");
            assert_eq!(without_add_ons(false).contains(&flag), manifest != "coredns");
        }
    }

    #[test]
    fn only_a_kubelet_that_has_the_flag_for_cgroup_v1_gets_it() {
        let images =
            ["rancher/k3s:v1.35.2-k3s1", "rancher/k3s:latest", "localhost:5000/k3s", "rancher/k3s:v1.30.6-k3s1"];
        assert_eq!(images.map(may_refuse_cgroup_v1), [true, true, true, false]);
    }
}
