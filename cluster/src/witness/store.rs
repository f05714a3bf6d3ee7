//! The store witness: the node's CRI image list, with its store's own behind it. The authority on names and IDs.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use loadproof_model::{judge::Evidence, witness::store::Store};

use crate::{command::Command, node::Node, store, wait};

const IMPORT_LIMIT: Duration = Duration::from_secs(10);

/// Reads the store once the CRI list has caught up on the exact names in `focus`, which alone get details.
pub async fn observe(node: &Node, focus: &[String]) -> Result<Store> {
    store::asked(node).await?.observe(node, focus).await
}

/// The same for the judge, with the node's emulators if it has an image that needs one.
///
/// It is an error if those cannot be read, as the judge would take that for a node with none.
pub async fn evidence(node: &Node, focus: &[String]) -> Result<Evidence> {
    let mut evidence = evidence_without_emulators(node, focus).await?;
    if evidence.holds_a_foreign_image() {
        evidence.emulated = super::emulation::observe(node).await?;
    }
    Ok(evidence)
}

/// By this alone, the judge faults every image for another platform.
pub async fn evidence_without_emulators(node: &Node, focus: &[String]) -> Result<Evidence> {
    let store = observe(node, focus).await.with_context(|| format!("cannot read the store of {}", node.name))?;
    let platform = node.traits().await?.platform.to_string();
    Ok(Evidence { node: node.name.clone(), platform, store: Some(store), ..Evidence::default() })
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
    Ok(store::asked(node).await?.config(node, name).await?["created"].as_str().and_then(|time| time.parse().ok()))
}

/// The digest that each name and ID leads to.
pub async fn targets(node: &Node) -> Result<BTreeMap<String, String>> {
    store::asked(node).await?.targets(node).await
}
