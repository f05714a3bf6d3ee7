//! A node's logs, from wherever its provider keeps them.

use crate::{
    command::Command,
    node::Node,
    provider::{self, Log},
    store,
};
use anyhow::Result;

/// The kubelet's log, which may be mixed with others.
pub async fn of_the_kubelet(node: &Node) -> Result<String> {
    read(node, provider::of(node.provider).facts().kubelet_log, "kubelet").await
}

/// The log of the node's image store.
pub async fn of_the_store(node: &Node) -> Result<String> {
    read(node, provider::of(node.provider).facts().store_log, store::of(node).daemon()).await
}

async fn read(node: &Node, log: Log, unit: &str) -> Result<String> {
    match log {
        Log::Journal => node.output(Command::of(["journalctl", "--no-pager", "--output", "cat", "--unit", unit])).await,
        Log::File(path) => node.output(Command::of(["cat", path])).await,
        Log::Container => {
            let record = node.logs_command().run().await?;
            let stderr = record.stderr.clone();
            Ok(record.into_stdout()? + &stderr)
        }
    }
}
