//! Asks a node what it holds.

use anyhow::{Context, Result};
use loadproof_cluster::{
    command::Command,
    node::Node,
    provider,
    store::{self, intake::Intake},
};

use super::{Inventory, Seen};

impl Inventory {
    pub(crate) async fn read(node: &Node, intake: &dyn Intake) -> Result<Self> {
        // The names first: what comes later is then not taken for unused, and the containers last, for the same reason.
        let reading = async {
            anyhow::Ok(Seen {
                entries: intake.entries().await?,
                disk: intake.disk().await?,
                images: store::of(node).images(node).await?,
                manifests: shipped_manifests(node).await?,
                containers: store::of(node).containers(node).await?,
            })
        };
        Ok(Self::of(reading.await.with_context(|| format!("cannot read the store of {}", node.name))?))
    }
}

async fn shipped_manifests(node: &Node) -> Result<String> {
    let folders = provider::of(node.provider).facts().manifest_folders;
    if folders.is_empty() {
        return Ok(String::new());
    }
    // A worker may lack one of the folders, which makes grep fail after it has read the others.
    let record = node.run(Command::of(["grep", "-rhs", "/"]).args(folders)).await?;
    if matches!(record.status, Some(1 | 2)) { Ok(record.stdout) } else { Ok(record.into_stdout()?) }
}
