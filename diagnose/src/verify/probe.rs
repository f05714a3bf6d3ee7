//! `verify --run`: the pod witness, for images whose own program must not run.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use loadproof_cluster::{
    find::Found,
    progress,
    witness::pod::{self, Probe},
};
use loadproof_model::{Error, Result, exit::Exit, judge::Evidence};

use crate::{answer::or_tell, survey::Survey};

/// Every cluster has it, and admits a critical pod on the host's network there.
const NAMESPACE: &str = "kube-system";

/// Adds each node's outcomes to its evidence and removes the pods. It fails only if it is stopped.
pub(super) async fn observe(
    cluster: &Found,
    names: &[&String],
    survey: &mut Survey,
    stop: impl Future<Output = Exit>,
) -> Result<()> {
    let Survey { evidence: nodes, doubts, .. } = survey;
    let Some(client) = or_tell(cluster.client().await, doubts) else { return Ok(()) };
    // If it never comes, or may not be watched, creating the pod says what is wrong.
    let _ = pod::await_admission(Api::namespaced(client.clone(), NAMESPACE), Duration::from_secs(60)).await;
    let pods = Api::<Pod>::namespaced(client, NAMESPACE);
    let run = format!("loadproof-{:x}", jiff::Timestamp::now().as_nanosecond());
    let probe = |(index, evidence): (usize, &Evidence)| {
        Probe::new(&format!("{run}-{index}"), &evidence.node, names.iter().copied()).running_nothing()
    };
    let probes: Vec<Probe> = nodes.iter().enumerate().map(probe).collect();

    let _step = progress::step("making a container of each image on each node");
    let started = tokio::select! {
        // First, so that the caller listens before a pod exists.
        biased;
        exit = stop => Err(Error::Stopped(exit)),
        outcomes = join_all(probes.iter().map(|probe| probe.start(&pods))) => Ok(outcomes),
    };
    let removed = join_all(probes.iter().map(|probe| probe.remove(&pods))).await;
    doubts.extend(removed.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")));
    for (evidence, outcomes) in nodes.iter_mut().zip(started?) {
        evidence.pods = or_tell(outcomes, doubts).unwrap_or_default();
    }
    Ok(())
}
