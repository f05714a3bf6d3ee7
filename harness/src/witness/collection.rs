//! Evidence that the kubelet collected images, and the thresholds that made it.

use anyhow::Result;
use kube::core::Request;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::node::Node;

const THRESHOLDS: [&str; 4] = ["evictionHard", "imageGCHighThresholdPercent", "imageMinimumGCAge", "imageMaximumGCAge"];

/// What a node's kubelet has collected, and when it does so.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Collection {
    /// Each line of the kubelet's log about removing an image. It holds the image's ID, not its name.
    pub removals: Vec<String>,
    /// The kubelet's settings for collection, as in `imageGCHighThresholdPercent=85`, or why they cannot be read.
    pub thresholds: String,
}

impl Collection {
    /// The last log line about removing the image with this ID.
    pub fn removal_of(&self, id: &str) -> Option<&str> {
        self.removals.iter().map(String::as_str).rfind(|line| line.contains(id))
    }
}

/// Reads the kubelet's log and its live configuration.
pub async fn observe(node: &Node, client: &kube::Client) -> Result<Collection> {
    let log = node.kubelet_log().await?;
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
    Ok(client.request::<Value>(request).await?["kubeletconfig"].take())
}
