//! One image on one node, with every name that holds it.

use std::collections::BTreeSet;

use loadproof_cluster::store::intake::{Entries, Entry, Stamp};
use loadproof_model::{
    judge::lookup_name,
    reference::{Reference, is_image_id, is_import_name},
};
use serde::Serialize;

/// An older containerd does not pin the sandbox's image, and no pod names it.
const PAUSE_NAMES: [&str; 2] = ["pause", "mirrored-pause"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Build {
    /// Its config digest, or that of its manifest if the node cannot read it for its platform.
    pub id: String,
    pub names: Entries,
    /// The names that the CRI lists for it and the store lacks, as the CRI tidies `import-…` and short names.
    pub phantoms: Vec<String>,
    /// The pods that have a container of it on this node.
    pub pods: BTreeSet<String>,
    /// Whether one of the manifests that the node ships names it.
    pub is_shipped: bool,
    pub was_pulled: bool,
}

/// How an image came onto a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// By `loadproof load`.
    Loadproof,
    /// With the node, or from k3s's air-gap folder; or somebody else has pinned it.
    Cluster,
    /// From a registry.
    Pull,
    /// By another loader, such as the provider's.
    Import,
}

impl Build {
    /// Whether it came with the cluster, or has a pin that is not ours, which looks the same.
    pub(crate) fn is_the_clusters(&self) -> bool {
        let is_pause = |(name, entry): (&String, &Entry)| {
            let is_named_so = |path: String| path.rsplit('/').next().is_some_and(|word| PAUSE_NAMES.contains(&word));
            entry.role.is_none() && name.parse::<Reference>().is_ok_and(|reference| is_named_so(reference.path))
        };
        self.is_shipped || self.names.values().any(Entry::has_foreign_pin) || self.names.iter().any(is_pause)
    }

    /// Its tags, and the digest names that a load was asked for.
    pub(crate) fn chosen_names(&self) -> impl Iterator<Item = &String> {
        let names = self.names.iter().filter(|(name, entry)| !name.contains('@') || entry.was_asked_for());
        names.map(|(name, _)| name).filter(|name| is_given(name))
    }

    /// Whether it is left over.
    pub(crate) fn is_untagged(&self) -> bool {
        self.chosen_names().next().is_none()
    }

    pub(crate) fn source(&self) -> Source {
        if self.names.values().any(|entry| entry.role.is_some()) {
            Source::Loadproof
        } else if self.is_the_clusters() {
            Source::Cluster
        } else if self.was_pulled && !self.names.keys().any(|name| is_import_name(name)) {
            Source::Pull
        } else {
            Source::Import
        }
    }

    /// That of its last load.
    pub(crate) fn stamp(&self) -> Option<&Stamp> {
        self.names.values().filter_map(|entry| entry.stamp.as_ref()).max_by_key(|stamp| stamp.at)
    }

    /// All that a pod or a container may call it.
    pub(crate) fn spellings(&self) -> BTreeSet<String> {
        let names = self.names.keys().flat_map(|name| [name.clone(), tidied(name), lookup_name(name)]);
        names.chain([self.id.clone()]).chain(self.phantoms.clone()).collect()
    }
}

/// Whether somebody gave a name, as against one that a tool has made up.
pub(crate) fn is_given(name: &str) -> bool {
    !is_image_id(name) && !is_import_name(name)
}

/// A name as the CRI lists it.
pub(crate) fn tidied(name: &str) -> String {
    name.parse::<Reference>().ok().filter(|_| !is_image_id(name)).map_or_else(|| name.to_owned(), |it| it.to_string())
}

/// Any word may be one: kind names its storage helper in a flag and in a ConfigMap, and its manifests are templates.
pub(super) fn shipped_names(manifests: &str) -> BTreeSet<String> {
    let words = manifests.split(|letter: char| letter.is_whitespace() || "\"',=".contains(letter));
    words.filter(|word| word.contains('/') && word.contains(':')).map(lookup_name).collect()
}
