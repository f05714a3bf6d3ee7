//! The store witness: the node's CRI image list, with containerd's own behind it. The authority on names and IDs.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Deserializer, Serialize};

use super::layers;
use crate::{command::Command, node::Node, reference::is_image_id};

const CATCH_UP_LIMIT: Duration = Duration::from_secs(15);

/// What a node's store holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Store {
    /// Every name in containerd, as it is spelt there, IDs included. A pod can use no other.
    pub names: BTreeSet<String>,
    /// More about the names that were asked for.
    pub details: BTreeMap<String, Details>,
    /// The CRI list, which tidies names.
    pub images: Vec<CriImage>,
}

/// What containerd knows of one name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    /// The digest of its manifest or index.
    pub target: String,
    /// Its platforms, as in `linux/amd64`. Empty if containerd cannot tell.
    pub platforms: Vec<String>,
    /// What it lacks for the node's platform, if anything.
    pub lacks: Option<String>,
}

/// One entry of the CRI list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CriImage {
    /// The config digest.
    pub id: String,
    /// Names with a tag.
    pub repo_tags: Vec<String>,
    /// Names with a digest.
    pub repo_digests: Vec<String>,
    /// Its size in bytes.
    #[serde(deserialize_with = "number_or_text")]
    pub size: u64,
    /// Whether the kubelet must never collect it.
    pub pinned: bool,
}

/// Reads the store once the CRI list has caught up with containerd on the names in `focus`.
///
/// `focus` holds exact names and the IDs that they are likely to have; only these get details, as details are slow.
/// It usually takes one exec.
pub async fn observe(node: &Node, focus: &[String]) -> Result<Store> {
    let started = Instant::now();
    loop {
        let mut store = read(node, focus).await?;
        // A name that containerd cannot resolve for this platform never reaches the CRI list.
        if has_caught_up(node, &store, focus).await? || started.elapsed() > CATCH_UP_LIMIT {
            layers::confirm_what_is_lacking(node, &mut store).await?;
            return Ok(store);
        }
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
}

/// Only containerd's names and IDs, which is cheap.
pub async fn names(node: &Node) -> Result<BTreeSet<String>> {
    Ok(node.output(list_names()).await?.lines().map(str::to_owned).collect())
}

/// The digest that each of these names leads to in containerd, which is cheap.
pub async fn targets(node: &Node, names: &[String]) -> Result<BTreeMap<String, String>> {
    let table = node.output(Node::ctr().args(["images", "ls"]).args(filters(names))).await?;
    Ok(rows(&table).filter_map(|row| Some(((*row.first()?).to_owned(), (*row.get(2)?).to_owned()))).collect())
}

impl Store {
    /// Reads the output of `ctr images ls -q`, `ctr images ls`, `ctr images check` and `crictl images -o json`.
    pub fn parse(names: &str, table: &str, checks: &str, cri_list: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct CriList {
            images: Vec<CriImage>,
        }
        let mut details = BTreeMap::new();
        for row in rows(table) {
            if let [name, _, target, .., platforms, _] = row[..] {
                let platforms = platforms.split(',').filter(|platform| *platform != "-").map(str::to_owned).collect();
                let lacks = Some("containerd did not check it".to_owned());
                details.insert(name.to_owned(), Details { target: target.to_owned(), platforms, lacks });
            }
        }
        for row in rows(checks) {
            if let [name, _, _, status, blobs, .., unpacked] = row[..]
                && let Some(details) = details.get_mut(name)
            {
                let is_whole = status == "complete" || (status == "incomplete" && unpacked == "true");
                details.lacks = (!is_whole).then(|| format!("containerd finds its content {status} {blobs}"));
            }
        }
        let list: CriList = serde_json::from_str(cri_list).context("cannot read crictl's image list")?;
        Ok(Self { names: names.lines().map(str::to_owned).collect(), details, images: list.images })
    }

    /// The image that a pod gets when the node looks up exactly this name.
    pub fn resolve(&self, name: &str) -> Option<&CriImage> {
        self.names.get(name)?;
        // Tidying can put one spelling on two images. The one with the same manifest is meant.
        self.images.iter().filter(|image| image.has_name(name)).max_by_key(|image| self.share_a_target(name, &image.id))
    }

    /// The CRI list's entry with this ID.
    pub fn image(&self, id: &str) -> Option<&CriImage> {
        self.images.iter().find(|image| image.id == id)
    }

    fn share_a_target(&self, name: &str, id: &str) -> bool {
        self.details.get(name).zip(self.details.get(id)).is_some_and(|(name, id)| name.target == id.target)
    }
}

impl CriImage {
    /// Its names, in the order of the node status.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.repo_digests.iter().chain(&self.repo_tags).map(String::as_str)
    }

    /// Whether the CRI list shows this name on it.
    pub fn has_name(&self, name: &str) -> bool {
        self.names().any(|own| own == name)
    }
}

async fn read(node: &Node, focus: &[String]) -> Result<Store> {
    let [names, table, checks, cri_list] = node
        .run_all([
            list_names(),
            Node::ctr().args(["images", "ls"]).args(filters(focus)),
            // Only names are judged on their content. An ID is asked about for its target alone.
            Node::ctr().args(["images", "check"]).args(filters(focus.iter().filter(|name| !is_image_id(name)))),
            Node::crictl().args(["images", "-o", "json"]),
        ])
        .await?;
    // `check` exits 1 after its table when one image is broken, so only a failure with no table is ours.
    let checks = if checks.stdout.is_empty() { checks.into_stdout()? } else { checks.stdout };
    Store::parse(&names.into_stdout()?, &table.into_stdout()?, &checks, &cri_list.into_stdout()?)
}

async fn has_caught_up(node: &Node, store: &Store, focus: &[String]) -> Result<bool> {
    for name in focus.iter().filter(|name| !is_image_id(name)) {
        let agrees = match (store.details.get(name), store.resolve(name)) {
            (None, _) => !store.names.contains(name),
            (Some(_), None) => false,
            (Some(details), Some(image)) => {
                store.share_a_target(name, &image.id)
                    || layers::manifest(node, &details.target, &image.id).await?.is_some()
            }
        };
        if !agrees {
            return Ok(false);
        }
    }
    Ok(true)
}

/// With no filter at all, ctr would describe every image.
fn filters<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    names.into_iter().map(String::as_str).chain(["none"]).map(|name| format!("name=={name:?}")).collect()
}

fn list_names() -> Command {
    Node::ctr().args(["images", "ls", "-q"])
}

fn rows(table: &str) -> impl Iterator<Item = Vec<&str>> {
    table.lines().skip(1).map(|line| line.split_whitespace().collect())
}

fn number_or_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).ok_or_else(|| serde::de::Error::custom("not a size"))
}
