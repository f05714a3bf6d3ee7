//! The images of the host's runtimes: finding them by name, and reading no more of them than the nodes lack.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use loadproof_cluster::{
    archive::{
        Platform,
        contents::{ArchiveFiles, ForTheNodes, Image, Runs, names_for, no_build},
    },
    runtime::{
        Runtime,
        images::{self, Described},
    },
    setting,
};
use loadproof_model::{
    Error::BadInput,
    cell::{Client, ImageStore, RuntimeKind},
    reference::Reference,
};

use super::{Processors, emulation_warning, index, push, sizes, sizes::Sizes};
use crate::outcome::ReadBy;

/// Below this, `save` is done before a push has begun.
const SMALLEST_PUSHED: u64 = 32 << 20;

/// Set, it has every image read as from an engine in a virtual machine.
const NO_PUSH: &str = "LOADPROOF_NO_PUSH";

const LOOKUPS_AT_ONCE: usize = 8;

/// An image of the host that has not been read.
#[derive(Clone, Debug)]
pub(crate) struct HostImage {
    pub listed: images::HostImage,
    /// As the runtime knows it.
    pub name: String,
    /// Those that it is to have on a node.
    pub names: BTreeSet<String>,
    pub diff_ids: Vec<String>,
    size: u64,
    /// Of an index, that of the build which the runtime would run.
    platform: Option<Platform>,
}

/// For each name, the image that the first runtime which has one means by it.
pub(crate) async fn find_each(hosts: &[Runtime], typed: &[&String]) -> Result<Vec<Option<HostImage>>> {
    let finding: Vec<_> = typed.iter().map(|name| find(hosts, name)).collect();
    stream::iter(finding).buffered(LOOKUPS_AT_ONCE).try_collect().await
}

async fn find(hosts: &[Runtime], typed: &str) -> Result<Option<HostImage>> {
    let reference: Reference = typed.parse().map_err(|malformed| BadInput(format!("{malformed}")))?;
    for host in hosts {
        if let Some(Described { image, diff_ids, size, platform }) = host.look_up(typed).await? {
            let (name, names) = (host.spelling_of(&image.name), names_on_a_node(&reference, &image.name));
            return Ok(Some(HostImage { listed: image, name, names, diff_ids, size, platform }));
        }
    }
    Ok(None)
}

/// A pod may write the name as it was typed, or as the runtime has it.
fn names_on_a_node(typed: &Reference, on_host: &Reference) -> BTreeSet<String> {
    names_for(typed).chain([on_host.lookup_name()]).collect()
}

/// Reads each image once, and says how. No blob is kept of a layer whose diff ID is in `unneeded`.
pub(crate) async fn read(
    images: &[&HostImage],
    unneeded: &HashSet<String>,
    nodes: &Processors,
    names: &mut Vec<push::TemporaryName>,
    warnings: &mut Vec<String>,
) -> Result<Vec<(Image, ReadBy)>> {
    let known = HashMap::from_iter(unneeded.iter().map(|diff_id| (diff_id, sizes::of_layer(diff_id))));
    let blobs: HashMap<String, u64> = known.values().flat_map(Sizes::clone).collect();
    let (mut read, mut to_save) = (Vec::new(), Vec::new());
    for &image in images {
        if image.is_worth_a_push(&known) && image.can_be_pushed() {
            let pushed = push::read(&image.listed, blobs.clone(), nodes, names).await;
            match pushed.and_then(|content| image.take(vec![content], &nodes.own)) {
                Ok(pushed) => {
                    read.push((pushed, ReadBy::Push));
                    continue;
                }
                Err(why) => warnings.push(format!("all of {} was read, as a push did not work: {why:#}", image.name)),
            }
        }
        to_save.push(image);
    }
    let mut unneeded: HashSet<String> = unneeded.iter().chain(blobs.keys()).cloned().collect();
    for image in to_save.iter().filter(|image| image.needs_a_pull_before_a_push()) {
        unneeded.retain(|layer| !image.diff_ids.contains(layer));
    }
    for image in to_save.extract_if(.., |image| image.may_be_a_foreign_index(&nodes.own)).collect::<Vec<_>>() {
        read.push((save_foreign(image, unneeded.clone(), nodes).await?, ReadBy::Save));
    }
    to_save.sort_by_key(|image| image.listed.host.kind);
    for of_one_host in to_save.chunk_by(|a, b| a.listed.host.kind == b.listed.host.kind) {
        let files = save(of_one_host, unneeded.clone()).await?;
        let unreadable = |image: &HostImage| format!("cannot read {}", image.name);
        let runs = nodes.to_read(|runs| files.all(runs)).await.with_context(|| unreadable(of_one_host[0]))?;
        for image in of_one_host {
            read.push((image.take(files.all(&runs).with_context(|| unreadable(image))?, &nodes.own)?, ReadBy::Save));
        }
    }
    if images.iter().any(|image| image.size >= SMALLEST_PUSHED) {
        for layer in read.iter().flat_map(|(image, _)| &image.layers) {
            sizes::remember(&layer.diff_id, &layer.digest, layer.size);
        }
    }
    warnings.extend(read.iter().filter_map(|(image, _)| emulation_warning(image)));
    Ok(read)
}

async fn save_foreign(image: &HostImage, unneeded: HashSet<String>, nodes: &Processors) -> Result<Image> {
    let files = image.listed.host.save_one(&image.name, move |pipe| ArchiveFiles::of_stream(pipe, &unneeded)).await?;
    let runs = nodes.to_read(|runs| files.all(runs)).await.with_context(|| format!("cannot read {}", image.name))?;
    let adopting = files.all(&runs)?.into_iter().map(|content| index::adopt(&image.listed, content));
    image.take(try_join_all(adopting).await?, &nodes.own)
}

async fn save(images: &[&HostImage], unneeded: HashSet<String>) -> Result<ArchiveFiles> {
    let (host, names) = (&images[0].listed.host, images.iter().map(|image| image.name.as_str()));
    let arguments = Vec::from_iter(host.facts().several_images_flag.into_iter().chain(names));
    host.save(&arguments, move |pipe| ArchiveFiles::of_stream(pipe, &unneeded)).await
}

impl HostImage {
    fn may_be_a_foreign_index(&self, own: &Platform) -> bool {
        let is_foreign = |platform: &Platform| !Runs::only(own).is_native(platform);
        self.listed.host.image_store == ImageStore::Containerd && self.platform.as_ref().is_some_and(is_foreign)
    }

    /// A push compresses each layer that the store holds plain, so it pays only if it can leave enough out.
    fn is_worth_a_push(&self, unneeded: &HashMap<&String, Sizes>) -> bool {
        let mut spared = self.diff_ids.iter().filter_map(|id| Some((id, unneeded.get(id)?)));
        match (self.listed.host.kind, self.listed.host.image_store) {
            (RuntimeKind::Podman, _) => spared.any(|(id, blobs)| blobs.contains_key(id)),
            (RuntimeKind::Docker, ImageStore::Containerd) => true,
            // It compresses on one core.
            (RuntimeKind::Docker, ImageStore::Classic) => {
                spared.filter_map(|(_, blobs)| blobs.values().max()).sum::<u64>() >= self.size / 2
            }
        }
    }

    /// Only an engine that has our loopback reaches the listener.
    fn can_be_pushed(&self) -> bool {
        let host = &self.listed.host;
        if self.size < SMALLEST_PUSHED || !host.shares_our_kernel() || setting(NO_PUSH).is_some() {
            return false;
        }
        match host.kind {
            RuntimeKind::Podman => host.client() == Client::Local,
            RuntimeKind::Docker => !host.rootless && !host.is_desktop,
        }
    }

    fn needs_a_pull_before_a_push(&self) -> bool {
        let host = &self.listed.host;
        host.facts().digests_come_from_registries && host.image_store == ImageStore::Classic && self.can_be_pushed()
    }

    /// After it was saved as `read`, makes the push of its next build fast. If that fails, that push is only slower.
    pub(crate) async fn prepare_the_next_push(&self, read: &Image) {
        if self.needs_a_pull_before_a_push() {
            let _ = push::prepare_the_next(&self.listed.host, read).await;
        }
    }

    /// Finds itself by its ID, so that no other image can get its names.
    fn take(&self, contents: Vec<ForTheNodes>, platform: &Platform) -> Result<Image> {
        let mut foreign = None;
        for content in contents {
            match content {
                ForTheNodes::Image(image) if [&image.id, &image.digest].contains(&&self.listed.listed_id) => {
                    return Ok(Image { names: self.names.clone(), ..*image });
                }
                ForTheNodes::Foreign(has) => foreign = Some(has),
                _ => {}
            }
        }
        if let Some(has) = foreign {
            bail!(BadInput(no_build(&self.name, &has, platform)));
        }
        bail!("{} gave other content for {} than it lists; was it being rebuilt?", self.listed.host.kind, self.name)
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
        let [reference, on_host]: [Reference; 2] = [typed, on_host].map(|name| whole(name).parse().unwrap());
        let host = Runtime::of_client(RuntimeKind::Podman, "unused");
        let found = host.name_meant(&whole(typed), [&on_host].into_iter());
        let given = Vec::from_iter(found.into_iter().flat_map(|name| names_on_a_node(&reference, name)));
        assert_eq!(given.join(" "), whole(names));
    }
}
