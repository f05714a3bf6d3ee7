//! A cluster that we boot under a keeper, and share between checks.

mod boot;
mod disrupt;
mod network;
mod special;
mod weight;

use std::{
    ops::Deref,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Node as NodeObject, NodeSystemInfo, Pod};
use kube::{Api, ResourceExt, api::ListParams};
use loadproof_cluster::{
    api,
    cluster::Cluster,
    command::Command,
    node::Node,
    plan::{CellPlan, Images},
    provider::{self, Blueprint, HelperWithSocket, KUBECONFIG, Provider, Recipe},
    wait,
};
use loadproof_model::{cell::ProviderKind, known_faults::release_of, witness::status::DEFAULT_MOST_IMAGES};
use semver::Version;

pub(crate) use self::boot::boot;
pub use self::boot::{Boot, Prepare, Spec};
pub(crate) use self::special::{UNREACHABLE_FREE_SPACE, air_gap_image};

use crate::{
    fixture::Architecture,
    keeper::{Keeper, sweep},
};

const READY_LIMIT: Duration = Duration::from_secs(240);

/// Longer than most loads, so that they cause no look at the nodes.
const NODE_WATCH_PERIOD: Duration = Duration::from_secs(10);

/// A [`Cluster`] of ours, with its keeper and its API server.
pub struct BootedCluster {
    /// Its cell.
    pub plan: Arc<CellPlan>,
    /// What it was made from, and its name.
    pub(crate) blueprint: Blueprint,
    /// A client of its API server.
    pub client: kube::Client,
    /// Its nodes' architecture.
    pub architecture: Architecture,
    pub(crate) system: NodeSystemInfo,
    /// What each of our pods asks for.
    pub(crate) pod_millicores: usize,
    pub(crate) keeper: Arc<Keeper>,
    pub(crate) recipe: Recipe,
    pub(crate) helper_with_socket: Option<HelperWithSocket>,
    cluster: Cluster,
    loading: tokio::sync::Mutex<()>,
    is_retired: AtomicBool,
}

impl Deref for BootedCluster {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl BootedCluster {
    /// Its name, which is also its network's, and is in the name of all that belongs to it.
    pub fn name(&self) -> &str {
        &self.blueprint.name
    }

    /// The pods of the namespace that checks use.
    pub fn pods(&self) -> Api<Pod> {
        Api::default_namespaced(self.client.clone())
    }

    /// Its private kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.keeper.home.path(KUBECONFIG)
    }

    /// The kubelet's cap on images in the node status, if it has one.
    pub(crate) fn most_status_images(&self) -> Option<usize> {
        self.blueprint.caps_status.then_some(DEFAULT_MOST_IMAGES)
    }

    /// Whether its kubelets spare an image that is pinned, which none does before 1.23.
    pub fn honours_pins(&self) -> bool {
        let NodeSystemInfo { kubelet_version, container_runtime_version, .. } = &self.system;
        release_of(kubelet_version).is_none_or(|release| release >= Version::new(1, 23, 0))
            && loadproof_cluster::store::of(&self.worker()).honours_pins(container_runtime_version)
    }

    /// Says that no later check can use this cluster. One that needs it gets a new one.
    pub(crate) fn retire(&self) {
        self.is_retired.store(true, Ordering::Relaxed);
    }

    /// A temporary folder that goes with the cluster at the latest, so also after a SIGKILL.
    pub(crate) fn scratch_folder(&self) -> Result<tempfile::TempDir> {
        Ok(tempfile::tempdir_in(&self.keeper.home.0)?)
    }

    /// Loads take turns and start afresh, so that one check's load cannot change another's verdict.
    pub(crate) async fn turn_to_load(&self) -> Result<tokio::sync::MutexGuard<'_, ()>> {
        let turn = self.loading.lock().await;
        if let Some(helper) = self.tool().helper_container(self.name()) {
            sweep::remove(&api::runtime(&self.plan.runtime)?, sweep::Kind::Container, &helper).await?;
        }
        Ok(turn)
    }

    /// Ends only when a node that we did not stop is down at two looks in a row, which a restart is not.
    pub(crate) async fn await_a_lost_node(&self) -> Node {
        let mut were_down = Vec::new();
        loop {
            tokio::time::sleep(NODE_WATCH_PERIOD).await;
            let mut are_down = Vec::new();
            for node in self.nodes() {
                if node.is_down().await {
                    if were_down.contains(&node.name) {
                        return node;
                    }
                    are_down.push(node.name);
                }
            }
            were_down = are_down;
        }
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.is_retired.load(Ordering::Relaxed)
    }

    pub(crate) fn tool(&self) -> &'static dyn Provider {
        provider::of(self.provider)
    }

    /// Lets a program on the host see this cluster, and not the user's kubeconfig. Its own variables come last.
    pub(crate) fn on_host(&self, command: Command) -> Command {
        let images = self.plan.nodes.images();
        let helper = self.helper_with_socket.as_ref().map(|helper| &*helper.image).or(images.helper);
        let ours = Command { env: self.runtime.env.clone(), ..command }
            .envs(&self.tool().environment(&self.runtime, Images { helper, ..images }))
            .envs(&self.tool().at_home(&self.keeper.home.0));
        ours.env("PATH", self.plan.search_path()).env("KUBECONFIG", self.kubeconfig()).envs(&command.env)
    }

    pub(crate) fn call_provider(&self, arguments: Vec<String>) -> Command {
        self.on_host(Command::new(&self.plan.provider.program).args(arguments))
    }
}

/// Waits until there are at least `count` nodes and `is_fit` holds for each. The control plane comes first.
async fn await_nodes(
    client: &kube::Client,
    provider: ProviderKind,
    count: usize,
    is_fit: fn(&NodeObject) -> Result<()>,
) -> Result<Vec<NodeObject>> {
    wait::until("the nodes", READY_LIMIT, || async {
        let mut nodes = Api::<NodeObject>::all(client.clone()).list(&ListParams::default()).await?.items;
        ensure!(nodes.len() >= count, "{} of {count} have joined", nodes.len());
        nodes.iter().try_for_each(|node| is_fit(node).with_context(|| node.name_any()))?;
        let is_control_plane =
            |name: &str| name.contains(&format!("-{}", provider::of(provider).facts().node_roles[0]));
        nodes.sort_by_key(|node| (!is_control_plane(&node.name_any()), node.name_any()));
        Ok(nodes)
    })
    .await
}
