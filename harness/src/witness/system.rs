//! The images that a cluster needs in order to start: those of its system pods, and of its nodes' manifests.

use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Node, Pod},
};
use kube::{Api, ResourceExt, api::ListParams};

use super::pod::{Outcome, stuck};
use crate::{cluster::is_ready, wait};

const READY_LIMIT: Duration = Duration::from_secs(240);

/// One place that names an image.
#[derive(Clone, Debug, PartialEq)]
pub struct Use {
    /// The image, as it is written there.
    pub reference: String,
    /// The place, as in `the pod kube-system/etcd`.
    pub user: String,
    /// Why a pod could not get the image, if it could not.
    pub failure: Option<String>,
}

/// Waits until all nodes and system pods are Ready, or one of the pods cannot get its image, and gives their images.
pub(crate) async fn await_pods(client: &kube::Client) -> Result<Vec<Use>> {
    wait::until("the system pods", READY_LIMIT, || async {
        let of_the_system = ListParams::default().fields("metadata.namespace!=default");
        let pods = Api::<Pod>::all(client.clone()).list(&of_the_system).await?.items;
        let uses: Vec<Use> = pods.iter().flat_map(uses_in_pod).collect();
        if uses.iter().any(|one| one.failure.is_some()) {
            return Ok(uses);
        }
        ensure!(!pods.is_empty(), "there is none");
        for pod in &pods {
            let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
            ensure!(conditions.any(|it| it.type_ == "Ready" && it.status == "True"), "{} is not Ready", pod.name_any());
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

/// The images in a node's manifests. They are read as lines, since kind's are templates, and name the storage
/// helper's image in a flag and in a manifest within a ConfigMap.
pub(crate) fn references_in(manifests: &str) -> Vec<String> {
    let lines = manifests.lines().map(|line| line.trim().trim_start_matches("- "));
    let references = lines.clone().zip([""].into_iter().chain(lines)).filter_map(|(line, before)| match before {
        "--helper-image" => Some(line),
        _ => line.strip_prefix("image:").or_else(|| line.strip_prefix("--helper-image=")),
    });
    references.filter_map(|rest| Some(rest.split_whitespace().next()?.trim_matches(['"', '\'']).to_owned())).collect()
}

fn uses_in_pod(pod: &Pod) -> Vec<Use> {
    let (spec, status) = (pod.spec.clone().unwrap_or_default(), pod.status.clone().unwrap_or_default());
    let statuses: Vec<_> = status.init_container_statuses.iter().chain(&status.container_statuses).flatten().collect();
    let containers = spec.init_containers.iter().flatten().chain(&spec.containers);
    let uses = containers.map(|container| Use {
        reference: container.image.clone().unwrap_or_default(),
        user: format!("the pod {}/{}", pod.namespace().unwrap_or_default(), pod.name_any()),
        failure: match statuses.iter().find(|status| status.name == container.name).and_then(|status| stuck(status)) {
            Some(Outcome::PullFailed(message)) => Some(message),
            Some(Outcome::NeverPull) => Some("ErrImageNeverPull".to_owned()),
            _ => None,
        },
    });
    uses.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn images_are_found_in_templates_flags_and_embedded_manifests() {
        let manifests = "- image: \"cni:v1\" # ours\n  imagePullPolicy: Never\n  value: {{ .PodSubnet }}\n\
                         # image: not-this\n  - --helper-image\n  - flag:v1\n  - --config\n\
                         helperPod.yaml: |-\n    image: embedded:v1\n";
        assert_eq!(references_in(manifests), ["cni:v1", "flag:v1", "embedded:v1"]);
    }
}
