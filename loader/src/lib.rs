//! `loadproof load`: puts images on a cluster's nodes, sends only the layers that a node lacks, and proves the result.
//!
//! Every node first unpacks the images with no name. Only when all have done so do the names move.
//! [`list`] tells what the nodes hold, and [`unload`] takes it off them.

mod delivery;
mod inventory;
mod left;
mod listing;
mod load;
mod nodes;
mod outcome;
pub mod pods;
mod source;
mod unload;

use std::path::PathBuf;

pub use self::{
    inventory::Source,
    left::judge_what_is_left,
    listing::{ListedImage, ListedNode, Listing, Pin, list},
    load::load,
    outcome::{Loaded, LoadedImage, NodeReport, Unused},
    unload::{Removal, Removed, Selection, Unloaded, UnloadedNode, unload},
};

/// What to load, and where.
#[derive(Clone, Debug, Default)]
pub struct Order {
    /// Images of the host, as a pod names them. Each must be there.
    pub images: Vec<String>,
    /// More of them, of which those that the host lacks are passed over.
    pub images_if_present: Vec<String>,
    /// Archives, plain or compressed with gzip or zstd. `-` is standard input.
    pub archives: Vec<PathBuf>,
    /// The nodes to load onto. With none, all of them.
    pub nodes: Vec<String>,
    /// Whether the kubelet may collect the images.
    pub pinning: Pinning,
}

/// Whether loaded images are kept from the kubelet's collection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pinning {
    /// They are, where the node can do that.
    #[default]
    Pin,
    /// They are not, even if an earlier load pinned them.
    NoPin,
}
