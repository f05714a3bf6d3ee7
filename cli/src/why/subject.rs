//! The pods that `why` was asked about, reduced to what bears on their images.

use std::{fmt, str::FromStr};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::{
    api::{
        apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
        batch::v1::Job,
        core::v1::{ContainerStatus, Event, Pod},
    },
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, LogParams},
    core::Selector,
};
use loadproof_harness::{
    exit::BadInput,
    text,
    witness::pod::{self, Outcome},
};
use strum::{Display, EnumString, VariantNames};

/// A kind of object that has pods, under the names that kubectl takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(ascii_case_insensitive)]
pub(super) enum Kind {
    #[strum(to_string = "pod", serialize = "pods", serialize = "po")]
    Pod,
    #[strum(to_string = "deployment", serialize = "deployments", serialize = "deploy")]
    Deployment,
    #[strum(to_string = "job", serialize = "jobs")]
    Job,
    #[strum(to_string = "statefulset", serialize = "statefulsets", serialize = "sts")]
    StatefulSet,
    #[strum(to_string = "daemonset", serialize = "daemonsets", serialize = "ds")]
    DaemonSet,
    #[strum(to_string = "replicaset", serialize = "replicasets", serialize = "rs")]
    ReplicaSet,
}

/// An object, as in `deployment/web`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Target {
    pub kind: Kind,
    pub name: String,
}

/// One pod.
#[derive(Clone, Debug)]
pub(super) struct Subject {
    pub name: String,
    pub namespace: String,
    pub node: Option<String>,
    /// The object to change in order to change the pod: itself, if nothing that we know controls it.
    pub owner: Target,
    /// Whether something makes a new one when it is deleted.
    pub is_controlled: bool,
    /// Its phase, and whatever Kubernetes says is holding it up.
    pub state: String,
    pub containers: Vec<Container>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Container {
    pub name: String,
    /// The field of the pod's spec that lists it.
    pub list: &'static str,
    pub image: String,
    pub pull_policy: String,
    /// What the kubelet says is wrong with its image.
    pub stuck: Option<Outcome>,
    /// The ID or digest name of the image that it runs or ran, unless it is waiting.
    pub ran: Option<String>,
    /// Whether it has ever been made.
    pub has_started: bool,
    /// As in "waiting: CrashLoopBackOff".
    pub state: String,
}

pub(super) async fn find(client: &Client, namespace: &str, target: &Target) -> Result<Vec<Subject>> {
    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    let objects = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &target.kind.resource());
    let Some(object) = objects.get_opt(&target.name).await.with_context(|| format!("cannot read {target}"))? else {
        let names: Vec<String> =
            objects.list_metadata(&ListParams::default()).await?.iter().map(ResourceExt::name_any).collect();
        bail!(BadInput(if names.is_empty() {
            format!("there is no {} in namespace {namespace}; name another with -n", target.kind)
        } else {
            format!(
                "in namespace {namespace}: {}",
                text::unknown(&target.kind.to_string(), &target.name, names.iter().map(String::as_str))
            )
        }));
    };
    let found = if target.kind == Kind::Pod {
        vec![object.try_parse()?]
    } else {
        let selector =
            Selector::try_from(serde_json::from_value::<LabelSelector>(object.data["spec"]["selector"].clone())?)?;
        let mut found = pods.list(&ListParams::default().labels_from(&selector)).await?.items;
        found.retain(|pod| pod.metadata.deletion_timestamp.is_none());
        if found.is_empty() {
            let conditions = object.data["status"]["conditions"].as_array().into_iter().flatten();
            let said: String =
                conditions.filter_map(|condition| Some(format!("\n  {}", condition["message"].as_str()?))).collect();
            bail!("{target} has no pods to look at{said}");
        }
        found
    };
    stream::iter(found).map(|pod| describe(client, &pods, pod)).buffered(8).try_collect().await
}

async fn describe(client: &Client, pods: &Api<Pod>, pod: Pod) -> Result<Subject> {
    let (name, namespace) = (pod.name_any(), pod.namespace().unwrap_or_default());
    let (spec, status) = (pod.spec.clone().unwrap_or_default(), pod.status.clone().unwrap_or_default());
    let statuses = [status.init_container_statuses, status.container_statuses, status.ephemeral_container_statuses];
    let statuses: Vec<ContainerStatus> = statuses.into_iter().flatten().flatten().collect();

    let mut containers = Vec::new();
    let fields = serde_json::to_value(&spec)?;
    for list in ["initContainers", "containers", "ephemeralContainers"] {
        for listed in fields[list].as_array().into_iter().flatten() {
            let field = |key: &str| listed[key].as_str().unwrap_or_default().to_owned();
            let (image, pull_policy) = (field("image"), field("imagePullPolicy"));
            let mut container = Container {
                name: field("name"),
                list,
                image,
                pull_policy,
                state: "not started".to_owned(),
                ..Container::default()
            };
            if let Some(status) = statuses.iter().find(|status| status.name == container.name) {
                container.read(status);
                container.stuck = match pod::stuck(status) {
                    Some(Outcome::PullFailed(said)) => {
                        // While it backs off, an older kubelet keeps the pull's own error only in an event.
                        let start = format!("Failed to pull image {:?}", container.image);
                        let event = last_warning(client, &pod, &start).await;
                        Some(Outcome::PullFailed(event.unwrap_or(said)))
                    }
                    Some(outcome @ (Outcome::NeverPull | Outcome::Unrunnable(_))) => Some(outcome),
                    _ => format_error(pods, &name, status).await.map(Outcome::Unrunnable),
                };
            }
            containers.push(container);
        }
    }

    let mut owner = controller(&pod.metadata);
    if let Some(Target { kind: Kind::ReplicaSet, name }) = &owner {
        let set = Api::<ReplicaSet>::namespaced(client.clone(), &namespace).get_metadata_opt(name).await?;
        owner = set.and_then(|set| controller(&set.metadata)).or(owner);
    }
    let unscheduled = status.conditions.into_iter().flatten().find(|condition| condition.type_ == "PodScheduled");
    // Only an event tells of a volume or a sandbox that holds every container up.
    let is_held_up = spec.node_name.is_some() && containers.iter().all(|one| !one.has_started && one.stuck.is_none());
    let said = if is_held_up {
        last_warning(client, &pod, "").await
    } else {
        unscheduled.and_then(|condition| condition.message)
    };
    let state = [status.phase, status.reason, status.message, said.as_deref().map(text::without_secrets)];
    Ok(Subject {
        owner: owner.unwrap_or_else(|| Target { kind: Kind::Pod, name: name.clone() }),
        is_controlled: pod.owner_references().iter().any(|owner| owner.controller == Some(true)),
        name,
        namespace,
        node: spec.node_name,
        state: state.into_iter().flatten().collect::<Vec<_>>().join(": "),
        containers,
    })
}

impl Container {
    fn read(&mut self, status: &ContainerStatus) {
        let state = status.state.clone().unwrap_or_default();
        let has_run = state.running.is_some() || state.terminated.is_some();
        self.ran = Some(status.image_id.clone()).filter(|id| has_run && !id.is_empty());
        self.has_started = has_run
            || status.restart_count > 0
            || status.last_state.as_ref().is_some_and(|last| last.terminated.is_some());
        let told = |word: String, reason: Option<String>, message: Option<String>| {
            text::without_secrets(&[Some(word), reason, message].into_iter().flatten().collect::<Vec<_>>().join(": "))
        };
        self.state = match (state.waiting, state.terminated) {
            (Some(waiting), _) => told("waiting".to_owned(), waiting.reason, waiting.message),
            (_, Some(ended)) => told(format!("exited {}", ended.exit_code), ended.reason, ended.message),
            _ => "running".to_owned(),
        };
    }
}

fn controller(metadata: &ObjectMeta) -> Option<Target> {
    let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))?;
    let kind = owner.kind.parse::<Kind>().ok().filter(|kind| kind.resource().api_version == owner.api_version)?;
    Some(Target { kind, name: owner.name.clone() })
}

/// The pod's latest warning that starts with these words.
async fn last_warning(client: &Client, pod: &Pod, start: &str) -> Option<String> {
    let params = ListParams::default().fields(&format!("involvedObject.uid={},type=Warning", pod.uid()?));
    let events = Api::<Event>::namespaced(client.clone(), &pod.namespace()?).list(&params).await.ok()?;
    let fitting = events.into_iter().filter(|event| event.message.as_ref().is_some_and(|said| said.starts_with(start)));
    fitting.max_by_key(|event| event.last_timestamp.clone())?.message
}

/// A program for another processor starts as a container, and fails only in its log.
async fn format_error(pods: &Api<Pod>, pod: &str, status: &ContainerStatus) -> Option<String> {
    let state = status.state.as_ref().filter(|state| state.running.is_none())?;
    let ended = state.terminated.as_ref().or(status.last_state.as_ref()?.terminated.as_ref());
    ended.filter(|ended| ended.exit_code != 0)?;
    let params = LogParams { container: Some(status.name.clone()), limit_bytes: Some(1024), ..LogParams::default() };
    let log = pods.logs(pod, &params).await.ok()?;
    log.lines().next().filter(|line| line.ends_with("exec format error")).map(str::to_owned)
}

impl Kind {
    fn resource(self) -> ApiResource {
        match self {
            Self::Pod => ApiResource::erase::<Pod>(&()),
            Self::Deployment => ApiResource::erase::<Deployment>(&()),
            Self::Job => ApiResource::erase::<Job>(&()),
            Self::StatefulSet => ApiResource::erase::<StatefulSet>(&()),
            Self::DaemonSet => ApiResource::erase::<DaemonSet>(&()),
            Self::ReplicaSet => ApiResource::erase::<ReplicaSet>(&()),
        }
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let (kind, name) = typed.split_once('/').unwrap_or(("pod", typed));
        // `kubectl get -o name` adds the API group, as in `deployment.apps/web`.
        let kind = kind.split('.').next().unwrap_or(kind);
        let is_plain = |character: char| matches!(character, 'a'..='z' | '0'..='9' | '-' | '.');
        if !name.starts_with(|first: char| first.is_ascii_alphanumeric()) || !name.chars().all(is_plain) {
            return Err("that is not the name of a pod; to ask about an image, use `loadproof verify`".to_owned());
        }
        let kind = kind.parse().map_err(|_| text::unknown("kind", kind, Kind::VARIANTS.iter().copied()))?;
        Ok(Self { kind, name: name.to_owned() })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.kind, self.name)
    }
}
