//! What a load that has succeeded does about earlier builds. A failure here is only a warning.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::future::{join_all, try_join_all};
use jiff::Timestamp;
use loadproof_cluster::{
    cluster::Cluster,
    store::{self, cri::Container},
};
use loadproof_model::witness::store::Store;

use crate::{
    Loaded, Unused,
    delivery::Delivery,
    inventory::{Inventory, Needs},
    nodes,
};

/// So many images on one node that are neither pinned nor used are a pile.
const PILE: usize = 5;

/// Gives the IDs that are needed, if a node may have a pile of others.
pub(super) async fn tidy_up(deliveries: &mut [Delivery], loaded: &mut Loaded) -> Option<BTreeSet<String>> {
    let own = loaded.images.iter().map(|image| image.id.clone()).collect();
    let warning = |error| format!("earlier builds stay as they are until the next load: {error:#}");
    let needed = tidy(deliveries, own).await.map_err(|error| loaded.warnings.push(warning(error))).ok()?;
    let may_have_a_pile = |delivery: &Delivery| {
        let idle = delivery.store().images.iter().filter(|image| !image.pinned && !needed.contains(&image.id));
        idle.count() + delivery.report.unpinned.len() >= PILE
    };
    deliveries.iter().any(may_have_a_pile).then_some(needed)
}

/// Gives the IDs that are needed: those that it is given, and those of every node's containers, as a pod may move.
async fn tidy(deliveries: &mut [Delivery], mut needed: BTreeSet<String>) -> Result<BTreeSet<String>> {
    let containers =
        try_join_all(deliveries.iter().map(|delivery| store::of(&delivery.node).containers(&delivery.node))).await?;
    let used = Vec::from_iter(deliveries.iter().zip(&containers).map(|(delivery, own)| ids_of(own, delivery.store())));
    needed.extend(used.iter().flatten().cloned());
    let tidying = deliveries.iter_mut().zip(&used).map(|(delivery, used_here)| delivery.tidy(used_here, &needed));
    join_all(tidying).await.into_iter().collect::<Result<()>>()?;
    Ok(needed)
}

fn ids_of(containers: &[Container], store: &Store) -> BTreeSet<String> {
    let names = BTreeSet::from_iter(containers.iter().flat_map(|container| &container.image).map(String::as_str));
    let used = store.images.iter().filter(|image| image.names().chain([&*image.id]).any(|name| names.contains(name)));
    used.map(|image| image.id.clone()).collect()
}

/// It is only a hint, so it holds no lock and does not ask the API server, for which a load must not wait.
pub(super) async fn pile(cluster: &Cluster, chosen: &[String], needed: &BTreeSet<String>) -> Result<Option<Unused>> {
    let (running, _) = nodes::choose(cluster, chosen)?;
    let reading = running.iter().map(async |node| Inventory::read(node, &*nodes::open_store(node).await?).await);
    let (mut ids, mut bytes, mut is_a_pile) = (BTreeSet::new(), 0, false);
    for inventory in try_join_all(reading).await? {
        let mut unused = inventory.unused(&Needs::default(), Timestamp::MAX);
        unused.retain(|build| !needed.contains(&build.id));
        is_a_pile |= unused.iter().filter(|build| !build.names.values().any(|entry| entry.is_pinned)).count() >= PILE;
        bytes += inventory.bytes_freed_by(&inventory.names_that_hold(&unused));
        ids.extend(unused.iter().map(|build| build.id.clone()));
    }
    Ok(is_a_pile.then_some(Unused { images: ids.len(), bytes }))
}

#[cfg(test)]
mod tests {
    use loadproof_model::witness::store::CriImage;

    use super::*;

    #[rstest::rstest]
    #[case("id", true)]
    #[case("a@1", true)]
    #[case("b@2", false)]
    fn a_container_holds_its_image_by_id_or_by_name(#[case] image: &str, #[case] is_held: bool) {
        let images = vec![CriImage { id: "id".into(), repo_digests: vec!["a@1".into()], ..CriImage::default() }];
        let container = Container { image: vec![image.into()], ..Container::default() };
        assert_eq!(ids_of(&[container], &Store { images, ..Store::default() }).contains("id"), is_held);
    }
}
