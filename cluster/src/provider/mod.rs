//! The tools that make clusters. All that differs between them is in their folders.

mod blueprint;
mod facts;
mod k3d;
mod kind;
pub mod manifests;
mod minikube;
pub mod program;

use std::path::Path;

use anyhow::{Context, Result};
use async_trait::async_trait;
use loadproof_model::cell::{ProviderKind, RuntimeKind};
use strum::VariantArray;

pub use self::{
    blueprint::{Blueprint, HelperWithSocket, KUBECONFIG, Recipe},
    facts::{BugForm, Capability, Facts, Log, Topic},
};
use crate::{
    command::{Command, Environment},
    loader::{LoadMode, Loader},
    plan::{CellPlan, Images},
    runtime::{
        Runtime,
        discovery::{self, Obstacle},
    },
};

/// One tool that makes clusters. A method with a default is about something that not every provider has.
#[async_trait]
pub trait Provider: Loader {
    /// Its constants.
    fn facts(&self) -> &'static Facts;

    /// The node image that this program uses if left alone. `None` if it does not tell, as a wrapper may not.
    async fn default_node_image(&self, program: &Path) -> Result<Option<String>>;

    /// How to create a cluster for checks.
    fn create(&self, plan: &CellPlan, blueprint: &Blueprint) -> Result<Recipe>;

    /// How to create a cluster with none of our settings, on the network of the same name.
    fn create_plain(&self, plan: &CellPlan, name: &str, workers: usize) -> Recipe;

    /// The arguments that delete a cluster.
    fn delete(&self, cluster: &str) -> Vec<String>;

    /// What a script must do before it calls the provider on this runtime.
    fn script_preamble(&self, runtime: RuntimeKind) -> Option<String>;

    /// The cluster that a container's label means, given that label of all containers.
    fn cluster_of<'a>(&self, label: &'a str, _all: &[&str]) -> &'a str {
        label
    }

    /// The arguments that stop and start one node, if the runtime's own commands would not bring it back.
    fn stop_and_start_node(&self, _cluster: &str, _node: &str) -> Option<[Vec<String>; 2]> {
        None
    }

    /// The arguments that stop and start a whole cluster.
    fn stop_and_start(&self, _cluster: &str) -> Option<[Vec<String>; 2]> {
        None
    }

    /// What to run on each node before its container is stopped, so that it can come back with another address.
    fn before_a_stop(&self) -> Option<Command> {
        None
    }

    /// The arguments that add a node.
    fn add_node(&self, _plan: &CellPlan, _blueprint: &Blueprint) -> Option<Vec<String>> {
        None
    }

    /// What keeps its clusters from starting on this runtime.
    fn obstacle(&self, _runtime: &Runtime) -> Option<Obstacle> {
        None
    }

    /// Whether it fails on this runtime when others change images or run commands beside it.
    fn needs_a_quiet_engine(&self, _runtime: RuntimeKind) -> bool {
        false
    }

    /// Words that its loader prints only after it has listed the host's images, which may change again from then on.
    fn says_after_listing(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether its loads mostly wait, so that checks end sooner when they are spread over several clusters.
    fn gains_from_a_twin(&self) -> bool {
        false
    }

    /// Whether this way of loading calls a program named `docker`, whatever the runtime.
    fn calls_docker(&self, _way: LoadMode) -> bool {
        false
    }

    /// The helper image that this version uses if left alone.
    fn helper_image(&self, _version: &str) -> Option<String> {
        None
    }

    /// The variables that make it use these images on this runtime, and print plainly.
    fn environment(&self, _runtime: &Runtime, _images: Images) -> Environment {
        Environment::new()
    }

    /// The variables that make it keep its own files in this folder, and not in the user's.
    fn at_home(&self, folder: &Path) -> Environment {
        let names = self.facts().home_variables.iter();
        names.map(|&name| (name.to_owned(), Some(folder.display().to_string()))).collect()
    }

    /// The container that a load makes and, if it fails, leaves for the next to use as it is.
    fn helper_container(&self, _cluster: &str) -> Option<String> {
        None
    }

    /// How to copy its helper image as `image`, if that would not find the socket. `draft` creates a container.
    fn helper_with_socket(&self, _runtime: &Runtime, _draft: Draft, _image: &str) -> Option<HelperWithSocket> {
        None
    }

    /// The pause image that nodes of this image would pull.
    async fn pause_image(&self, _runtime: &Runtime, _node_image: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// Gives an image that a node needs at start the name `name:tag@digest`, in a container made from a node image.
    async fn misname_a_shipped_image(&self, _runtime: &Runtime, _container: &str, _scratch: &Path) -> Result<()> {
        Err(anyhow::anyhow!("this provider's nodes ship no images"))
    }

    /// Whether it can do this.
    fn has(&self, capability: Capability) -> bool {
        self.facts().capabilities.contains(&capability)
    }
}

/// A container that is made only to be committed as an image.
#[derive(Clone, Copy, Debug)]
pub struct Draft<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its label, as `key=value`.
    pub label: &'a str,
    /// The image that it is made from.
    pub image: &'a str,
}

impl Draft<'_> {
    /// The runtime's command that creates it.
    pub fn create(self, runtime: &Runtime) -> Command {
        runtime.cli().args(["create", "--name", self.name, "--label", self.label, self.image])
    }
}

/// The provider of this name.
pub fn of(provider: ProviderKind) -> &'static dyn Provider {
    match provider {
        ProviderKind::Kind => &kind::Kind,
        ProviderKind::K3d => &k3d::K3d,
        ProviderKind::Minikube => &minikube::Minikube,
    }
}

/// Every provider, with its name.
pub fn all() -> impl Iterator<Item = (ProviderKind, &'static dyn Provider)> {
    ProviderKind::VARIANTS.iter().map(|&kind| (kind, of(kind)))
}

/// Those that a run has unasked, installed or not.
pub fn always_run() -> impl Iterator<Item = ProviderKind> {
    all().filter(|(_, provider)| provider.facts().is_always_run).map(|(kind, _)| kind)
}

/// What keeps this provider's clusters from starting on this runtime, as far as can be told beforehand.
pub fn obstacle(runtime: &Runtime, provider: ProviderKind) -> Option<Obstacle> {
    of(provider).obstacle(runtime).or_else(|| runtime.inotify()?.obstacle()).or_else(|| discovery::confinement(runtime))
}

/// Refuses a `--cluster-config` that the provider could not be given.
pub fn check_user_config(provider: ProviderKind, text: &str) -> anyhow::Result<()> {
    let wanted = of(provider).facts().config_kind.with_context(|| format!("{provider} has no configuration file"))?;
    let config = parse_user_config(text)?;
    anyhow::ensure!(
        config["kind"] == wanted,
        "a configuration for {provider} has `kind: {wanted}`, not {}",
        config["kind"]
    );
    Ok(())
}

fn parse_user_config(text: &str) -> anyhow::Result<serde_json::Value> {
    Ok(serde_saphyr::from_str(text.trim_start_matches('\u{feff}'))?)
}

fn words<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    words.into_iter().map(str::to_owned).collect()
}
