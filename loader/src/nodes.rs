//! Chooses the nodes that a command is about, and takes its turn on them.

use std::{env, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use jiff::Timestamp;
use loadproof_cluster::{
    cluster::{Cluster, State},
    node::Node,
    progress,
    store::{self, intake::Intake},
};
use loadproof_model::{Error::BadInput, text};
use tokio::task::JoinSet;

/// A shorter wait for another load is not worth a line.
const SILENT_WAIT: Duration = Duration::from_secs(3);

/// Those that run, and those that do not.
pub(crate) fn choose(cluster: &Cluster, chosen: &[String]) -> Result<(Vec<Node>, Vec<Node>)> {
    let [mut running, mut stopped] = [State::Running, State::Stopped].map(|state| cluster.nodes_that_are(state));
    let known = || running.iter().chain(&stopped).map(|node| node.name.as_str());
    if let Some(stranger) = chosen.iter().find(|name| known().all(|own| own != *name)) {
        bail!(BadInput(text::unknown("node", stranger, known())));
    }
    for nodes in [&mut running, &mut stopped] {
        nodes.retain(|node| chosen.is_empty() || chosen.contains(&node.name));
    }
    ensure!(!running.is_empty() || !stopped.is_empty(), "the {cluster} has no node");
    Ok((running, stopped))
}

/// What a node's lock says of this process.
pub(crate) struct Holder {
    pub since: Timestamp,
    line: String,
}

impl Holder {
    pub(crate) fn new(command: &str) -> Self {
        let since = Timestamp::now();
        Self { since, line: format!("{since} `loadproof {command}` of {} (process {})", user(), std::process::id()) }
    }

    /// Gives the nodes back locked, until their last copies are dropped. A wait moves `since` back to when the other began.
    ///
    /// Two commands that share a node take turns, whichever others they have. Locking in the order of the names keeps
    /// them from waiting for each other.
    pub(crate) async fn lock(&mut self, mut nodes: Vec<Node>) -> Result<Vec<Node>> {
        nodes.sort_by(|one, other| one.name.cmp(&other.name));
        try_join_all(nodes.iter().map(Node::traits)).await?;
        for node in &mut nodes {
            // Its task ends when this is dropped.
            let mut notice = JoinSet::new();
            let on_wait = |holder: &str| {
                let (since, who) = holder.split_once(' ').unwrap_or(("", "another command"));
                self.since = self.since.min(since.parse().unwrap_or(Timestamp::MAX));
                notice.spawn(show_after_a_while(format!("waiting for {} on {}", text::one_line(who), node.name)));
            };
            *node = node.lock(&self.line, on_wait).await?;
        }
        Ok(nodes)
    }
}

async fn show_after_a_while(words: String) {
    tokio::time::sleep(SILENT_WAIT).await;
    let _step = progress::step(words);
    std::future::pending().await
}

pub(crate) async fn open_store(node: &Node) -> Result<Box<dyn Intake>> {
    let opening = async { store::asked(node).await?.intake(node).await };
    opening.await.with_context(|| format!("cannot read the store of {}", node.name))
}

/// Fit for a label.
pub(crate) fn user() -> String {
    let name =
        ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| env::var(name).ok().filter(|it| !it.is_empty()));
    let is_plain = |letter: char| letter.is_alphanumeric() || "._-@".contains(letter);
    let name = name.unwrap_or_else(|| format!("uid-{}", rustix::process::getuid().as_raw()));
    name.chars().take(64).map(|letter| if is_plain(letter) { letter } else { '_' }).collect()
}
