//! The pod witness: a pod bound to a node, with a container for each image. The authority on what runs.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures::{AsyncBufReadExt, StreamExt, future::try_join_all};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, ServiceAccount};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, LogParams, PostParams},
    runtime::{WatchStreamExt, wait::await_condition, watcher},
};
use loadproof_model::witness::ContainerFate;
use serde_json::{Value, json};

use crate::{api::in_words, patience, wait};

const START_LIMIT: Duration = Duration::from_secs(120);

/// A pod to start.
#[derive(Clone, Debug)]
pub struct Probe {
    /// The pod's name.
    pub name: String,
    /// The node to bind it to.
    pub node: String,
    /// One container for each.
    pub images: Vec<String>,
    /// Fields of every container. At first this is `imagePullPolicy: Never`.
    pub container: Value,
    /// The CPU time that the pod asks for, which keeps it from starving on a busy node.
    pub millicores: usize,
}

impl Probe {
    /// A pod that runs each image's own entry point once, and may not pull.
    pub fn new(name: &str, node: &str, images: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let images = images.into_iter().map(Into::into).collect();
        let container = json!({"imagePullPolicy": "Never"});
        Self { name: name.to_owned(), node: node.to_owned(), images, container, millicores: 0 }
    }

    /// Sets a field of every container. `null` leaves it to Kubernetes.
    #[must_use]
    pub fn with(mut self, field: &str, value: Value) -> Self {
        self.container[field] = value;
        self
    }

    /// Gives every container a command that no image has, so that it is made from its image and then fails to start.
    #[must_use]
    pub fn running_nothing(self) -> Self {
        self.with("command", json!(["/loadproof-runs-nothing"]))
    }

    /// The pod's spec. It needs no network, token or scheduler, so that little but its image can stop it.
    pub fn spec(&self) -> Value {
        let containers = self.images.iter().enumerate().map(|(index, image)| {
            let mut container = self.container.clone();
            container["name"] = format!("c{index}").into();
            container["image"] = image.as_str().into();
            // The sum is what counts, as the containers compete only with each other inside the pod's cgroup.
            if index == 0 && self.millicores > 0 {
                container["resources"] = json!({"requests": {"cpu": format!("{}m", self.millicores)}});
            }
            container
        });
        json!({
            "nodeName": self.node,
            "restartPolicy": "Never",
            "hostNetwork": true,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 0,
            "priorityClassName": "system-node-critical",
            "tolerations": [{"operator": "Exists"}],
            "containers": containers.collect::<Value>(),
        })
    }

    /// The whole manifest.
    pub fn manifest(&self) -> Value {
        let metadata = json!({"name": self.name, "labels": {"app.kubernetes.io/managed-by": "loadproof"}});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": self.spec()})
    }

    /// Starts the pod, waits for each image's outcome and removes the pod.
    pub async fn observe(&self, pods: &Api<Pod>) -> Result<BTreeMap<String, ContainerFate>> {
        let outcomes = self.start(pods).await;
        let removed = self.remove(pods).await;
        outcomes.and_then(|outcomes| removed.map(|()| outcomes))
    }

    /// Starts the pod, waits for each image's outcome and leaves the pod.
    pub async fn start(&self, pods: &Api<Pod>) -> Result<BTreeMap<String, ContainerFate>> {
        if self.images.is_empty() {
            return Ok(BTreeMap::new());
        }
        let pod: Pod = serde_json::from_value(self.manifest())?;
        create(pods, &pod).await.with_context(|| format!("cannot create a pod on {}", self.node))?;
        outcomes(pods, &pod).await
    }

    /// Removes the pod, if it is there.
    pub async fn remove(&self, pods: &Api<Pod>) -> Result<()> {
        match pods.delete(&self.name, &DeleteParams::default().grace_period(0)).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            other => other.map(drop).map_err(in_words).with_context(|| format!("cannot remove the pod {}", self.name)),
        }
    }
}

/// Waits for a namespace's default service account. A new cluster admits no pod before it exists.
pub async fn await_admission(accounts: Api<ServiceAccount>, limit: Duration) -> Result<()> {
    let exists = await_condition(accounts, "default", |account: Option<&ServiceAccount>| account.is_some());
    patience::timeout(limit, exists).await.context("waited for the default service account, which never came")??;
    Ok(())
}

/// A starved etcd gives up on a write after 7 s and may still do it, so that answer leaves open whether the pod exists.
async fn create(pods: &Api<Pod>, pod: &Pod) -> Result<()> {
    let is_open = AtomicBool::new(false);
    let settled = wait::until("etcd to take the pod", START_LIMIT, || async {
        match pods.create(&PostParams::default(), pod).await {
            Err(kube::Error::Api(status)) if status.message.contains("etcdserver: request timed out") => {
                is_open.store(true, Ordering::Relaxed);
                bail!("{}", status.message)
            }
            Err(kube::Error::Api(status)) if status.code == 409 && is_open.load(Ordering::Relaxed) => Ok(Ok(())),
            other => Ok(other.map(drop).map_err(in_words)),
        }
    });
    settled.await?
}

/// Waits for what becomes of each container of a pod, by image. The first outcome counts, whatever the kubelet retries.
pub async fn outcomes(pods: &Api<Pod>, pod: &Pod) -> Result<BTreeMap<String, ContainerFate>> {
    let containers = pod.spec.as_ref().map_or(&[][..], |spec| &spec.containers);
    let name = pod.name_any();
    let mut states: BTreeMap<String, State> = BTreeMap::new();
    let mut last_seen = "no status".to_owned();
    let watching = async {
        let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
        let mut changes = watcher(pods.clone(), config).default_backoff().applied_objects().boxed();
        while let Some(change) = changes.next().await {
            let status = match change {
                Ok(pod) => pod.status.unwrap_or_default(),
                Err(error) => {
                    last_seen = error.to_string();
                    continue;
                }
            };
            let words = [status.phase.clone(), status.reason, status.message];
            last_seen = Vec::from_iter(words.into_iter().flatten()).join(" ");
            for container in status.container_statuses.iter().flatten() {
                match state(container) {
                    Ok(state) => drop(states.entry(container.name.clone()).or_insert(state)),
                    Err(waiting) => last_seen = waiting,
                }
            }
            if states.len() == containers.len() || status.phase.as_deref() == Some("Failed") {
                return;
            }
        }
    };
    let _ = patience::timeout(START_LIMIT + Duration::from_secs(2) * containers.len() as u32, watching).await;

    let outcomes = containers.iter().map(|container| async {
        let outcome = match states.get(&container.name) {
            None => ContainerFate::Unsure(format!("waited for the pod {name} to start; last seen: {last_seen}")),
            Some(State::Stuck(outcome)) => outcome.clone(),
            Some(State::Ran { exit_code }) => ran(*exit_code, first_line(pods, &name, &container.name).await?),
        };
        anyhow::Ok((container.image.clone().unwrap_or_default(), outcome))
    });
    Ok(try_join_all(outcomes).await?.into_iter().collect())
}

/// The first line of a container's log. For a container that is still running, it waits for one.
async fn first_line(pods: &Api<Pod>, pod: &str, container: &str) -> Result<String> {
    let params = LogParams { container: Some(container.to_owned()), follow: true, ..LogParams::default() };
    let reading = async {
        let mut line = String::new();
        std::pin::pin!(pods.log_stream(pod, &params).await?).read_line(&mut line).await?;
        anyhow::Ok(line.trim_end().to_owned())
    };
    let line = patience::timeout(START_LIMIT, reading).await.map_err(anyhow::Error::from).flatten();
    line.with_context(|| format!("cannot read the log of the pod {pod}"))
}

/// What keeps a container from running, as its status has it now, unless that is something that passes.
pub fn stuck(container: &ContainerStatus) -> Option<ContainerFate> {
    if let Ok(State::Stuck(outcome)) = state(container) { Some(outcome) } else { None }
}

#[derive(Debug, PartialEq)]
enum State {
    Ran { exit_code: i32 },
    Stuck(ContainerFate),
}

/// The container's lasting state, or what it is still waiting for.
fn state(container: &ContainerStatus) -> Result<State, String> {
    let state = container.state.clone().unwrap_or_default();
    if state.running.is_some() {
        return Ok(State::Ran { exit_code: 0 });
    }
    if let Some(ended) = state.terminated {
        let message = ended.message.unwrap_or_default();
        return Ok(match ended.reason.as_deref() {
            Some("Completed" | "Error") => State::Ran { exit_code: ended.exit_code },
            _ if is_about_the_command(&message) => State::Stuck(ContainerFate::NoSuchCommand(message)),
            reason => State::Stuck(ContainerFate::Unsure(format!("{}: {message}", reason.unwrap_or("terminated")))),
        });
    }
    let waiting = state.waiting.unwrap_or_default();
    let (reason, message) = (waiting.reason.unwrap_or_default(), waiting.message.unwrap_or_default());
    let told = format!("{reason}: {message}");
    Ok(State::Stuck(match reason.as_str() {
        "ErrImageNeverPull" => ContainerFate::NeverPull,
        "ErrImagePull" | "ImagePullBackOff" => ContainerFate::PullFailed(told),
        "InvalidImageName" => ContainerFate::Unrunnable(told),
        "CreateContainerError" | "ImageInspectError" if is_about_the_image(&message) => ContainerFate::Unrunnable(told),
        "RunContainerError" if is_about_the_command(&message) => ContainerFate::NoSuchCommand(message),
        _ => return Err(told),
    }))
}

fn ran(exit_code: i32, line: String) -> ContainerFate {
    match exit_code {
        _ if line.contains("exec format error") => ContainerFate::Unrunnable(line),
        // The kubelet answers with its own error in place of a log that it cannot read.
        _ if line.starts_with("unable to retrieve container logs") => ContainerFate::Unsure(line),
        0 => ContainerFate::Printed(line),
        _ => ContainerFate::Unsure(format!("the container exited {exit_code}: {line}")),
    }
}

fn is_about_the_image(message: &str) -> bool {
    let has_any = |all: &[&str]| all.iter().any(|words| message.contains(words));
    let passing =
        ["deadline exceeded", "canceled", "connection", "no space left", "Unavailable", "EOF", "not initialized"];
    !has_any(&passing) && has_any(&["image", "content digest", "layer", "parent snapshot"])
}

fn is_about_the_command(message: &str) -> bool {
    message.contains("exec: ") && (message.contains("no such file") || message.contains("not found"))
}

/// Whether Kubernetes calls it Ready.
pub fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// Those of its init containers, then those of its main ones.
pub fn statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let lists = pod.status.iter().flat_map(|status| [&status.init_container_statuses, &status.container_statuses]);
    lists.flatten().flatten()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn state_of(container_state: Value) -> Result<State, String> {
        let status = json!({"name": "c0", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": container_state});
        state(&serde_json::from_value(status).unwrap())
    }

    #[rstest]
    #[case("ContainerCreating", "")]
    #[case("ImageInspectError", "Failed to inspect image: code = Unavailable desc = error reading from server")]
    #[case("CreateContainerError", "failed to reserve container name")]
    #[case("CreateContainerError", "failed to get image: context deadline exceeded")]
    #[case("CreateContainerConfigError", "secret not found")]
    fn trouble_that_is_not_the_image_gives_no_outcome(#[case] reason: &str, #[case] message: &str) {
        let state = state_of(json!({"waiting": {"reason": reason, "message": message}}));
        assert_eq!(state, Err(format!("{reason}: {message}")));
    }

    #[rstest]
    #[case("image \"x\": not found")]
    #[case("failed to create containerd container: parent snapshot sha256:3ce2 does not exist: not found")]
    fn a_container_that_cannot_be_made_from_its_image_is_unrunnable(#[case] message: &str) {
        let state = state_of(json!({"waiting": {"reason": "CreateContainerError", "message": message}}));
        assert!(matches!(state, Ok(State::Stuck(ContainerFate::Unrunnable(_)))));
    }

    #[test]
    fn a_pod_asks_for_its_cpu_time_once() {
        let spec = Probe { millicores: 100, ..Probe::new("pod", "node", ["a", "b"]) }.spec();
        let requests = [0, 1].map(|index| spec["containers"][index]["resources"]["requests"]["cpu"].clone());
        assert_eq!(requests, [json!("100m"), Value::Null]);
    }

    #[test]
    fn a_killed_container_is_no_verdict_on_its_image() {
        let state = state_of(json!({"terminated": {"reason": "OOMKilled", "exitCode": 137}}));
        assert!(matches!(state, Ok(State::Stuck(ContainerFate::Unsure(_)))));
        assert!(matches!(ran(137, "app".to_owned()), ContainerFate::Unsure(_)));
    }
}
