//! What a loader needs of a node's store: what it holds, and how to bring images in, name them and let them go.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;

use crate::{
    archive::{Platform, digest},
    command::Command,
};

/// One node's store. Each [`Command`] is to be run on that node.
#[async_trait]
pub trait Intake: Send + Sync {
    /// The node's platform.
    fn platform(&self) -> &Platform;

    /// Whether the kubelet spares a pinned image.
    fn honours_pins(&self) -> bool;

    /// Every name, IDs included. It takes time for each.
    async fn entries(&self) -> Result<Entries>;

    /// Only the pinned names, and these.
    async fn pinned_entries_and(&self, names: &[String]) -> Result<Entries>;

    /// When each blob was written, by its digest.
    async fn arrivals(&self) -> Result<HashMap<String, Timestamp>>;

    /// What takes up its space.
    async fn disk(&self) -> Result<Disk>;

    /// The layers that need not be sent.
    async fn holdings(&self) -> Result<Holdings>;

    /// Unpacks the OCI layout on standard input, which may leave out the layers that the node holds.
    fn unpack(&self) -> Command;

    /// Points each name in the OCI layout on standard input at content that is there, without a moment in which it is gone.
    fn name(&self) -> Command;

    /// Records why a name exists, and pins or unpins it. With no stamp, the one that it has stays.
    fn mark(&self, name: &str, role: Role, stamp: Option<&Stamp>) -> Command;

    /// Removes these names and IDs. Their space is freed some time later.
    fn remove(&self, names: &[String]) -> Command;

    /// Frees the space that no name holds, before it ends.
    fn collect(&self) -> Command;
}

/// Names, as the store spells them.
pub type Entries = BTreeMap<String, Entry>;

/// What the store keeps with a name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// The digest of its manifest or index.
    pub target: String,
    /// Whether it keeps its image from the kubelet's collection.
    pub is_pinned: bool,
    /// Why it exists, if one of our loads made it.
    pub role: Option<Role>,
    /// The last load that asked for it. Release 0.1 left none.
    pub stamp: Option<Stamp>,
}

impl Entry {
    /// Whether a load pinned it.
    pub fn has_our_pin(&self) -> bool {
        self.is_pinned && self.role == Some(Role::Pinned)
    }

    /// Whether the cluster, another tool or a user pinned it.
    pub fn has_foreign_pin(&self) -> bool {
        self.is_pinned && !self.has_our_pin()
    }

    /// Whether a load was asked for this very name.
    pub fn was_asked_for(&self) -> bool {
        self.role.is_some_and(|role| role != Role::Companion)
    }
}

/// When a name was loaded, and by whom.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// By the clock of the loader's host.
    pub at: Timestamp,
    /// The user. It holds no comma and no white space.
    pub by: String,
}

/// Why one of our loads made a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    /// It was asked for, and is to be kept from the kubelet's collection.
    Pinned,
    /// It was asked for.
    Unpinned,
    /// It was asked for, and had a pin that is not ours to take away.
    PinnedByOthers,
    /// It is the digest name that comes with a tag, and lasts no longer than the image is used.
    Companion,
}

/// The layers on a node. It may have one unpacked and not its blob, or the other way round.
#[derive(Clone, Debug, Default)]
pub struct Holdings {
    /// The digests of its blobs.
    pub blobs: HashSet<String>,
    /// The chain IDs of its unpacked layers.
    pub unpacked: HashSet<String>,
}

impl Holdings {
    /// How many of an image's layers are unpacked, from the base up. A layer counts only above the same layers.
    pub fn unpacked_layers(&self, diff_ids: &[String]) -> usize {
        chain_ids(diff_ids.iter().map(String::as_str)).iter().take_while(|id| self.unpacked.contains(*id)).count()
    }
}

/// A store's blobs and unpacked layers, which images share.
#[derive(Clone, Debug, Default)]
pub struct Disk {
    /// By digest.
    pub blobs: HashMap<String, Piece>,
    /// By chain ID, which for a base layer may be its blob's digest too.
    pub snapshots: HashMap<String, Piece>,
}

/// A blob or an unpacked layer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Piece {
    /// Its size.
    pub bytes: u64,
    /// The blobs that stay as long as it does.
    pub blobs: Vec<String>,
    /// The unpacked layer that stays as long as it does.
    pub snapshot: Option<String>,
    /// Whether it came from a registry.
    pub was_pulled: bool,
}

impl Disk {
    /// The blobs that names with these targets hold.
    pub fn blobs_under<'a>(&'a self, targets: impl IntoIterator<Item = &'a String>) -> BTreeSet<&'a String> {
        let (mut held, mut unread) = (BTreeSet::new(), Vec::from_iter(targets));
        while let Some(digest) = unread.pop() {
            if let Some(blob) = self.blobs.get(digest).filter(|_| held.insert(digest)) {
                unread.extend(&blob.blobs);
            }
        }
        held
    }

    /// The space that names with these targets hold. What they share counts once.
    pub fn bytes_under<'a>(&'a self, targets: impl IntoIterator<Item = &'a String>) -> u64 {
        let (mut counted, mut bytes) = (HashSet::new(), 0);
        for digest in self.blobs_under(targets) {
            let mut next = self.blobs.get(digest);
            while let Some(piece) = next {
                bytes += piece.bytes;
                next =
                    piece.snapshot.as_ref().filter(|key| counted.insert(*key)).and_then(|key| self.snapshots.get(key));
            }
        }
        bytes
    }
}

/// What names each layer together with all below it, from the base up.
pub fn chain_ids<'a>(diff_ids: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut chain: Vec<String> = Vec::new();
    for diff_id in diff_ids {
        chain.push(
            chain.last().map_or_else(|| diff_id.to_owned(), |below| digest(format!("{below} {diff_id}").as_bytes())),
        );
    }
    chain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layer_that_was_unpacked_above_another_base_is_not_held() {
        let holdings =
            Holdings { unpacked: chain_ids(["base", "top"].into_iter()).into_iter().collect(), ..Holdings::default() };
        let held = |layers: &[&str]| holdings.unpacked_layers(&Vec::from_iter(layers.iter().map(|id| id.to_string())));
        assert_eq!([held(&["base", "top"]), held(&["base", "new", "top"]), held(&["other", "top"])], [2, 1, 0]);
    }
}
