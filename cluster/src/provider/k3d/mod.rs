//! k3d.

mod create;
mod images;

use std::path::Path;

use anyhow::Result;
use async_trait::async_trait;
use loadproof_model::cell::{ProviderKind, RuntimeKind};

use self::create::kubelet_flags;
use super::{
    Blueprint, BugForm, Capability, Draft, Facts, HelperWithSocket, Log, Provider, Recipe, Topic, program, words,
};
use crate::{
    command::{Command, Environment},
    loader::{Loader, Request, Unsupported},
    patience,
    plan::{CellPlan, Images},
    runtime::{
        Runtime,
        discovery::{Obstacle, lacks_delegation},
    },
};

const PINNED_VERSION: &str = "5.9.0";
const BOOT_LIMIT_S: u64 = 240;

/// Those with checksums, and without 5.4.9, which k3d's changelog calls broken.
const RELEASES: &str =
    "5.4.8 5.5.0 5.5.1 5.5.2 5.6.0 5.6.2 5.6.3 5.7.0 5.7.1 5.7.2 5.7.3 5.7.4 5.7.5 5.8.0 5.8.1 5.8.2 5.8.3 5.9.0";

pub(super) struct K3d;

impl Loader for K3d {
    fn command(&self, request: &Request) -> Result<Command, Unsupported> {
        if request.nodes.is_some() {
            return Err(Unsupported("k3d cannot load onto chosen nodes".to_owned()));
        }
        let import = Command::new(request.provider).args(["image", "import", "--cluster", request.cluster]);
        Ok(import.args(request.way.direct.then_some("--mode=direct")).args(request.sources))
    }
}

#[async_trait]
impl Provider for K3d {
    fn facts(&self) -> &'static Facts {
        &Facts {
            capabilities: &[
                Capability::DirectImport,
                Capability::AddNode,
                Capability::AirGapFolder,
                Capability::ChosenPreloads,
                Capability::ForeignImages,
            ],
            is_always_run: true,
            repository: "k3d-io/k3d",
            bug_form: BugForm {
                title: "[BUG] ",
                sections: &[
                    ("## What did you do?", &[Topic::Steps]),
                    ("## What did you expect to happen?", &[Topic::Expected]),
                    ("## Screenshots or terminal output", &[Topic::Got, Topic::Remarks]),
                    ("## Which OS & Architecture?", &[Topic::System]),
                    ("## Which version of `k3d`?", &[Topic::Provider]),
                    ("## Which version of docker?", &[Topic::Runtime]),
                ],
            },
            checksums: "checksums.txt",
            releases: RELEASES,
            gets_its_default_node_when_released: true,
            pinned_version: PINNED_VERSION,
            config_kind: Some("Simple"),
            variables: &["DOCKER_SOCK", "K3D_FIX_DNS", "K3D_FIX_MOUNTS"],
            home_variables: &[],
            name_variable: None,
            context_prefix: "k3d-",
            api_port: 6443,
            chooses_addresses: false,
            cluster_label: "k3d.cluster",
            role_label: "k3d.role",
            node_roles: &["server", "agent"],
            load_steps: &["./k3d-tools save-image", "ctr image import", "rm -f"],
            to_stop_collection: Some("--k3s-arg '--kubelet-arg=image-gc-high-threshold=100@server:*;agent:*'"),
            kubeconfig: "/output/kubeconfig.yaml",
            manifest_folders: &[],
            kubelet_config: None,
            registry_settings: "/var/lib/rancher/k3s/agent/etc/containerd/certs.d",
            kubelet_log: Log::Container,
            store_log: Log::File("/var/lib/rancher/k3s/agent/containerd/containerd.log"),
        }
    }

    async fn default_node_image(&self, program: &Path) -> Result<Option<String>> {
        let output = program::ask(ProviderKind::K3d, program, &["version"]).await?;
        Ok(program::version_in(&output, "k3s").map(|k3s| format!("docker.io/rancher/k3s:v{}", k3s.replace('+', "-"))))
    }

    fn create(&self, plan: &CellPlan, blueprint: &Blueprint) -> Result<Recipe> {
        create::recipe(plan, blueprint)
    }

    fn create_plain(&self, plan: &CellPlan, name: &str, workers: usize) -> Recipe {
        let create = Command::new(&plan.provider.program).args(["cluster", "create", name, "--no-lb"]);
        let create = create.arg(format!("--agents={workers}"));
        let create = create.args(["--network", name, "--api-port=127.0.0.1:16443", "--image", &plan.nodes.image]);
        Recipe {
            files: Vec::new(),
            commands: vec![create.envs(&images::environment(plan.nodes.tools_image.as_deref()))],
        }
    }

    fn delete(&self, cluster: &str) -> Vec<String> {
        words(["cluster", "delete", cluster])
    }

    fn script_preamble(&self, runtime: RuntimeKind) -> Option<String> {
        let line = r#"[ -n "${DOCKER_HOST:-}" ] || cannot_tell "k3d needs DOCKER_HOST and DOCKER_SOCK for podman""#;
        (runtime == RuntimeKind::Podman).then(|| line.to_owned())
    }

    fn stop_and_start(&self, cluster: &str) -> Option<[Vec<String>; 2]> {
        let start = words(["cluster", "start", cluster, "--timeout", &patience::seconds(BOOT_LIMIT_S)]);
        Some([words(["cluster", "stop", cluster]), start])
    }

    fn add_node(&self, plan: &CellPlan, blueprint: &Blueprint) -> Option<Vec<String>> {
        let (cluster, node) = (&blueprint.name, format!("{}-later", blueprint.name));
        let mut arguments = words(["node", "create", &node, "--cluster", cluster, "--image", &blueprint.node_image]);
        arguments.push(format!("--timeout={}", patience::seconds(BOOT_LIMIT_S)));
        // With no agent to copy, k3d gives the new one none of the cluster's flags.
        arguments.extend(kubelet_flags(plan, blueprint).iter().map(|flag| format!("--k3s-arg=--kubelet-arg={flag}")));
        Some(arguments)
    }

    fn obstacle(&self, runtime: &Runtime) -> Option<Obstacle> {
        if runtime.kind == RuntimeKind::Podman && is_before(&runtime.version, 4) {
            return Some(Obstacle {
                why: format!("k3d needs podman 4 or later, and this is {}", runtime.version),
                mend: "install a newer podman, or pass `--provider kind`".to_owned(),
            });
        }
        let lacks_cpuset = runtime.shares_our_kernel() && runtime.rootless && lacks_delegation(&["cpuset"]);
        lacks_cpuset.then(|| Obstacle::no_delegation(runtime.kind))
    }

    /// Every import lists all images, and podman can fail such a listing. A boot follows the nodes' logs, and podman
    /// 4.3 ends that stream when it reads half of an event from its file, to which every exec appends.
    fn needs_a_quiet_engine(&self, runtime: RuntimeKind) -> bool {
        runtime == RuntimeKind::Podman
    }

    fn says_after_listing(&self) -> &'static [&'static str] {
        &["Starting new tools node", "image(s) from runtime", "tarball(s)"]
    }

    /// An import sleeps for seconds, and must not run twice at once in a cluster.
    fn gains_from_a_twin(&self) -> bool {
        true
    }

    fn helper_image(&self, version: &str) -> Option<String> {
        Some(images::helper(version))
    }

    fn environment(&self, _runtime: &Runtime, images: Images) -> Environment {
        images::environment(images.helper)
    }

    fn helper_container(&self, cluster: &str) -> Option<String> {
        Some(format!("k3d-{cluster}-tools"))
    }

    fn helper_with_socket(&self, runtime: &Runtime, draft: Draft, image: &str) -> Option<HelperWithSocket> {
        (!runtime.has_dockers_default_socket()).then(|| images::helper_with_socket(runtime, draft, image))
    }

    async fn pause_image(&self, runtime: &Runtime, node_image: &str) -> Result<Option<String>> {
        Ok(images::pause(runtime, node_image).await?)
    }
}

fn is_before(version: &str, major: u32) -> bool {
    version.split('.').next().and_then(|first| first.parse::<u32>().ok()).is_some_and(|first| first < major)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        assert_eq!(["3.4.4", "4.0.0", "10.1.0"].map(|version| is_before(version, 4)), [true, false, false]);
    }
}
