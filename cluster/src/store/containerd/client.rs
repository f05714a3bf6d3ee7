//! Calls containerd's own services, in one namespace.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use prost::Message;
use serde_json::Value;
use tonic::Code;

use super::NAMESPACE;
use crate::{
    node::{
        Node,
        connection::{Call, Connection, unless},
    },
    store::{
        cri,
        messages::{Blob, Blobs, Chunks, Image, Images, Named, NamedList, Snapshot, Snapshots},
        parcel::Holdings,
    },
};

/// The kind of a snapshot that is an image's layer, and no container's.
const COMMITTED: i32 = 3;

#[derive(Clone)]
pub(super) struct Client {
    pub connection: Connection,
    pub namespace: String,
    /// What holds all that is made through this client.
    pub lease: Option<String>,
}

impl Client {
    /// In the namespace of the kubelet's images.
    pub(super) async fn of(node: &Node) -> Result<Self> {
        Ok(Self { connection: node.connection().await?, namespace: NAMESPACE.to_owned(), lease: None })
    }

    /// `method` is as in `Images/List`.
    pub(super) fn call_of(&self, method: &str, request: &impl Message) -> Call {
        let package = method.split('/').next().unwrap_or_default().to_lowercase();
        let mut call = Call::new(format!("/containerd.services.{package}.v1.{method}"), request);
        call.metadata.push(("containerd-namespace", self.namespace.clone()));
        call.metadata.extend(self.lease.clone().map(|lease| ("containerd-lease", lease)));
        call
    }

    pub(super) async fn call<Answer: Message + Default>(&self, call: Call) -> Result<Answer> {
        self.connection.call(call).await
    }

    pub(super) async fn ask<Answer: Message + Default>(&self, method: &str, request: &impl Message) -> Result<Answer> {
        self.call(self.call_of(method, request)).await
    }

    pub(super) async fn in_each_namespace(&self) -> Result<Vec<Self>> {
        let namespaces = self.ask::<NamedList>("Namespaces/List", &()).await?.all;
        Ok(namespaces.into_iter().map(|Named { name }| Self { namespace: name, ..self.clone() }).collect())
    }

    pub(super) async fn images(&self) -> Result<Vec<Image>> {
        Ok(self.ask::<Images>("Images/List", &()).await?.all)
    }

    /// The digest that each name and ID leads to.
    pub(super) async fn targets(&self) -> Result<BTreeMap<String, String>> {
        Ok(self.images().await?.into_iter().map(|image| (image.name, image.target.digest)).collect())
    }

    pub(super) async fn blobs(&self) -> Result<HashMap<String, Blob>> {
        let blobs = self.ask::<Blobs>("Content/List", &()).await?.all;
        Ok(blobs.into_iter().map(|blob| (blob.digest.clone(), blob)).collect())
    }

    /// The unpacked layers.
    pub(super) async fn layers(&self, snapshotter: &str) -> Result<Vec<Snapshot>> {
        let all = self.ask::<Snapshots>("Snapshots/List", &Named::from(snapshotter)).await?.all;
        Ok(all.into_iter().filter(|snapshot| snapshot.kind == COMMITTED).collect())
    }

    pub(super) async fn holdings(&self, snapshotter: &str) -> Result<Holdings> {
        let (blobs, layers) = tokio::try_join!(self.blobs(), self.layers(snapshotter))?;
        Ok(Holdings { blobs: blobs.into_keys().collect(), unpacked: layers.into_iter().map(|one| one.name).collect() })
    }

    /// As plain JSON, since a node holds documents that `oci-spec` refuses. `None` if it is gone, or is no JSON.
    pub(super) async fn document(&self, digest: &str) -> Result<Option<Value>> {
        let read = unless(Code::NotFound, self.ask::<Chunks>("Content/Read", &Named::from(digest)).await)?;
        Ok(read.and_then(|chunks| serde_json::from_slice(&chunks.all.concat()).ok()))
    }
}

/// The snapshotter that the CRI uses. Only its folder's name says so in every version of containerd.
pub(super) async fn snapshotter(node: &Node) -> Result<String> {
    Ok(cri::image_folder(node).await?.rsplit('.').next().unwrap_or_default().to_owned())
}
