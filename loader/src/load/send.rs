//! Reads what the nodes lack, and has all of them unpack it at once.

use std::collections::HashSet;

use anyhow::Result;
use futures::future::{join_all, try_join_all};
use loadproof_cluster::{progress, store::parcel::Holdings};
use loadproof_model::text;

use super::item::Item;
use crate::{
    Loaded,
    delivery::Delivery,
    outcome::ReadBy,
    source::{Processors, TemporaryName, host},
};

/// A node that fails is a finding.
pub(super) async fn unpack_everywhere(
    items: &mut [Item],
    deliveries: &mut [Delivery],
    processors: &Processors,
    loaded: &mut Loaded,
) -> Result<()> {
    let holding = deliveries.iter_mut().map(async |delivery| {
        let lacked = items.iter().filter(|item| item.lacking.contains(&delivery.node.name));
        let lacked = Vec::from_iter(lacked.map(|item| item.diff_ids.clone()));
        if lacked.is_empty() { Ok(Holdings::default()) } else { delivery.hold(&lacked).await }
    });
    let holdings: Vec<Holdings> = try_join_all(holding).await?;
    let temporary_names = read_the_host(items, deliveries, &holdings, processors, &mut loaded.warnings).await?;
    let sending = deliveries.iter_mut().zip(&holdings).map(async |(delivery, held)| {
        let message = "a node could not unpack what it was sent, so no name was changed on any";
        let error = send(items, delivery, held).await.err()?;
        Some(super::failure(message, &delivery.node.name, &format!("{error:#}")))
    });
    let on_the_host = async {
        join_all(temporary_names.into_iter().map(TemporaryName::remove)).await;
        for item in &*items {
            if let Item { on_host: Some(image), content: Some(read), read_by: ReadBy::Save, .. } = item {
                image.prepare_the_next_push(read).await;
            }
        }
    };
    loaded.findings.extend(tokio::join!(join_all(sending), on_the_host).0.into_iter().flatten());
    Ok(())
}

async fn read_the_host(
    items: &mut [Item],
    deliveries: &[Delivery],
    holdings: &[Holdings],
    processors: &Processors,
    warnings: &mut Vec<String>,
) -> Result<Vec<TemporaryName>> {
    let (mut images, mut all, mut needed) = (Vec::new(), HashSet::new(), HashSet::new());
    for item in items.iter().filter(|item| !item.lacking.is_empty()) {
        let Some(image) = &item.on_host else { continue };
        let lacking =
            deliveries.iter().zip(holdings).filter(|(delivery, _)| item.lacking.contains(&delivery.node.name));
        let everywhere = lacking.map(|(_, held)| held.unpacked_layers(&image.diff_ids)).min().unwrap_or(0);
        all.extend(image.diff_ids.iter().cloned());
        needed.extend(image.diff_ids[everywhere..].iter().cloned());
        images.push(image);
    }
    let mut names = Vec::new();
    if images.is_empty() {
        return Ok(names);
    }
    let _step = console::user_attended_stderr()
        .then(|| progress::step(format!("reading {}", text::count(images.len(), "image"))));
    for (image, how) in host::read(&images, &(&all - &needed), processors, &mut names, warnings).await? {
        let own = items.iter_mut().filter(|item| item.on_host.is_some() && item.names == image.names);
        own.for_each(|item| item.set_read(image.clone(), how));
    }
    Ok(names)
}

async fn send(items: &[Item], delivery: &mut Delivery, holdings: &Holdings) -> Result<()> {
    let images = Vec::from_iter(items.iter().filter_map(|item| item.image_for(&delivery.node.name)));
    let whole = items.iter().filter(|item| !item.lacking.contains(&delivery.node.name));
    delivery.report.reused_layers = whole.map(|item| item.diff_ids.len()).sum();
    if images.is_empty() { Ok(()) } else { delivery.unpack(images, holdings).await }
}
