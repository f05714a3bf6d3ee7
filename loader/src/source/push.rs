//! Reads an image by a push, which unlike `save` leaves out the layers that the other end has.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use bollard::{models::ImageSummary, query_parameters::ListImagesOptions};
use loadproof_cluster::{
    api,
    archive::contents::{ForTheNodes, Layer, plain_size},
    command::Command,
    runtime::{
        Runtime,
        images::{HostImage, SAVE_LIMIT},
    },
};
use loadproof_model::cell::{ImageStore, RuntimeKind};
use tokio::net::TcpStream;

use super::{
    Processors,
    listener::{Listener, REPOSITORY},
    sizes,
};

/// `unneeded` has the size of each blob that every node can do without.
pub(super) async fn read(image: &HostImage, unneeded: HashMap<String, u64>, nodes: &Processors) -> Result<ForTheNodes> {
    let listener = Listener::start(unneeded).await?;
    let (host, name) = (&image.host, listener.name());
    let push = host.cli().args(["push", "--quiet"]).deadline(SAVE_LIMIT);
    match host.kind {
        RuntimeKind::Podman => {
            let target = format!("docker://{name}");
            push.args(["--tls-verify=false", "--remove-signatures", &image.listed_id, &target]).output().await?;
        }
        RuntimeKind::Docker => {
            let mut untag = IfStopped(Some(host.cli().args(["rmi", "--no-prune", &name])));
            host.cli().args(["tag", &image.listed_id, &name]).output().await?;
            let (pushed, left) = tokio::join!(push.arg(&name).output(), names_of_killed_loads(host));
            // Another load may be removing the same leftovers.
            host.cli().args(["rmi", "--no-prune", &name]).args(left).run().await?;
            untag.0 = None;
            pushed?;
        }
    }
    let (files, top) = listener.finish()?;
    let runs = nodes.to_read(|runs| Ok(vec![files.under(&top.digest, &top.media_type, runs)?])).await?;
    let mut content = files.under(&top.digest, &top.media_type, &runs)?;
    // Of an index that lacks some platform's content, as after a pull, Docker pushes one manifest alone.
    if let (ForTheNodes::Image(read), ImageStore::Containerd) = (&mut content, host.image_store)
        && read.digest != image.listed_id
    {
        let is_proved =
            lists(&with_manifests(host, &host.spelling_of(&image.name)).await?, &image.listed_id, &read.digest);
        ensure!(is_proved, "Docker pushed the manifest {}, and does not list it under that image", read.digest);
        read.digest.clone_from(&image.listed_id);
    }
    if let (ForTheNodes::Image(read), RuntimeKind::Podman) = (&content, host.kind) {
        let layers = read.layers.clone();
        tokio::task::spawn_blocking(move || layers.iter().try_for_each(remember_plain_size)).await??;
    }
    Ok(content)
}

/// Runs its command when a load that is stopped drops the push.
struct IfStopped(Option<Command>);

impl Drop for IfStopped {
    fn drop(&mut self) {
        self.0.iter().for_each(|command| drop(command.to_process().output()));
    }
}

/// Docker lists an index's manifests from version 27.2 on.
async fn with_manifests(docker: &Runtime, name: &str) -> Result<Vec<ImageSummary>> {
    // A listing of every image takes seconds, and the filter takes no digest.
    let repository = name.split('@').next().unwrap_or(name).to_owned();
    let filters = Some([("reference".to_owned(), vec![repository])].into());
    let options = ListImagesOptions { manifests: true, filters, ..ListImagesOptions::default() };
    api::runtime(docker)?.list_images(Some(options)).await.context("Docker does not list its images' manifests")
}

fn lists(images: &[ImageSummary], index: &str, manifest: &str) -> bool {
    let listed = images.iter().filter(|image| image.id == index);
    listed.flat_map(|image| image.manifests.iter().flatten()).any(|own| own.id == manifest)
}

/// podman asks for a layer as it stores it, and sends it compressed.
fn remember_plain_size(layer: &Layer) -> Result<()> {
    let Some(blob) = layer.blob.clone().filter(|_| !sizes::of_layer(&layer.diff_id).contains_key(&layer.diff_id))
    else {
        return Ok(());
    };
    let size = plain_size(blob).context("a pushed layer is damaged")?;
    sizes::remember(&layer.diff_id, &layer.diff_id, size);
    Ok(())
}

/// Docker pushes only under a name, which a load that is killed cannot remove. Its port is closed by now.
async fn names_of_killed_loads(docker: &Runtime) -> Vec<String> {
    let filter = format!("reference=127.0.0.1:*/{REPOSITORY}*");
    let list = docker.cli().args(["images", "--filter", &filter, "--format", "{{.Repository}}:{{.Tag}}"]);
    let mut left = Vec::new();
    for name in list.output().await.unwrap_or_default().lines() {
        if TcpStream::connect(name.split('/').next().unwrap_or_default()).await.is_err() {
            left.push(name.to_owned());
        }
    }
    left
}

#[cfg(test)]
mod tests {
    use bollard::models::ImageManifestSummary;

    use super::*;

    #[test]
    fn a_manifest_belongs_only_to_the_index_that_lists_it() {
        let image = |id: &str, manifest: Option<&str>| ImageSummary {
            id: id.to_owned(),
            manifests: manifest.map(|id| vec![ImageManifestSummary { id: id.to_owned(), ..Default::default() }]),
            ..ImageSummary::default()
        };
        let images = [image("listed", Some("own")), image("rebuilt", Some("other")), image("of-an-old-docker", None)];
        let asked = [("listed", "own"), ("listed", "other"), ("of-an-old-docker", "own")];
        assert_eq!(asked.map(|(index, manifest)| lists(&images, index, manifest)), [true, false, false]);
    }
}
