//! Finds the user's own runtime as its client does, and says what keeps it from running clusters.

mod docker;
mod engine;
mod obstacles;
mod podman;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

pub(crate) use self::obstacles::lacks_delegation;
pub use self::obstacles::{Inotify, Obstacle};
use loadproof_model::cell::RuntimeKind;

use crate::{cache::Cache, runtime::Runtime};

/// What the user has of one runtime.
#[derive(Clone, Debug)]
pub enum Discovery {
    /// It runs and answers.
    Found(Runtime),
    /// podman works, but no API service of its own that could run clusters does. Start one, then call [`at_socket`].
    PodmanWithoutService {
        /// The client.
        program: PathBuf,
    },
    /// There is none, for this reason. Only this allows the lab's.
    Absent(String),
    /// It is there, but we cannot use it.
    Refuses(Obstacle),
}

/// Looks for the user's own runtime. Starts nothing.
///
/// A podman that root has never used counts as absent where apt may have installed it as a part of the lab.
pub async fn find(kind: RuntimeKind) -> Discovery {
    match kind {
        RuntimeKind::Docker => docker::find().await,
        RuntimeKind::Podman => podman::find().await,
    }
}

/// As [`find`], for a user who insists on their own runtime: a podman counts even if it has never been used.
pub async fn find_installed(kind: RuntimeKind) -> Discovery {
    match kind {
        RuntimeKind::Docker => docker::find().await,
        RuntimeKind::Podman => podman::find_installed().await,
    }
}

/// Describes the engine that answers on `socket`, whose client is `program`.
pub async fn at_socket(program: &Path, socket: &Path) -> Result<Runtime> {
    Ok(engine::ask(socket).await?.into_runtime(program, socket))
}

impl Discovery {
    /// A runtime to read with, if only through its client. `None` if it is absent, and an error if it does not answer.
    pub async fn for_reading(kind: RuntimeKind) -> Result<Option<Runtime>> {
        if kind == RuntimeKind::Podman
            && let Some(runtime) = podman::local_for_reading().await
        {
            return Ok(Some(runtime));
        }
        match find(kind).await {
            Self::Found(runtime) => Ok(Some(runtime)),
            Self::PodmanWithoutService { program } => Ok(Some(Runtime::of_client(kind, program))),
            Self::Absent(_) => Ok(None),
            Self::Refuses(Obstacle { why, mend }) => Err(anyhow!("{kind} does not answer: {why} ({mend})")),
        }
    }
}

fn refuses(why: String, mend: &str) -> Discovery {
    Discovery::Refuses(Obstacle { why, mend: mend.to_owned() })
}

/// What keeps this runtime's client from reading the files that a run hands it.
pub(crate) fn confinement(runtime: &Runtime) -> Option<Obstacle> {
    let is_a_snap = runtime.program.canonicalize().ok()?.file_name()? == "snap";
    let folders =
        || Some([std::env::temp_dir(), Cache::locate().ok()?.root().to_owned(), std::env::current_dir().ok()?]);
    Obstacle::out_of_a_snaps_reach(&dirs::home_dir().filter(|_| is_a_snap)?, &folders()?)
}

/// A program on `PATH`, as an absolute path.
fn on_path(name: &str) -> Option<PathBuf> {
    std::path::absolute(which::which(name).ok()?).ok()
}

/// The path in a `unix://` address.
fn socket_of(address: &str) -> Option<PathBuf> {
    address.strip_prefix("unix://").or_else(|| address.strip_prefix("unix:")).map(PathBuf::from)
}
