//! Reads containerd's names and the CRI list, which tidies them and fills a moment late.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::Result;
use loadproof_model::{
    judge::is_yet_to_be_tidied,
    reference::is_image_id,
    witness::store::{Details, Store},
};

use super::{
    client::{Client, snapshotter},
    documents::Documents,
};
use crate::{node::Node, store::cri};

const CATCH_UP_LIMIT: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(300);

pub(super) async fn observe(node: &Node, focus: &[String]) -> Result<Store> {
    let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
    loop {
        let (store, has_caught_up) = read(node, focus.iter().map(String::as_str).collect()).await?;
        // A name that containerd cannot resolve for this platform never reaches the CRI list.
        if has_caught_up || started.elapsed() > CATCH_UP_LIMIT {
            return Ok(store);
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

async fn read(node: &Node, focus: BTreeSet<&str>) -> Result<(Store, bool)> {
    let client = Client::of(node).await?;
    let (targets, images) = (client.targets().await?, cri::images(node).await?);
    // An ID gets its target alone, which tells apart two images that the CRI lists under one name.
    let ids = images.iter().filter(|image| image.names().any(|name| focus.contains(name))).map(|image| &*image.id);
    let with_target =
        |name: &str| Some((name.to_owned(), Details { target: targets.get(name)?.clone(), ..Details::default() }));
    let details = focus.iter().copied().chain(ids).filter_map(with_target).collect();
    let mut store = Store { names: targets.keys().cloned().collect(), details, images };

    let names = || focus.iter().filter(|name| !is_image_id(name));
    let mut has_caught_up = !names().any(|name| is_yet_to_be_tidied(name, &store));
    let named = Vec::from_iter(names().filter_map(|name| targets.get_key_value(*name)));
    if named.is_empty() {
        return Ok((store, has_caught_up));
    }
    let (documents, holdings) = tokio::try_join!(
        Documents::read(&client, named.iter().map(|(_, target)| (*target).clone()).collect()),
        async { client.holdings(&snapshotter(node).await?).await }
    )?;
    for (name, target) in named {
        let id = store.resolve(name).map(|image| &*image.id);
        let is_under_it = |id| documents.builds(target).iter().any(|build| build.id() == Some(id));
        has_caught_up &= id.is_some_and(|id| store.share_a_target(name, id) || is_under_it(id));
        let (platforms, lacks) = (documents.platforms(target), documents.lacks(target, id, &holdings));
        store.details.insert(name.clone(), Details { target: target.clone(), platforms, lacks });
    }
    Ok((store, has_caught_up))
}
