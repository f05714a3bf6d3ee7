//! The images that a cluster needs in order to start: those of its system pods, and of its nodes' manifests.

use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Node, Pod},
};
use kube::{Api, ResourceExt, api::ListParams};
use loadproof_model::witness::{ContainerFate, Use};

use super::pod;
use crate::{cluster::is_ready, wait};

const READY_LIMIT: Duration = Duration::from_secs(240);

/// Waits until all nodes and system pods are Ready, or one of the pods cannot get its image, and gives their images.
pub async fn await_pods(client: &kube::Client) -> Result<Vec<Use>> {
    wait::until("the system pods", READY_LIMIT, || async {
        let of_the_system = ListParams::default().fields("metadata.namespace!=default");
        let pods = Api::<Pod>::all(client.clone()).list(&of_the_system).await?.items;
        let uses: Vec<Use> = pods.iter().flat_map(uses_in_pod).collect();
        if uses.iter().any(|one| one.failure.is_some()) {
            return Ok(uses);
        }
        ensure!(!pods.is_empty(), "there is none");
        for pod in &pods {
            ensure!(pod::is_ready(pod), "{} is not Ready", pod.name_any());
        }
        // These tell of pods that do not exist yet.
        Api::<Node>::all(client.clone()).list(&ListParams::default()).await?.iter().try_for_each(is_ready)?;
        for deployment in Api::<Deployment>::all(client.clone()).list(&of_the_system).await? {
            let wanted = deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
            let ready = deployment.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0);
            ensure!(ready >= wanted, "{} has {ready} of {wanted} pods", deployment.name_any());
        }
        Ok(uses)
    })
    .await
}

fn uses_in_pod(pod: &Pod) -> Vec<Use> {
    let spec = pod.spec.clone().unwrap_or_default();
    let containers = spec.init_containers.iter().flatten().chain(&spec.containers);
    let uses = containers.map(|container| Use {
        reference: container.image.clone().unwrap_or_default(),
        user: format!("the pod {}/{}", pod.namespace().unwrap_or_default(), pod.name_any()),
        failure: match pod::statuses(pod).find(|status| status.name == container.name).and_then(pod::stuck) {
            Some(ContainerFate::PullFailed(message)) => Some(message),
            Some(ContainerFate::NeverPull) => Some("ErrImageNeverPull".to_owned()),
            _ => None,
        },
    });
    uses.collect()
}
