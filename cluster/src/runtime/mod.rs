//! The host's container engine: how to find it, reach it and read its images.

pub mod containers;
pub mod discovery;
mod facts;
pub mod host;
pub mod images;
pub mod room;

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use bollard::{Docker, errors::Error};
use loadproof_model::cell::{Client, ImageStore, RuntimeKind};
use serde::{Deserialize, Serialize};

pub use self::facts::{Facts, of};
use crate::{
    command::{Command, Environment},
    patience,
};

const ENGINE_LIMIT: Duration = Duration::from_secs(120);

/// Variables that would send our own traffic, or a node's, through the caller's proxy.
pub const PROXY_VARIABLES: [&str; 8] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"];

/// A running container engine, and how to reach it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Runtime {
    /// Docker or podman, by the engine's own word.
    pub kind: RuntimeKind,
    /// The engine's version.
    pub version: String,
    /// Its command-line client, as an absolute path.
    pub program: PathBuf,
    /// Its API socket on this host. Empty for a podman with no API service, of which only the client can be used.
    pub socket: PathBuf,
    /// The same socket as the engine sees it, for bind mounts. It differs when the engine runs in a virtual machine.
    pub engine_socket: PathBuf,
    /// Whether it runs without root.
    pub rootless: bool,
    /// Whether it is Docker Desktop, whose files and loopback are not ours even on Linux and in WSL2.
    pub is_desktop: bool,
    /// Where it keeps images.
    pub image_store: ImageStore,
    /// What its client, the providers and testcontainers need in order to use this engine and no other.
    pub env: Environment,
    /// Words to put before a command so that it runs in the runtime's network namespace. Empty for the user's own.
    pub enter: Vec<String>,
    /// Why the lab's runtime is used, if it is.
    pub lab_reason: Option<String>,
}

/// A client of whichever engine has this socket.
pub fn engine_at(socket: &Path) -> Result<Docker, Error> {
    let limit = patience::stretch(ENGINE_LIMIT).as_secs();
    Docker::connect_with_unix(&socket.to_string_lossy(), limit, bollard::API_DEFAULT_VERSION)
}

/// Whether the engine answered that there is no such thing.
pub fn is_not_found(error: &Error) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code: 404, .. })
}

/// An answer as plain JSON. podman has states that Docker's API lacks, such as `stopped`, which bollard's types refuse.
pub(crate) fn as_json(answer: Result<impl Serialize, Error>) -> Result<serde_json::Value, Error> {
    match answer {
        Err(Error::JsonDataError { contents, .. }) => Ok(serde_json::from_str(&contents)?),
        answer => Ok(serde_json::to_value(answer?)?),
    }
}

impl Runtime {
    /// A runtime of which we have only the client.
    pub fn of_client(kind: RuntimeKind, program: impl Into<PathBuf>) -> Self {
        Self {
            kind,
            version: String::new(),
            program: program.into(),
            socket: PathBuf::new(),
            engine_socket: PathBuf::new(),
            rootless: false,
            is_desktop: false,
            image_store: ImageStore::Classic,
            env: Environment::new(),
            enter: Vec::new(),
            lab_reason: None,
        }
    }

    /// A command that uses this runtime, from a process that is already in its network namespace or needs no network.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        Command::new(program).envs(&self.env)
    }

    /// A client of its API, if it has a socket.
    pub fn api(&self) -> anyhow::Result<Option<Docker>> {
        let api = (self.socket != Path::new("")).then(|| engine_at(&self.socket)).transpose();
        api.with_context(|| format!("cannot reach {} at {}", self.kind, self.socket.display()))
    }

    /// What sets its kind apart.
    pub fn facts(&self) -> &'static Facts {
        of(self.kind)
    }

    /// Whether the engine's socket is where k3d's helper looks for it.
    pub fn has_dockers_default_socket(&self) -> bool {
        self.engine_socket == Path::new("/var/run/docker.sock")
    }

    /// False for an engine in a virtual machine.
    pub fn shares_our_kernel(&self) -> bool {
        self.socket == self.engine_socket && cfg!(target_os = "linux")
    }

    /// Whether its client does the work itself or, as podman's does on a Mac, asks a service.
    pub fn client(&self) -> Client {
        let is_set = |name: &str| self.env.get(name).is_some_and(Option::is_some);
        let is_sent_elsewhere = is_set("CONTAINER_HOST") || is_set("CONTAINER_CONNECTION") || !self.shares_our_kernel();
        if self.facts().service_variable.is_some() && is_sent_elsewhere { Client::Remote } else { Client::Local }
    }

    /// The runtime's own client.
    pub fn cli(&self) -> Command {
        self.command(&self.program)
    }

    /// Saves to this file the images that the caller adds as arguments.
    pub fn save_to(&self, file: impl AsRef<OsStr>) -> Command {
        self.cli().args(["save", "-o"]).arg(file)
    }

    /// A command that first joins the runtime's network namespace.
    pub fn command_inside(&self, program: impl AsRef<OsStr>) -> Command {
        Command::of(&self.enter).arg(program).envs(&self.env)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn podman_is_remote_if_it_is_sent_to_a_service_or_a_machine() {
        let local = Runtime::of_client(RuntimeKind::Podman, "podman");
        let sent = Runtime { env: [("CONTAINER_HOST".into(), Some("unix:///s".into()))].into(), ..local.clone() };
        let in_a_machine = Runtime { engine_socket: "/run/podman/podman.sock".into(), ..local.clone() };
        let desktop = Runtime { kind: RuntimeKind::Docker, ..in_a_machine.clone() };
        let clients = [local, sent, in_a_machine, desktop].map(|runtime| runtime.client());
        assert_eq!(clients, [Client::Local, Client::Remote, Client::Remote, Client::Local]);
    }
}
