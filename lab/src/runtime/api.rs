//! The few questions that a supervisor and its users ask an engine.

use std::path::Path;

use anyhow::{Context, Result};
use bollard::{API_DEFAULT_VERSION, Docker, query_parameters::RemoveContainerOptions};

const KEEPER_LABEL: &str = "dev.loadproof.keeper";
const TIMEOUT_SECONDS: u64 = 30;

/// The containers that run.
#[derive(Debug, Default)]
pub(super) struct Running {
    /// The keepers' IDs.
    pub keepers: Vec<String>,
    pub others: usize,
}

pub(super) async fn answers(socket: &Path) -> bool {
    match connect(socket) {
        Ok(engine) => engine.ping().await.is_ok(),
        Err(_) => false,
    }
}

pub(super) async fn version(socket: &Path) -> Result<String> {
    connect(socket)?.version().await?.version.context("the engine does not say its version")
}

pub(super) async fn running(socket: &Path) -> Result<Running> {
    let mut running = Running::default();
    for container in connect(socket)?.list_containers(None).await? {
        if container.labels.is_some_and(|labels| labels.contains_key(KEEPER_LABEL)) {
            running.keepers.extend(container.id);
        } else {
            running.others += 1;
        }
    }
    Ok(running)
}

pub(super) async fn remove(socket: &Path, container: &str) -> Result<()> {
    let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
    Ok(connect(socket)?.remove_container(container, Some(options)).await?)
}

fn connect(socket: &Path) -> Result<Docker> {
    Ok(Docker::connect_with_unix(&socket.to_string_lossy(), TIMEOUT_SECONDS, API_DEFAULT_VERSION)?)
}
