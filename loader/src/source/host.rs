//! The images of the host's runtimes: finding them by name, and reading no more of them than the nodes lack.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use loadproof_cluster::{
    archive::{
        Platform,
        contents::{Held, Image, Kept, Runs, names_for, no_build},
    },
    runtime::{Runtime, host::Host, images::SAVE_LIMIT},
};
use loadproof_model::{
    cell::{Client, ImageStore, RuntimeKind},
    exit::BadInput,
    judge::lookup_name,
    reference::Reference,
};
use serde::Deserialize;

use super::{Processors, emulation_warning, index, push, sizes};

/// Below this, `save` is done before a push has begun.
const SMALLEST_PUSHED: u64 = 32 << 20;

/// An image of the host that has not been read.
#[derive(Clone, Debug)]
pub(crate) struct HostImage {
    pub host: Runtime,
    /// As the runtime knows it.
    pub name: String,
    /// Those that it is to have on a node.
    pub names: BTreeSet<String>,
    /// The digest of its config or, in Docker's containerd image store, of its manifest or index.
    pub listed_id: String,
    pub diff_ids: Vec<String>,
    size: u64,
    /// Of an index, that of the build which the runtime would run.
    platform: Option<Platform>,
}

/// The part of `image inspect` that Docker and podman have in common.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Inspected {
    id: String,
    repo_tags: Option<Vec<String>>,
    repo_digests: Option<Vec<String>>,
    #[serde(default)]
    size: u64,
    os: Option<String>,
    architecture: Option<String>,
    variant: Option<String>,
    #[serde(rename = "RootFS")]
    root: Root,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Root {
    layers: Option<Vec<String>>,
}

/// The image that the first runtime which has one means by `typed`.
pub(crate) async fn find(hosts: &[Runtime], typed: &str) -> Result<Option<HostImage>> {
    let reference: Reference = typed.parse().map_err(|malformed| BadInput(format!("{malformed}")))?;
    for host in hosts {
        let asked = if reference.digest.is_some() { without_tag(typed, &reference) } else { typed.to_owned() };
        let record = host.cli().args(["image", "inspect", &asked]).run().await?;
        let complaint = record.stderr.to_lowercase();
        if !record.succeeded() && ["no such image", "image not known"].iter().any(|words| complaint.contains(words)) {
            continue;
        }
        let [inspected]: [Inspected; 1] = serde_json::from_str(&record.into_stdout()?)
            .with_context(|| format!("cannot read what {} says of {typed}", host.kind))?;
        if let Some(image) = HostImage::new(host, inspected, &asked, &reference) {
            return Ok(Some(image));
        }
    }
    Ok(None)
}

/// Reads each image once, and says how. No blob is kept of a layer whose diff ID is in `unneeded`.
pub(crate) async fn read(
    images: &[&HostImage],
    unneeded: &HashSet<String>,
    nodes: &Processors,
    warnings: &mut Vec<String>,
) -> Result<Vec<(Image, &'static str)>> {
    let blobs: HashMap<String, u64> = unneeded.iter().flat_map(|diff_id| sizes::of_layer(diff_id)).collect();
    let (mut read, mut to_save) = (Vec::new(), Vec::new());
    for &image in images {
        if image.is_worth_a_push(&blobs).await {
            let pushed =
                push::read(image, blobs.clone(), nodes).await.and_then(|content| image.take(vec![content], &nodes.own));
            match pushed {
                Ok(pushed) => {
                    read.push((pushed, "push"));
                    continue;
                }
                Err(error) => {
                    warnings.push(format!("all of {} was read, as a push did not work: {error:#}", image.name))
                }
            }
        }
        to_save.push(image);
    }
    let unneeded: HashSet<String> = unneeded.iter().chain(blobs.keys()).cloned().collect();
    for image in to_save.extract_if(.., |image| image.may_be_a_foreign_index(&nodes.own)).collect::<Vec<_>>() {
        read.push((save_foreign(image, &unneeded, nodes).await?, "save"));
    }
    to_save.sort_by_key(|image| image.host.kind);
    for of_one_host in to_save.chunk_by(|a, b| a.host.kind == b.host.kind) {
        let kept = save(of_one_host, None, unneeded.clone()).await?;
        let unreadable = |image: &HostImage| format!("cannot read {}", image.name);
        let runs = nodes.to_read(|runs| kept.all(runs)).await.with_context(|| unreadable(of_one_host[0]))?;
        for image in of_one_host {
            read.push((image.take(kept.all(&runs).with_context(|| unreadable(image))?, &nodes.own)?, "save"));
        }
    }
    for layer in read
        .iter()
        .flat_map(|(image, _)| &image.layers)
        .filter(|_| images.iter().any(|image| image.size >= SMALLEST_PUSHED))
    {
        sizes::remember(&layer.diff_id, &layer.digest, layer.size);
    }
    warnings.extend(read.iter().filter_map(|(image, _)| emulation_warning(image)));
    Ok(read)
}

/// Docker saves an index that lacks its own platform, as after `pull --platform`, only if it is told another.
async fn save_foreign(image: &HostImage, unneeded: &HashSet<String>, nodes: &Processors) -> Result<Image> {
    let kept = match save(&[image], None, unneeded.clone()).await {
        Ok(kept) => kept,
        Err(refusal) => save(&[image], image.platform.as_ref(), unneeded.clone()).await.map_err(|_| refusal)?,
    };
    let runs = nodes.to_read(|runs| kept.all(runs)).await.with_context(|| format!("cannot read {}", image.name))?;
    let adopting = kept.all(&runs)?.into_iter().map(|content| index::adopt(image, content));
    image.take(try_join_all(adopting).await?, &nodes.own)
}

async fn save(images: &[&HostImage], platform: Option<&Platform>, unneeded: HashSet<String>) -> Result<Kept> {
    let host = &images[0].host;
    // Without it, podman takes the other names for tags of the first image.
    let several = (host.kind == RuntimeKind::Podman).then_some("--multi-image-archive");
    let flags = several.map(str::to_owned).into_iter().chain(platform.map(|platform| format!("--platform={platform}")));
    let save = host.cli().arg("save").args(flags).args(images.iter().map(|image| &image.name)).deadline(SAVE_LIMIT);
    let read = save.clone().stream(move |pipe| Kept::of_stream(pipe, &unneeded)).await?;
    read.with_context(|| format!("cannot read what `{save}` wrote"))
}

fn without_tag(typed: &str, reference: &Reference) -> String {
    reference.tag.as_ref().map_or_else(|| typed.to_owned(), |tag| typed.replacen(&format!(":{tag}@"), "@", 1))
}

impl HostImage {
    /// `None` if the runtime took the name for the start of an ID.
    fn new(host: &Runtime, inspected: Inspected, asked: &str, reference: &Reference) -> Option<Self> {
        let Inspected { id, repo_tags, repo_digests, size, os, architecture, variant, root } = inspected;
        let platform =
            Vec::from_iter([os, architecture, variant].into_iter().flatten().filter(|part| !part.is_empty()));
        let own: Vec<String> = repo_tags.into_iter().chain(repo_digests).flatten().collect();
        // podman finds a short name under `localhost/`, or under any other registry. A pod may write either.
        let ending =
            format!("/{asked}{}", if reference.tag.is_none() && reference.digest.is_none() { ":latest" } else { "" });
        let exact = own.iter().find(|name| lookup_name(name) == reference.lookup_name());
        let name = exact.or_else(|| own.iter().find(|name| name.ends_with(&ending)))?;
        Some(Self {
            host: host.clone(),
            names: names_for(reference).chain([lookup_name(name)]).collect(),
            name: name.clone(),
            listed_id: format!("sha256:{}", id.trim_start_matches("sha256:")),
            diff_ids: root.layers.unwrap_or_default(),
            size,
            platform: platform.join("/").parse().ok(),
        })
    }

    fn may_be_a_foreign_index(&self, own: &Platform) -> bool {
        let is_foreign = |platform: &Platform| !Runs::only(own).is_native(platform);
        self.host.image_store == ImageStore::Containerd && self.platform.as_ref().is_some_and(is_foreign)
    }

    async fn is_worth_a_push(&self, unneeded: &HashMap<String, u64>) -> bool {
        let host = &self.host;
        if self.size < SMALLEST_PUSHED || !host.shares_our_kernel() {
            return false;
        }
        match host.kind {
            // A push compresses what it sends, so it pays only if it can leave something out.
            RuntimeKind::Podman => {
                host.client() == Client::Local && self.diff_ids.iter().any(|id| unneeded.contains_key(id))
            }
            // Docker asks only for blobs that it has pushed before. These engines have another loopback than ours.
            RuntimeKind::Docker => {
                !host.rootless && Host::of(host).await.is_ok_and(|machine| !machine.is_docker_desktop())
            }
        }
    }

    /// Finds itself by its ID, so that no other image can get its names.
    fn take(&self, contents: Vec<Held>, platform: &Platform) -> Result<Image> {
        let mut foreign = None;
        for content in contents {
            match content {
                Held::Image(image) if [&image.id, &image.digest].contains(&&self.listed_id) => {
                    return Ok(Image { names: self.names.clone(), ..*image });
                }
                Held::Foreign(has) => foreign = Some(has),
                _ => {}
            }
        }
        match foreign {
            Some(has) => bail!(BadInput(no_build(&self.name, &has, platform))),
            None => {
                bail!("{} gave other content for {} than it lists; was it being rebuilt?", self.host.kind, self.name)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::docker("app:v1", "app:v1", "docker.io/library/app:v1")]
    #[case::no_tag("app", "app:latest", "docker.io/library/app:latest")]
    #[case::built_by_podman("app", "localhost/app:latest", "docker.io/library/app:latest localhost/app:latest")]
    #[case::written_in_full("localhost/app:v1", "localhost/app:v1", "localhost/app:v1")]
    #[case::tag_and_digest("x.test/a:v1@D", "x.test/a@D", "x.test/a:v1 x.test/a@D")]
    #[case::the_start_of_an_id("cafe", "other:v1", "")]
    fn a_node_gets_each_name_that_a_pod_may_mean(#[case] typed: &str, #[case] on_host: &str, #[case] names: &str) {
        let whole = |text: &str| text.replace('D', &format!("sha256:{}", "a".repeat(64)));
        let (typed, reference) = (whole(typed), whole(typed).parse().unwrap());
        let inspected =
            serde_json::json!({"Id": "cafe", "RepoTags": [whole(on_host)], "RepoDigests": null, "RootFS": {}});
        let host = Runtime::of_client(RuntimeKind::Podman, "unused");
        let image = HostImage::new(
            &host,
            serde_json::from_value(inspected).unwrap(),
            &without_tag(&typed, &reference),
            &reference,
        );
        assert_eq!(Vec::from_iter(image.into_iter().flat_map(|image| image.names)).join(" "), whole(names));
    }
}
