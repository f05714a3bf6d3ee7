//! The store witness: the node's CRI image list, with its store's own behind it. The authority on names and IDs.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use loadproof_model::{judge::Evidence, witness::store::Store};

use crate::{
    command::Command,
    node::Node,
    store::{self, cri},
    wait,
};

const IMPORT_LIMIT: Duration = Duration::from_secs(10);

/// Reads the store once the CRI list has caught up on the exact names in `focus`, which alone get details.
pub async fn observe(node: &Node, focus: &[String]) -> Result<Store> {
    store::asked(node).await?.observe(node, focus).await
}

/// The same for the judge, with the node's emulators if it has an image that needs one.
pub async fn evidence(node: &Node, focus: &[String]) -> Result<Evidence> {
    let store = observe(node, focus).await.with_context(|| format!("cannot read the store of {}", node.name))?;
    let platform = node.traits().await?.platform.to_string();
    let mut evidence = Evidence { node: node.name.clone(), platform, store: Some(store), ..Evidence::default() };
    if evidence.holds_a_foreign_image() {
        // With no answer it has none that we know of, and the finding stands.
        evidence.emulated = super::emulation::observe(node).await.unwrap_or_default();
    }
    Ok(evidence)
}

/// Waits a while for the imports that a failed loader has left running, so that every witness sees the same store.
pub async fn await_imports(node: &Node) {
    let is_running = Command::of(["sh", "-c", r#"grep -qsx "$0" /proc/[0-9]*/comm"#, store::of(node).importer()]);
    // One that hangs, or a node that does not answer, is for the witnesses to tell.
    let _ = wait::until("the imports", IMPORT_LIMIT, || async {
        ensure!(!node.run(is_running.clone()).await.is_ok_and(|record| record.succeeded()), "one still runs");
        Ok(())
    })
    .await;
}

/// Only the store's names and IDs.
pub async fn names(node: &Node) -> Result<BTreeSet<String>> {
    Ok(targets(node).await?.into_keys().collect())
}

/// When the image with this name was built, if it says.
pub async fn created(node: &Node, name: &str) -> Result<Option<Timestamp>> {
    Ok(cri::config(node, name).await?["created"].as_str().and_then(|time| time.parse().ok()))
}

/// The digest that each name and ID leads to.
pub async fn targets(node: &Node) -> Result<BTreeMap<String, String>> {
    store::asked(node).await?.targets(node).await
}
