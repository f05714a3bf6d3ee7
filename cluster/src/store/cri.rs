//! What every store does alike, through the CRI.

use anyhow::{Context, Result};
use loadproof_model::witness::store::CriImage;
use prost::Message;
use serde_json::Value;
use tonic::Code;

use super::messages::{self, Containers, FileSystems, ImageQuestion, ImageStatus, ListedImages, Version};
use crate::{
    command::Command,
    node::{
        Node,
        connection::{Call, unless},
    },
    patience,
};

/// `crictl` with time for a busy node. By default it gives up after 2 s, which a removal can take.
pub fn crictl() -> Command {
    Command::of(["crictl", "--timeout", &patience::seconds(60)])
}

/// A container on a node, which may have ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Container {
    /// As in `default/pod/web-0`.
    pub pod: String,
    /// Its image's ID or digest name, or both. Versions of the CRI differ in which they give.
    pub image: Vec<String>,
}

pub(super) async fn containers(node: &Node) -> Result<Vec<Container>> {
    let of_one = |one: messages::Container| {
        let label = |key: &str| one.labels.get(&format!("io.kubernetes.pod.{key}")).map_or("", String::as_str);
        let pod = format!("{}/pod/{}", label("namespace"), label("name"));
        let image = [one.image_ref, one.image_id, one.image.name].into_iter().filter(|name| !name.is_empty());
        Container { pod, image: image.collect() }
    };
    let listed = ask::<Containers>(node, "RuntimeService/ListContainers", &()).await;
    let listed = listed.with_context(|| format!("cannot read the containers of {}", node.name))?;
    Ok(listed.all.into_iter().map(of_one).collect())
}

pub(super) async fn images(node: &Node) -> Result<Vec<CriImage>> {
    let listed = ask::<ListedImages>(node, "ImageService/ListImages", &()).await?.all.into_iter();
    let of_one = |messages::ListedImage { id, repo_tags, repo_digests, size, pinned }| CriImage {
        id,
        repo_tags,
        repo_digests,
        size,
        pinned,
    };
    Ok(listed.map(of_one).collect())
}

pub(super) async fn config(node: &Node, image: &str) -> Result<Value> {
    let question = ImageQuestion { image: image.into(), verbose: true };
    let status = ask::<ImageStatus>(node, "ImageService/ImageStatus", &question).await?;
    status.image.with_context(|| format!("there is no image {image}"))?;
    let info: Option<Value> = status.info.get("info").map(|info| serde_json::from_str(info)).transpose()?;
    Ok(info.unwrap_or_default()["imageSpec"].take())
}

pub(super) async fn store_version(node: &Node) -> Result<String> {
    Ok(ask::<Version>(node, "RuntimeService/Version", &()).await?.runtime_version)
}

/// Where the store unpacks images.
pub(super) async fn image_folder(node: &Node) -> Result<String> {
    let listed = ask::<FileSystems>(node, "ImageService/ImageFsInfo", &()).await?.all.into_iter().next();
    Ok(listed.context("the store does not say where it keeps images")?.mount_point.name)
}

/// containerd before 1.6 and CRI-O before 1.21 have the same messages under an earlier name.
async fn ask<Answer: Message + Default>(node: &Node, method: &str, request: &impl Message) -> Result<Answer> {
    let connection = node.connection().await?;
    let under = |version: &str| connection.call(Call::new(format!("/runtime.{version}.{method}"), request));
    match unless(Code::Unimplemented, under("v1").await)? {
        Some(answer) => Ok(answer),
        None => under("v1alpha2").await,
    }
}
