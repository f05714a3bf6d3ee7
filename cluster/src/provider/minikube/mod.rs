//! minikube, with its `docker` and `podman` drivers.

mod start;

use std::path::Path;

use anyhow::Result;
use async_trait::async_trait;
use loadproof_model::cell::{ProviderKind, RuntimeKind};

use super::{Blueprint, BugForm, Capability, Facts, Log, Provider, Recipe, Topic, program, words};
use crate::{
    command::{Command, Environment},
    loader::{Loader, Request, Unsupported},
    plan::{CellPlan, Images},
    runtime::Runtime,
};

pub(super) struct Minikube;

impl Loader for Minikube {
    fn command(&self, request: &Request) -> Result<Command, Unsupported> {
        if request.nodes.is_some() {
            return Err(Unsupported("minikube cannot load onto chosen nodes".to_owned()));
        }
        Ok(Command::new(request.provider).args(["-p", request.cluster, "image", "load"]).args(request.sources))
    }
}

#[async_trait]
impl Provider for Minikube {
    fn facts(&self) -> &'static Facts {
        &Facts {
            capabilities: &[Capability::Services, Capability::AddNode],
            is_always_run: false,
            repository: "kubernetes/minikube",
            bug_form: BugForm {
                title: "",
                sections: &[
                    ("### What Happened?", &[Topic::Got]),
                    ("**What I expected**:", &[Topic::Expected]),
                    ("**How to reproduce it**:", &[Topic::Steps, Topic::Provider]),
                    ("### Attach the log file", &[Topic::Remarks]),
                    ("### Operating System", &[Topic::System]),
                    ("### Driver", &[Topic::Runtime]),
                ],
            },
            checksums: "{asset}.sha256",
            // Those that can start a node with no limit on its processors and memory.
            releases: "1.32.0 1.33.0 1.33.1 1.34.0 1.35.0 1.36.0 1.37.0 1.38.0 1.38.1",
            gets_its_default_node_when_released: false,
            pinned_version: "1.38.1",
            config_kind: None,
            variables: &[],
            // Each call leaves a log in the temporary folder.
            home_variables: &["MINIKUBE_HOME", "TMPDIR"],
            name_variable: Some("MINIKUBE_PROFILE"),
            context_prefix: "",
            api_port: 8443,
            chooses_addresses: true,
            cluster_label: "name.minikube.sigs.k8s.io",
            role_label: "role.minikube.sigs.k8s.io",
            node_roles: &[""],
            load_steps: &[],
            to_stop_collection: None,
            kubeconfig: "/etc/kubernetes/admin.conf",
            manifest_folders: &["/etc/kubernetes/manifests"],
            kubelet_config: Some("/var/lib/kubelet/config.yaml"),
            registry_settings: "/etc/containerd/certs.d",
            kubelet_log: Log::Journal,
            store_log: Log::Journal,
        }
    }

    async fn default_node_image(&self, program: &Path) -> Result<Option<String>> {
        let help = program::ask(ProviderKind::Minikube, program, &["start", "--help"]).await?;
        Ok(help.split_once("--base-image='").and_then(|(_, rest)| Some(rest.split_once('\'')?.0.to_owned())))
    }

    fn create(&self, plan: &CellPlan, blueprint: &Blueprint) -> Result<Recipe> {
        Ok(start::recipe(plan, blueprint))
    }

    fn create_plain(&self, plan: &CellPlan, name: &str, workers: usize) -> Recipe {
        start::plain(plan, name, &plan.nodes.image, workers + 1)
    }

    fn delete(&self, cluster: &str) -> Vec<String> {
        words(["-p", cluster, "delete"])
    }

    fn script_preamble(&self, _runtime: RuntimeKind) -> Option<String> {
        Some(r#"export MINIKUBE_HOME="$PWD""#.to_owned())
    }

    /// The label holds the node's own name, and further nodes are `PROFILE-m02` and so on.
    fn cluster_of<'a>(&self, label: &'a str, all: &[&str]) -> &'a str {
        let is_a_node_of = |(profile, number): &(&str, &str)| number.parse::<u16>().is_ok() && all.contains(profile);
        label.rsplit_once("-m").filter(is_a_node_of).map_or(label, |(profile, _)| profile)
    }

    fn stop_and_start(&self, cluster: &str) -> Option<[Vec<String>; 2]> {
        Some(["stop", "start"].map(|verb| words(["-p", cluster, verb])))
    }

    /// A node that the runtime starts has lost its control plane's address.
    fn stop_and_start_node(&self, cluster: &str, node: &str) -> Option<[Vec<String>; 2]> {
        Some(["stop", "start"].map(|verb| words(["-p", cluster, "node", verb, node])))
    }

    fn add_node(&self, _plan: &CellPlan, blueprint: &Blueprint) -> Option<Vec<String>> {
        Some(words(["-p", &blueprint.name, "node", "add"]))
    }

    fn environment(&self, runtime: &Runtime, images: Images) -> Environment {
        start::environment(runtime, images.lab_node)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_belongs_to_the_profile_that_its_name_begins_with_if_there_is_one() {
        let all = ["dev", "dev-m02", "dev-main", "lone-m02", "a-m", "a-m-m10"];
        let profiles = all.map(|label| Minikube.cluster_of(label, &all));
        assert_eq!(profiles, ["dev", "dev", "dev-main", "lone-m02", "a-m", "a-m"]);
    }
}
