//! kind.

mod config;
mod node_image;
mod slow_machine;

use std::path::Path;

use anyhow::Result;
use async_trait::async_trait;
use loadproof_model::cell::RuntimeKind;

use super::{Blueprint, BugForm, Capability, Facts, KUBECONFIG, Log, Provider, Recipe, Topic, words};
use crate::{
    command::Command,
    loader::{Input, LoadMode, Loader, Request, Unsupported},
    patience::Patience,
    plan::CellPlan,
    runtime::Runtime,
};

const CONFIG: &str = "cluster.yaml";

const RELEASES: &str = "0.11.0 0.11.1 0.12.0 0.13.0 0.14.0 0.15.0 0.16.0 0.17.0 0.18.0 0.19.0 0.20.0 0.21.0 0.22.0 0.23.0 \
    0.24.0 0.25.0 0.26.0 0.27.0 0.28.0 0.29.0 0.30.0 0.31.0 0.32.0 0.33.0";

pub(super) struct Kind;

impl Loader for Kind {
    fn command(&self, request: &Request) -> Result<Command, Unsupported> {
        let source = match request.way.input {
            Input::Images => "docker-image",
            Input::Archives => "image-archive",
        };
        let load = Command::new(request.provider).args(["load", source, "--name", request.cluster]);
        Ok(load.args(request.nodes.map(|nodes| format!("--nodes={}", nodes.join(",")))).args(request.sources))
    }
}

#[async_trait]
impl Provider for Kind {
    fn facts(&self) -> &'static Facts {
        &Facts {
            capabilities: &[
                Capability::ChosenNodes,
                Capability::Services,
                Capability::ChosenPreloads,
                Capability::ForeignImages,
            ],
            is_always_run: true,
            repository: "kubernetes-sigs/kind",
            bug_form: BugForm {
                title: "",
                sections: &[
                    ("**What happened**:", &[Topic::Got]),
                    ("**What you expected to happen**:", &[Topic::Expected]),
                    ("**How to reproduce it (as _minimally_ and precisely as possible)**:", &[Topic::Steps]),
                    ("**Anything else we need to know?**:", &[Topic::Remarks]),
                    ("**Environment:**", &[Topic::Provider, Topic::Runtime, Topic::System]),
                ],
            },
            checksums: "{asset}.sha256sum",
            releases: RELEASES,
            gets_its_default_node_when_released: false,
            pinned_version: "0.33.0",
            config_kind: Some("Cluster"),
            variables: &["KIND_EXPERIMENTAL_PROVIDER", "KIND_EXPERIMENTAL_CONTAINERD_SNAPSHOTTER"],
            home_variables: &[],
            name_variable: Some("KIND_CLUSTER_NAME"),
            context_prefix: "kind-",
            api_port: 6443,
            chooses_addresses: false,
            cluster_label: "io.x-k8s.kind.cluster",
            role_label: "io.x-k8s.kind.role",
            node_roles: &["control-plane", "worker"],
            load_steps: &[],
            to_stop_collection: None,
            kubeconfig: "/etc/kubernetes/admin.conf",
            manifest_folders: &["/kind/manifests", "/etc/kubernetes/manifests"],
            kubelet_config: Some("/var/lib/kubelet/config.yaml"),
            registry_settings: config::HOSTS_FOLDER,
            kubelet_log: Log::Journal,
            store_log: Log::Journal,
        }
    }

    async fn default_node_image(&self, program: &Path) -> Result<Option<String>> {
        Ok(node_image::default_in(&std::fs::read(program)?))
    }

    fn create(&self, plan: &CellPlan, blueprint: &Blueprint) -> Result<Recipe> {
        let command = create(plan, &blueprint.name, &blueprint.node_image);
        let command = blueprint.proxy_variables.iter().fold(command, |command, (name, value)| command.env(name, value));
        let (mut config, mut files) = (config::config(blueprint)?, Vec::new());
        if Patience::of_this_process().is_slow() {
            slow_machine::stretch_kubeadm(&mut config);
            if blueprint.user_config.is_none() {
                files = slow_machine::drop_probes(&mut config);
            }
        }
        files.push((CONFIG, format!("{config:#}\n")));
        Ok(Recipe { files, commands: vec![command] })
    }

    fn create_plain(&self, plan: &CellPlan, name: &str, workers: usize) -> Recipe {
        let workers = "- role: worker\n".repeat(workers);
        let config =
            format!("kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\nnodes:\n- role: control-plane\n{workers}");
        Recipe { files: vec![(CONFIG, config)], commands: vec![create(plan, name, &plan.nodes.image)] }
    }

    fn delete(&self, cluster: &str) -> Vec<String> {
        words(["delete", "cluster", "--name", cluster])
    }

    fn script_preamble(&self, runtime: RuntimeKind) -> Option<String> {
        Some(format!("export KIND_EXPERIMENTAL_PROVIDER={runtime}"))
    }

    /// Nodes of kind 0.28 and 0.29 leave the control plane's old address in its kubelet's kubeconfig.
    fn before_a_stop(&self) -> Option<Command> {
        let by_name = r"s|server: https://[0-9.]+:|server: https://localhost:|";
        Some(Command::of(["sed", "-i", "-E", by_name, "/etc/kubernetes/kubelet.conf"]))
    }

    fn calls_docker(&self, way: LoadMode) -> bool {
        way.input == Input::Images
    }

    async fn misname_a_shipped_image(&self, runtime: &Runtime, container: &str, scratch: &Path) -> Result<()> {
        Ok(node_image::misname_kindnetd(runtime, container, scratch).await?)
    }
}

fn create(plan: &CellPlan, name: &str, node_image: &str) -> Command {
    Command::new(&plan.provider.program)
        .args(["create", "cluster", "--name", name, "--image", node_image])
        .args(["--config", CONFIG, "--kubeconfig", KUBECONFIG])
        // Otherwise all clusters share the network `kind`, which is never removed.
        .env(&format!("KIND_EXPERIMENTAL_{}_NETWORK", plan.runtime.kind.to_string().to_uppercase()), name)
}
