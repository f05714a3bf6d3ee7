//! Our labels on containerd's names, and those by which its collector knows what holds what.

use super::{PIN_LABEL, SOURCE_LABEL};
use crate::{
    archive::contents::Image,
    store::{
        intake::{Entry, Piece, Role, Stamp},
        messages::{self, Labels},
        parcel::chain_ids,
    },
};

const ROLE_LABEL: &str = "dev.loadproof.role";
const TIME_LABEL: &str = "dev.loadproof.loaded-at";
const USER_LABEL: &str = "dev.loadproof.loaded-by";
const HOLDS_BLOB: &str = "containerd.io/gc.ref.content";
const HOLDS_LAYER: &str = "containerd.io/gc.ref.snapshot";

/// Tells the CRI that the image has its ID as a name. Without it, the CRI writes each new name again.
pub(super) fn managed() -> Labels {
    [("io.cri-containerd.image".to_owned(), "managed".to_owned())].into()
}

/// An empty value removes a label.
pub(super) fn of_name(role: Role, stamp: Option<&Stamp>) -> Labels {
    let pin = match role {
        Role::Pinned => Some("pinned"),
        Role::Unpinned | Role::Companion => Some(""),
        Role::PinnedByOthers => None,
    };
    let mut labels = vec![(ROLE_LABEL, role.to_string())];
    labels.extend(pin.map(|value| (PIN_LABEL, value.to_owned())));
    labels.extend(stamp.iter().flat_map(|Stamp { at, by }| [(TIME_LABEL, at.to_string()), (USER_LABEL, by.clone())]));
    labels.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

pub(super) fn entry(messages::Image { name, labels, target }: messages::Image) -> (String, Entry) {
    let stamp = || Some(Stamp { at: labels.get(TIME_LABEL)?.parse().ok()?, by: labels.get(USER_LABEL)?.clone() });
    let is_pinned = labels.get(PIN_LABEL).is_some_and(|value| value == "pinned");
    let role = labels.get(ROLE_LABEL).and_then(|role| role.parse().ok());
    (name, Entry { target: target.digest, is_pinned, role, stamp: stamp() })
}

/// For each of the image's documents, what it must keep from the collector.
pub(super) fn of_documents(image: &Image, snapshotter: &str) -> [Labels; 3] {
    let layers = image.layers.iter().enumerate().map(|(at, one)| (format!("{HOLDS_BLOB}.l.{at}"), one.digest.clone()));
    let manifest = layers.chain([(format!("{HOLDS_BLOB}.config"), image.id.clone())]);
    let top = chain_ids(image.layers.iter().map(|layer| &*layer.diff_id)).pop();
    let config = top.map(|top| (format!("{HOLDS_LAYER}.{snapshotter}"), top));
    // A key of our own, as a pull has numbered those of the index's other manifests.
    let index = (format!("{HOLDS_BLOB}.m.loadproof"), image.documents[0].digest().to_string());
    [manifest.collect(), config.into_iter().collect(), [index].into()]
}

pub(super) fn piece(blob: &messages::Blob, snapshotter: &str) -> Piece {
    let under = |start: &'static str| blob.labels.iter().filter(move |(key, _)| key.starts_with(start));
    Piece {
        bytes: blob.size,
        blobs: under(HOLDS_BLOB).map(|(_, digest)| digest.clone()).collect(),
        snapshot: blob.labels.get(&format!("{HOLDS_LAYER}.{snapshotter}")).cloned(),
        was_pulled: under(SOURCE_LABEL).next().is_some(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::intake::Disk;

    fn labels(pairs: &[(&str, &str)]) -> Labels {
        pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }

    #[test]
    fn what_a_load_writes_is_read_back() {
        let stamp = Stamp { at: "2026-01-31T10:00:00.123456Z".parse().unwrap(), by: "ada".to_owned() };
        let read = |labels| entry(messages::Image { labels, ..Default::default() }).1;
        let ours = Entry { is_pinned: true, role: Some(Role::Pinned), stamp: Some(stamp.clone()), ..Entry::default() };
        assert_eq!(read(of_name(Role::Pinned, Some(&stamp))), ours);
        assert_eq!(read(labels(&[(ROLE_LABEL, "of-a-later-release")])), Entry::default());
    }

    #[test]
    fn a_pin_of_others_is_neither_set_nor_cleared() {
        assert_eq!(of_name(Role::PinnedByOthers, None), labels(&[("dev.loadproof.role", "pinned-by-others")]));
    }

    #[test]
    fn a_shared_base_counts_once_as_a_blob_and_once_unpacked() {
        let [config, layer, unpacked] =
            ["content.config", "content.l.0", "snapshot.overlayfs"].map(|key| format!("containerd.io/gc.ref.{key}"));
        let blobs = [
            ("m1", 1, labels(&[(&config, "c1"), (&layer, "base")])),
            ("m2", 1, labels(&[(&config, "c2"), (&layer, "base")])),
            ("c1", 10, labels(&[(&unpacked, "top")])),
            ("c2", 10, labels(&[(&unpacked, "base")])),
            ("base", 1500, labels(&[])),
        ];
        let blobs = blobs.map(|(digest, size, labels)| {
            (digest.to_owned(), piece(&messages::Blob { size, labels, ..Default::default() }, "overlayfs"))
        });
        let snapshots = [("base", 20_000, None), ("top", 300_000, Some("base".to_owned()))]
            .map(|(key, bytes, snapshot)| (key.to_owned(), Piece { bytes, snapshot, ..Piece::default() }));
        let (disk, targets) =
            (Disk { blobs: blobs.into(), snapshots: snapshots.into() }, ["m1", "m2"].map(String::from));
        assert_eq!([disk.bytes_under(&targets[1..]), disk.bytes_under(&targets)], [21_511, 321_522]);
    }
}
