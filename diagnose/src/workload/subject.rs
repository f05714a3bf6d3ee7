//! The pods that `why` was asked about, reduced to what bears on their images.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, LogParams},
};
use loadproof_cluster::api::in_words;
use loadproof_model::{judge::lookup_name, text, witness::ContainerFate};
use serde_json::Value;

use super::{
    admission,
    container::{Container, List},
    owner::{Family, Owner, known_controller},
};

const REQUESTS_AT_ONCE: usize = 16;

/// One pod.
#[derive(Clone, Debug, Default)]
pub(crate) struct Subject {
    pub name: String,
    /// What the report calls it: with its namespace, if there are several.
    pub label: String,
    pub namespace: String,
    /// Its resource version.
    pub version: String,
    pub node: Option<String>,
    pub owner: Owner,
    /// Its phase, and whatever Kubernetes says is holding it up.
    pub state: String,
    /// Whether it has succeeded, or its Job has.
    pub has_finished: bool,
    /// Whether a container that ends well stays ended.
    pub runs_once: bool,
    /// Without the debug containers that need no help.
    pub containers: Vec<Container>,
    pub pull_secrets: Vec<String>,
    pub has_empty_dirs: bool,
    /// Why the API server would not take a new pod like it.
    pub refusal: Option<String>,
    /// What the API server would not show of it.
    pub unread: Vec<String>,
}

pub(crate) async fn describe(client: &Client, pods: Vec<Pod>) -> Result<Vec<Subject>> {
    let key = |pod: &Pod| pod.namespace().zip(known_controller(&pod.metadata));
    let controllers: BTreeSet<_> = pods.iter().filter_map(key).collect();
    let families = stream::iter(controllers).map(|(namespace, controller)| async move {
        let family = Family::read(client, &namespace, controller.clone()).await;
        ((namespace, controller), family)
    });
    let families: BTreeMap<_, _> = families.buffered(REQUESTS_AT_ONCE).collect().await;
    let described = stream::iter(pods).map(|pod| {
        let family = key(&pod).map(|key| &families[&key]);
        let owner = Owner::of(&pod, family.and_then(|read| read.as_ref().ok()?.as_ref()));
        let unread = family.and_then(|read| read.as_ref().err()).map(|error| format!("{error:#}"));
        describe_one(client, pod, owner, Vec::from_iter(unread))
    });
    described.buffered(REQUESTS_AT_ONCE).try_collect().await
}

async fn describe_one(client: &Client, pod: Pod, owner: Owner, mut unread: Vec<String>) -> Result<Subject> {
    let (name, namespace) = (pod.name_any(), pod.namespace().unwrap_or_default());
    let (spec, status) = (pod.spec.clone().unwrap_or_default(), pod.status.clone().unwrap_or_default());
    let statuses = [status.init_container_statuses, status.container_statuses, status.ephemeral_container_statuses];
    let statuses: Vec<ContainerStatus> = statuses.into_iter().flatten().flatten().collect();
    let fields = serde_json::to_value(&spec)?;
    let mut containers = Vec::new();
    for list in [List::Init, List::Main, List::Ephemeral] {
        let entries = fields[list.field()].as_array().into_iter().flatten();
        containers.extend(entries.map(|entry| Container::of(list, entry, &owner.template, &statuses)));
    }

    // Only an event tells of a volume or a sandbox that holds every container up.
    let is_untried = |one: &Container| !one.has_started && one.stuck.is_none() && one.failure.is_none();
    let is_held_up = spec.node_name.is_some() && containers.iter().all(is_untried);
    let mut warnings = Vec::new();
    if is_held_up || containers.iter().any(|one| one.pull_error().is_some()) {
        match warnings_about(client, &pod).await {
            // A refusal leaves the rest worth reading. A server that does not answer would only keep the user waiting.
            Err(refusal @ kube::Error::Api(_)) => {
                unread.push(format!("cannot read the events of {name}: {}", in_words(refusal)));
            }
            events => warnings = events.map_err(in_words).context(format!("cannot read the events of {name}"))?,
        }
    }
    for container in &mut containers {
        blame_an_image_volume(container, &fields);
        // While it backs off, an older kubelet keeps the pull's own error only in an event.
        let start = format!("Failed to pull image {:?}", container.image);
        if let Some(ContainerFate::PullFailed(said)) = &mut container.stuck
            && let Some(event) = warnings.iter().rfind(|warning| warning.starts_with(&start))
            && !said.contains("ErrImagePull: ")
        {
            said.clone_from(event);
        }
        read_log(client, &pod, container).await;
    }
    drop_settled_debug_containers(&mut containers);

    let has_finished = owner.is_complete || status.phase.as_deref() == Some("Succeeded");
    let may_be_changed = |one: &Container| one.unlike_its_template().is_some() || one.pull_policy == "Always";
    let mut refusal = None;
    if !has_finished && (owner.is_made_again() || containers.iter().any(may_be_changed)) {
        refusal = admission::try_out(client, &pod, &mut containers).await.err();
    }
    let unscheduled = status.conditions.into_iter().flatten().find(|condition| condition.type_ == "PodScheduled");
    let said = if is_held_up { warnings.pop() } else { unscheduled.and_then(|condition| condition.message) };
    // A shim that crashes puts its whole stack into the event.
    let said = said.and_then(|said| said.lines().next().map(str::to_owned));
    let state: Vec<String> = [status.phase, status.reason, status.message, said].into_iter().flatten().collect();
    Ok(Subject {
        owner,
        has_finished,
        refusal,
        version: pod.resource_version().unwrap_or_default(),
        runs_once: spec.restart_policy.is_some_and(|policy| policy != "Always"),
        has_empty_dirs: spec.volumes.iter().flatten().any(|volume| volume.empty_dir.is_some()),
        label: name.clone(),
        name,
        namespace,
        node: spec.node_name,
        state: text::without_secrets(&state.join(": ")),
        containers,
        pull_secrets: spec.image_pull_secrets.into_iter().flatten().map(|secret| secret.name).collect(),
        unread,
    })
}

/// The kubelet reports an image volume that it cannot get as a failure of the container that mounts it.
fn blame_an_image_volume(container: &mut Container, spec: &Value) {
    for volume in spec["volumes"].as_array().into_iter().flatten() {
        if let Some(image) = volume["image"]["reference"].as_str()
            && container.stuck.is_some()
            && image != container.image
            && container.state.contains(&format!("{image}\""))
        {
            (container.list, container.image) = (List::Volumes, image.to_owned());
            container.pull_policy = volume["image"]["pullPolicy"].as_str().unwrap_or_default().to_owned();
        }
    }
}

/// A pod keeps every debug container that it ever had. One that ran, or that was tried again, is past.
fn drop_settled_debug_containers(containers: &mut Vec<Container>) {
    let mut later = BTreeSet::new();
    containers.reverse();
    containers.retain(|one| one.list != List::Ephemeral || (later.insert(lookup_name(&one.image)) && !one.has_worked));
    containers.reverse();
}

/// Oldest first.
async fn warnings_about(client: &Client, pod: &Pod) -> kube::Result<Vec<String>> {
    let fields = format!("involvedObject.uid={},type=Warning", pod.uid().unwrap_or_default());
    let events = Api::<Event>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let mut events = events.list(&ListParams::default().fields(&fields)).await?.items;
    events.sort_by_key(|event| event.last_timestamp.clone());
    Ok(events.into_iter().filter_map(|event| event.message).collect())
}

/// A program that the kernel or a shell cannot run starts as a container, and fails only in its log.
async fn read_log(client: &Client, pod: &Pod, container: &mut Container) {
    if container.crash.is_none() {
        return;
    }
    let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let params = LogParams {
        container: Some(container.name.clone()),
        previous: container.is_running,
        tail_lines: Some(20),
        limit_bytes: Some(1 << 16),
        ..LogParams::default()
    };
    container.read_log(match pods.logs(&pod.name_any(), &params).await {
        // Only a program that ran writes anything but text.
        Err(kube::Error::FromUtf8(error)) => Ok(String::from_utf8_lossy(error.as_bytes()).into_owned()),
        log => log.map_err(|error| in_words(error).to_string()),
    });
}
