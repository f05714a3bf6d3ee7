//! What a node's image store holds: the CRI list, with the store's own behind it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize};

/// What a node's store holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Store {
    /// Every name in the store, as it is spelt there, IDs included. A pod can use no other.
    pub names: BTreeSet<String>,
    /// More about the names that were asked for.
    pub details: BTreeMap<String, Details>,
    /// The CRI list, which tidies names.
    pub images: Vec<CriImage>,
}

/// What the store knows of one name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    /// The digest of its manifest or index.
    pub target: String,
    /// Its platforms, as in `linux/amd64`. Empty if containerd cannot tell.
    pub platforms: Vec<String>,
    /// What it lacks for the node's platform, if anything.
    pub lacks: Option<String>,
}

/// One entry of the CRI list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CriImage {
    /// The config digest.
    pub id: String,
    /// Names with a tag.
    pub repo_tags: Vec<String>,
    /// Names with a digest.
    pub repo_digests: Vec<String>,
    /// Its size in bytes.
    #[serde(deserialize_with = "number_or_text")]
    pub size: u64,
    /// Whether the kubelet must never collect it.
    pub pinned: bool,
}

impl Store {
    /// For a store that lists names as it holds them, as CRI-O does. Its IDs may have no `sha256:`.
    ///
    /// The list does not say which manifest a tag leads to, so there the ID stands for the target.
    pub fn of_cri_list(images: Vec<CriImage>) -> Self {
        let mut store = Self { images, ..Self::default() };
        for image in &mut store.images {
            image.id = format!("sha256:{}", image.id.trim_start_matches("sha256:"));
            for name in image.names().chain([image.id.as_str()]) {
                let target = name.split_once('@').map_or(image.id.as_str(), |(_, digest)| digest).to_owned();
                store.names.insert(name.to_owned());
                store.details.insert(name.to_owned(), Details { target, ..Details::default() });
            }
        }
        store
    }

    /// The image that a pod gets when the node looks up exactly this name.
    pub fn resolve(&self, name: &str) -> Option<&CriImage> {
        self.names.get(name)?;
        // Tidying can put one spelling on two images. The one with the same manifest is meant.
        self.images.iter().filter(|image| image.has_name(name)).max_by_key(|image| self.share_a_target(name, &image.id))
    }

    /// The CRI list's entry with this ID.
    pub fn image(&self, id: &str) -> Option<&CriImage> {
        self.images.iter().find(|image| image.id == id)
    }

    /// Whether a name and an ID lead to one manifest or index.
    pub fn share_a_target(&self, name: &str, id: &str) -> bool {
        self.details.get(name).zip(self.details.get(id)).is_some_and(|(name, id)| name.target == id.target)
    }
}

impl CriImage {
    /// Its names, in the order of the node status.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.repo_digests.iter().chain(&self.repo_tags).map(String::as_str)
    }

    /// Whether the CRI list shows this name on it.
    pub fn has_name(&self, name: &str) -> bool {
        self.names().any(|own| own == name)
    }
}

fn number_or_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).ok_or_else(|| serde::de::Error::custom("not a size"))
}
