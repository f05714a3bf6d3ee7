//! `loadproof unload`: takes images off the nodes, and frees their space before it ends.

mod plan;
mod removing;
mod replaceable;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use futures::future::{join_all, try_join_all};
use kube::Client;
use loadproof_cluster::{cluster::Cluster, runtime::Runtime};
use loadproof_model::Error::BadInput;
use serde::Serialize;

use self::plan::{Plan, Target};
use crate::{
    inventory::{Inventory, Needs},
    nodes::{self, Holder},
};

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
pub enum Selection {
    /// These names, or the images with these IDs, unless one is in use.
    Names(Vec<String>),
    /// The same, even if it is.
    NamesByForce(Vec<String>),
    /// All that no container, pod or workload needs, and that are not the cluster's own.
    Unused,
    /// Of those, the ones that no tag leads to.
    Untagged,
    /// The untagged ones, and those of the unused that the node pulled or the host still has.
    Replaceable,
}

/// What an unload did, or would do.
#[derive(Debug, Default, Serialize)]
pub struct Unloaded {
    /// What went from each node.
    pub nodes: Vec<UnloadedNode>,
    /// Why nothing was removed.
    pub refusals: BTreeSet<String>,
    /// What may come as a surprise.
    pub warnings: BTreeSet<String>,
    /// What we could not check or do.
    pub doubts: Vec<String>,
}

/// What went from one node.
#[derive(Debug, Serialize)]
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
    hosts: &[Runtime],
    client: impl Future<Output = Result<Client>>,
) -> Result<Unloaded> {
    let client = client.await;
    let (selection, mut holder) = (&removal.selection, Holder::new("unload"));
    let targets = match selection {
        Selection::Names(typed) | Selection::NamesByForce(typed) => typed.iter().map(|it| Target::parse(it)).collect(),
        Selection::Unused | Selection::Untagged | Selection::Replaceable => Ok(Vec::new()),
    }?;
    let (running, stopped) = nodes::choose(cluster, &removal.nodes)?;
    let mut unloaded = Unloaded::default();
    unloaded.doubts.extend(stopped.iter().map(|node| format!("{} is not running, so it keeps its images", node.name)));
    let running = if removal.dry_run { running } else { holder.lock(running).await? };
    let intakes = try_join_all(running.iter().map(nodes::open_store)).await?;
    let entered = Vec::from_iter(running.into_iter().zip(intakes));

    let inventories = try_join_all(entered.iter().map(|(node, intake)| Inventory::read(node, &**intake))).await?;
    if let Some(absent) = targets.iter().find(|target| !inventories.iter().any(|one| target.is_in(one))) {
        ensure!(stopped.is_empty(), "no node that runs has {absent}, and {}", unloaded.doubts.join(", and "));
        bail!(BadInput(format!("no node has {absent}; `loadproof images` lists what they have")));
    }
    targets.iter().try_for_each(|target| target.refuse_ambiguity(&inventories))?;
    let on_host = match selection {
        Selection::Replaceable => replaceable::on_host(hosts, &inventories).await?,
        _ => BTreeSet::new(),
    };
    // Last, so that a workload has the least time to appear unseen.
    let needs = match (async { Needs::read(&client?).await }.await, selection) {
        (Err(error), Selection::NamesByForce(_)) => {
            unloaded.warnings.insert(format!("a workload may name what was removed: {error:#}"));
            Needs::default()
        }
        (needs, _) => needs.context("nothing was removed, as only the API server knows which images are needed")?,
    };
    let plan = |inventory: &Inventory| {
        let mut unused = inventory.unused(&needs, holder.since);
        match selection {
            Selection::Names(_) | Selection::NamesByForce(_) => return Plan::of_targets(inventory, &targets, &needs),
            Selection::Unused => {}
            Selection::Untagged => unused.retain(|build| build.is_untagged()),
            Selection::Replaceable => unused.retain(|build| replaceable::is_replaceable(build, &on_host)),
        }
        Plan::of_builds(inventory, &unused)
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

    let removing = entered.iter().zip(&plans).map(async |((node, intake), plan)| {
        if removal.dry_run { Ok(None) } else { removing::carry_out(plan, node, &**intake).await }
    });
    let outcomes = join_all(removing).await;
    for ((((node, _), inventory), plan), outcome) in entered.iter().zip(&inventories).zip(plans).zip(outcomes) {
        match outcome {
            Ok(warning) => unloaded.warnings.extend(warning),
            Err(error) => {
                unloaded.doubts.push(format!("not all may be gone from {}: {error:#}", node.name));
                continue;
            }
        }
        let freed_bytes = inventory.bytes_freed_by(&plan.names);
        unloaded.warnings.extend(plan.remarks);
        unloaded.nodes.push(UnloadedNode { name: node.name.clone(), removed: plan.removed, freed_bytes });
    }
    Ok(unloaded)
}
