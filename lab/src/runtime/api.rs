//! The few questions that a supervisor and its users ask an engine.

use anyhow::{Context, Result};
use bollard::{API_DEFAULT_VERSION, Docker, query_parameters::RemoveContainerOptions};

use super::spec::Spec;

const KEEPER_LABEL: &str = "dev.loadproof.keeper";
const TIMEOUT_SECONDS: u64 = 30;

/// The containers that run.
#[derive(Debug, Default)]
pub(super) struct Running {
    /// The keepers' IDs.
    pub keepers: Vec<String>,
    /// Whether there are others, which keep the engine up while they run. A user's own podman runs them without us.
    pub holds_clusters: bool,
}

pub(super) async fn answers(spec: &Spec) -> bool {
    let Ok(engine) = connect(spec) else { return false };
    engine.ping().await.is_ok()
}

pub(super) async fn version(spec: &Spec) -> Result<String> {
    connect(spec)?.version().await?.version.context("the engine does not say its version")
}

pub(super) async fn running(spec: &Spec) -> Result<Running> {
    let mut running = Running::default();
    for container in connect(spec)?.list_containers(None).await? {
        if container.labels.is_some_and(|labels| labels.contains_key(KEEPER_LABEL)) {
            running.keepers.extend(container.id);
        } else {
            running.holds_clusters = spec.namespace.is_some();
        }
    }
    Ok(running)
}

pub(super) async fn remove(spec: &Spec, container: &str) -> Result<()> {
    let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
    Ok(connect(spec)?.remove_container(container, Some(options)).await?)
}

fn connect(spec: &Spec) -> Result<Docker> {
    Ok(Docker::connect_with_unix(&spec.socket().to_string_lossy(), TIMEOUT_SECONDS, API_DEFAULT_VERSION)?)
}
