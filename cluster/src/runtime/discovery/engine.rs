//! Asks the engine behind a socket who it is.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Duration,
};

use bollard::{API_DEFAULT_VERSION, Docker, models::SystemInfo};
use loadproof_model::cell::{ImageStore, RuntimeKind};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
};

use crate::{command::Environment, runtime::Runtime, setting};

pub(super) const DOCKERS_SOCKET: &str = "/var/run/docker.sock";
const PATIENCE_SECONDS: u64 = 30;

/// These would send a client or testcontainers to another engine or platform, or make it keep containers.
const CLEARED: [&str; 6] = [
    "TESTCONTAINERS_COMMAND",
    "DOCKER_DEFAULT_PLATFORM",
    "DOCKER_CONTEXT",
    "DOCKER_TLS",
    "DOCKER_TLS_VERIFY",
    "DOCKER_CERT_PATH",
];

/// These choose podman's engine, so a reproducer needs them.
pub(super) const PODMAN_SETTINGS: [&str; 5] = [
    "CONTAINERS_CONF",
    "CONTAINERS_CONF_OVERRIDE",
    "CONTAINERS_STORAGE_CONF",
    "CONTAINER_HOST",
    "CONTAINER_CONNECTION",
];

/// An engine, in its own words.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Engine {
    pub kind: RuntimeKind,
    pub version: String,
    pub rootless: bool,
    pub image_store: ImageStore,
    /// The folder of its images and containers.
    pub storage: Option<PathBuf>,
    /// Whether it can limit a container's CPU, memory and processes.
    pub has_controllers: bool,
    is_desktop: bool,
}

/// Why an engine did not answer.
#[derive(Debug, thiserror::Error)]
pub(super) enum NoAnswer {
    #[error("there is no socket at {0}")]
    NoSocket(PathBuf),
    #[error("permission denied on {0}")]
    Denied(PathBuf),
    #[error("no engine answers on {0}: {1}")]
    Dead(PathBuf, String),
}

pub(super) async fn ask(socket: &Path) -> Result<Engine, NoAnswer> {
    let (info, podman) = tokio::join!(info(socket), owner_of_podman(socket));
    Ok(Engine::from_answers(podman.is_some(), info?))
}

/// `None` if the engine is podman, which is slow to describe its machine.
pub(super) async fn ask_docker(socket: &Path) -> Result<Option<Engine>, NoAnswer> {
    if owner_of_podman(socket).await.is_some() {
        return Ok(None);
    }
    Ok(Some(Engine::from_answers(false, info(socket).await?)))
}

async fn info(socket: &Path) -> Result<SystemInfo, NoAnswer> {
    let dead = |error: &dyn std::error::Error| NoAnswer::Dead(socket.to_owned(), error.to_string());
    UnixStream::connect(socket).await.map_err(|error| match error.kind() {
        ErrorKind::NotFound => NoAnswer::NoSocket(socket.to_owned()),
        ErrorKind::PermissionDenied => NoAnswer::Denied(socket.to_owned()),
        _ => dead(&error),
    })?;
    let engine = Docker::connect_with_unix(&socket.to_string_lossy(), PATIENCE_SECONDS, API_DEFAULT_VERSION);
    async { engine?.info().await }.await.map_err(|error| dead(&error))
}

/// The user whose podman serves this socket, if one does. Unlike [`ask`], this does not make podman describe its machine.
pub(super) async fn owner_of_podman(socket: &Path) -> Option<u32> {
    let (mut stream, mut status) = (UnixStream::connect(socket).await.ok()?, [0; 12]);
    stream.write_all(b"GET /libpod/_ping HTTP/1.0\r\n\r\n").await.ok()?;
    tokio::time::timeout(Duration::from_secs(PATIENCE_SECONDS), stream.read_exact(&mut status)).await.ok()?.ok()?;
    stream.peer_cred().ok().filter(|_| status.ends_with(b" 200")).map(|peer| peer.uid())
}

impl Engine {
    fn from_answers(is_podman: bool, info: SystemInfo) -> Self {
        let uses_snapshotter =
            info.driver_status.iter().flatten().flatten().any(|word| word.starts_with("io.containerd.snapshotter"));
        Self {
            kind: if is_podman { RuntimeKind::Podman } else { RuntimeKind::Docker },
            version: info.server_version.unwrap_or_default(),
            rootless: info.security_options.iter().flatten().any(|option| option.contains("name=rootless")),
            image_store: if uses_snapshotter { ImageStore::Containerd } else { ImageStore::Classic },
            storage: info.docker_root_dir.map(PathBuf::from),
            has_controllers: [info.cpu_shares, info.memory_limit, info.pids_limit] == [Some(true); 3],
            is_desktop: info.operating_system.is_some_and(|name| name.contains("Docker Desktop")),
        }
    }

    pub(crate) fn into_runtime(self, program: &Path, socket: &Path) -> Runtime {
        let is_in_machine = self.kind == RuntimeKind::Docker && (self.is_desktop || !cfg!(target_os = "linux"));
        let engine_socket = if is_in_machine { Path::new(DOCKERS_SOCKET) } else { socket };
        self.into_runtime_seeing(program, socket, engine_socket)
    }

    /// For an engine in a virtual machine, which knows its socket as `engine_socket`.
    pub(crate) fn into_runtime_seeing(self, program: &Path, socket: &Path, engine_socket: &Path) -> Runtime {
        Runtime {
            env: environment(self.kind, socket, engine_socket),
            version: self.version,
            socket: socket.to_owned(),
            engine_socket: engine_socket.to_owned(),
            rootless: self.rootless,
            is_desktop: self.is_desktop,
            image_store: self.image_store,
            ..Runtime::of_client(self.kind, program)
        }
    }
}

pub(super) fn environment(kind: RuntimeKind, socket: &Path, engine_socket: &Path) -> Environment {
    let mut changes = vec![
        ("DOCKER_HOST", Some(format!("unix://{}", socket.display()))),
        ("DOCKER_SOCK", Some(engine_socket.display().to_string())),
        ("KIND_EXPERIMENTAL_PROVIDER", Some(kind.to_string())),
    ];
    changes.extend(CLEARED.map(|name| (name, None)));
    if kind == RuntimeKind::Podman {
        changes.extend(PODMAN_SETTINGS.iter().filter_map(|&name| Some((name, Some(setting(name)?)))));
    }
    changes.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn engine(is_podman: bool, info: Value) -> Engine {
        Engine::from_answers(is_podman, from_value(info).unwrap())
    }

    #[test]
    fn an_engine_says_whether_it_is_rootless_and_where_it_keeps_images() {
        let podman = engine(true, json!({"SecurityOptions": ["name=seccomp", "name=rootless"]}));
        assert_eq!((podman.kind, podman.rootless), (RuntimeKind::Podman, true));
        let docker = engine(false, json!({"DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]]}));
        assert_eq!((docker.kind, docker.rootless), (RuntimeKind::Docker, false));
        assert_eq!(docker.image_store, ImageStore::Containerd);
    }

    #[test]
    fn docker_desktop_knows_its_socket_by_another_path() {
        let desktop = engine(false, json!({"OperatingSystem": "Docker Desktop"}));
        let runtime = desktop.into_runtime(Path::new("/bin/docker"), Path::new("/home/me/docker.sock"));
        assert_eq!(runtime.env["DOCKER_HOST"].as_deref(), Some("unix:///home/me/docker.sock"));
        assert_eq!(runtime.env["DOCKER_SOCK"].as_deref(), Some(DOCKERS_SOCKET));
        assert_eq!(runtime.env["DOCKER_DEFAULT_PLATFORM"], None);
    }

    #[tokio::test]
    async fn a_missing_socket_is_told_from_a_dead_one() {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("api.sock");
        assert!(matches!(ask(&socket).await, Err(NoAnswer::NoSocket(_))));
        drop(std::os::unix::net::UnixListener::bind(&socket).unwrap());
        assert!(matches!(ask(&socket).await, Err(NoAnswer::Dead(..))));
    }
}
