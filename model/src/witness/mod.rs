//! What the witnesses see, as plain data.

pub mod execs;
pub mod pulls;
pub mod status;
pub mod store;

use serde::{Deserialize, Serialize};

/// What became of a container.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ContainerFate {
    /// It ran and printed this.
    Printed(String),
    /// The kubelet found no such image, and may not pull.
    NeverPull,
    /// The kubelet tried to pull, and failed with this message.
    PullFailed(String),
    /// The kubelet found the image, but no container could be made from it or run in it.
    Unrunnable(String),
    /// The container was made, but its command is not in the image.
    NoSuchCommand(String),
    /// It did not start, for a reason other than its image.
    Unsure(String),
}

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

/// One place that names an image.
#[derive(Clone, Debug, PartialEq)]
pub struct Use {
    /// The image, as it is written there.
    pub reference: String,
    /// The place, as in `the pod kube-system/etcd`.
    pub user: String,
    /// Why a pod could not get the image, if it could not.
    pub failure: Option<String>,
}
