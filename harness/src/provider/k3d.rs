//! k3d's words.

use std::net::TcpListener;

use anyhow::{Context, Result};

use super::{Blueprint, Dialect, KUBECONFIG, Recipe, parse_user_config, words};
use crate::{command::Command, loader::Loader, plan::CellPlan};

const CONFIG: &str = "cluster.yaml";
const ALL_NODES: &str = "server:*;agent:*";

/// k3s would pull these at start, for no check's sake.
const ADD_ONS: [&str; 4] = ["local-storage", "metrics-server", "servicelb", "traefik"];

pub(super) struct K3d;

impl Dialect for K3d {
    fn create(&self, plan: &CellPlan, blueprint: &Blueprint) -> Result<Recipe> {
        let name = &blueprint.name;
        let port = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).context("no free port")?.port();
        let k3d = plan
            .nodes
            .tools_image
            .iter()
            .fold(Command::new(&plan.provider.program), |k3d, image| k3d.env("K3D_IMAGE_TOOLS", image));
        let k3d = k3d.env("LOG_COLORS", "false");
        let mut create = k3d
            .clone()
            .args(["cluster", "create", name, "--image", &blueprint.node_image, "--network", name])
            .args(["--api-port", &format!("127.0.0.1:{port}"), "--timeout", "240s", "--no-rollback"])
            .args(["--kubeconfig-update-default=false", "--kubeconfig-switch-context=false"]);
        create = match blueprint.user_config {
            Some(_) => create.args(["--config", CONFIG]),
            None => create.args(["--agents", &(blueprint.nodes - 1).to_string()]),
        };
        let user_config = blueprint.user_config.as_deref().map(parse_user_config).transpose()?;
        let maps_ports = user_config.is_some_and(|config| !config["ports"].is_null());
        create = create.args((!maps_ports).then_some("--no-lb"));
        let nodes = if blueprint.nodes == 1 { "server:*" } else { ALL_NODES };
        // A proxy would see CoreDNS being pulled. Elsewhere it stays, as `k3d cluster start` needs its manifest.
        let add_ons = ADD_ONS.into_iter().chain((!blueprint.proxy_variables.is_empty()).then_some("coredns"));
        create = create.args(add_ons.map(|add_on| format!("--k3s-arg=--disable={add_on}@server:*")));
        create = create
            .args(kubelet_flags(plan, blueprint).iter().map(|flag| format!("--k3s-arg=--kubelet-arg={flag}@{nodes}")));
        create =
            create.args(blueprint.proxy_variables.iter().map(|(name, value)| format!("--env={name}={value}@{nodes}")));
        for (index, archive) in plan.nodes.pause_archive.iter().chain(&blueprint.air_gap).enumerate() {
            let source = archive.to_string_lossy().replace('@', r"\@");
            create = create
                .arg(format!("--volume={source}:/var/lib/rancher/k3s/agent/images/loadproof-{index}.tar@{nodes}"));
        }
        let write_kubeconfig = k3d.args(["kubeconfig", "write", name, "--output", KUBECONFIG]);
        let files = blueprint.user_config.iter().map(|text| (CONFIG, text.clone())).collect();
        Ok(Recipe { files, commands: vec![create, write_kubeconfig] })
    }

    fn delete(&self, cluster: &str) -> Vec<String> {
        words(["cluster", "delete", cluster])
    }

    fn load(&self, cluster: &str, loader: Loader, nodes: Option<&[String]>) -> Result<Vec<String>, String> {
        if nodes.is_some() {
            return Err("k3d cannot load onto chosen nodes".to_owned());
        }
        Ok(words(["image", "import", "--cluster", cluster].into_iter().chain(loader.direct.then_some("--mode=direct"))))
    }

    fn stop_and_start(&self, cluster: &str) -> Option<[Vec<String>; 2]> {
        Some([words(["cluster", "stop", cluster]), words(["cluster", "start", cluster, "--timeout", "240s"])])
    }

    fn add_node(&self, plan: &CellPlan, blueprint: &Blueprint) -> Option<Vec<String>> {
        let (cluster, node) = (&blueprint.name, format!("{}-later", blueprint.name));
        let mut arguments =
            words(["node", "create", &node, "--cluster", cluster, "--image", &blueprint.node_image, "--timeout=240s"]);
        // With no agent to copy, k3d gives the new one none of the cluster's flags.
        arguments.extend(kubelet_flags(plan, blueprint).iter().map(|flag| format!("--k3s-arg=--kubelet-arg={flag}")));
        Some(arguments)
    }

    fn load_helper(&self, cluster: &str) -> Option<String> {
        Some(format!("k3d-{cluster}-tools"))
    }

    fn registry_hosts_folder(&self) -> &'static str {
        "/var/lib/rancher/k3s/agent/etc/containerd/certs.d"
    }
}

fn kubelet_flags(plan: &CellPlan, blueprint: &Blueprint) -> Vec<String> {
    // A node sees the host's disk, so a full one would have its kubelet collect the images that we load.
    let ours = ["image-gc-high-threshold=100", "eviction-hard=nodefs.available<1Mi", "node-status-update-frequency=4s"];
    let ours = ours.into_iter().chain((!blueprint.caps_status).then_some("node-status-max-images=-1"));
    let ours = ours.chain(plan.runtime.rootless.then_some("feature-gates=KubeletInUserNamespace=true"));
    let is_overridden =
        |flag: &&str| blueprint.kubelet_flags.iter().any(|theirs| theirs.split('=').next() == flag.split('=').next());
    [words(ours.filter(|flag| !is_overridden(flag))), blueprint.kubelet_flags.clone()].concat()
}
