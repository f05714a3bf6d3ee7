//! The store witness's closer look at content: a layer is present if its blob or its snapshot is.

use anyhow::{Context, Result};
use serde_json::Value;

use super::store::Store;
use crate::{fixture::digest, node::Node, reference::is_image_id, text::short_id};

/// The manifest under `target` whose config is `id`, if the node has it.
pub(crate) async fn manifest(node: &Node, target: &str, id: &str) -> Result<Option<Value>> {
    let mut unread = vec![target.to_owned()];
    while let Some(next) = unread.pop() {
        let Some(document) = content(node, &next).await? else { continue };
        if document["config"]["digest"] == id {
            return Ok(Some(document));
        }
        unread.extend(digests(&document["manifests"]).map(str::to_owned));
    }
    Ok(None)
}

/// `ctr images check` knows only the default snapshotter and only whole images. Looks at each layer of those it doubts.
pub(super) async fn confirm_what_is_lacking(node: &Node, store: &mut Store) -> Result<()> {
    let doubted: Vec<(String, String, String)> = store
        .details
        .iter()
        .filter(|(name, details)| details.lacks.is_some() && !is_image_id(name))
        .filter_map(|(name, details)| Some((name.clone(), details.target.clone(), store.resolve(name)?.id.clone())))
        .collect();
    if doubted.is_empty() {
        return Ok(());
    }
    let snapshots = Node::ctr().args(["snapshots", "--snapshotter", &snapshotter(node).await?, "ls"]);
    let [blobs, snapshots] = node.run_all([Node::ctr().args(["content", "ls", "-q"]), snapshots]).await?;
    let (blobs, snapshots) = (blobs.into_stdout()?, snapshots.into_stdout()?);

    for (name, target, id) in doubted {
        let (Some(manifest), Some(config)) = (manifest(node, &target, &id).await?, content(node, &id).await?) else {
            continue;
        };
        let diff_ids = config["rootfs"]["diff_ids"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let absent = digests(&manifest["layers"])
            .zip(chain_ids(diff_ids))
            .find(|(blob, chain_id)| !blobs.contains(blob) && !snapshots.contains(chain_id));
        let lacks = absent.map(|(blob, _)| format!("layer {} has neither its blob nor its snapshot", short_id(blob)));
        store.details.entry(name).or_default().lacks = lacks;
    }
    Ok(())
}

/// The names of the snapshots of these layers, from the base up.
pub(crate) fn chain_ids<'a>(diff_ids: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut chain: Vec<String> = Vec::new();
    for diff_id in diff_ids {
        chain.push(
            chain.last().map_or_else(|| diff_id.to_owned(), |below| digest(format!("{below} {diff_id}").as_bytes())),
        );
    }
    chain
}

/// The snapshotter that the CRI uses. Only its folder's name says so in every version of containerd.
pub(crate) async fn snapshotter(node: &Node) -> Result<String> {
    Ok(snapshotter_folder(node).await?.rsplit('.').next().unwrap_or_default().to_owned())
}

pub(crate) async fn snapshotter_folder(node: &Node) -> Result<String> {
    let info = node.output(Node::crictl().args(["imagefsinfo", "-o", "json"])).await?;
    let folder = info.split('"').find(|text| text.contains("/io.containerd.snapshotter.v1."));
    folder.map(str::to_owned).with_context(|| format!("cannot tell which snapshotter {} uses: {info}", node.name))
}

async fn content(node: &Node, digest: &str) -> Result<Option<Value>> {
    let record = node.run(Node::ctr().args(["content", "get", digest])).await?;
    if !record.succeeded() && record.stderr.contains("not found") {
        return Ok(None);
    }
    Ok(serde_json::from_str(&record.into_stdout()?).ok())
}

fn digests(descriptors: &Value) -> impl Iterator<Item = &str> {
    descriptors.as_array().into_iter().flatten().filter_map(|descriptor| descriptor["digest"].as_str())
}
