//! Boots a cluster under its keeper.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, atomic::AtomicBool},
};

use anyhow::{Context, Result};
use bollard::models::NetworkCreateRequest;
use futures::future::LocalBoxFuture;
use kube::{Api, ResourceExt, config::Kubeconfig};

use super::{Cluster, Member, READY_LIMIT, await_nodes, is_ready, weight};
use crate::{
    api,
    command::Command,
    keeper::Keeper,
    node::Node,
    plan::CellPlan,
    provider::{self, Blueprint, KUBECONFIG},
    sweep::{CLUSTER_LABEL, HOME_LABEL},
    witness::pod,
};

/// Runs once a cluster's network exists, before its nodes do.
pub type Prepare = for<'a> fn(&'a mut Boot) -> LocalBoxFuture<'a, Result<()>>;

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

    pub(crate) fn is_shared(&self) -> bool {
        self.name == Self::SHARED.name
    }
}

pub(crate) async fn boot(
    keeper: Arc<Keeper>,
    mut boot: Boot,
    prepare: Option<Prepare>,
    jobs: usize,
) -> Result<Cluster> {
    let name = boot.blueprint.name.clone();
    let labels = HashMap::from([
        (CLUSTER_LABEL.to_owned(), name.clone()),
        (HOME_LABEL.to_owned(), keeper.home.0.display().to_string()),
    ]);
    let network = NetworkCreateRequest {
        name: name.clone(),
        driver: Some("bridge".to_owned()),
        labels: Some(labels),
        ..Default::default()
    };
    api::runtime(&boot.plan.runtime)?.create_network(network).await.context("cannot create the cluster's network")?;
    if let Some(prepare) = prepare {
        prepare(&mut boot).await?;
    }
    let Boot { plan, blueprint, awaits_ready, .. } = boot;
    let recipe = provider::dialect(plan.provider.kind).create(&plan, &blueprint)?;
    let ((), told_helper) = tokio::try_join!(keeper.create(&recipe), tell_helper_the_socket(&plan, &name))?;

    let kubeconfig =
        Kubeconfig::read_from(keeper.home.path(KUBECONFIG)).context("the provider wrote no usable kubeconfig")?;
    let context = kubeconfig.contexts.first().map(|context| context.name.clone());
    let client = api::kubernetes(kubeconfig, context).await?;
    let count = if blueprint.user_config.is_some() { 1 } else { blueprint.nodes };
    let nodes = await_nodes(&client, count, if awaits_ready { is_ready } else { |_| Ok(()) }).await?;
    pod::await_admission(Api::default_namespaced(client.clone()), READY_LIMIT).await?;

    let system =
        nodes[0].status.clone().and_then(|status| status.node_info).context("the node does not describe itself")?;
    let member = |name: String| Node::new(&name, plan.provider.kind, &plan.runtime).map(Member::new);
    Ok(Cluster {
        members: Mutex::new(nodes.iter().map(ResourceExt::name_any).map(member).collect::<Result<_>>()?),
        architecture: system
            .architecture
            .parse()
            .with_context(|| format!("no fixtures for {}", system.architecture))?,
        pod_millicores: weight::millicores_of_a_pod(&nodes, jobs),
        loading: tokio::sync::Mutex::new(()),
        spent: AtomicBool::new(false),
        plan,
        blueprint,
        client,
        system,
        keeper,
        recipe,
        told_helper,
    })
}

/// k3d mounts the runtime's socket into its helper, but does not say where: <https://github.com/k3d-io/k3d/issues/1272>.
async fn tell_helper_the_socket(plan: &CellPlan, cluster: &str) -> Result<Option<(String, Vec<Command>)>> {
    let socket = plan.runtime.engine_socket.to_string_lossy();
    let Some(helper) = plan.nodes.tools_image.as_ref().filter(|_| !plan.runtime.has_dockers_default_socket()) else {
        return Ok(None);
    };
    let (container, image) = (format!("{cluster}-helper"), format!("localhost/loadproof/{cluster}/k3d-helper:told"));
    let commands = vec![
        plan.runtime.cli().args([
            "create",
            "--name",
            &container,
            "--label",
            &format!("{CLUSTER_LABEL}={cluster}"),
            helper,
        ]),
        plan.runtime.cli().args([
            "commit",
            "--change",
            &format!("ENV DOCKER_HOST=unix://{socket}"),
            &container,
            &image,
        ]),
        plan.runtime.cli().args(["rm", &container]),
    ];
    for command in &commands {
        command.clone().output().await?;
    }
    Ok(Some((image, commands)))
}
