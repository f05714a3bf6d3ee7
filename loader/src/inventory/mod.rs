//! What one node holds, image by image, and which of it nothing needs. Only `read` and `needs` ask anything.

mod build;
mod needs;
mod read;
#[cfg(test)]
pub(crate) mod samples;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use loadproof_cluster::store::{
    cri::Container,
    intake::{Disk, Entries, Entry},
};
use loadproof_model::{
    reference::{is_image_id, is_import_name},
    witness::store::CriImage,
};

pub use self::build::Source;
pub(crate) use self::{
    build::{Build, is_given, tidied},
    needs::Needs,
};

pub(crate) struct Inventory {
    pub builds: Vec<Build>,
    /// The names that `kind load` makes up for a whole archive of several images, with the IDs of those.
    bundles: BTreeMap<String, (Entry, BTreeSet<String>)>,
    disk: Disk,
}

/// What a node says.
#[derive(Default)]
pub(crate) struct Seen {
    pub entries: Entries,
    pub images: Vec<CriImage>,
    pub containers: Vec<Container>,
    pub disk: Disk,
    /// The text of the manifests that the node's image ships.
    pub manifests: String,
}

impl Inventory {
    pub(crate) fn of(seen: Seen) -> Self {
        let Seen { entries, images, containers, disk, manifests } = seen;
        let listed_ids = images.iter().map(|image| &image.id);
        let ids = BTreeSet::from_iter(listed_ids.chain(entries.keys().filter(|name| is_image_id(name))));
        let (mut builds, mut bundles) = (BTreeMap::<String, Build>::new(), BTreeMap::new());
        for (name, entry) in &entries {
            // The CRI list tidies names, so that one spelling can be on two images. The content cannot mislead.
            let held = Vec::from_iter(disk.blobs_under([&entry.target]).intersection(&ids).copied());
            let id = match held[..] {
                _ if is_image_id(name) => name,
                [id] => id,
                [_, _, ..] if is_import_name(name) => {
                    bundles.insert(name.clone(), (entry.clone(), held.into_iter().cloned().collect()));
                    continue;
                }
                _ => {
                    let listed = tidied(name);
                    images.iter().find(|image| image.has_name(&listed)).map_or(&entry.target, |image| &image.id)
                }
            };
            let build = builds.entry(id.clone()).or_insert_with(|| Build { id: id.clone(), ..Build::default() });
            build.names.insert(name.clone(), entry.clone());
        }
        let shipped = build::shipped_names(&manifests);
        for build in builds.values_mut() {
            let listed = images.iter().filter(|image| image.id == build.id).flat_map(CriImage::names);
            build.phantoms = listed.filter(|name| !entries.contains_key(*name)).map(str::to_owned).collect();
            let spellings = build.spellings();
            let using = containers.iter().filter(|one| one.image.iter().any(|name| spellings.contains(name)));
            build.pods = using.map(|container| container.pod.clone()).collect();
            build.is_shipped = !shipped.is_disjoint(&spellings);
            let was_pulled = |entry: &Entry| disk.blobs.get(&entry.target).is_some_and(|blob| blob.was_pulled);
            build.was_pulled = build.names.values().any(was_pulled);
        }
        Self { builds: builds.into_values().collect(), bundles, disk }
    }

    /// The images that nothing needs. A load that named one after `since` was in progress then, and needs it.
    pub(crate) fn unused(&self, needs: &Needs, since: Timestamp) -> Vec<&Build> {
        let is_being_loaded = |build: &Build| build.stamp().is_some_and(|stamp| stamp.at >= since);
        let is_needed = |build: &Build| !build.pods.is_empty() || !needs.naming(&build.spellings()).is_empty();
        let is_unused = |build: &&Build| !build.is_the_clusters() && !is_needed(build) && !is_being_loaded(build);
        self.builds.iter().filter(is_unused).collect()
    }

    /// The names that must go for these images to go. The other images of a bundle have names of their own.
    pub(crate) fn names_that_hold(&self, builds: &[&Build]) -> BTreeSet<String> {
        let bundles = self.bundles.iter().filter(|(_, (_, ids))| builds.iter().any(|build| ids.contains(&build.id)));
        builds.iter().flat_map(|build| build.names.keys()).chain(bundles.map(|(name, _)| name)).cloned().collect()
    }

    /// The space that only these names hold.
    pub(crate) fn bytes_freed_by(&self, names: &BTreeSet<String>) -> u64 {
        let staying = self.entries().filter(|(name, _)| !names.contains(*name));
        self.bytes() - self.disk.bytes_under(staying.map(|(_, entry)| &entry.target))
    }

    /// The space of all images.
    pub(crate) fn bytes(&self) -> u64 {
        self.disk.bytes_under(self.entries().map(|(_, entry)| &entry.target))
    }

    /// The space of one image, with the layers that it shares.
    pub(crate) fn bytes_of(&self, build: &Build) -> u64 {
        self.disk.bytes_under(build.names.values().map(|entry| &entry.target))
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Entry)> {
        let bundles = self.bundles.iter().map(|(name, (entry, _))| (name, entry));
        self.builds.iter().flat_map(|build| &build.names).chain(bundles)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::{samples::*, *};

    #[rstest]
    #[case::left_by_kind(node().image('a', &["import-2026-01-31@"]), true)]
    #[case::a_bare_id(node().image('a', &[]), true)]
    #[case::pinned_by_a_load(node().image('a', &["x.test/a:1 ours"]), true)]
    #[case::pinned_by_others(node().image('a', &["x.test/a:1", "x.test/a:2 pinned"]), false)]
    #[case::pause(node().image('a', &["docker.io/rancher/mirrored-pause:3.6"]), false)]
    #[case::preloaded(node().image('a', &["docker.io/kindest/helper:v1"]).shipping("- \"kindest/helper:v1\"\n"), false)]
    #[case::in_a_container(node().image('a', &[]).running('a'), false)]
    #[case::named_by_a_workload(node().image('a', &["docker.io/library/named:latest"]), false)]
    #[case::named_and_misspelt(node().image('a', &["named:latest"]), false)]
    #[case::loaded_meanwhile(node().image('a', &["x.test/a:1 fresh"]), false)]
    fn an_image_is_unused_if_nothing_needs_it(#[case] node: Seen, #[case] is_unused: bool) {
        assert_eq!(Inventory::of(node).unused(&needs(&["named"]), BEGAN).len(), usize::from(is_unused));
    }

    #[test]
    fn one_spelling_on_two_images_does_not_mix_them_up() {
        let inventory = Inventory::of(node().image('a', &["app:1"]).image('b', &["docker.io/library/app:1"]));
        assert_eq!(Vec::from_iter(inventory.builds.iter().map(|build| build.names.len())), [2, 2]);
    }

    #[test]
    fn an_archives_own_name_goes_with_any_of_its_images_and_a_shared_base_stays() {
        let inventory = Inventory::of(node().image('a', &[]).image('b', &["x.test/b:1"]).bundle("ab").running('b'));
        let names = inventory.names_that_hold(&inventory.unused(&needs(&[]), BEGAN));
        assert_eq!(Vec::from_iter(&names), [BUNDLE, &id('a')]);
        assert_eq!([inventory.bytes(), inventory.bytes_freed_by(&names)], [BASE + 2 * TOP, TOP]);
        assert_eq!(inventory.bytes_freed_by(&[id('a')].into()), 0);
    }
}
