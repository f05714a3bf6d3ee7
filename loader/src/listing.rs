//! `loadproof images`: what is on the nodes.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use futures::future::join_all;
use jiff::Timestamp;
use kube::Client;
use loadproof_cluster::{cluster::Cluster, node::Node, store::intake::Entry};
use serde::Serialize;

use crate::{
    inventory::{Build, Inventory, Needs, Source, is_given},
    nodes,
};

/// What the nodes hold.
#[derive(Debug, Default, Serialize)]
pub struct Listing {
    /// Those that could be read.
    pub nodes: Vec<ListedNode>,
    /// What we could not check.
    pub doubts: Vec<String>,
}

/// What one node holds.
#[derive(Debug, Serialize)]
pub struct ListedNode {
    /// Its name.
    pub name: String,
    /// The space of all its images.
    pub bytes: u64,
    /// What `unload --unused` would free. `None` if the API server could not be asked.
    pub unused_bytes: Option<u64>,
    /// By ID.
    pub images: Vec<ListedImage>,
}

/// One image on one node.
#[derive(Clone, Debug, Serialize)]
pub struct ListedImage {
    /// Its config digest.
    pub id: String,
    /// Its names, without those that a tool has made up.
    pub names: Vec<String>,
    /// The space of its blobs and unpacked layers, with those that it shares.
    pub bytes: u64,
    /// When it was last loaded, or else when it came onto the node.
    pub since: Option<Timestamp>,
    /// Who keeps it from the kubelet's collection.
    pub pin: Option<Pin>,
    /// The pods that have a container of it on this node, as `namespace/pod/name`.
    pub pods: BTreeSet<String>,
    /// The pods and workloads that name it, as `namespace/kind/name`.
    pub named_by: BTreeSet<String>,
    /// Whether `unload --unused` would remove it. `None` if the API server could not be asked.
    pub unused: Option<bool>,
    /// How it came.
    pub source: Source,
    /// The user who last loaded it with `loadproof load`.
    pub loaded_by: Option<String>,
}

/// Who has pinned an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pin {
    /// A load, so a later one may unpin it.
    Loadproof,
    /// The cluster, another tool or a user.
    Other,
}

/// Reads these nodes, or with none all of them. Without the API server, only containers tell what is in use.
pub async fn list(
    cluster: &Cluster,
    nodes: &[String],
    client: impl Future<Output = Result<Client>>,
) -> Result<Listing> {
    let (running, stopped) = nodes::choose(cluster, nodes)?;
    let read = async |node: Node| -> Result<_> {
        let intake = nodes::open_store(&node).await?;
        Ok((Inventory::read(&node, &*intake).await?, intake.arrivals().await?, node.name))
    };
    let asking = async { Needs::read(&client.await?).await };
    let (needs, seen) = tokio::join!(asking, join_all(running.into_iter().map(read)));
    let mut listing = Listing::default();
    listing.doubts.extend(stopped.iter().map(|node| format!("{} is not running", node.name)));
    listing.doubts.extend(needs.as_ref().err().map(|error| format!("which images the workloads name: {error:#}")));
    let needs = needs.as_ref().ok();
    for one in seen {
        match one {
            Ok((inventory, arrivals, name)) => listing.nodes.push(of_node(name, &inventory, &arrivals, needs)),
            Err(error) => listing.doubts.push(format!("{error:#}")),
        }
    }
    Ok(listing)
}

fn of_node(
    name: String,
    inventory: &Inventory,
    arrivals: &HashMap<String, Timestamp>,
    needs: Option<&Needs>,
) -> ListedNode {
    let unused = needs.map(|needs| inventory.unused(needs, Timestamp::MAX));
    let of_build = |build: &Build| ListedImage {
        id: build.id.clone(),
        names: build.names.keys().filter(|name| is_given(name)).cloned().collect(),
        bytes: inventory.bytes_of(build),
        since: build.stamp().map(|stamp| stamp.at).or(arrivals.get(&build.id).copied()),
        pin: build.names.values().filter_map(pin_of).max(),
        pods: build.pods.clone(),
        named_by: needs.map(|needs| needs.naming(&build.spellings())).unwrap_or_default(),
        unused: unused.as_ref().map(|unused| unused.iter().any(|one| one.id == build.id)),
        source: build.source(),
        loaded_by: build.stamp().map(|stamp| stamp.by.clone()),
    };
    ListedNode {
        name,
        bytes: inventory.bytes(),
        unused_bytes: unused.as_ref().map(|unused| inventory.bytes_freed_by(&inventory.names_that_hold(unused))),
        images: inventory.builds.iter().map(of_build).collect(),
    }
}

fn pin_of(entry: &Entry) -> Option<Pin> {
    entry.is_pinned.then(|| if entry.has_our_pin() { Pin::Loadproof } else { Pin::Other })
}
