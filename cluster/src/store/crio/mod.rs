//! CRI-O. It is read through the CRI alone. It has no client that writes to its store, so `skopeo` does that.

mod intake;

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use loadproof_model::{reference::is_image_id, witness::store::Store};

use super::{
    Folders, NodeStore, Route, StoredCopy,
    cri::{self, crictl},
    intake::Intake,
};
use crate::{command::Command, node::Node};

/// Where CRI-O listens.
pub(crate) const SOCKET: &str = "unix:///var/run/crio/crio.sock";

const STORAGE: &str = "/var/lib/containers/storage";

/// CRI-O on a node with systemd.
pub(crate) struct Crio;

#[async_trait]
impl NodeStore for Crio {
    fn daemon(&self) -> &'static str {
        "crio"
    }

    async fn observe(&self, node: &Node, focus: &[String]) -> Result<Store> {
        let mut store = list(node, Some(focus)).await?;
        for (name, details) in store.details.iter_mut().filter(|(name, _)| !is_image_id(name)) {
            match cri::config(node, name).await {
                Ok(config) => {
                    let platform = config["os"].as_str().zip(config["architecture"].as_str());
                    details.platforms.extend(platform.map(|(os, architecture)| format!("{os}/{architecture}")));
                }
                Err(error) => details.lacks = Some(format!("CRI-O cannot describe it: {error:#}")),
            }
        }
        Ok(store)
    }

    async fn targets(&self, node: &Node) -> Result<BTreeMap<String, String>> {
        Ok(list(node, None).await?.details.into_iter().map(|(name, details)| (name, details.target)).collect())
    }

    async fn intake(&self, node: &Node) -> Result<Box<dyn Intake>> {
        Ok(Box::new(intake::CrioIntake { node: node.clone(), unnamed: Default::default() }))
    }

    /// Its log has the ID of a removal, and no name.
    fn removed_id<'a>(&self, _log: &'a str, _name: &str) -> Option<&'a str> {
        None
    }

    fn list_names(&self) -> Command {
        let spelt = r#"s/^ID: (sha256:)?/sha256:/p; s/^Repo(Tags|Digests): //p"#;
        let list = crictl().args(["images", "--verbose"]);
        Command::of(["sh", "-ec", &format!(r#"all=$({list}); echo "$all" | sed -En "$1""#), "-", spelt])
    }

    fn import(&self) -> Command {
        Command::of(["sh", "-ec", &one_line(include_str!("import.sh"))])
    }

    fn importer(&self) -> &'static str {
        "skopeo"
    }

    fn import_foreign(&self) -> Command {
        self.import()
    }

    /// It has one namespace, keeps every layer, and does not record where an image came from.
    async fn copies(&self, node: &Node, names: &[String]) -> Result<Vec<StoredCopy>> {
        let of = |name: String| {
            let export =
                (!name.contains('@')).then(|| copy(&stored(&name), &format!("docker-archive:/dev/stdout:{name}")));
            StoredCopy { name, export, ..StoredCopy::default() }
        };
        Ok(list(node, Some(names)).await?.details.into_keys().map(of).collect())
    }

    fn ask_the_registry(&self, _settings: &str, name: &str) -> Command {
        Command::of(["skopeo", "inspect", "--raw", &format!("docker://{name}")])
    }

    fn tag(&self, image: &str, name: &str) -> Command {
        self.retag(image, name)
    }

    fn retag(&self, image: &str, name: &str) -> Command {
        copy(&stored(image), &stored(name))
    }

    fn untag(&self, name: &str) -> Command {
        crictl().args(["rmi", name])
    }

    fn pin(&self, name: &str) -> Command {
        configure("/etc/crio/crio.conf.d/99-loadproof-pin.conf", &format!("[crio.image]\npinned_images = [{name:?}]"))
    }

    /// A pin is a line of its configuration, which would replace the list that the node came with.
    fn honours_pins(&self, _version: &str) -> bool {
        false
    }

    fn push(&self, name: &str, _scratch_name: &str) -> Vec<Command> {
        vec![Command::of(["sh", "-ec", &one_line(include_str!("push.sh")), "-", name])]
    }

    fn route_pulls(&self, _settings: &str, registry: &str, route: Route) -> Command {
        let own = format!("[[registry]]\nlocation = {registry:?}");
        let rule = match route {
            Route::Direct => String::new(),
            Route::Mirror(address) => format!("{own}\n[[registry.mirror]]\nlocation = {address:?}\ninsecure = true"),
            Route::PlainHttp => format!("{own}\ninsecure = true"),
            Route::Refused => format!("{own}\nblocked = true"),
        };
        configure(&format!("/etc/containers/registries.conf.d/loadproof-{registry}.conf"), &rule)
    }

    fn trust(&self, _settings: &str, registry: &str) -> Command {
        super::write_authority("/etc/containers/certs.d", registry)
    }

    async fn folders(&self, _node: &Node) -> Result<Folders> {
        Ok(Folders { unpacked_layers: format!("{STORAGE}/overlay/*/diff"), ingest: format!("{STORAGE}/tmp") })
    }

    async fn delete_top_layer(&self, node: &Node, _target: &str, _id: &str) -> Result<Vec<Command>> {
        Err(anyhow!("{} runs CRI-O, which keeps a layer for as long as an image has it", node.name))
    }
}

/// With no `focus`, every name has details.
async fn list(node: &Node, focus: Option<&[String]>) -> Result<Store> {
    let mut store = Store::of_cri_list(cri::images(node).await?);
    store.details.retain(|name, _| focus.is_none_or(|focus| focus.contains(name)));
    Ok(store)
}

fn stored(image: &str) -> String {
    format!("containers-storage:{}", image.strip_prefix("sha256:").map_or(image.to_owned(), |id| format!("@{id}")))
}

fn copy(from: &str, to: &str) -> Command {
    Command::of(["skopeo", "copy", "-q", from, to])
}

/// In turns, so that the reload that ends the wait is one that began after the file was written.
fn configure(file: &str, text: &str) -> Command {
    let script = one_line(include_str!("configure.sh"));
    Command::of(["flock", "/run/loadproof-crio.lock", "sh", "-ec", &script, "-", file, text])
}

/// A script without its comments, as it is printed in fixes and reproducers.
fn one_line(script: &str) -> String {
    Vec::from_iter(script.lines().filter(|line| !line.starts_with('#'))).join("; ")
}
