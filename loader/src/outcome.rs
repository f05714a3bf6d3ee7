//! What a load did.

use loadproof_model::finding::Finding;
use serde::Serialize;

/// The result of a load. With no findings and no doubts, every image is on every node.
#[derive(Debug, Default, Serialize)]
pub struct Loaded {
    /// The images that were asked for.
    pub images: Vec<LoadedImage>,
    /// The names that were passed over, as the host has no such image.
    pub not_on_host: Vec<String>,
    /// What each node got.
    pub nodes: Vec<NodeReport>,
    /// The images that nothing seems to use, if they have piled up.
    pub unused: Option<Unused>,
    /// What went wrong.
    pub findings: Vec<Finding>,
    /// What may go wrong.
    pub warnings: Vec<String>,
    /// What we could not check.
    pub doubts: Vec<String>,
}

/// One image of a load.
#[derive(Clone, Debug, Serialize)]
pub struct LoadedImage {
    /// The names that a node looks it up by.
    pub names: Vec<String>,
    /// Its config digest.
    pub id: String,
    /// Its names with a digest on the nodes, by which a pod's status may know it.
    pub(crate) digests: Vec<String>,
    pub(crate) read_by: ReadBy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ReadBy {
    Push,
    Save,
    Archive,
    /// Every node had it.
    #[default]
    NotRead,
}

/// One node of a load.
#[derive(Clone, Debug, Default, Serialize)]
pub struct NodeReport {
    /// Its name.
    pub name: String,
    /// How many layers it was sent.
    pub sent_layers: usize,
    /// Their size.
    pub sent_bytes: u64,
    /// How many it had already.
    pub reused_layers: usize,
    /// The IDs of earlier builds that were removed from it.
    pub(crate) removed: Vec<String>,
    /// The names of earlier builds that lost their pin.
    pub(crate) unpinned: Vec<String>,
}

/// What `unload --unused` would free beside a load's own images, unless a workload names some of it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Unused {
    /// How many images, each counted once.
    pub images: usize,
    /// Their space on all nodes together.
    pub bytes: u64,
}
