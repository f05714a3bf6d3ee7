//! The course of a load: find the images, lock the nodes, see what each lacks, unpack everywhere, name everywhere,
//! judge, and tidy up.

mod item;
mod refusals;
mod send;
mod upkeep;

use std::pin::pin;

use anyhow::Result;
use futures::{
    FutureExt,
    future::{join_all, try_join_all},
};
use jiff::Timestamp;
use loadproof_cluster::{cluster::Cluster, node::Node, progress, runtime::Runtime, store::intake::Stamp};
use loadproof_model::{
    Error,
    exit::Exit,
    finding::{Finding, FindingId},
    judge::{Judgement, Wanted},
    text,
    witness::pulls::PullRecords,
};

use self::item::Item;
use crate::{
    Loaded, Order, Pinning,
    delivery::Delivery,
    nodes::{self, Holder},
    source::Processors,
};

/// Loads onto `cluster`. An image is taken from the first of `hosts` that has it.
///
/// What goes wrong on a node is a finding. If `stop` ends first, the load takes back what it has sent, or finishes if
/// names have begun to move, and gives [`Error::Stopped`]. After any other error, no name has changed.
pub async fn load(
    order: &Order,
    cluster: &Cluster,
    hosts: &[Runtime],
    stop: impl Future<Output = Exit>,
) -> loadproof_model::Result<Loaded> {
    let (mut loaded, mut deliveries, mut stop) = (Loaded::default(), Vec::new(), pin!(stop.fuse()));
    let mut pulls = Vec::new();
    let outcome = tokio::select! {
        biased;
        exit = &mut stop => Err(Error::Stopped(exit)),
        items = unpack(order, cluster, hosts, &mut deliveries, &mut pulls, &mut loaded) => items.map_err(Error::from),
    };
    let items = outcome.as_deref().unwrap_or_default();
    if !items.is_empty() && loaded.findings.is_empty() {
        name(items, order.pinning, &mut deliveries, &mut loaded).await;
    }
    for released in join_all(deliveries.iter().map(Delivery::release)).await {
        // An error has no warnings to carry this.
        let Err(error) = released else { continue };
        progress::note(&text::one_block(&format!("what this load sent may stay until the next one: {error:#}")));
    }
    if !items.is_empty() {
        loaded.images = items.iter().map(|item| item.describe(&deliveries)).collect();
        let has_succeeded = loaded.findings.is_empty() && loaded.doubts.is_empty();
        let needed = if has_succeeded { upkeep::tidy_up(&mut deliveries, &mut loaded).await } else { None };
        loaded.warnings.extend(refusals::warnings(&pulls, &loaded));
        // The nodes' locks go with the deliveries.
        loaded.nodes = deliveries.into_iter().map(|delivery| delivery.report).collect();
        if let Some(needed) = needed {
            loaded.unused = upkeep::pile(cluster, &order.nodes, &needed).await.ok().flatten();
        }
    }
    // A terminal's signal also ends the programs that we started, and that is no fault of theirs.
    match stop.now_or_never() {
        Some(exit) => Err(Error::Stopped(exit)),
        None => outcome.map(|_| loaded),
    }
}

/// All that comes before a name changes. It may be dropped at any point, and `deliveries` know what to take back.
async fn unpack(
    order: &Order,
    cluster: &Cluster,
    hosts: &[Runtime],
    deliveries: &mut Vec<Delivery>,
    pulls: &mut Vec<(String, PullRecords)>,
    loaded: &mut Loaded,
) -> Result<Vec<Item>> {
    let (running, stopped) = nodes::choose(cluster, &order.nodes)?;
    if !stopped.is_empty() {
        let message = "a node is not running, so no name was changed";
        let advice = "start it, or leave it out with --nodes";
        loaded.findings.extend(stopped.iter().map(|node| failure(message, &node.name, advice)));
        return Ok(Vec::new());
    }
    let entering = async {
        *pulls = refusals::read(&running).await;
        try_join_all(running.iter().map(Node::traits)).await
    };
    let (on_host, traits) = tokio::join!(item::on_host(order, hosts, loaded), entering);
    let (mut items, processors) = (on_host?, Processors { own: traits?[0].platform.clone(), nodes: running.clone() });
    items.extend(item::in_archives(order, hosts, &processors, loaded).await?);
    item::refuse_shared_names(&items)?;
    if items.is_empty() {
        return Ok(items);
    }

    // From the first look on, as "it is there already" holds only while no other load can move a name.
    let locked = Holder::new("load").lock(running).await?;
    let focus: Vec<String> = items.iter().flat_map(Item::focus).collect();
    *deliveries = try_join_all(locked.into_iter().map(|node| Delivery::open(node, &focus))).await?;
    items.iter_mut().for_each(|item| item.compare_with(deliveries));
    send::unpack_everywhere(&mut items, deliveries, &processors, loaded).await?;
    Ok(items)
}

async fn name(items: &[Item], pinning: Pinning, deliveries: &mut [Delivery], loaded: &mut Loaded) {
    let stamp = Stamp { at: Timestamp::now(), by: nodes::user() };
    let finishing = deliveries.iter_mut().map(|delivery| finish(delivery, items, pinning, &stamp));
    for (judgement, warnings) in join_all(finishing).await {
        loaded.findings.extend(judgement.findings);
        loaded.doubts.extend(judgement.doubts);
        loaded.warnings.extend(warnings);
    }
}

/// Names the images on one node and judges it.
async fn finish(delivery: &mut Delivery, items: &[Item], pinning: Pinning, stamp: &Stamp) -> (Judgement, Vec<String>) {
    let (node, mut warnings) = (delivery.node.name.clone(), Vec::new());
    let wanted: Vec<Wanted> = items.iter().flat_map(Item::wanted).collect();
    let names: Vec<String> = items.iter().flat_map(|item| item.names.clone()).collect();
    let images = Vec::from_iter(items.iter().filter_map(|item| item.image_for(&node)));
    if let Err(error) = delivery.commit(&images, &names, pinning, stamp).await {
        let finding = failure("a node did not take the names", &node, &format!("{error:#}"));
        return (Judgement { findings: vec![finding], doubts: Vec::new() }, warnings);
    }
    let focus: Vec<String> = items.iter().flat_map(Item::focus).collect();
    let is_to_be_pinned = pinning == Pinning::Pin && delivery.intake.honours_pins();
    match delivery.look(&focus, if is_to_be_pinned { &names } else { &[] }).await {
        Err(error) => return (Judgement { findings: Vec::new(), doubts: vec![format!("{error:#}")] }, warnings),
        Ok(_) if pinning == Pinning::Pin && !delivery.intake.honours_pins() => {
            warnings.push(format!("the store of {node} cannot pin images, so its kubelet may collect them"));
        }
        Ok(loose) => warnings
            .extend(loose.iter().map(|name| format!("{node} did not pin {name}, so its kubelet may collect it"))),
    }
    (delivery.judge(&wanted), warnings)
}

fn failure(message: &str, node: &str, cause: &str) -> Finding {
    Finding::new(FindingId::LoadFailed, message).on(node).because(cause)
}
