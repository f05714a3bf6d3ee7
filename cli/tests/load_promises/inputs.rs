//! Images and workloads to load and to run.

use anyhow::Result;
use loadproof_cluster::{
    archive::write::{Compression, Content, Files},
    command::Command,
};
use loadproof_harness::fixture::{Image, random_layer};
use loadproof_model::cell::Architecture;
use serde_json::{Value, json};

use crate::own_cluster::{file, objects, run, runtime};

/// An archive whose layers each hold so many MiB, made from a seed, that do not compress. Gives it with the image's ID.
pub fn archive(name: &str, layers: &[(u64, u64)]) -> Result<(String, String)> {
    let layers = layers.iter().map(|&(seed, mebibytes)| random_layer(seed, mebibytes)).collect();
    let content = Content::new(Content::settings_for(&Architecture::HOST.to_string()), layers);
    let (id, path) = (content.config.digest().to_string(), file(content.config.digest().digest()));
    Files::docker([(name, &content)]).write(&path, Compression::None)?;
    Ok((path.display().to_string(), id))
}

/// Puts such an image on the host as a build would: the one that had the name goes, and its base stays.
pub async fn build(name: &str, layers: &[(u64, u64)]) -> Result<String> {
    let (path, id) = archive(name, layers)?;
    let before = run(&[&runtime(), "image", "inspect", "--format", "{{.Id}}", name]).await;
    run(&[&runtime(), "load", "-i", &path]).await?;
    if let Ok(before) = before {
        Command::of([&runtime(), "rmi", before.trim()]).run().await?;
    }
    Ok(id)
}

pub fn deployment(name: &str, image: &Image, node: &str) -> Value {
    // With an argument, a fixture stays running.
    let mut pod = objects::pod(name, &image.name, json!({"imagePullPolicy": "Never", "args": ["stay"]}));
    pod["spec"]["nodeName"] = node.into();
    objects::workload("Deployment", pod)
}

pub fn scaled_down(mut deployment: Value) -> Value {
    deployment["spec"]["replicas"] = 0.into();
    deployment
}
