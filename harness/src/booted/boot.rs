//! Boots a cluster under its keeper.

use std::{
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
};

use anyhow::{Context, Result};
use futures::future::LocalBoxFuture;
use kube::{Api, ResourceExt, config::Kubeconfig};
use loadproof_cluster::{
    api,
    cluster::{Cluster, State, is_ready},
    node::{StoreKind, Traits},
    plan::CellPlan,
    provider::{self, Blueprint, Draft, Facts, HelperWithSocket, KUBECONFIG},
    runtime::containers::{self, Listed},
    witness::pod,
};
use loadproof_model::cell::NodeOrigin;

use super::{BootedCluster, READY_LIMIT, await_nodes, network, weight};
use crate::keeper::{Keeper, sweep::CLUSTER_LABEL};

/// Runs once a cluster's network exists, before its nodes do.
pub type Prepare = for<'a> fn(&'a mut Boot) -> LocalBoxFuture<'a, loadproof_model::Result<()>>;

/// A cluster that checks ask for. Checks that give the same name share one.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    /// What it is for, as in `proxied`.
    pub name: &'static str,
    /// How many nodes it has.
    pub nodes: usize,
    /// What makes it differ from the shared cluster.
    pub prepare: Option<Prepare>,
}

/// A cluster that is about to be created.
#[non_exhaustive]
pub struct Boot {
    /// Its cell.
    pub plan: Arc<CellPlan>,
    /// What it will be like. Images and containers that carry its name are removed with it.
    pub blueprint: Blueprint,
    /// A folder for files that must last as long as it does.
    pub folder: PathBuf,
    /// False when `selftest` takes a provoked check's cause away.
    pub provokes: bool,
    /// Whether to wait until its nodes are Ready, or only until they have joined.
    pub awaits_ready: bool,
}

impl Spec {
    /// The two nodes that most checks share.
    pub const SHARED: Self = Self { name: "shared", nodes: 2, prepare: None };

    /// The same again, each for a part of the quick checks.
    pub(crate) const TWINS: [Self; 3] = [
        Self { name: "first twin", ..Self::SHARED },
        Self { name: "second twin", ..Self::SHARED },
        Self { name: "third twin", ..Self::SHARED },
    ];

    pub(crate) fn is_a_twin(&self) -> bool {
        Self::TWINS.iter().any(|twin| twin.name == self.name)
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.name == Self::SHARED.name
    }
}

pub(crate) async fn boot(
    keeper: Arc<Keeper>,
    mut boot: Boot,
    prepare: Option<Prepare>,
    jobs: usize,
) -> Result<BootedCluster> {
    let name = boot.blueprint.name.clone();
    network::create(&boot.plan, &name, &keeper.home).await.context("cannot create the cluster's network")?;
    boot.blueprint.store = store_of_the_image(&boot.plan, &name).await?;
    if let Some(prepare) = prepare {
        prepare(&mut boot).await?;
    }
    let Boot { plan, blueprint, awaits_ready, .. } = boot;
    let recipe = provider::of(plan.provider.kind).create(&plan, &blueprint)?;
    let ((), helper_with_socket) = tokio::try_join!(keeper.create(&recipe), copy_helper(&plan, &name))?;

    let kubeconfig =
        Kubeconfig::read_from(keeper.home.path(KUBECONFIG)).context("the provider wrote no usable kubeconfig")?;
    let context = kubeconfig.contexts.first().map(|context| context.name.clone());
    let client = api::kubernetes(kubeconfig, context).await?;
    let count = if blueprint.user_config.is_some() { nodes_made(&plan, &name).await? } else { blueprint.nodes };
    let nodes =
        await_nodes(&client, plan.provider.kind, count, if awaits_ready { is_ready } else { |_| Ok(()) }).await?;
    pod::await_admission(Api::default_namespaced(client.clone()), READY_LIMIT).await?;

    let system =
        nodes[0].status.clone().and_then(|status| status.node_info).context("the node does not describe itself")?;
    let cluster = Cluster::new(&name, plan.provider.kind, &plan.runtime);
    for node in &nodes {
        cluster.set_node(&node.name_any(), State::Running)?.traits().await?;
    }
    Ok(BootedCluster {
        cluster,
        architecture: system
            .architecture
            .parse()
            .with_context(|| format!("no fixtures for {}", system.architecture))?,
        pod_millicores: weight::millicores_of_a_pod(&nodes, jobs),
        loading: tokio::sync::Mutex::new(()),
        is_retired: AtomicBool::new(false),
        plan,
        blueprint,
        client,
        system,
        keeper,
        recipe,
        helper_with_socket,
    })
}

async fn store_of_the_image(plan: &CellPlan, cluster: &str) -> Result<StoreKind> {
    if plan.nodes.origin != NodeOrigin::Custom {
        return Ok(StoreKind::Containerd);
    }
    let run = plan.runtime.cli().args(["run", "--rm", "--network=none", &format!("--label={CLUSTER_LABEL}={cluster}")]);
    let question = Traits::question().words;
    let read = run.args(["--entrypoint", &question[0], &plan.nodes.image]).args(&question[1..]);
    Ok(Traits::of(read.run().await?).context("could not check which store the node image has")?.store)
}

/// A node that has not joined yet is a container already.
async fn nodes_made(plan: &CellPlan, cluster: &str) -> Result<usize> {
    let Facts { cluster_label, role_label, node_roles, .. } = provider::of(plan.provider.kind).facts();
    let is_a_node = |container: &&Listed| {
        let has = |wanted: (&str, &str)| container.labels().any(|label| label == wanted);
        has((cluster_label, cluster)) && node_roles.iter().any(|role| has((role_label, role)))
    };
    Ok(containers::all(&api::runtime(&plan.runtime)?).await?.iter().filter(is_a_node).count().max(1))
}

async fn copy_helper(plan: &CellPlan, cluster: &str) -> Result<Option<HelperWithSocket>> {
    let (name, label) = (format!("{cluster}-helper"), format!("{CLUSTER_LABEL}={cluster}"));
    let helper = plan.nodes.tools_image.as_ref().and_then(|image| {
        let copy = format!("localhost/loadproof/{cluster}/helper:with-socket");
        provider::of(plan.provider.kind).helper_with_socket(
            &plan.runtime,
            Draft { name: &name, label: &label, image },
            &copy,
        )
    });
    for command in helper.iter().flat_map(|helper| &helper.commands) {
        command.clone().output().await?;
    }
    Ok(helper)
}
