//! The status witness: `node.status.images`, which the kubelet refreshes every 30 s and caps.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api,
    runtime::{WatchStreamExt, watcher},
};
use loadproof_model::witness::status::Status;

use crate::{api::in_words, patience};

/// Reads a node's status as it is now.
pub async fn observe(client: &kube::Client, node: &str) -> Result<Status> {
    let object = Api::<Node>::all(client.clone()).get(node).await.map_err(in_words);
    Ok(Status::of(&object.with_context(|| format!("cannot read the node {node}"))?))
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
    patience::timeout(limit, watching).await.ok().flatten()
}
