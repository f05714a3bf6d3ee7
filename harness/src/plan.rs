//! A cell with every part found, fetched and started: all that a process needs to run checks in it.

use std::{collections::BTreeMap, ffi::OsStr, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray, VariantNames};

use crate::command::{Command, Environment};

/// Defines an enum whose names are the same in flags, files and output.
macro_rules! word {
    ($(#[$meta:meta])* pub enum $name:ident { $($body:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema, Display, EnumString, VariantArray, VariantNames)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        pub enum $name { $($body)* }
    };
}
pub(crate) use word;

word! {
    /// The host's container engine.
    pub enum RuntimeKind {
        /// Docker.
        Docker,
        /// podman.
        Podman,
    }
}

word! {
    /// The tool that makes clusters.
    pub enum ProviderKind {
        /// kind.
        Kind,
        /// k3d.
        #[strum(serialize = "k3d")]
        K3d,
    }
}

word! {
    /// Where a cell's node image comes from.
    pub enum NodeOrigin {
        /// The provider's own default.
        Upstream,
        /// `--node-image`.
        Custom,
        /// Put together from packages by the lab.
        Lab,
    }
}

word! {
    /// Where the runtime keeps images, which decides what its `save` writes.
    pub enum ImageStore {
        /// Docker's graph drivers, or podman's storage.
        Classic,
        /// Docker's containerd image store.
        Containerd,
    }
}

/// Variables that would send our own traffic, or a node's, through the caller's proxy.
pub const PROXY_VARIABLES: [&str; 8] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"];

/// One provider at one version on one runtime, with one node image. The runtime already holds every image named here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CellPlan {
    /// The runtime, running.
    pub runtime: Runtime,
    /// The provider.
    pub provider: Provider,
    /// The nodes.
    pub nodes: Nodes,
    /// Helpers for the scenarios that need them.
    pub sidecars: Sidecars,
}

/// A running container engine, and how to reach it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Runtime {
    /// Docker or podman, by the engine's own word.
    pub kind: RuntimeKind,
    /// The engine's version.
    pub version: String,
    /// Its command-line client, as an absolute path.
    pub program: PathBuf,
    /// Its API socket on this host.
    pub socket: PathBuf,
    /// The same socket as the engine sees it, for bind mounts. It differs when the engine runs in a virtual machine.
    pub engine_socket: PathBuf,
    /// Whether it runs without root.
    pub rootless: bool,
    /// Where it keeps images.
    pub image_store: ImageStore,
    /// What its client, the providers and testcontainers need in order to use this engine and no other.
    pub env: Environment,
    /// Words to put before a command so that it runs in the runtime's network namespace. Empty for the user's own.
    pub enter: Vec<String>,
    /// Why the lab's runtime is used, if it is.
    pub lab_reason: Option<String>,
}

/// The program that makes clusters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provider {
    /// kind or k3d.
    pub kind: ProviderKind,
    /// The program, as an absolute path.
    pub program: PathBuf,
    /// What it says its version is, without a leading `v`.
    pub version: String,
    /// The SHA-256 of the program's file, which tells two candidates of one version apart.
    pub sha256: String,
}

/// What a cell's clusters are made from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Nodes {
    /// Where the image comes from.
    pub origin: NodeOrigin,
    /// The node image.
    pub image: String,
    /// k3d's helper image, unchanged.
    pub tools_image: Option<String>,
    /// An archive of the pause image, for k3s nodes that would otherwise pull it.
    pub pause_archive: Option<PathBuf>,
    /// Why lab nodes are used, if they are.
    pub lab_reason: Option<String>,
    /// Parts that are not the real thing, each with what it is instead.
    pub stand_ins: BTreeMap<String, String>,
}

/// Stock programs that run beside a cluster. `Err` says why one cannot be had.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sidecars {
    /// A Distribution registry that listens on port 5000 when started with no arguments.
    pub registry: Result<String, String>,
    /// An image with `/usr/sbin/squid`, `/bin/sh` and the user `proxy`.
    pub proxy: Result<String, String>,
}

impl Runtime {
    /// A command that uses this runtime, from a process that is already in its network namespace or needs no network.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        Command::new(program).envs(&self.env)
    }

    /// Whether the engine's socket is where k3d's helper looks for it.
    pub fn has_dockers_default_socket(&self) -> bool {
        self.engine_socket == std::path::Path::new("/var/run/docker.sock")
    }

    /// The runtime's own client.
    pub fn cli(&self) -> Command {
        self.command(&self.program)
    }

    /// A command that first joins the runtime's network namespace.
    pub fn command_inside(&self, program: impl AsRef<OsStr>) -> Command {
        Command::of(&self.enter).arg(program).envs(&self.env)
    }
}

impl CellPlan {
    /// The cell's name in policies and folders, as in `kind-podman`.
    pub fn name(&self) -> String {
        format!("{}-{}", self.provider.kind, self.runtime.kind)
    }

    /// The `PATH` on which the provider finds this runtime's client, and a user's loader finds this provider.
    pub(crate) fn search_path(&self) -> String {
        let inherited = self.runtime.env.get("PATH").cloned().flatten().or_else(|| std::env::var("PATH").ok());
        let mut path = inherited.unwrap_or_default();
        for program in [&self.runtime.program, &self.provider.program] {
            let (Some(folder), Some(name)) = (program.parent(), program.file_name()) else { continue };
            if which::which_in(name, Some(&path), "/").ok().as_ref() != Some(program) {
                path = format!("{}:{path}", folder.display());
            }
        }
        path
    }
}
