//! A cell with every part found, fetched and started: all that a process needs to run checks in it.

use std::{collections::BTreeMap, path::PathBuf};

use loadproof_model::cell::{NodeOrigin, ProviderKind};
use serde::{Deserialize, Serialize};

use crate::runtime::Runtime;

/// One provider at one version on one runtime, with one node image. The runtime already holds every image named here.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CellPlan {
    /// The runtime, running.
    pub runtime: Runtime,
    /// The provider.
    pub provider: ProviderProgram,
    /// The nodes.
    pub nodes: Nodes,
    /// Helpers for the scenarios that need them.
    pub sidecars: Sidecars,
}

/// The program that makes clusters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProviderProgram {
    /// Which one it is.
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

/// The images that a provider must be told of in each call.
#[derive(Clone, Copy, Debug)]
pub struct Images<'a> {
    /// Its helper, if it has one.
    pub helper: Option<&'a str>,
    /// The node image, if it is the lab's.
    pub lab_node: Option<&'a str>,
}

/// Stock programs that run beside a cluster. `Err` says why one cannot be had.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sidecars {
    /// A Distribution registry that listens on port 5000 when started with no arguments.
    pub registry: Result<String, String>,
    /// An image with `/usr/sbin/squid`, `/bin/sh` and the user `proxy`.
    pub proxy: Result<String, String>,
}

impl Nodes {
    /// Those that the provider must be told of.
    pub fn images(&self) -> Images<'_> {
        let lab_node = (self.origin == NodeOrigin::Lab).then_some(&*self.image);
        Images { helper: self.tools_image.as_deref(), lab_node }
    }
}

impl CellPlan {
    /// The cell's name in policies and folders, as in `kind-podman`.
    pub fn name(&self) -> String {
        format!("{}-{}", self.provider.kind, self.runtime.kind)
    }

    /// The `PATH` on which the provider finds this runtime's client, and a user's loader finds this provider.
    pub fn search_path(&self) -> String {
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
