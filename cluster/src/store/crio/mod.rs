//! CRI-O. It is read through the CRI alone. It has no client that writes to its store, so `skopeo` does that.

use anyhow::Result;
use async_trait::async_trait;

use super::{
    Folders, NodeStore, Route, StoredCopy,
    cri::crictl,
    intake::Intake,
    plain::{PlainIntake, PlainStore},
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

    async fn intake(&self, node: &Node) -> Result<Box<dyn Intake>> {
        Ok(Box::new(PlainIntake::new(&Self, node)))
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

    /// It has one namespace, keeps every layer, and does not record where an image came from.
    async fn copies(&self, node: &Node, names: &[String]) -> Result<Vec<StoredCopy>> {
        let of = |name: String| {
            let export =
                (!name.contains('@')).then(|| copy(&stored(&name), &format!("docker-archive:/dev/stdout:{name}")));
            StoredCopy { name, export, ..StoredCopy::default() }
        };
        Ok(self.targets(node).await?.into_keys().filter(|name| names.contains(name)).map(of).collect())
    }

    fn ask_the_registry(&self, _settings: &str, name: &str) -> Command {
        Command::of(["skopeo", "inspect", "--raw", &format!("docker://{name}")])
    }

    fn retag(&self, image: &str, name: &str) -> Command {
        copy(&stored(image), &stored(name))
    }

    fn untag(&self, name: &str) -> Command {
        crictl().args(["rmi", name])
    }

    fn push(&self, name: &str, _scratch_name: &str) -> Vec<Command> {
        vec![Command::of(["sh", "-ec", &one_line(include_str!("push.sh")), "-", name])]
    }

    fn route_pulls(&self, _settings: &str, registry: &str, route: Route) -> Option<Command> {
        let own = format!("[[registry]]\nlocation = {registry:?}");
        let rule = match route {
            Route::Direct => String::new(),
            Route::Mirror(address) => format!("{own}\n[[registry.mirror]]\nlocation = {address:?}\ninsecure = true"),
            Route::PlainHttp => format!("{own}\ninsecure = true"),
            Route::Refused => format!("{own}\nblocked = true"),
        };
        Some(configure(&format!("/etc/containers/registries.conf.d/loadproof-{registry}.conf"), &rule))
    }

    fn trust(&self, _settings: &str, registry: &str) -> Command {
        super::write_authority("/etc/containers/certs.d", registry)
    }

    async fn folders(&self, _node: &Node) -> Result<Folders> {
        Ok(Folders { unpacked_layers: format!("{STORAGE}/overlay/*/diff"), ingest: format!("{STORAGE}/tmp") })
    }
}

impl PlainStore for Crio {
    fn unpack(&self, id: &str) -> Command {
        Command::of(["sh", "-ec", &one_line(include_str!("unpack.sh")), "-", &stored(id)])
    }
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
