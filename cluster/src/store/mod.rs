//! A node's image store: the seam between us and containerd, CRI-O or Docker.

pub mod containerd;
pub mod cri;
pub mod crio;
mod docker;
pub mod intake;
pub mod messages;
pub mod parcel;
mod plain;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use async_trait::async_trait;
use loadproof_model::{
    reference::is_image_id,
    witness::store::{CriImage, Store},
};
use serde_json::Value;

use crate::{
    command::Command,
    node::{Node, StoreKind},
};

/// What we read from a node's store and do to it. Each [`Command`] is to be run on the node, and may be printed.
#[async_trait]
pub trait NodeStore: Sync {
    /// The name of its process and of its systemd unit.
    fn daemon(&self) -> &'static str;

    /// The images that the kubelet sees.
    async fn images(&self, node: &Node) -> Result<Vec<CriImage>> {
        cri::images(node).await
    }

    /// The config of the image that the kubelet finds under a name or an ID.
    async fn config(&self, node: &Node, image: &str) -> Result<Value> {
        cri::config(node, image).await
    }

    /// Every container that the kubelet has made on the node and not yet removed.
    async fn containers(&self, node: &Node) -> Result<Vec<cri::Container>> {
        cri::containers(node).await
    }

    /// Reads it once the CRI list has caught up on the names and IDs in `focus`, which alone get details.
    async fn observe(&self, node: &Node, focus: &[String]) -> Result<Store> {
        let mut seen = Store::of_cri_list(self.images(node).await?);
        seen.details.retain(|name, _| focus.contains(name));
        for (name, details) in seen.details.iter_mut().filter(|(name, _)| !is_image_id(name)) {
            match self.config(node, name).await {
                Ok(config) => {
                    let platform = config["os"].as_str().zip(config["architecture"].as_str());
                    details.platforms.extend(platform.map(|(os, architecture)| format!("{os}/{architecture}")));
                }
                Err(error) => details.lacks = Some(format!("{} cannot describe it: {error:#}", self.daemon())),
            }
        }
        Ok(seen)
    }

    /// The digest that each name and ID leads to.
    async fn targets(&self, node: &Node) -> Result<BTreeMap<String, String>> {
        let details = Store::of_cri_list(self.images(node).await?).details;
        Ok(details.into_iter().map(|(name, details)| (name, details.target)).collect())
    }

    /// Opens it for a load.
    async fn intake(&self, node: &Node) -> Result<Box<dyn intake::Intake>>;

    /// The ID of the removal during which, by its log, it last deleted this name, if its log has names.
    fn removed_id<'a>(&self, _log: &'a str, _name: &str) -> Option<&'a str> {
        None
    }

    /// Prints every name and ID as it is spelt in the store, one on a line.
    fn list_names(&self) -> Command;

    /// Imports the archive on standard input.
    fn import(&self) -> Command;

    /// The name of the process that imports.
    fn importer(&self) -> &'static str;

    /// Imports an image of another platform, which is not unpacked.
    fn import_foreign(&self) -> Command {
        self.import()
    }

    /// What it holds under these names, also where the kubelet does not look.
    async fn copies(&self, node: &Node, names: &[String]) -> Result<Vec<StoredCopy>>;

    /// Succeeds if the name's registry serves it to this node with no login. It stores nothing.
    fn ask_the_registry(&self, settings: &str, name: &str) -> Command;

    /// Gives the image with this name or ID another name, if that is free.
    fn tag(&self, image: &str, name: &str) -> Command {
        self.retag(image, name)
    }

    /// The same, even if another image has that name.
    fn retag(&self, image: &str, name: &str) -> Command;

    /// Removes a name, and no other of its image.
    fn untag(&self, name: &str) -> Command;

    /// Whether this version of it, as the kubelet reports it, tells the kubelet of a pin on one image.
    fn honours_pins(&self, _version: &str) -> bool {
        false
    }

    /// Pushes the archive that the first command reads, over plain HTTP, and leaves the node none of its blobs.
    fn push(&self, name: &str, scratch_name: &str) -> Vec<Command>;

    /// Says where pulls from a registry go, if it can be told while it runs. `settings` is the provider's folder for that.
    fn route_pulls(&self, settings: &str, registry: &str, route: Route) -> Option<Command>;

    /// Trusts the authority whose certificate is on standard input, for pulls from one registry.
    fn trust(&self, settings: &str, registry: &str) -> Command {
        write_authority(settings, registry)
    }

    /// Where its files are on this node.
    async fn folders(&self, _node: &Node) -> Result<Folders> {
        bail!("we do not know where {} keeps its files", self.daemon())
    }

    /// Removes every copy of the top layer of the image with this target and ID.
    async fn delete_top_layer(&self, _node: &Node, _target: &str, _id: &str) -> Result<Vec<Command>> {
        bail!("{} keeps a layer for as long as an image has it", self.daemon())
    }
}

/// One name in a store, as a source for other nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredCopy {
    /// The name.
    pub name: String,
    /// Its namespace, if that is not the kubelet's.
    pub other_namespace: Option<String>,
    /// Whether the node is known to have pulled it.
    pub is_pulled: bool,
    /// What prints an archive of it. A node that has dropped a layer's blob, or was never sent it, has none.
    pub export: Option<Command>,
}

/// Where a node sends its pulls from one registry.
#[derive(Clone, Copy, Debug)]
pub enum Route<'a> {
    /// To the registry, as when nothing is set.
    Direct,
    /// First to this address, over plain HTTP.
    Mirror(&'a str),
    /// To the registry, over plain HTTP.
    PlainHttp,
    /// Nowhere: they fail at once.
    Refused,
}

/// Folders on a node.
#[derive(Clone, Debug)]
pub struct Folders {
    /// A shell pattern that matches the root of each unpacked layer.
    pub unpacked_layers: String,
    /// Where new content is written first.
    pub ingest: String,
}

/// The store that this node runs, once it has been asked for its traits.
pub fn of(node: &Node) -> &'static dyn NodeStore {
    match node.store() {
        StoreKind::Containerd => &containerd::Containerd,
        StoreKind::Crio => &crio::Crio,
        StoreKind::Docker => &docker::Docker,
    }
}

/// The same, and it asks first.
pub async fn asked(node: &Node) -> Result<&'static dyn NodeStore> {
    node.traits().await.map(|_| of(node))
}

fn write_authority(settings: &str, registry: &str) -> Command {
    Command::of(["sh", "-c", r#"mkdir -p "$1" && cat >"$1/ca.crt""#, "-", &format!("{settings}/{registry}")])
}
