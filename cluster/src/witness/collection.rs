//! Evidence that the kubelet collected images, and the thresholds that made it.

use anyhow::Result;
use kube::core::Request;
use loadproof_model::witness::Collection;
use serde_json::Value;

use crate::node::Node;

const THRESHOLDS: [&str; 4] = ["evictionHard", "imageGCHighThresholdPercent", "imageMinimumGCAge", "imageMaximumGCAge"];

/// Reads the kubelet's log and its live configuration.
pub async fn observe(node: &Node, client: &kube::Client) -> Result<Collection> {
    let log = super::logs::of_the_kubelet(node).await?;
    let removals =
        log.lines().filter(|line| line.contains("Removing image to free bytes")).map(str::to_owned).collect();
    let thresholds = match kubelet_config(client, &node.name).await {
        Ok(config) => {
            let known =
                THRESHOLDS.iter().filter_map(|key| Some(format!("{key}={}", config.get(key)?).replace('"', "")));
            known.collect::<Vec<String>>().join(", ")
        }
        Err(error) => format!("unknown ({error})"),
    };
    Ok(Collection { removals, thresholds })
}

/// The configuration that a node's kubelet is running with.
pub async fn kubelet_config(client: &kube::Client, node: &str) -> Result<Value> {
    let request = Request::new("/api/v1/nodes").get_subresource("proxy/configz", node)?;
    Ok(client.request::<Value>(request).await.map_err(crate::api::in_words)?["kubeletconfig"].take())
}
