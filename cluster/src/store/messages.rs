//! The fields that we use of the CRI's and containerd's messages, by their numbers, so that no `protoc` is needed.
//!
//! Messages with the same fields share a type.

#![expect(missing_docs, reason = "the APIs' own definitions explain them")]

use std::collections::BTreeMap;

pub type Labels = BTreeMap<String, String>;

macro_rules! messages {
    ($($name:ident { $($number:tt $field:ident: $type:ty [$($encoding:tt)*]),* $(,)? })*) => {$(
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name { $(#[prost($($encoding)*, tag = $number)] pub $field: $type),* }
    )*};
}

messages! {
    // Whatever is known by its first field: a namespace, a lease, a folder, or an image or a blob in a request.
    Named { 1 name: String [string] }
    NamedList { 1 all: Vec<Named> [message, repeated] }
    Removal { 1 name: String [string], 2 collects: bool [bool] }
    Mask { 1 paths: Vec<String> [string, repeated] }
    Time { 1 seconds: i64 [int64] }

    Version { 3 runtime_version: String [string] }
    ListedImage {
        1 id: String [string],
        2 repo_tags: Vec<String> [string, repeated],
        3 repo_digests: Vec<String> [string, repeated],
        4 size: u64 [uint64],
        8 pinned: bool [bool],
    }
    ListedImages { 1 all: Vec<ListedImage> [message, repeated] }
    ImageQuestion { 1 image: Named [message, required], 2 verbose: bool [bool] }
    ImageStatus { 1 image: Option<ListedImage> [message, optional], 2 info: Labels [btree_map = "string, string"] }
    FileSystem { 2 mount_point: Named [message, required] }
    FileSystems { 1 all: Vec<FileSystem> [message, repeated] }
    Container {
        4 image: Named [message, required],
        5 image_ref: String [string],
        8 labels: Labels [btree_map = "string, string"],
        10 image_id: String [string],
    }
    Containers { 1 all: Vec<Container> [message, repeated] }

    Descriptor { 1 media_type: String [string], 2 digest: String [string], 3 size: u64 [uint64] }
    Image {
        1 name: String [string],
        2 labels: Labels [btree_map = "string, string"],
        3 target: Descriptor [message, required],
    }
    Images { 1 all: Vec<Image> [message, repeated] }
    ImageChange { 1 image: Image [message, required], 2 mask: Mask [message, required] }
    Blob {
        1 digest: String [string],
        2 size: u64 [uint64],
        3 created_at: Option<Time> [message, optional],
        5 labels: Labels [btree_map = "string, string"],
    }
    Blobs { 1 all: Vec<Blob> [message, repeated] }
    BlobChange { 1 blob: Blob [message, required], 2 mask: Mask [message, required] }
    Chunks { 2 all: Vec<Vec<u8>> [bytes = "vec", repeated] }
    Write {
        1 action: i32 [int32],
        2 reference: String [string],
        3 total: u64 [uint64],
        4 expected: String [string],
        5 offset: u64 [uint64],
        6 data: Vec<u8> [bytes = "vec"],
        7 labels: Labels [btree_map = "string, string"],
    }
    Snapshot { 1 name: String [string], 2 parent: String [string], 3 kind: i32 [int32] }
    Snapshots { 1 all: Vec<Snapshot> [message, repeated] }
    SnapshotKey { 1 snapshotter: String [string], 2 key: String [string], 3 parent: String [string] }
    Commit { 1 snapshotter: String [string], 2 name: String [string], 3 key: String [string] }
    Usage { 1 size: u64 [uint64] }
    // They are passed on unread.
    Mounts { 1 all: Vec<Vec<u8>> [bytes = "vec", repeated] }
    Apply { 1 layer: Descriptor [message, required], 2 mounts: Vec<Vec<u8>> [bytes = "vec", repeated] }
    Applied { 1 layer: Descriptor [message, required] }
    Lease { 1 id: String [string], 3 labels: Labels [btree_map = "string, string"] }
    Resource { 1 id: String [string], 2 kind: String [string] }
    Leased { 1 lease: String [string], 2 resource: Resource [message, required] }
}

impl From<&str> for Named {
    fn from(name: &str) -> Self {
        Self { name: name.to_owned() }
    }
}

impl Mask {
    /// It changes these labels and no other. One whose value is empty goes.
    pub fn of_labels(labels: &Labels) -> Self {
        Self { paths: labels.keys().map(|key| format!("labels.{key}")).collect() }
    }
}
