//! Clients of the runtime's API and of a cluster's API server.

use anyhow::{Context, Result};
use bollard::Docker;
use kube::config::{KubeConfigOptions, Kubeconfig};

pub use crate::runtime::is_not_found;
use crate::runtime::{Runtime, engine_at};

/// A client of the runtime's socket.
pub fn runtime(runtime: &Runtime) -> Result<Docker> {
    engine_at(&runtime.socket).with_context(|| format!("cannot reach {} at {}", runtime.kind, runtime.socket.display()))
}

/// A client of a local cluster, which ignores `HTTPS_PROXY`. With no context, the file's current one is used.
pub async fn kubernetes(kubeconfig: Kubeconfig, context: Option<String>) -> Result<kube::Client> {
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    config.proxy_url = None;
    Ok(config.try_into()?)
}

/// What went wrong with a request, once and as a sentence. kube's own text is a dump of its types.
pub fn in_words(error: kube::Error) -> anyhow::Error {
    anyhow::Error::msg(match &error {
        kube::Error::Api(status) if status.message.is_empty() => format!("the API server answers {}", status.code),
        kube::Error::Api(status) => format!("the API server answers {}: {}", status.code, status.message),
        kube::Error::ProxyProtocolUnsupported { .. } => "its proxy is not an http, https or socks5 one".to_owned(),
        other => {
            let causes = std::iter::successors(Some(other as &dyn std::error::Error), |cause| (*cause).source());
            causes.last().unwrap_or(other).to_string()
        }
    })
}
