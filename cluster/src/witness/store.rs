//! The store witness: the node's CRI image list, with its store's own behind it. The authority on names and IDs.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;
use loadproof_model::witness::store::Store;
use serde_json::Value;

use crate::{
    node::Node,
    store::{self, cri::crictl},
};

/// Reads the store once the CRI list has caught up on the names in `focus`.
///
/// `focus` holds exact names and the IDs that they are likely to have; only these get details, as details are slow.
pub async fn observe(node: &Node, focus: &[String]) -> Result<Store> {
    store::of(node).observe(node, focus).await
}

/// Only the store's names and IDs, which is cheap.
pub async fn names(node: &Node) -> Result<BTreeSet<String>> {
    Ok(node.look(store::of(node).list_names()).await?.into_stdout()?.lines().map(str::to_owned).collect())
}

/// When the image with this name was built, if it says.
pub async fn created(node: &Node, name: &str) -> Result<Option<Timestamp>> {
    let described = node.look(crictl().args(["inspecti", "-o", "json", name])).await?.into_stdout()?;
    let described: Value = serde_json::from_str(&described)?;
    Ok(described["info"]["imageSpec"]["created"].as_str().and_then(|time| time.parse().ok()))
}

/// The digest that each of these names leads to, which is cheap.
pub async fn targets(node: &Node, names: &[String]) -> Result<BTreeMap<String, String>> {
    store::of(node).targets(node, names).await
}
