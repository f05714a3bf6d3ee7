//! The local clusters whose nodes we do not enter, but whose own commands we know.

use loadproof_cluster::{
    command::Command,
    runtime,
    store::{NodeStore, containerd::Containerd},
};
use loadproof_model::cell::RuntimeKind;

/// A cluster of minikube's or of Docker Desktop's.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Desktop {
    Minikube {
        profile: String,
    },
    /// Docker Desktop with kubeadm: its one node uses the engine's own images.
    SharedStore,
    /// Docker Desktop with kind, whose node containers `docker ps` hides.
    HiddenKind,
}

impl Desktop {
    /// `profile` is the node's label `minikube.k8s.io/name`. The names do where the node may not be read.
    pub(crate) fn of(context: Option<&str>, node: &str, profile: Option<&str>) -> Option<Self> {
        let is_desktops = context == Some("docker-desktop");
        match profile.or(context.filter(|context| *context == "minikube")) {
            Some(profile) => Some(Self::Minikube { profile: profile.to_owned() }),
            None if node == "desktop-control-plane" || (is_desktops && node.starts_with("desktop-")) => {
                Some(Self::HiddenKind)
            }
            None => (is_desktops || node == "docker-desktop").then_some(Self::SharedStore),
        }
    }

    /// Gets an image of the host to the node.
    pub(crate) fn load(&self, from: RuntimeKind, name: &str, node: &str) -> String {
        let save = Command::new(from.to_string()).args(["save", name]);
        match self {
            Self::Minikube { profile } if runtime::of(from).answers_to_docker => {
                minikube(profile).args(["image", "load", name]).to_string()
            }
            Self::Minikube { profile } => format!("{save} | {}", minikube(profile).args(["image", "load", "-"])),
            Self::SharedStore => format!("{save} | {}", engine().arg("load")),
            Self::HiddenKind => {
                format!("{save} | {}", engine().args(["exec", "-i", node]).args(Containerd.import().words))
            }
        }
    }

    pub(crate) fn to_allow_http(&self, registry: &str) -> String {
        match self {
            Self::Minikube { profile } => {
                let start = minikube(profile).args(["start", "--insecure-registry", registry]);
                format!("for a lasting fix, delete the cluster and create it with `{start}`")
            }
            _ => format!(
                "first add {registry} to `insecure-registries`, under Docker Engine in Docker Desktop's settings"
            ),
        }
    }

    pub(crate) fn to_trust(&self) -> String {
        match self {
            Self::Minikube { profile } => {
                let start = minikube(profile).args(["start", "--embed-certs"]);
                format!("for a lasting fix, copy the authority's certificate to ~/.minikube/certs and run `{start}`")
            }
            _ => "first add the authority to your system's trusted ones, and restart Docker Desktop".to_owned(),
        }
    }
}

fn minikube(profile: &str) -> Command {
    Command::of(["minikube", "-p", profile])
}

/// Docker Desktop's engine, which need not be the one that `docker` talks to.
fn engine() -> Command {
    Command::of(["docker", "--context", "desktop-linux"])
}
