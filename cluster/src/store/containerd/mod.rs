//! containerd. We call its API, and print `ctr`'s commands.

mod client;
mod copies;
mod documents;
mod intake;
mod labels;
mod read;
mod unpack;

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use async_trait::async_trait;
use loadproof_model::{known_faults::release_of, witness::store::Store};
use semver::Version;

use self::{client::Client, documents::Documents};
use super::{Folders, NodeStore, Route, StoredCopy, cri, intake::Intake};
use crate::{command::Command, node::Node};

/// That of the kubelet's images.
const NAMESPACE: &str = "k8s.io";

const PIN_LABEL: &str = "io.cri-containerd.pinned";

/// A pull puts this label, with the registry's host after it, on all that it fetches.
const SOURCE_LABEL: &str = "containerd.io/distribution.source.";

/// Writes `$2` as `$1/hosts.toml` in one step, as another check may be pulling by it.
const WRITE_HOSTS: &str = r#"mkdir -p "$1" && echo "$2" >"$1/$$" && mv "$1/$$" "$1/hosts.toml""#;

/// containerd 1.7 and 2.
pub struct Containerd;

/// Keeps the kubelet from collecting an image.
pub fn pin(name: &str) -> Command {
    images(["label", name, &format!("{PIN_LABEL}=pinned")])
}

#[async_trait]
impl NodeStore for Containerd {
    fn daemon(&self) -> &'static str {
        "containerd"
    }

    async fn observe(&self, node: &Node, focus: &[String]) -> Result<Store> {
        Ok(read::observe(node, focus).await?)
    }

    async fn targets(&self, node: &Node) -> Result<BTreeMap<String, String>> {
        Client::of(node).await?.targets().await
    }

    async fn intake(&self, node: &Node) -> Result<Box<dyn Intake>> {
        Ok(Box::new(intake::ContainerdIntake::open(node).await?))
    }

    fn removed_id<'a>(&self, log: &'a str, name: &str) -> Option<&'a str> {
        let (before, _) = log.rsplit_once(&format!(r#"ImageDelete event name:\"{name}\""#))?;
        let (_, removal) = before.rsplit_once(r#"RemoveImage \""#)?;
        removal.split('\\').next()
    }

    fn list_names(&self) -> Command {
        images(["ls", "-q"])
    }

    fn import(&self) -> Command {
        images(["import", "-"])
    }

    fn importer(&self) -> &'static str {
        "ctr"
    }

    fn import_foreign(&self) -> Command {
        images(["import", "--all-platforms", "--no-unpack", "-"])
    }

    async fn copies(&self, node: &Node, names: &[String]) -> Result<Vec<StoredCopy>> {
        Ok(copies::of(node, names).await?)
    }

    fn ask_the_registry(&self, settings: &str, name: &str) -> Command {
        ctr().args(["content", "fetch-object", "--hosts-dir", settings, name])
    }

    fn tag(&self, image: &str, name: &str) -> Command {
        images(["tag", image, name])
    }

    fn retag(&self, image: &str, name: &str) -> Command {
        images(["tag", "--force", image, name])
    }

    fn untag(&self, name: &str) -> Command {
        images(["rm", name])
    }

    fn honours_pins(&self, version: &str) -> bool {
        release_of(version.trim_start_matches("containerd://")).is_none_or(|release| {
            release >= Version::new(1, 7, 3) || (Version::new(1, 6, 22)..Version::new(1, 7, 0)).contains(&release)
        })
    }

    fn push(&self, name: &str, scratch_name: &str) -> Vec<Command> {
        // A namespace that the kubelet does not see. It shares blobs with the kubelet's, hence `--sync`.
        let images = || Command::of(["ctr", "-n", scratch_name, "images"]);
        vec![
            images().args(["import", "--all-platforms", "--no-unpack", "-"]),
            images().args(["push", "--plain-http", name]),
            images().args(["rm", "--sync", name]),
        ]
    }

    fn route_pulls(&self, settings: &str, registry: &str, route: Route) -> Option<Command> {
        let hosts = match route {
            Route::Direct => return Some(Command::of(["rm", &format!("{settings}/{registry}/hosts.toml")])),
            Route::Mirror(address) => format!("[host.\"http://{address}\"]\ncapabilities = [\"pull\", \"resolve\"]"),
            Route::PlainHttp => format!("server = \"http://{registry}\""),
            Route::Refused => "server = \"http://127.0.0.1:9\"".to_owned(),
        };
        Some(Command::of(["sh", "-c", WRITE_HOSTS, "-", &format!("{settings}/{registry}"), &hosts]))
    }

    async fn folders(&self, node: &Node) -> Result<Folders> {
        let snapshotter = cri::image_folder(node).await?;
        let root = snapshotter.rsplit_once('/').map_or("", |(root, _)| root);
        let ingest = format!("{root}/io.containerd.content.v1.content/ingest");
        Ok(Folders { unpacked_layers: format!("{snapshotter}/snapshots/*/fs"), ingest })
    }

    async fn delete_top_layer(&self, node: &Node, target: &str, id: &str) -> Result<Vec<Command>> {
        let documents = Documents::read(&Client::of(node).await?, [target.to_owned()].into()).await?;
        let build = documents.builds(target).into_iter().find(|build| build.id() == Some(id));
        let (blob, snapshot) = build.and_then(|build| build.layers().last()).context("the node has no such layer")?;
        Ok(vec![
            ctr().args(["content", "rm", blob]),
            ctr().args(["snapshots", "--snapshotter", &client::snapshotter(node).await?, "rm", &snapshot]),
        ])
    }
}

/// Stores an archive's image, pinned and not unpacked, in a containerd on the host that is to become a node's.
pub fn preload(programs: &Path, socket: &Path, archive: &Path, name: &str) -> [Command; 2] {
    let images = Command::new(programs.join("ctr")).arg("--address").arg(socket).args(["-n", NAMESPACE, "images"]);
    [
        images.clone().args(["import", "--no-unpack", "--snapshotter", "native"]).arg(archive),
        images.args(["label", name, &format!("{PIN_LABEL}=pinned")]),
    ]
}

/// `ctr` in the namespace of the kubelet's images.
fn ctr() -> Command {
    Command::of(["ctr", "-n", NAMESPACE])
}

fn images<const N: usize>(words: [&str; N]) -> Command {
    ctr().arg("images").args(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_links_a_name_to_the_id_that_was_removed() {
        let log = r#"msg="RemoveImage \"sha256:aa\""
msg="ImageDelete event name:\"example.test/app:v1\""
msg="RemoveImage \"sha256:aa\" returns successfully"
msg="RemoveImage \"sha256:bb\""
msg="ImageDelete event name:\"example.test/app:v10\"""#;
        assert_eq!(Containerd.removed_id(log, "example.test/app:v1"), Some("sha256:aa"));
        assert_eq!(Containerd.removed_id(log, "example.test/app:v2"), None);
    }

    #[test]
    fn pins_came_to_each_branch_in_a_patch_release() {
        let versions = ["1.6.21", "1.6.22", "1.7.2", "1.7.3-k3s1", "2.3.4+unknown"];
        let honoured = versions.map(|version| Containerd.honours_pins(&format!("containerd://{version}")));
        assert_eq!(honoured, [false, true, false, true, true]);
    }
}
