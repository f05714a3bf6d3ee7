//! `verify --run`: the pod witness, for images whose own program must not run.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use loadproof_harness::{
    exit::Exit,
    judge::Evidence,
    progress,
    witness::pod::{self, Probe},
};
use serde_json::json;

use crate::{
    answer::Answer,
    own_cluster::{OwnCluster, survey::Request},
    signals::Signals,
};

/// No image has this, so the container is made from the image and then fails to start.
const NO_COMMAND: &str = "/loadproof-runs-nothing";
/// Every cluster has it, and admits a critical pod on the host's network there.
const NAMESPACE: &str = "kube-system";

/// Adds each node's outcomes to its evidence and removes the pods. Gives the exit code if a signal stopped it.
pub(super) async fn observe(
    cluster: &OwnCluster,
    requests: &[Request],
    nodes: &mut [Evidence],
    answer: &mut Answer,
) -> Option<Exit> {
    try_observe(cluster, requests, nodes, &mut answer.doubts).await.unwrap_or_else(|error| {
        answer.doubts.push(format!("{error:#}"));
        None
    })
}

async fn try_observe(
    cluster: &OwnCluster,
    requests: &[Request],
    nodes: &mut [Evidence],
    doubts: &mut Vec<String>,
) -> Result<Option<Exit>> {
    let client = cluster.client().await?;
    // If it never comes, or may not be watched, creating the pod says what is wrong.
    let _ = pod::await_admission(Api::namespaced(client.clone(), NAMESPACE), Duration::from_secs(60)).await;
    let pods = Api::<Pod>::namespaced(client, NAMESPACE);
    let run = format!("loadproof-{:x}", jiff::Timestamp::now().as_nanosecond());
    let probe = |(index, evidence): (usize, &Evidence)| {
        Probe::new(&format!("{run}-{index}"), &evidence.node, requests.iter().map(|request| &request.name))
            .with("command", json!([NO_COMMAND]))
    };
    let probes: Vec<Probe> = nodes.iter().enumerate().map(probe).collect();

    let signals = Signals::listen("removing the pods; a second signal leaves them")?;
    let _step = progress::step("making a container of each image on each node");
    let started = signals.unless(join_all(probes.iter().map(|probe| probe.start(&pods)))).await;
    let removed = join_all(probes.iter().map(|probe| probe.remove(&pods))).await;
    doubts.extend(removed.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")));
    let Some(outcomes) = started else { return Ok(signals.received()) };
    for (evidence, outcomes) in nodes.iter_mut().zip(outcomes) {
        match outcomes {
            Ok(outcomes) => evidence.pods = outcomes,
            Err(error) => doubts.push(format!("{error:#}")),
        }
    }
    Ok(None)
}
