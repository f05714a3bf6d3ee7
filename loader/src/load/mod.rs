//! The course of a load: find the images, see what each node lacks, unpack everywhere, name everywhere, and judge.

mod item;
mod send;

use anyhow::{Result, bail, ensure};
use futures::future::{join_all, try_join_all};
use loadproof_cluster::{
    cluster::{Cluster, State},
    node::Node,
    runtime::Runtime,
    store::intake::Role,
};
use loadproof_model::{
    exit::BadInput,
    finding::{Finding, FindingId},
    judge::{Judgement, Wanted},
    text,
};

use self::item::Item;
use crate::{Loaded, Order, Pinning, delivery::Delivery};

/// Loads onto `cluster`. An image is taken from the first of `hosts` that has it.
///
/// What goes wrong on a node is a finding. After an error, no name has changed.
pub async fn load(order: &Order, cluster: &Cluster, hosts: &[Runtime]) -> loadproof_model::Result<Loaded> {
    Ok(run(order, cluster, hosts).await?)
}

async fn run(order: &Order, cluster: &Cluster, hosts: &[Runtime]) -> Result<Loaded> {
    let (nodes, stopped) = choose_nodes(cluster, &order.nodes)?;
    let mut loaded = Loaded::default();
    if !stopped.is_empty() {
        let not_running = |node: &Node| {
            failure(
                "a node is not running, so no name was changed",
                &node.name,
                "start it, or leave it out with --nodes",
            )
        };
        loaded.findings.extend(stopped.iter().map(not_running));
        return Ok(loaded);
    }
    let opening = try_join_all(nodes.into_iter().map(Delivery::open));
    let (on_host, deliveries) = tokio::join!(item::on_host(order, hosts, &mut loaded), opening);
    let (mut items, mut deliveries) = (on_host?, deliveries?);
    items.extend(item::in_archives(order, hosts, &deliveries, &mut loaded).await?);
    item::refuse_shared_names(&items)?;
    if items.is_empty() {
        return Ok(loaded);
    }

    let focus: Vec<String> = items.iter().flat_map(Item::focus).collect();
    try_join_all(deliveries.iter_mut().map(|delivery| delivery.look(&focus))).await?;
    items.iter_mut().for_each(|item| item.compare_with(&deliveries));
    let arriving = send::unpack_everywhere(&mut items, &mut deliveries, &mut loaded).await?;
    if loaded.findings.is_empty() {
        let role = if order.pinning == Pinning::Pin { Role::Pinned } else { Role::Unpinned };
        let finishing =
            deliveries.iter_mut().zip(&arriving).map(|(delivery, names)| finish(delivery, &items, role, names));
        for (judgement, warnings) in join_all(finishing).await {
            loaded.findings.extend(judgement.findings);
            loaded.doubts.extend(judgement.doubts);
            loaded.warnings.extend(warnings);
        }
    }
    loaded.images = items.iter().map(|item| item.describe(&deliveries)).collect();
    loaded.nodes = deliveries.into_iter().map(|delivery| delivery.report).collect();
    Ok(loaded)
}

/// Those that run, and those that do not.
fn choose_nodes(cluster: &Cluster, chosen: &[String]) -> Result<(Vec<Node>, Vec<Node>)> {
    let [mut running, mut stopped] = [State::Running, State::Stopped].map(|state| cluster.nodes_that_are(state));
    let known = || running.iter().chain(&stopped).map(|node| node.name.as_str());
    if let Some(stranger) = chosen.iter().find(|name| known().all(|own| own != *name)) {
        bail!(BadInput(text::unknown("node", stranger, known())));
    }
    for nodes in [&mut running, &mut stopped] {
        nodes.retain(|node| chosen.is_empty() || chosen.contains(&node.name));
    }
    ensure!(!running.is_empty() || !stopped.is_empty(), "the {cluster} has no node");
    Ok((running, stopped))
}

/// Names the images on one node and judges it. Only then are earlier builds removed.
async fn finish(delivery: &mut Delivery, items: &[Item], role: Role, arriving: &[String]) -> (Judgement, Vec<String>) {
    let (node, mut warnings) = (delivery.node.name.clone(), Vec::new());
    let wanted: Vec<Wanted> = items.iter().flat_map(Item::wanted).collect();
    let names: Vec<String> = items.iter().flat_map(|item| item.names().iter().cloned()).collect();
    let images = Vec::from_iter(items.iter().filter_map(|item| item.image_for(&node)));
    if let Err(error) = delivery.commit(&images, &names, role, arriving).await {
        let finding = failure("a node did not take the names", &node, &format!("{error:#}"));
        return (Judgement { findings: vec![finding], doubts: Vec::new() }, warnings);
    }
    let focus: Vec<String> = items.iter().flat_map(Item::focus).collect();
    let seen = async {
        if !images.is_empty() {
            delivery.look(&focus).await?;
        }
        let is_whole = delivery.has(&wanted);
        delivery.await_pins(if is_whole { &names } else { &[] }, &focus, role).await
    };
    match seen.await {
        Err(error) => return (Judgement { findings: Vec::new(), doubts: vec![format!("{error:#}")] }, warnings),
        Ok(_) if role == Role::Pinned && !delivery.intake.honours_pins() => {
            warnings.push(format!("the store of {node} is too old to pin images, so its kubelet may collect them"));
        }
        Ok(loose) => warnings
            .extend(loose.iter().map(|name| format!("{node} did not pin {name}, so its kubelet may collect it"))),
    }
    let judgement = delivery.judge(&wanted);
    if judgement == Judgement::default()
        && let Err(error) = delivery.prune().await
    {
        warnings.push(format!("earlier builds stay on {node} until the next load: {error:#}"));
    }
    (judgement, warnings)
}

fn failure(message: &str, node: &str, cause: &str) -> Finding {
    Finding::new(FindingId::LoadFailed, message).on(node).because(cause)
}
