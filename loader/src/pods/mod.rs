//! The pods that use the images of a load: which are behind it, restarting them, and waiting for the new build.

mod restart;
mod rollout;
mod standing;
#[cfg(test)]
mod tests;
mod wait;
mod workload;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, api::ListParams};
use loadproof_cluster::api::in_words;

pub use self::{
    restart::{Restarted, restart},
    standing::{Behind, Standing, behind},
    wait::Unserved,
    workload::Workload,
};

/// The pods of every namespace that had not ended at one moment.
pub type Snapshot = Vec<Pod>;

/// Asks the API server for them.
pub async fn list(client: &Client) -> Result<Snapshot> {
    let unended = ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed");
    let listed = Api::<Pod>::all(client.clone()).list(&unended).await;
    Ok(listed.map_err(in_words).context("cannot list the pods")?.items)
}
