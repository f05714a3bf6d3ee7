//! The rules about pods, on objects made for the purpose.

use k8s_openapi::api::core::v1::Pod;
use rstest::rstest;
use serde_json::{Value, from_value, json};

use super::{
    Restarted,
    Standing::{self, *},
    Workload, behind,
    rollout::{Progress, progress},
    workload::obstacle,
};
use crate::{Loaded, LoadedImage, NodeReport, outcome::ReadBy};

fn loaded() -> Loaded {
    let names = vec!["docker.io/library/app:v1".to_owned()];
    let image = LoadedImage { names, id: "new".into(), digests: vec!["a@manifest".into()], read_by: ReadBy::Save };
    let node = NodeReport { name: "node".to_owned(), ..NodeReport::default() };
    Loaded { images: vec![image], nodes: vec![node], ..Loaded::default() }
}

/// A pod of the Deployment `web`. `state` is `ready`, `starting`, `exited` or a reason to wait.
fn pod(name: &str, image_id: &str, state: &str, restarts: i32) -> Value {
    let (is_ready, state) = match state {
        "ready" | "starting" => (state == "ready", json!({"running": {}})),
        "exited" => (false, json!({"terminated": {"exitCode": 3}})),
        reason => (false, json!({"waiting": {"reason": reason}})),
    };
    let status = json!({"name": "c", "image": "any", "imageID": image_id, "ready": is_ready, "restartCount": restarts, "state": state});
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d", "uid": "", "controller": true});
    json!({
        "metadata": {"name": name, "uid": name, "namespace": "shop", "labels": {"pod-template-hash": "5d"}, "ownerReferences": [owner]},
        "spec": {"nodeName": "node", "containers": [{"name": "c", "image": "app:v1"}]},
        "status": {"phase": "Running", "containerStatuses": [status], "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]},
    })
}

fn with(mut pod: Value, pointer: &str, value: &str) -> Value {
    *pod.pointer_mut(pointer).unwrap() = value.into();
    pod
}

fn typed(pod: Value) -> Pod {
    from_value(pod).unwrap()
}

#[rstest]
#[case::older(pod("p", "a@old", "ready", 0), Some(OlderBuild))]
#[case::by_id(pod("p", "new", "ready", 0), None)]
#[case::by_digest(pod("p", "a@manifest", "ready", 0), None)]
#[case::by_a_name_that_is_gone(pod("p", "b@manifest", "ready", 0), None)]
#[case::not_started(pod("p", "", "ContainerCreating", 0), None)]
#[case::never_pulled(pod("p", "", "ErrImageNeverPull", 0), Some(WaitsForImage))]
#[case::backing_off(pod("p", "", "ImagePullBackOff", 0), Some(WaitsForImage))]
#[case::crashing(pod("p", "a@old", "CrashLoopBackOff", 4), Some(CrashesOnOlderBuild))]
#[case::ended(with(pod("p", "a@old", "exited", 0), "/status/phase", "Failed"), None)]
#[case::another_tag(with(pod("p", "a@old", "ready", 0), "/spec/containers/0/image", "app:v2"), None)]
#[case::another_node(with(pod("p", "a@old", "ready", 0), "/spec/nodeName", "other"), None)]
fn only_a_live_pod_without_the_loaded_build_is_behind(#[case] pod: Value, #[case] expected: Option<Standing>) {
    assert_eq!(behind(&[typed(pod)], &loaded()).first().map(|one| one.state), expected);
}

#[rstest]
#[case("apps/v1", "ReplicaSet", "web-5d", "shop/deployment/web", 1)]
#[case("apps/v1", "ReplicaSet", "lone", "shop/pod/p", 1)]
#[case("apps/v1", "StatefulSet", "db", "shop/statefulset/db", 1)]
#[case("apps.kruise.io/v1beta1", "StatefulSet", "db", "shop/pod/p", 1)]
#[case("batch/v1", "Job", "migrate", "shop/job/migrate", 0)]
fn a_pod_is_awaited_as_part_of_its_owner_unless_that_is_a_job(
    #[case] version: &str,
    #[case] kind: &str,
    #[case] name: &str,
    #[case] workload: &str,
    #[case] awaited: usize,
) {
    let mut pod = pod("p", "a@old", "ready", 0);
    for (field, value) in [("apiVersion", version), ("kind", kind), ("name", name)] {
        pod["metadata"]["ownerReferences"][0][field] = value.into();
    }
    let earlier = vec![typed(pod)];
    assert_eq!(Workload::of(&earlier[0]).to_string(), workload);
    let restarted = Restarted { behind: behind(&earlier, &loaded()), earlier, ..Restarted::default() };
    assert_eq!(restarted.awaited().len(), awaited);
}

#[rstest]
#[case(json!({"paused": true}), true)]
#[case(json!({"updateStrategy": {"type": "OnDelete"}}), true)]
#[case(json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}}), true)]
#[case(json!({"updateStrategy": {"rollingUpdate": {"partition": 0}}}), false)]
#[case(json!({}), false)]
fn a_rollout_that_the_user_holds_back_is_not_started(#[case] spec: Value, #[case] is_held: bool) {
    assert_eq!(obstacle(&json!({"spec": spec})).is_some(), is_held);
}

/// The pod `old` was crashing on an older build at the restart.
#[rstest]
#[case::served(true, 2, pod("new", "new", "ready", 0), "Serving")]
#[case::not_observed(true, 1, pod("new", "new", "ready", 0), "Underway")]
#[case::starting(true, 2, pod("new", "new", "starting", 0), "Underway")]
#[case::the_old_pods_crash(true, 2, pod("old", "a@old", "CrashLoopBackOff", 9), "Underway")]
#[case::a_bystanders_crash(false, 2, pod("of-another-image", "b@any", "exited", 9), "Serving")]
#[case::exited(true, 2, pod("new", "new", "exited", 0), "Failed")]
#[case::ready_between_crashes(true, 2, pod("new", "new", "ready", 1), "Failed")]
#[case::pulled_another_build(true, 2, pod("new", "a@pulled", "ready", 0), "Failed")]
#[case::cannot_pull(true, 2, pod("new", "", "ImagePullBackOff", 0), "Stuck")]
#[case::cannot_start(true, 2, pod("new", "", "CreateContainerConfigError", 0), "Stuck")]
#[case::left_to_the_kubelet(false, 2, pod("old", "a@old", "CrashLoopBackOff", 4), "Underway")]
#[case::cured_by_the_kubelet(false, 2, pod("old", "new", "ready", 5), "Serving")]
#[case::crashes_on_both(false, 2, pod("old", "new", "CrashLoopBackOff", 5), "Failed")]
fn a_workload_is_as_far_as_its_worst_pod(
    #[case] is_restarted: bool,
    #[case] observed: i64,
    #[case] now: Value,
    #[case] expected: &str,
) {
    let earlier = vec![typed(pod("old", "a@old", "CrashLoopBackOff", 4))];
    let workload = Workload::of(&earlier[0]);
    let workloads = is_restarted.then(|| workload.clone()).into_iter().collect();
    let bystanders = [Some("of-another-image".to_owned())].into();
    let restarted = Restarted { earlier, workloads, bystanders, ..Restarted::default() };
    let status = json!({"observedGeneration": observed, "updatedReplicas": 1, "availableReplicas": 1});
    let object = from_value(json!({"metadata": {"generation": 2}, "spec": {"replicas": 1}, "status": status})).unwrap();
    let seen: Progress = progress(&workload, Some(&object), &[typed(now)], &restarted, &loaded().images);
    assert!(format!("{seen:?}").starts_with(expected), "{seen:?}");
}
