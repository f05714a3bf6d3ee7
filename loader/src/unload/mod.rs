//! `loadproof unload`: takes images off the nodes, and frees their space before it ends.

mod plan;

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::future::{join_all, try_join_all};
use kube::Client;
use loadproof_cluster::{cluster::Cluster, node::Node, store::intake::Intake, wait, witness};
use loadproof_model::exit::BadInput;
use serde::Serialize;

use self::plan::{Plan, Target};
use crate::{
    inventory::{Inventory, Needs},
    nodes::{self, Holder},
};

/// The CRI hears of a removal through an event.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(30);

const NAMES_OF_A_COMMAND: usize = 200;

/// What to take off which nodes.
#[derive(Clone, Debug)]
pub struct Removal {
    /// Which images.
    pub selection: Selection,
    /// With none, all of them.
    pub nodes: Vec<String>,
    /// Whether only to say what would go.
    pub dry_run: bool,
}

/// Which images go.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Selection {
    /// These names, or the images with these IDs, unless one is in use.
    Names(Vec<String>),
    /// The same, even if it is.
    NamesByForce(Vec<String>),
    /// All that no container, pod or workload needs, and that are not the cluster's own.
    Unused,
    /// Of those, the ones that no tag leads to.
    Untagged,
}

/// What an unload did, or would do.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Unloaded {
    /// What went from each node.
    pub nodes: Vec<UnloadedNode>,
    /// Why nothing was removed.
    pub refusals: BTreeSet<String>,
    /// What may come as a surprise.
    pub warnings: BTreeSet<String>,
    /// What we could not tell or do.
    pub doubts: Vec<String>,
}

/// What went from one node.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct UnloadedNode {
    /// Its name.
    pub name: String,
    /// The images that lost names.
    pub removed: Vec<Removed>,
    /// The space that only they held.
    pub freed_bytes: u64,
}

/// An image that lost some or all of its names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Removed {
    /// Its config digest.
    pub id: String,
    /// The names that went, without those that a tool has made up.
    pub names: Vec<String>,
    /// Whether the image went too.
    pub whole: bool,
}

/// Takes its turn with loads. After an error or a refusal, nothing has been removed.
pub async fn unload(
    removal: &Removal,
    cluster: &Cluster,
    client: impl Future<Output = loadproof_model::Result<Client>>,
) -> loadproof_model::Result<Unloaded> {
    Ok(run(removal, cluster, client.await.map_err(anyhow::Error::from)).await?)
}

async fn run(removal: &Removal, cluster: &Cluster, client: Result<Client>) -> Result<Unloaded> {
    let (selection, holder) = (&removal.selection, Holder::new("unload"));
    let targets = match selection {
        Selection::Names(typed) | Selection::NamesByForce(typed) => typed.iter().map(|it| Target::parse(it)).collect(),
        Selection::Unused | Selection::Untagged => Ok(Vec::new()),
    }?;
    let (running, stopped) = nodes::choose(cluster, &removal.nodes)?;
    let mut unloaded = Unloaded::default();
    unloaded.doubts.extend(stopped.iter().map(|node| format!("{} is not running, so it keeps its images", node.name)));
    let entered = try_join_all(running.into_iter().map(|node| holder.enter(node))).await?;
    let waited_for = if removal.dry_run { None } else { nodes::lock(entered.iter().map(|(node, _)| node)).await? };
    let since = waited_for.unwrap_or(holder.since).min(holder.since);

    let inventories = try_join_all(entered.iter().map(|(node, intake)| Inventory::read(node, &**intake))).await?;
    if let Some(absent) = targets.iter().find(|target| !inventories.iter().any(|one| target.is_in(one))) {
        ensure!(stopped.is_empty(), "no node that runs has {absent}, and {}", unloaded.doubts.join(", and "));
        bail!(BadInput(format!("no node has {absent}; `loadproof images` lists what they have")));
    }
    targets.iter().try_for_each(|target| target.refuse_ambiguity(&inventories))?;
    // Last, so that a workload has the least time to appear unseen.
    let needs = match (async { Needs::read(&client?).await }.await, selection) {
        (Err(error), Selection::NamesByForce(_)) => {
            unloaded.warnings.insert(format!("a workload may name what was removed: {error:#}"));
            Needs::default()
        }
        (needs, _) => needs.context("nothing was removed, as only the API server knows which images are needed")?,
    };
    let plan = |inventory| match selection {
        Selection::Unused => Plan::of_builds(inventory, inventory.unused(&needs, since)),
        Selection::Untagged => Plan::of_builds(
            inventory,
            inventory.unused(&needs, since).into_iter().filter(|it| it.is_untagged()).collect(),
        ),
        Selection::Names(_) | Selection::NamesByForce(_) => Plan::of_targets(inventory, &targets, &needs),
    };
    let plans: Vec<Plan> = inventories.iter().map(plan).collect();
    let objections = plans.iter().flat_map(|plan| plan.objections.clone());
    match selection {
        Selection::NamesByForce(_) => unloaded.warnings.extend(objections),
        _ => unloaded.refusals.extend(objections),
    }
    if !unloaded.refusals.is_empty() {
        return Ok(unloaded);
    }

    let removing =
        entered.iter().zip(&plans).map(
            async |((node, intake), plan)| {
                if removal.dry_run { Ok(()) } else { carry_out(plan, node, &**intake).await }
            },
        );
    let outcomes = join_all(removing).await;
    for ((((node, _), inventory), plan), outcome) in entered.iter().zip(&inventories).zip(plans).zip(outcomes) {
        if let Err(error) = outcome {
            unloaded.doubts.push(format!("not all may be gone from {}: {error:#}", node.name));
            continue;
        }
        let freed_bytes = inventory.bytes_freed_by(&plan.names);
        unloaded.warnings.extend(plan.remarks);
        unloaded.nodes.push(UnloadedNode { name: node.name.clone(), removed: plan.removed, freed_bytes });
    }
    Ok(unloaded)
}

/// It collects even with nothing to remove, as an import that was killed leaves layers with no name.
async fn carry_out(plan: &Plan, node: &Node, intake: &dyn Intake) -> Result<()> {
    for names in Vec::from_iter(plan.names.iter().cloned()).chunks(NAMES_OF_A_COMMAND) {
        node.output(intake.remove(names)).await?;
    }
    node.output(intake.collect()).await?;
    wait::until("the CRI list to drop the images", CATCH_UP_LIMIT, || async {
        let store = witness::store::observe(node, &[]).await?;
        let listed = plan.removed.iter().find(|removed| removed.whole && store.image(&removed.id).is_some());
        listed.map_or(Ok(()), |removed| bail!("it has {}", removed.id))
    })
    .await
}
