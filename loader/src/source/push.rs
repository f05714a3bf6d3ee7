//! Reads an image by a push, which unlike `save` leaves out the layers that the other end has.

use std::collections::HashMap;

use anyhow::{Context, Result};
use loadproof_cluster::{
    archive::contents::{Held, Layer, plain_size},
    command::Command,
    runtime::{Runtime, images::SAVE_LIMIT},
};
use loadproof_model::cell::RuntimeKind;
use tokio::net::TcpStream;

use super::{
    Processors,
    host::HostImage,
    index,
    listener::{Listener, REPOSITORY},
    sizes,
};

/// `unneeded` has the size of each blob that every node can do without.
pub(super) async fn read(image: &HostImage, unneeded: HashMap<String, u64>, nodes: &Processors) -> Result<Held> {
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
    let (kept, top) = listener.finish()?;
    let runs = nodes.to_read(|runs| Ok(vec![kept.under(&top.digest, &top.media_type, runs)?])).await?;
    let content = index::adopt(image, kept.under(&top.digest, &top.media_type, &runs)?).await?;
    if let (Held::Image(read), RuntimeKind::Podman) = (&content, host.kind) {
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
