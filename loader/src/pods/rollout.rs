//! Judges how far a workload has come with a new build, from its object and its pods.

use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::DynamicObject};
use loadproof_cluster::witness::pod::{is_ready, statuses};

use super::{
    Restarted, Standing, Workload,
    standing::{WAITS_FOR_AN_IMAGE, has_crashed, is_alive, standing, waits_for},
    workload::{Kind, obstacle},
};
use crate::LoadedImage;

/// Why a container waits when its image is there and the kubelet cannot start it.
const CANNOT_START: [&str; 5] = [
    "InvalidImageName",
    "ImageInspectError",
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
];

/// All but the first have what was seen, as a sentence.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Progress {
    Serving,
    Underway(String),
    /// This may pass, as when a Secret is made a moment after its pod.
    Stuck(String),
    Failed(String),
}

/// The worst that its object and its pods show. `object` is `None` for a pod, and for a workload that is gone.
pub(super) fn progress(
    workload: &Workload,
    object: Option<&DynamicObject>,
    pods: &[Pod],
    restarted: &Restarted,
    images: &[LoadedImage],
) -> Progress {
    let of_pod = |pod: &Pod| match restarted.earlier.iter().find(|earlier| earlier.uid() == pod.uid()) {
        Some(_) if restarted.workloads.contains(workload) => {
            Progress::Underway(format!("the pod {} has not been replaced", pod.name_any()))
        }
        earlier => progress_of_pod(pod, earlier, images),
    };
    let own = pods.iter().filter(|pod| is_alive(pod) && Workload::of(pod) == *workload);
    let own = own.filter(|pod| !restarted.bystanders.contains(&pod.uid()));
    let all = object.map(|object| progress_of_object(workload.kind, object)).into_iter().chain(own.map(of_pod));
    all.max().unwrap_or(Progress::Serving)
}

fn progress_of_object(kind: Kind, object: &DynamicObject) -> Progress {
    let count = |part: &str, field: &str| object.data[part][field].as_i64().unwrap_or(0);
    let status = |field: &str| count("status", field);
    let (wanted, updated, available) = match kind {
        Kind::DaemonSet => {
            (status("desiredNumberScheduled"), status("updatedNumberScheduled"), status("numberAvailable"))
        }
        Kind::StatefulSet => (count("spec", "replicas"), status("updatedReplicas"), status("readyReplicas")),
        _ => (count("spec", "replicas"), status("updatedReplicas"), status("availableReplicas")),
    };
    let is_observed = Some(status("observedGeneration")) >= object.metadata.generation;
    let is_updated = updated >= wanted || obstacle(&object.data).is_some();
    if is_observed && is_updated && available >= wanted {
        return Progress::Serving;
    }
    Progress::Underway(format!("of {wanted} pods, {updated} are up to date and {available} available"))
}

/// `earlier` is the same pod as it was at the restart, if it is that old.
fn progress_of_pod(pod: &Pod, earlier: Option<&Pod>, images: &[LoadedImage]) -> Progress {
    let says = |words: &str| format!("the pod {} {words}", pod.name_any());
    let restarts = |pod: &Pod| statuses(pod).map(|status| status.restart_count).sum::<i32>();
    // The kubelet's next try counts as a restart of a pod that was behind, and is no crash.
    let allowed = earlier.map_or(0, |earlier| restarts(earlier) + i32::from(standing(earlier, images).is_some()));
    let mut reasons = statuses(pod).filter_map(waits_for);
    let stuck = reasons.find(|reason| CANNOT_START.contains(reason) || WAITS_FOR_AN_IMAGE.contains(reason));
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    match (standing(pod, images), stuck) {
        (Some((Standing::OlderBuild, image)), _) => Progress::Failed(says(&format!("runs another build of {image}"))),
        (Some((standing, _)), _) if earlier.is_some() => {
            Progress::Underway(says(&format!("{standing}, until the kubelet tries again")))
        }
        _ if statuses(pod).any(has_crashed) || restarts(pod) > allowed => Progress::Failed(says("has crashed")),
        (_, Some(reason)) => Progress::Stuck(says(&format!("is stuck with {reason}"))),
        _ if conditions.any(|condition| condition.reason.as_deref() == Some("Unschedulable")) => {
            Progress::Stuck(says("fits on no node"))
        }
        _ if is_ready(pod) => Progress::Serving,
        _ => Progress::Underway(says("is not ready")),
    }
}
