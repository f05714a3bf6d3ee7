//! Our labels on containerd's names, and what `ctr` prints of labels and sizes.

use std::collections::HashMap;

use jiff::Timestamp;
use loadproof_model::witness::store::rows;

use super::PIN_LABEL;
use crate::store::intake::{Entries, Entry, Piece, Role, Stamp};

const ROLE_LABEL: &str = "dev.loadproof.role";
const TIME_LABEL: &str = "dev.loadproof.loaded-at";
const USER_LABEL: &str = "dev.loadproof.loaded-by";

/// The arguments of `ctr images label`. An empty value removes a label.
pub(super) fn labels(role: Role, stamp: Option<&Stamp>) -> Vec<String> {
    let pin = match role {
        Role::Pinned => Some("pinned"),
        Role::Unpinned | Role::Companion => Some(""),
        Role::PinnedByOthers => None,
    };
    let mut labels = vec![format!("{ROLE_LABEL}={role}")];
    labels.extend(pin.map(|value| format!("{PIN_LABEL}={value}")));
    labels
        .extend(stamp.iter().flat_map(|Stamp { at, by }| [format!("{TIME_LABEL}={at}"), format!("{USER_LABEL}={by}")]));
    labels
}

/// Reads `ctr images ls`.
pub(super) fn entries(table: &str) -> Entries {
    let of_row = |row: Vec<&str>| {
        let labels: HashMap<&str, &str> = labels_in(&row).collect();
        let stamp =
            || Some(Stamp { at: labels.get(TIME_LABEL)?.parse().ok()?, by: labels.get(USER_LABEL)?.to_string() });
        let entry = Entry {
            target: row.get(2)?.to_string(),
            is_pinned: labels.get(PIN_LABEL) == Some(&"pinned"),
            role: labels.get(ROLE_LABEL).and_then(|role| role.parse().ok()),
            stamp: stamp(),
        };
        Some((row[0].to_owned(), entry))
    };
    rows(table).filter_map(of_row).collect()
}

/// Reads `ctr content ls`, whose labels are what containerd's own collector follows.
pub(super) fn blobs(table: &str, snapshotter: &str) -> HashMap<String, Piece> {
    let snapshot_label = format!("containerd.io/gc.ref.snapshot.{snapshotter}");
    let of_row = |row: Vec<&str>| {
        let under = |prefix| labels_in(&row).filter(move |(key, _)| key.starts_with(prefix)).map(|(_, value)| value);
        let piece = Piece {
            bytes: decimal_size(row.get(1)?).unwrap_or(0),
            blobs: under("containerd.io/gc.ref.content").map(str::to_owned).collect(),
            snapshot: under(&snapshot_label).next().map(str::to_owned),
            was_pulled: under("containerd.io/distribution.source").next().is_some(),
        };
        Some((row[0].to_owned(), piece))
    };
    rows(table).filter_map(of_row).collect()
}

/// Reads `ctr snapshots ls`, and leaves out the layers of containers.
pub(super) fn committed_snapshots(table: &str) -> HashMap<String, Piece> {
    let of_row = |row: Vec<&str>| match row[..] {
        [key, "Committed"] => Some((key.to_owned(), Piece::default())),
        [key, parent, "Committed"] => {
            Some((key.to_owned(), Piece { snapshot: Some(parent.into()), ..Piece::default() }))
        }
        _ => None,
    };
    rows(table).filter_map(of_row).collect()
}

/// Reads `ctr snapshots usage -b`.
pub(super) fn add_sizes(snapshots: &mut HashMap<String, Piece>, table: &str) {
    for row in rows(table) {
        if let [key, bytes, ..] = row[..]
            && let Some(snapshot) = snapshots.get_mut(key)
        {
            snapshot.bytes = bytes.parse().unwrap_or(0);
        }
    }
}

/// Reads lines of a time in seconds and a blob's path. A node image that is built reproducibly has the time 0.
pub(super) fn arrivals(lines: &str) -> HashMap<String, Timestamp> {
    let of_line = |line: &str| {
        let (seconds, path) = line.split_once(' ')?;
        let digest = path.rsplit_once("/blobs/")?.1.replace('/', ":");
        Some((digest, Timestamp::from_second(seconds.parse().ok().filter(|seconds| *seconds > 0)?).ok()?))
    };
    lines.lines().filter_map(of_line).collect()
}

/// Another tool's label may hold a space, so they are not always the last word.
fn labels_in<'a>(row: &'a [&'a str]) -> impl Iterator<Item = (&'a str, &'a str)> {
    row.iter().skip(1).flat_map(|word| word.split(',')).filter_map(|label| label.split_once('='))
}

/// As in `50.33MB`.
fn decimal_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|letter: char| letter.is_ascii_alphabetic())?);
    let (_, power) = ["B", "kB", "MB", "GB", "TB"].into_iter().zip(0..).find(|(known, _)| *known == unit)?;
    Some((number.parse::<f64>().ok()? * 1000_f64.powi(power)).round() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::intake::Disk;

    #[test]
    fn what_a_load_writes_is_read_back_from_among_other_labels() {
        let stamp = Stamp { at: "2026-01-31T10:00:00.123456Z".parse().unwrap(), by: "ada".to_owned() };
        let table = format!(
            "REF TYPE DIGEST SIZE PLATFORMS LABELS\n\
             a:v1 t sha256:1 1.0 KiB linux/amd64 {},note=two words \n\
             b:v1 t sha256:2 1.0 KiB linux/amd64 dev.loadproof.role=of-a-later-release\n",
            labels(Role::Pinned, Some(&stamp)).join(",")
        );
        let read = entries(&table);
        let ours = Entry { target: "sha256:1".into(), is_pinned: true, role: Some(Role::Pinned), stamp: Some(stamp) };
        assert_eq!([&read["a:v1"], &read["b:v1"]], [&ours, &Entry { target: "sha256:2".into(), ..Entry::default() }]);
    }

    #[test]
    fn a_pin_of_others_is_neither_set_nor_cleared() {
        assert_eq!(labels(Role::PinnedByOthers, None), ["dev.loadproof.role=pinned-by-others"]);
    }

    #[test]
    fn a_shared_base_counts_once_as_a_blob_and_once_unpacked() {
        let content = "DIGEST\tSIZE\tAGE\tLABELS\n\
            m1\t1B\t2 minutes\tcontainerd.io/gc.ref.content.config=c1,containerd.io/gc.ref.content.l.0=base\n\
            m2\t1B\tAbout an hour\tcontainerd.io/gc.ref.content.config=c2,containerd.io/gc.ref.content.l.0=base\n\
            c1\t10B\t2 minutes\tcontainerd.io/gc.ref.snapshot.overlayfs=top\n\
            c2\t10B\t2 minutes\tcontainerd.io/gc.ref.snapshot.overlayfs=base\n\
            base\t1.5kB\t2 minutes\t-\n";
        let mut snapshots = committed_snapshots("KEY PARENT KIND\nbase  Committed\ntop base Committed\nx top Active\n");
        add_sizes(&mut snapshots, "KEY SIZE INODES\nbase 20000 1\ntop 300000 1\n");
        let disk = Disk { blobs: blobs(content, "overlayfs"), snapshots };
        let targets = ["m1", "m2"].map(String::from);
        assert_eq!([disk.bytes_under(&targets[1..]), disk.bytes_under(&targets)], [21_511, 321_522]);
    }

    #[test]
    fn a_blob_arrived_when_its_file_was_written() {
        let read = arrivals("60 /var/lib/a b/blobs/sha256/ab\n0 /blobs/sha256/cd\n");
        assert_eq!(read, [("sha256:ab".to_owned(), Timestamp::from_second(60).unwrap())].into());
    }
}
