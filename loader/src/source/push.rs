//! Reads an image by a push, which unlike `save` leaves out the layers that the other end has.

use std::collections::HashMap;

use anyhow::{Context, Result};
use bollard::{
    Docker,
    errors::Error as EngineError,
    query_parameters::{CreateImageOptions, ListImagesOptions, PushImageOptions, RemoveImageOptions, TagImageOptions},
};
use futures::{TryStreamExt, future::ready};
use loadproof_cluster::{
    api,
    archive::{
        Blob,
        contents::{ForTheNodes, Image, Layer, plain_size},
        write::manifest_of,
    },
    command::Command,
    patience,
    runtime::{
        Runtime,
        images::{HostImage, SAVE_LIMIT},
    },
};
use loadproof_model::cell::RuntimeKind;
use oci_spec::image::{Descriptor, Digest, MediaType};
use tokio::net::TcpStream;

use super::{
    Processors, index,
    listener::{Listener, REPOSITORY},
    sizes,
};

/// `unneeded` has the size of each blob that every node can do without.
pub(super) async fn read(
    image: &HostImage,
    unneeded: HashMap<String, u64>,
    nodes: &Processors,
    names: &mut Vec<TemporaryName>,
) -> Result<ForTheNodes> {
    let listener = Listener::start(unneeded, Vec::new()).await?;
    let (host, name) = (&image.host, listener.name());
    match host.kind {
        RuntimeKind::Podman => {
            let push = host.cli().args(["push", "--quiet", "--tls-verify=false", "--remove-signatures"]);
            push.args([&image.listed_id, &format!("docker://{name}:latest")]).deadline(SAVE_LIMIT).output().await?;
        }
        RuntimeKind::Docker => {
            let docker = api::runtime(host)?;
            let pushing = async {
                let temporary = TagImageOptions { repo: Some(name.clone()), tag: latest() };
                docker.tag_image(&image.listed_id, Some(temporary)).await?;
                let options = PushImageOptions { tag: latest(), ..PushImageOptions::default() };
                docker.push_image(&name, Some(options), None).try_for_each(|_| ready(Ok(()))).await
            };
            names.push(TemporaryName::during(host, &name, pushing).await?);
        }
    }
    let (files, top) = listener.finish()?;
    let runs = nodes.to_read(|runs| Ok(vec![files.under(&top.digest, &top.media_type, runs)?])).await?;
    let content = index::adopt(image, files.under(&top.digest, &top.media_type, &runs)?).await?;
    if let (ForTheNodes::Image(read), RuntimeKind::Podman) = (&content, host.kind) {
        let layers = read.layers.clone();
        tokio::task::spawn_blocking(move || layers.iter().try_for_each(remember_plain_size)).await??;
    }
    Ok(content)
}

/// Has Docker's classic store pull the layers that it has just saved, as they are.
///
/// A push leaves out only a layer that Docker has met in a registry, and compresses any other on one core. A pull
/// takes a third of that time, while the nodes unpack. It needs another config, or Docker would find nothing to do.
pub(super) async fn prepare_the_next(host: &Runtime, image: &Image) -> Result<()> {
    let config = Blob::of([&image.documents[1].bytes()?[..], b"\n"].concat());
    let describe = |layer: &Layer| {
        anyhow::Ok(Descriptor::new(layer.media_type.as_str().into(), layer.size, layer.digest.parse::<Digest>()?))
    };
    let layers = image.layers.iter().map(describe).collect::<Result<_>>()?;
    let manifest = manifest_of(config.descriptor(MediaType::ImageConfig), layers);
    let offered = [manifest, config].into_iter().chain(image.layers.iter().filter_map(|layer| layer.blob.clone()));
    let (listener, docker) = (Listener::start(HashMap::new(), offered.collect()).await?, api::runtime(host)?);
    let options = CreateImageOptions { from_image: Some(listener.name()), tag: latest(), ..Default::default() };
    let pulling = docker.create_image(Some(options), None, None).try_for_each(|_| ready(Ok(())));
    TemporaryName::during(host, &listener.name(), pulling).await?.remove().await;
    Ok(())
}

/// Docker pushes and pulls only under a name. It goes when this is dropped, as when a load is stopped.
pub(crate) struct TemporaryName {
    docker: Docker,
    /// With those that killed loads have left.
    names: Vec<String>,
    if_dropped: Option<Command>,
}

impl TemporaryName {
    async fn during(host: &Runtime, name: &str, work: impl Future<Output = Result<(), EngineError>>) -> Result<Self> {
        let if_dropped = Some(host.cli().args(["rmi", "--no-prune", name]));
        let mut own = Self { docker: api::runtime(host)?, names: vec![name.to_owned()], if_dropped };
        let (done, left) = tokio::join!(patience::timeout(SAVE_LIMIT, work), names_of_killed_loads(&own.docker));
        own.names.extend(left);
        done??;
        Ok(own)
    }

    /// Faster than a drop, and lets other work go on.
    pub(crate) async fn remove(mut self) {
        let options = RemoveImageOptions { noprune: true, ..Default::default() };
        for name in &self.names {
            // Another load may be removing the same leftovers.
            let _ = self.docker.remove_image(name, Some(options.clone()), None).await;
        }
        self.if_dropped = None;
    }
}

impl Drop for TemporaryName {
    fn drop(&mut self) {
        self.if_dropped.iter().for_each(|command| drop(command.to_process().output()));
    }
}

fn latest() -> Option<String> {
    Some("latest".to_owned())
}

/// podman asks for a layer as it stores it, and sends it compressed.
fn remember_plain_size(layer: &Layer) -> Result<()> {
    if let Some(blob) = layer.blob.clone().filter(|_| !sizes::of_layer(&layer.diff_id).contains_key(&layer.diff_id)) {
        sizes::remember(&layer.diff_id, &layer.diff_id, plain_size(blob).context("a pushed layer is damaged")?);
    }
    Ok(())
}

/// A load that is killed cannot remove its name. Its port is closed by now.
async fn names_of_killed_loads(docker: &Docker) -> Vec<String> {
    let filters = Some([("reference".to_owned(), vec![format!("127.0.0.1:*/{REPOSITORY}*")])].into());
    let listed = docker.list_images(Some(ListImagesOptions { filters, ..Default::default() })).await;
    let mut left = Vec::new();
    for name in listed.into_iter().flatten().flat_map(|image| image.repo_tags).filter(|name| name.contains(REPOSITORY))
    {
        if TcpStream::connect(name.split('/').next().unwrap_or_default()).await.is_err() {
            left.push(name);
        }
    }
    left
}
