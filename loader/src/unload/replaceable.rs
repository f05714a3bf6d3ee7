//! Which images can go without a loss: nobody asks for them, or they can be had again.

use std::collections::BTreeSet;

use anyhow::Result;
use loadproof_cluster::runtime::Runtime;
use loadproof_model::reference::Reference;

use crate::{
    inventory::{Build, Inventory, Source},
    source::host,
};

/// The digests by which the host lists what it has under the names of the nodes' images.
pub(super) async fn on_host(hosts: &[Runtime], inventories: &[Inventory]) -> Result<BTreeSet<String>> {
    let builds = inventories.iter().flat_map(|inventory| &inventory.builds);
    let doubtful = builds.filter(|build| build.pods.is_empty() && !build.is_the_clusters());
    let names =
        BTreeSet::from_iter(doubtful.flat_map(Build::chosen_names).filter(|name| name.parse::<Reference>().is_ok()));
    let found = host::find_each(hosts, &Vec::from_iter(names)).await?;
    Ok(found.into_iter().flatten().map(|image| image.listed.listed_id).collect())
}

/// Docker's containerd image store lists an image by its manifest or index, which a node has as a target or in a name.
pub(super) fn is_replaceable(build: &Build, on_host: &BTreeSet<String>) -> bool {
    let in_names = build.names.keys().filter_map(|name| Some(name.split_once('@')?.1));
    let mut digests = build.names.values().map(|entry| &*entry.target).chain(in_names).chain([&*build.id]);
    build.is_untagged() || build.source() == Source::Pull || digests.any(|digest| on_host.contains(digest))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inventory::samples::{id, node};

    #[rstest::rstest]
    #[case::left_over(&[], false, "", true)]
    #[case::only_on_the_node(&["x.y/a:1"], false, "", false)]
    #[case::rebuilt_on_the_host(&["x.y/a:1"], false, &id('b'), false)]
    #[case::on_the_host(&["x.y/a:1"], false, &id('a'), true)]
    #[case::by_its_manifest(&["x.y/a:1"], false, "manifest-a", true)]
    #[case::pulled(&["x.y/a:1"], true, "", true)]
    #[case::loaded_under_a_name_of_its_own(&["x.y/a:1", "x.y/b:1 ours"], true, "", false)]
    fn an_image_is_replaceable_if_it_has_another_home(
        #[case] names: &[&str],
        #[case] was_pulled: bool,
        #[case] on_host: &str,
        #[case] expected: bool,
    ) {
        let build = Build { was_pulled, ..Inventory::of(node().image('a', names)).builds.remove(0) };
        assert_eq!(is_replaceable(&build, &[on_host.to_owned()].into()), expected);
    }
}
