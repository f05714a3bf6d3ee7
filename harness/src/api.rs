//! Clients of the runtime's API and of a cluster's API server.

use anyhow::{Context, Result};
use bollard::Docker;
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::plan::Runtime;

/// A client of the runtime's socket.
pub fn runtime(runtime: &Runtime) -> Result<Docker> {
    Docker::connect_with_unix(&runtime.socket.to_string_lossy(), 120, bollard::API_DEFAULT_VERSION)
        .with_context(|| format!("cannot reach {} at {}", runtime.kind, runtime.socket.display()))
}

/// A client of a local cluster, which ignores `HTTPS_PROXY`. With no context, the file's current one is used.
pub async fn kubernetes(kubeconfig: Kubeconfig, context: Option<String>) -> Result<kube::Client> {
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    config.proxy_url = None;
    Ok(config.try_into()?)
}

/// Whether the runtime answered that there is no such thing.
pub fn is_not_found(error: &bollard::errors::Error) -> bool {
    matches!(error, bollard::errors::Error::DockerResponseServerError { status_code: 404, .. })
}
