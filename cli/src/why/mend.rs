//! The commands that mend a cause, as lines to paste into a shell.

use loadproof_harness::{
    command::{Command, quote},
    judge::lookup_name,
    node::Node,
    plan::{ProviderKind, RuntimeKind},
};
use serde_json::{Value, json};

use super::subject::{Container, Kind, Subject, Target};
use crate::own_cluster::{host::HostImage, local::LocalCluster};

/// Writes the mends for one pod.
pub(super) struct Mender<'a> {
    pub kubectl: Command,
    pub cluster: Option<&'a LocalCluster>,
    pub subject: &'a Subject,
}

impl Mender<'_> {
    /// Loads the host's image, by itself, under the name that the pod asks for.
    pub(super) fn load(&self, image: &HostImage, name: &str) -> Vec<String> {
        let Some(cluster) = self.cluster else { return Vec::new() };
        let (runtime, name) = (image.host.kind, lookup_name(name));
        let client = || Command::new(runtime.to_string());
        let mut lines = Vec::new();
        if image.name.lookup_name() != name {
            lines.push(client().args(["tag", &image.name.to_string(), &name]).to_string());
        }
        match (cluster.provider, runtime, cluster.host.kind) {
            // It needs a program named `docker`, whatever the cluster runs on.
            (ProviderKind::Kind, RuntimeKind::Docker, _) => {
                lines.push(kind_load(cluster, "docker-image", &quote(&name)))
            }
            (ProviderKind::K3d, RuntimeKind::Docker, RuntimeKind::Docker) => {
                lines.push(Command::of(["k3d", "image", "import", &name, "--cluster", &cluster.name]).to_string());
            }
            _ => lines.extend(load_output(cluster, &client().args(["save", &name]))),
        }
        lines
    }

    /// Copies an image from a node, of this cluster or another, to every node.
    pub(super) fn copy(&self, from: &LocalCluster, node: &str, name: &str) -> Vec<String> {
        let export = exec(from, &[node], Node::ctr().args(["images", "export", "-", &lookup_name(name)]));
        self.cluster.map(|cluster| load_output(cluster, &export)).unwrap_or_default()
    }

    /// Gives a stored image the name that the pod asks for, on each of these nodes.
    pub(super) fn rename(&self, nodes: &[&str], stored: &str, name: &str) -> Vec<String> {
        let tag = Node::ctr().args(["images", "tag", stored, &lookup_name(name)]);
        self.cluster
            .iter()
            .flat_map(|cluster| nodes.iter().map(|node| exec(cluster, &[node], tag.clone()).to_string()))
            .collect()
    }

    /// Removes an image from the pod's node, since kind skips an ID that a node lists.
    pub(super) fn remove(&self, name: &str) -> Vec<String> {
        let remove = Node::crictl().args(["rmi", &lookup_name(name)]);
        self.own_node().map(|(cluster, own)| exec(cluster, &[own], remove).to_string()).into_iter().collect()
    }

    /// Replaces the pod with a new one.
    pub(super) fn restart(&self) -> String {
        match self.subject.owner.kind {
            Kind::Deployment => self.kubectl(["rollout", "restart", &self.subject.owner.to_string()]).to_string(),
            Kind::Job => self.replace(None),
            _ if self.subject.is_controlled => self.delete_pod(),
            _ => self.replace(None),
        }
    }

    /// Sets a field of a container, which also replaces the pod. Empty if we do not know what to change.
    pub(super) fn set(&self, container: &Container, field: &str, value: &str) -> Vec<String> {
        let spec = json!({container.list: [{"name": container.name, field: value}]});
        let owner = &self.subject.owner;
        let patch = self.kubectl([
            "patch",
            &owner.to_string(),
            "-p",
            &json!({"spec": {"template": {"spec": spec}}}).to_string(),
        ]);
        match owner.kind {
            _ if container.list == "ephemeralContainers" => Vec::new(),
            Kind::Pod if self.subject.is_controlled => Vec::new(),
            Kind::Pod | Kind::Job => vec![self.replace(Some(spec))],
            Kind::Deployment | Kind::DaemonSet => vec![patch.to_string()],
            // Neither replaces a pod that is stuck.
            Kind::StatefulSet | Kind::ReplicaSet => vec![patch.to_string(), self.delete_pod()],
        }
    }

    /// Deletes a pod or a Job and makes it again, as little of either can be changed.
    fn replace(&self, spec: Option<Value>) -> String {
        let Target { kind, .. } = self.subject.owner;
        let patch = if kind == Kind::Job {
            // These tie it to the old Job's UID.
            let labels = json!({"labels": {"controller-uid": null, "batch.kubernetes.io/controller-uid": null}});
            let template = json!({"metadata": labels, "spec": spec.unwrap_or(json!({}))});
            Some(json!({"metadata": labels, "spec": {"selector": null, "template": template}}))
        } else {
            // A pod cannot be created with ephemeral containers.
            let has_ephemeral = self.subject.containers.iter().any(|container| container.list == "ephemeralContainers");
            spec.or(has_ephemeral.then(|| json!({}))).map(|mut spec| {
                if has_ephemeral {
                    spec["ephemeralContainers"] = Value::Null;
                }
                json!({"spec": spec})
            })
        };
        let steps = [
            Some(self.kubectl(["get", &self.subject.owner.to_string(), "-o", "json"])),
            patch.map(|patch| self.kubectl(["patch", "--local", "-f", "-", "-o", "json", "-p", &patch.to_string()])),
            Some(self.kubectl(["replace", "--force", "-f", "-"])),
        ];
        steps.iter().flatten().map(Command::to_string).collect::<Vec<_>>().join(" | ")
    }

    fn delete_pod(&self) -> String {
        self.kubectl(["delete", "pod", &self.subject.name]).to_string()
    }

    fn kubectl<const N: usize>(&self, words: [&str; N]) -> Command {
        self.kubectl.clone().args(["-n", &self.subject.namespace]).args(words)
    }

    fn own_node(&self) -> Option<(&LocalCluster, &str)> {
        self.cluster.zip(self.subject.node.as_deref())
    }
}

/// Loads the archive that a command writes onto every node.
fn load_output(cluster: &LocalCluster, writer: &Command) -> Vec<String> {
    match cluster.provider {
        // kind opens the archive once for each node, so a pipe would serve only one.
        ProviderKind::Kind => {
            vec![format!(
                r#"tar=$(mktemp) && {writer} >"$tar" && {} && rm "$tar""#,
                kind_load(cluster, "image-archive", r#""$tar""#)
            )]
        }
        // k3d reaches podman only through a socket that may not be there, and exits 1 after reading a pipe.
        ProviderKind::K3d => {
            let import = |node: &Node| exec(cluster, &["-i", &node.name], Node::ctr().args(["images", "import", "-"]));
            cluster.nodes.iter().map(|node| format!("{writer} | {}", import(node))).collect()
        }
    }
}

fn kind_load(cluster: &LocalCluster, how: &str, quoted: &str) -> String {
    let provider = if cluster.host.kind == RuntimeKind::Podman { "KIND_EXPERIMENTAL_PROVIDER=podman " } else { "" };
    format!("{provider}kind load {how} {quoted} --name {}", quote(&cluster.name))
}

fn exec(cluster: &LocalCluster, node: &[&str], command: Command) -> Command {
    Command::new(cluster.host.kind.to_string()).arg("exec").args(node).args(command.words)
}
