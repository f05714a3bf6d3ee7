//! A closer look at content: a layer is present if its blob or its snapshot is.
//!
//! Documents are read as plain JSON, since a node holds ones that `oci-spec` refuses.

use anyhow::{Context, Result};
use loadproof_model::{reference::is_image_id, text::short_id, witness::store::Store};
use serde_json::Value;

use super::ctr;
use crate::{
    command::Command,
    node::Node,
    store::{cri::crictl, intake::chain_ids},
};

/// The manifest under `target` whose config is `id`, if the node has it.
pub(super) async fn manifest(node: &Node, target: &str, id: &str) -> Result<Option<Value>> {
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
    let snapshots = ctr().args(["snapshots", "--snapshotter", &snapshotter(node).await?, "ls"]);
    let [blobs, snapshots] = node.look_at_all([ctr().args(["content", "ls", "-q"]), snapshots]).await?;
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

pub(super) async fn delete_top(node: &Node, target: &str, id: &str, diff_ids: &[String]) -> Result<Vec<Command>> {
    let manifest = manifest(node, target, id).await?.context("the node has no manifest")?;
    let (blob, snapshot) =
        digests(&manifest["layers"]).zip(chain_ids(diff_ids.iter().map(String::as_str))).last().context("no layer")?;
    Ok(vec![
        ctr().args(["content", "rm", blob]),
        ctr().args(["snapshots", "--snapshotter", &snapshotter(node).await?, "rm", &snapshot]),
    ])
}

pub(super) async fn snapshotter_folder(node: &Node) -> Result<String> {
    let info = node.look(crictl().args(["imagefsinfo", "-o", "json"])).await?.into_stdout()?;
    mount_point(&info).with_context(|| format!("could not check which snapshotter {} uses: {info}", node.name))
}

/// crictl lists several file systems since 1.29, and had one before.
pub(super) fn mount_point(info: &str) -> Option<String> {
    let status = serde_json::from_str::<Value>(info).ok()?["status"].take();
    let first = status.pointer("/imageFilesystems/0").unwrap_or(&status);
    first["fsId"]["mountpoint"].as_str().map(str::to_owned)
}

async fn snapshotter(node: &Node) -> Result<String> {
    Ok(snapshotter_in(&snapshotter_folder(node).await?))
}

/// The snapshotter that the CRI uses. Only its folder's name says so in every version of containerd.
pub(super) fn snapshotter_in(folder: &str) -> String {
    folder.rsplit('.').next().unwrap_or_default().to_owned()
}

async fn content(node: &Node, digest: &str) -> Result<Option<Value>> {
    let record = node.look(ctr().args(["content", "get", digest])).await?;
    if !record.succeeded() && record.stderr.contains("not found") {
        return Ok(None);
    }
    Ok(serde_json::from_str(&record.into_stdout()?).ok())
}

fn digests(descriptors: &Value) -> impl Iterator<Item = &str> {
    descriptors.as_array().into_iter().flatten().filter_map(|descriptor| descriptor["digest"].as_str())
}

#[cfg(test)]
mod tests {
    #[rstest::rstest]
    #[case(r#"{"status": {"imageFilesystems": [{"fsId": {"mountpoint": "/a \"b\""}}], "containerFilesystems": []}}"#)]
    #[case(r#"{"status": {"fsId": {"mountpoint": "/a \"b\""}}}"#)]
    fn every_crictl_tells_the_mount_point(#[case] info: &str) {
        assert_eq!(super::mount_point(info).as_deref(), Some(r#"/a "b""#));
    }
}
