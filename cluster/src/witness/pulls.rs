//! The records that a kubelet keeps of its pulls.

use anyhow::{Context, Result};
use loadproof_model::witness::pulls::PullRecords;

use crate::{command::Command, node::Node};

/// Both providers leave the kubelet's folder where it is. A name that ends in `.tmp` is a file half written.
const FILES: &str = "/var/lib/kubelet/image_manager/pulled/sha256-*[0-9a-f]";

/// Empty for a kubelet that keeps none.
pub async fn observe(node: &Node) -> Result<PullRecords> {
    // `cat` fails where there is no such file.
    let files = node.run(Command::of(["sh", "-c", &format!("cat {FILES}")])).await?.stdout;
    PullRecords::parse(&files).with_context(|| format!("cannot read which images the kubelet of {} pulled", node.name))
}
