//! The status witness: `node.status.images`, which the kubelet refreshes every 30 s and caps.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api,
    runtime::{WatchStreamExt, watcher},
};
use serde::{Deserialize, Serialize};

/// The kubelet lists no more names than this for one image.
pub const MOST_NAMES: usize = 5;

/// The kubelet lists no more images than this, the largest first, unless `nodeStatusMaxImages` says otherwise.
pub const DEFAULT_MOST_IMAGES: usize = 50;

/// What a node's status lists.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// The images. The status has no IDs.
    pub images: Vec<StatusImage>,
}

/// One image in the status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StatusImage {
    /// Its names.
    pub names: Vec<String>,
    /// Its size in bytes.
    pub size: u64,
}

impl Status {
    /// The images in a Node's status.
    pub fn of(node: &Node) -> Self {
        let images = node.status.iter().flat_map(|status| status.images.iter().flatten()).map(|image| StatusImage {
            names: image.names.clone().unwrap_or_default(),
            size: image.size_bytes.unwrap_or(0).unsigned_abs(),
        });
        Self { images: images.collect() }
    }

    /// The entry that has this name.
    pub fn find(&self, name: &str) -> Option<&StatusImage> {
        self.images.iter().find(|image| image.names.iter().any(|own| own == name))
    }
}

/// Reads a node's status as it is now.
pub async fn observe(client: &kube::Client, node: &str) -> Result<Status> {
    let node =
        Api::<Node>::all(client.clone()).get(node).await.with_context(|| format!("cannot read the node {node}"))?;
    Ok(Status::of(&node))
}

/// Watches a node's status until it has caught up. Gives `None` if it has not within `limit`.
pub async fn caught_up(
    client: &kube::Client,
    node: &str,
    limit: Duration,
    has_caught_up: impl Fn(&Status) -> bool,
) -> Option<Status> {
    let config = watcher::Config::default().fields(&format!("metadata.name={node}"));
    let mut changes = watcher(Api::<Node>::all(client.clone()), config).default_backoff().applied_objects().boxed();
    let watching = async {
        loop {
            // The watch mends its own errors, as when the API server restarts.
            if let Some(status) = changes.next().await?.ok().map(|node| Status::of(&node)).filter(&has_caught_up) {
                return Some(status);
            }
        }
    };
    tokio::time::timeout(limit, watching).await.ok().flatten()
}
