//! What a loader needs of a node's store: what it holds, and how to bring images in, name them and let them go.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;

use super::parcel::{Holdings, Meter, Parcel};
use crate::archive::contents::Image;

/// One node's store.
#[async_trait]
pub trait Intake: Send + Sync {
    /// Whether the kubelet spares a pinned image.
    fn honours_pins(&self) -> bool;

    /// Every name, IDs included, if the store keeps labels with them.
    async fn entries(&self) -> Result<Entries>;

    /// When each blob was written, by its digest.
    async fn arrivals(&self) -> Result<HashMap<String, Timestamp>>;

    /// What takes up its space.
    async fn disk(&self) -> Result<Disk>;

    /// The layers that need not be sent.
    async fn holdings(&self) -> Result<Holdings>;

    /// The same, and it keeps those of the images with these diff IDs from every collector until [`release`](Self::release).
    async fn hold(&self, images: &[Vec<String>]) -> Result<Holdings>;

    /// After [`hold`](Self::hold), unpacks images and gives them no name.
    async fn unpack(&self, parcel: &Parcel<'_>, meter: &Meter) -> Result<()>;

    /// Points names at an unpacked image, without a moment in which one is gone. One with a role is also marked.
    async fn name(&self, image: &Image, names: &[(String, Option<Role>)], stamp: &Stamp) -> Result<()>;

    /// Records why a name exists, and pins or unpins it. With no stamp, the one that it has stays.
    async fn mark(&self, name: &str, role: Role, stamp: Option<&Stamp>) -> Result<()>;

    /// Removes these names and IDs. Their space is freed some time later.
    async fn remove(&self, names: &[String]) -> Result<()>;

    /// Lets go of what this load and killed ones hold, so only the holder of the node's lock may call it.
    ///
    /// With `collects`, the space that no name holds is free when it ends.
    async fn release(&self, collects: bool) -> Result<()>;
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
