//! A live cluster that we own.

mod boot;
mod disrupt;
mod glance;
mod special;
mod weight;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Node as NodeObject, NodeSystemInfo, Pod};
use kube::{Api, ResourceExt, api::ListParams};

pub(crate) use self::boot::boot;
pub use self::boot::{Boot, Prepare, Spec};
use self::glance::Glances;
pub(crate) use self::special::{UNREACHABLE_FREE_SPACE, air_gap_image};
use crate::{
    api,
    command::Command,
    fixture::Architecture,
    keeper::Keeper,
    node::Node,
    plan::CellPlan,
    provider::{self, Blueprint, Dialect, KUBECONFIG, Recipe},
    sweep, unpoisoned, wait,
    witness::{status::DEFAULT_MOST_IMAGES, store},
};

const READY_LIMIT: Duration = Duration::from_secs(240);

/// Longer than most loads, so that they cause no look at the nodes.
const NODE_WATCH_PERIOD: Duration = Duration::from_secs(10);

/// A live cluster.
pub struct Cluster {
    /// Its cell.
    pub plan: Arc<CellPlan>,
    /// What it was made from, and its name.
    pub blueprint: Blueprint,
    /// A client of its API server.
    pub client: kube::Client,
    /// Its nodes' architecture.
    pub architecture: Architecture,
    pub(crate) system: NodeSystemInfo,
    /// What each of our pods asks for.
    pub(crate) pod_millicores: usize,
    pub(crate) keeper: Arc<Keeper>,
    pub(crate) recipe: Recipe,
    /// A k3d helper image that is told where the runtime's socket is, and the commands that made it.
    pub(crate) told_helper: Option<(String, Vec<Command>)>,
    loading: tokio::sync::Mutex<()>,
    members: Mutex<Vec<Member>>,
    spent: AtomicBool,
}

#[derive(Clone)]
struct Member {
    node: Node,
    is_stopped: bool,
    glances: Arc<Glances>,
}

impl Member {
    fn new(node: Node) -> Self {
        Self { node, is_stopped: false, glances: Arc::default() }
    }
}

impl Cluster {
    /// Its name, which is also its network's, and is in the name of all that belongs to it.
    pub fn name(&self) -> &str {
        &self.blueprint.name
    }

    /// The nodes that we have not stopped, the control plane first.
    pub fn nodes(&self) -> Vec<Node> {
        self.members().iter().filter(|member| !member.is_stopped).map(|member| member.node.clone()).collect()
    }

    /// The last node, which is a worker if there is one.
    pub fn worker(&self) -> Node {
        self.members().last().expect("a cluster has a node").node.clone()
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
    pub fn most_status_images(&self) -> Option<usize> {
        self.blueprint.caps_status.then_some(DEFAULT_MOST_IMAGES)
    }

    /// Where a node's containerd reads `hosts.toml` files, with no restart.
    pub fn registry_hosts_folder(&self) -> &'static str {
        self.dialect().registry_hosts_folder()
    }

    /// Says that no later check can use this cluster. One that needs it gets a new one.
    pub fn spend(&self) {
        self.spent.store(true, Ordering::Relaxed);
    }

    /// Loads take turns and start afresh, so that one check's load cannot change another's verdict.
    pub(crate) async fn turn_to_load(&self) -> Result<tokio::sync::MutexGuard<'_, ()>> {
        let turn = self.loading.lock().await;
        if let Some(helper) = self.dialect().load_helper(self.name()) {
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

    /// The digest that each of these names now leads to on a node. The answer may hold other names too.
    pub(crate) async fn targets(&self, node: &Node, names: &[String]) -> Result<BTreeMap<String, String>> {
        let member = self.members().iter().find(|member| member.node.name == node.name).cloned();
        member.context("no such node")?.glances.ask(names, async |names| store::targets(node, names).await).await
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.spent.load(Ordering::Relaxed)
    }

    pub(crate) fn dialect(&self) -> &'static dyn Dialect {
        provider::dialect(self.plan.provider.kind)
    }

    /// A program on the host that can see this cluster, and not the user's kubeconfig.
    pub(crate) fn on_host(&self, words: impl IntoIterator<Item = String>) -> Command {
        let command = Command::of(words).envs(&self.plan.runtime.env).env("PATH", self.plan.search_path());
        let helper = self.told_helper.as_ref().map(|(image, _)| image).or(self.plan.nodes.tools_image.as_ref());
        let command = helper
            .iter()
            .fold(command, |command, image| command.env("K3D_IMAGE_TOOLS", image).env("LOG_COLORS", "false"));
        command.env("KUBECONFIG", self.kubeconfig())
    }

    pub(crate) fn provider(&self, arguments: Vec<String>) -> Command {
        self.on_host([self.plan.provider.program.to_string_lossy().into_owned()]).args(arguments)
    }

    fn members(&self) -> std::sync::MutexGuard<'_, Vec<Member>> {
        unpoisoned(&self.members)
    }
}

/// Waits until there are at least `count` nodes and `is_fit` holds for each. The control plane comes first.
async fn await_nodes(
    client: &kube::Client,
    count: usize,
    is_fit: fn(&NodeObject) -> Result<()>,
) -> Result<Vec<NodeObject>> {
    wait::until("the nodes", READY_LIMIT, || async {
        let mut nodes = Api::<NodeObject>::all(client.clone()).list(&ListParams::default()).await?.items;
        ensure!(nodes.len() >= count, "{} of {count} have joined", nodes.len());
        nodes.iter().try_for_each(|node| is_fit(node).with_context(|| node.name_any()))?;
        let is_control_plane = |name: &str| name.contains("-control-plane") || name.contains("-server-");
        nodes.sort_by_key(|node| (!is_control_plane(&node.name_any()), node.name_any()));
        Ok(nodes)
    })
    .await
}

pub(crate) fn is_ready(node: &NodeObject) -> Result<()> {
    let conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let ready = conditions.into_iter().find(|condition| condition.type_ == "Ready").context("no Ready condition")?;
    ensure!(ready.status == "True", "not Ready: {}", ready.message.as_deref().unwrap_or_default());
    Ok(())
}
