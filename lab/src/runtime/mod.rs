//! Engines that we start: the lab's private runtimes, and an API service for the user's own podman.
//!
//! A detached supervisor owns each engine, so that the engine outlives a killed run until its keepers are done.

mod api;
mod docker;
mod leftovers;
mod podman;
mod process;
mod spec;
mod supervisor;
mod user;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use futures::future::OptionFuture;
use loadproof_cluster::{
    cache::Cache,
    command::Environment,
    runtime::{PROXY_VARIABLES, Runtime},
};
use loadproof_model::{
    Error::BadInput,
    cell::{ImageStore, RuntimeKind},
};

use self::spec::Spec;
pub use self::{supervisor::supervise, user::RunningService};
use crate::{
    Lab, RuntimeVersion,
    host::{self, Need},
    parts::Part,
};

/// The folder in the cache where each engine has its own.
pub(crate) const HOMES: &str = "lab/runtimes";

/// Variables that would point a client at another engine, or change what it does there.
const FOREIGN_VARIABLES: [&str; 10] = [
    "CONTAINER_CONNECTION",
    "CONTAINER_HOST",
    "CONTAINERS_CONF_OVERRIDE",
    "DOCKER_API_VERSION",
    "DOCKER_CERT_PATH",
    "DOCKER_CONTEXT",
    "DOCKER_DEFAULT_PLATFORM",
    "DOCKER_TLS",
    "DOCKER_TLS_VERIFY",
    "TESTCONTAINERS_COMMAND",
];

/// A lab runtime that stays up at least until this is released or dropped.
#[derive(Debug)]
pub struct RunningRuntime {
    /// How to reach it.
    pub runtime: Runtime,
    /// What keeps it up.
    pub service: RunningService,
}

/// How to run one kind of engine, and how to talk to it.
struct Engine {
    daemons: Vec<loadproof_cluster::command::Command>,
    client: PathBuf,
}

impl Lab {
    /// Starts the lab's private runtime, or joins the runs that already use it. `reason` says why it is used.
    pub async fn runtime(&self, kind: RuntimeKind, image_store: ImageStore, reason: &str) -> Result<RunningRuntime> {
        let bad = || BadInput("the containerd image store is Docker's; podman has none".into());
        let name = self.runtime_name(kind, image_store).ok_or_else(bad)?;
        require_privileges(kind)?;
        self.require(&needs(kind)).await?;

        let mut spec = Spec::new(&self.cache, &name)?;
        spec.namespace = Some(spec.run.join("netns"));
        let mut env = client_environment(kind, &spec);
        spec.write("client/config.json", "{}")?;
        let engine = match kind {
            RuntimeKind::Docker => {
                let files = self.part(&docker::programs(self.runtime_version)).await?;
                docker::configure(&spec, &files, self.runtime_version, image_store, &mut env)?
            }
            RuntimeKind::Podman => {
                let part = podman::programs(self.runtime_version);
                let files = OptionFuture::from(part.as_ref().map(|part| self.part(part))).await.transpose()?;
                podman::configure(&spec, files.as_deref(), &mut env)?
            }
        };
        spec.daemons = engine.daemons;

        let service = RunningService::join(&spec, self.supervisor.as_deref()).await?;
        let runtime = Runtime {
            version: api::version(&spec).await?,
            socket: spec.socket(),
            engine_socket: spec.socket(),
            image_store,
            env,
            enter: spec.enter()?,
            lab_reason: Some(reason.to_owned()),
            ..Runtime::of_client(kind, engine.client)
        };
        Ok(RunningRuntime { runtime, service })
    }

    /// Whether an earlier run has used this runtime, and so may have left something on it.
    pub fn has_used(&self, kind: RuntimeKind, image_store: ImageStore) -> bool {
        self.runtime_name(kind, image_store).is_some_and(|name| self.cache.find(&format!("{HOMES}/{name}")).is_some())
    }

    /// The part that has a runtime's programs, unless they are this machine's.
    pub(crate) fn runtime_programs(&self, kind: RuntimeKind) -> Option<Part> {
        match kind {
            RuntimeKind::Docker => Some(docker::programs(self.runtime_version)),
            RuntimeKind::Podman => podman::programs(self.runtime_version),
        }
    }

    /// Each has its own storage, as an older engine cannot read a newer one's. `None` if there is no such runtime.
    fn runtime_name(&self, kind: RuntimeKind, image_store: ImageStore) -> Option<String> {
        let store = match (kind, image_store) {
            (_, ImageStore::Classic) => "",
            (RuntimeKind::Docker, ImageStore::Containerd) => "-containerd",
            (RuntimeKind::Podman, ImageStore::Containerd) => return None,
        };
        let version = if self.runtime_version == RuntimeVersion::Newest { "-newest" } else { "" };
        Some(format!("{kind}{store}{version}"))
    }
}

/// Serves the API of the user's own podman on a private socket, or joins the runs that already do.
pub async fn podman_service(cache: &Cache, program: &Path) -> Result<RunningService> {
    // Runs that see another podman, or other storage, must not share a service.
    let settings = ["CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF", "XDG_DATA_HOME"].map(|name| std::env::var(name).ok());
    let identity = crate::fingerprint(&(program.to_string_lossy(), rustix::process::geteuid().as_raw(), settings));
    let mut spec = Spec::new(cache, &format!("podman-service-{identity}"))?;
    spec.daemons = vec![podman::users_service(program, &spec).await?.envs(&isolation())];
    RunningService::join(&spec, None).await
}

impl RunningRuntime {
    /// Lets go. If no other run and no container needs the runtime, waits until it has stopped.
    pub async fn release(self) {
        self.service.release().await;
    }
}

/// The host's programs that a lab runtime runs.
pub(crate) fn needs(kind: RuntimeKind) -> Vec<Need> {
    let mut needs = vec![
        Need { program: "nsenter", package: "util-linux" },
        Need { program: "unshare", package: "util-linux" },
        Need { program: "ip", package: "iproute2" },
        Need::named("iptables"),
        Need::named("runc"),
    ];
    if kind == RuntimeKind::Podman {
        needs.extend(["podman", "catatonit", "netavark", "aardvark-dns"].map(Need::named));
    }
    needs
}

pub(crate) fn require_privileges(kind: RuntimeKind) -> Result<()> {
    host::require_linux_amd64()?;
    ensure!(host::is_root(), "the lab's private {kind} needs root; run as root, or install and start {kind} yourself");
    Ok(())
}

fn client_environment(kind: RuntimeKind, spec: &Spec) -> Environment {
    let mut env = isolation();
    set(&mut env, "DOCKER_HOST", spec.address());
    set(&mut env, "DOCKER_SOCK", spec.socket().display());
    set(&mut env, "DOCKER_CONFIG", spec.home.join("client").display());
    set(&mut env, "KIND_EXPERIMENTAL_PROVIDER", kind);
    set(&mut env, "PATH", host::search_path());
    env
}

/// Removes the caller's proxy, which a podman service would hand to every container, and their choice of engine.
fn isolation() -> Environment {
    PROXY_VARIABLES.iter().chain(&FOREIGN_VARIABLES).map(|name| ((*name).to_owned(), None)).collect()
}

fn set(env: &mut Environment, name: &str, value: impl ToString) {
    env.insert(name.to_owned(), Some(value.to_string()));
}
