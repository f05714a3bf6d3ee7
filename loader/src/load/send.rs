//! Reads what the nodes lack, and has all of them unpack it at once.

use std::collections::HashSet;

use anyhow::Result;
use futures::future::{join_all, try_join_all};
use loadproof_cluster::{progress, store::intake::Holdings};
use loadproof_model::text;

use super::{
    failure,
    item::{Item, Origin, processors},
};
use crate::{
    Loaded,
    delivery::{Delivery, Parcel},
    source::host::{self, HostImage},
};

/// A node that fails is a finding.
pub(super) async fn unpack_everywhere(
    items: &mut [Item],
    deliveries: &mut [Delivery],
    loaded: &mut Loaded,
) -> Result<()> {
    let mut outcomes = attempt(items, deliveries, loaded).await?;
    // The kubelet, or containerd's own collector, may have removed a layer since we saw it.
    if outcomes.iter().any(|outcome| outcome.as_ref().is_err_and(|cause| cause.contains("not found"))) {
        outcomes = attempt(items, deliveries, loaded).await?;
    }
    for (delivery, outcome) in deliveries.iter().zip(&outcomes) {
        let message = "a node could not unpack what it was sent, so no name was changed on any";
        loaded.findings.extend(outcome.as_ref().err().map(|cause| failure(message, &delivery.node.name, cause)));
    }
    Ok(())
}

/// A node's words, if it failed.
type Attempted = Result<(), String>;

async fn attempt(items: &mut [Item], deliveries: &mut [Delivery], loaded: &mut Loaded) -> Result<Vec<Attempted>> {
    let is_needed = |delivery: &Delivery| items.iter().any(|item| item.lacking.contains(&delivery.node.name));
    let asking = deliveries
        .iter()
        .map(async |delivery| if is_needed(delivery) { delivery.holdings().await } else { Ok(Holdings::default()) });
    let holdings: Vec<Holdings> = try_join_all(asking).await?;
    read_the_host(items, deliveries, &holdings, &mut loaded.warnings).await?;
    Ok(join_all(deliveries.iter_mut().zip(&holdings).map(|(delivery, held)| send(items, delivery, held))).await)
}

async fn read_the_host(
    items: &mut [Item],
    deliveries: &[Delivery],
    holdings: &[Holdings],
    warnings: &mut Vec<String>,
) -> Result<()> {
    let (mut images, mut all, mut needed) = (Vec::<&HostImage>::new(), HashSet::new(), HashSet::new());
    for item in items.iter().filter(|item| !item.lacking.is_empty()) {
        let Origin::Host(image, _) = &item.origin else { continue };
        let lacking =
            deliveries.iter().zip(holdings).filter(|(delivery, _)| item.lacking.contains(&delivery.node.name));
        let everywhere = lacking.map(|(_, held)| held.unpacked_layers(&image.diff_ids)).min().unwrap_or(0);
        all.extend(image.diff_ids.iter().cloned());
        needed.extend(image.diff_ids[everywhere..].iter().cloned());
        images.push(image);
    }
    if images.is_empty() {
        return Ok(());
    }
    let _step = console::user_attended_stderr()
        .then(|| progress::step(format!("reading {}", text::count(images.len(), "image"))));
    for (image, how) in host::read(&images, &(&all - &needed), &processors(deliveries), warnings).await? {
        items.iter_mut().filter(|item| *item.names() == image.names).for_each(|item| item.set_read(image.clone(), how));
    }
    Ok(())
}

async fn send(items: &[Item], delivery: &mut Delivery, holdings: &Holdings) -> Attempted {
    let images = Vec::from_iter(items.iter().filter_map(|item| item.image_for(&delivery.node.name)));
    let whole = items.iter().filter(|item| !item.lacking.contains(&delivery.node.name));
    delivery.report.reused_layers = whole.map(Item::layer_count).sum();
    if images.is_empty() {
        return Ok(());
    }
    let parcel = Parcel::pack(&images, holdings)
        .map_err(|digest| format!("neither it nor the source has the layer {}", text::short_id(&digest)))?;
    delivery.report.reused_layers += parcel.reused;
    delivery.report.sent_layers += parcel.sent.len();
    delivery.report.sent_bytes += parcel.sent.values().sum::<u64>();
    match delivery.unpack(parcel).await {
        Ok(record) if record.succeeded() => Ok(()),
        Ok(record) => Err(format!("the import {}: {}", record.ending(), last_line(&record.stderr))),
        Err(error) => Err(format!("{error:#}")),
    }
}

/// Warnings come before the cause.
fn last_line(stderr: &str) -> &str {
    stderr.trim().lines().last().unwrap_or_default()
}
