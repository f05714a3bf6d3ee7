//! What owns a pod, and how the pod stands among its owner's others.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use loadproof_cluster::{api::in_words, witness::pod::statuses};
use serde_json::Value;

use super::{
    choice,
    target::{Kind, Target},
};

const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";

/// A pod's owner, as seen from that pod.
#[derive(Clone, Debug, Default)]
pub(crate) struct Owner {
    /// The object to change in order to change the pod: itself, if nothing that we know controls it.
    pub target: Target,
    /// The CronJob that made that Job.
    pub cron_job: Option<Target>,
    /// A controller that we do not know, or could not read.
    pub unknown_controller: Option<String>,
    /// The spec that new pods get.
    pub template: Value,
    pub revision: Revision,
    pub is_paused: bool,
    /// Whether a new template may leave the pod as it is until somebody deletes it.
    pub waits_for_deletion: bool,
    /// Whether it is a Job that has completed.
    pub is_complete: bool,
    /// Whether it is a Job of which another pod runs or has succeeded.
    pub has_other_work: bool,
    /// One of its pods in which a debug container runs.
    pub debugged: Option<String>,
    /// Why it cannot make pods, if it says so.
    pub complaint: Option<String>,
}

/// Whether a pod was made from its owner's template as that is now.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Revision {
    /// It was. With the image IDs that pods of earlier templates still run, and a pod for each.
    Current(BTreeMap<String, String>),
    /// It was not. With the pods that were.
    Earlier(BTreeSet<String>),
}

impl Default for Revision {
    fn default() -> Self {
        Self::Current(BTreeMap::new())
    }
}

/// A controller with all that it owns, read once for all of its pods.
#[derive(Debug, Default)]
pub(super) struct Family {
    /// The pod's controller, then that one's.
    pub owners: Vec<(Target, DynamicObject)>,
    pub pods: Vec<Pod>,
    /// The ReplicaSet of a Deployment's present template.
    pub current_set: Option<String>,
}

impl Owner {
    pub(crate) fn is_bare(&self) -> bool {
        self.target.kind == Kind::Pod && self.unknown_controller.is_none()
    }

    /// Pure. `family` is `None` if the pod has no controller that we know and could read.
    pub(super) fn of(pod: &Pod, family: Option<&Family>) -> Self {
        let debugged = |pods: &[Pod]| pods.iter().find(|pod| is_debugged(pod)).map(Pod::name_any);
        let is_changeable = |(target, _): &&(Target, DynamicObject)| target.kind != Kind::CronJob;
        let Some((family, (target, object))) =
            family.and_then(|all| Some((all, all.owners.iter().rfind(is_changeable)?)))
        else {
            let controller = pod.owner_references().iter().find(|owner| owner.controller == Some(true));
            return Self {
                target: Target { kind: Kind::Pod, name: pod.name_any() },
                unknown_controller: controller.map(|owner| format!("{} {}", owner.kind, owner.name)),
                debugged: debugged(std::slice::from_ref(pod)),
                ..Self::default()
            };
        };
        let (spec, cron_job) = (&object.data["spec"], family.owners.iter().find(|owner| !is_changeable(owner)));
        let conditions = || object.data["status"]["conditions"].as_array().into_iter().flatten();
        let holding = |kind: &str| conditions().find(|one| one["type"] == kind && one["status"] == "True");
        let is_at_work = |other: &&Pod| other.uid() != pod.uid() && has_run_a_container(other);
        // A Job that has got going is to finish as it began.
        let next_run =
            cron_job.filter(|_| !has_run_a_container(pod)).map(|(_, cron)| &cron.data["spec"]["jobTemplate"]["spec"]);
        Self {
            target: target.clone(),
            cron_job: cron_job.map(|(target, _)| target.clone()),
            unknown_controller: None,
            template: next_run.unwrap_or(spec)["template"]["spec"].clone(),
            revision: family.revision_of(pod, target.kind, object),
            is_paused: spec["paused"] == true || spec["suspend"] == true,
            waits_for_deletion: matches!(target.kind, Kind::StatefulSet | Kind::ReplicaSet)
                || spec["updateStrategy"]["type"] == "OnDelete",
            is_complete: holding("Complete").is_some(),
            has_other_work: target.kind == Kind::Job
                && (object.data["status"]["succeeded"].as_u64() > Some(0)
                    || family.pods.iter().any(|pod| is_at_work(&pod))),
            debugged: debugged(&family.pods),
            complaint: holding("ReplicaFailure").and_then(|one| one["message"].as_str()).map(str::to_owned),
        }
    }
}

impl Family {
    /// `None` if the controller is gone.
    pub(super) async fn read(client: &Client, namespace: &str, controller: Target) -> Result<Option<Self>> {
        let api = |kind: Kind| Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind.resource());
        let (mut family, mut next) = (Self::default(), Some(controller));
        // A ReplicaSet has a Deployment above it, and a Job a CronJob. Nothing that we know goes higher.
        while let Some(target) = next.take().filter(|_| family.owners.len() < 2) {
            let object = api(target.kind).get_opt(&target.name).await.map_err(in_words);
            let Some(object) = object.with_context(|| format!("cannot read {target}"))? else { break };
            next = known_controller(&object.metadata);
            family.owners.push((target, object));
        }
        let Some((target, object)) = family.owners.iter().rfind(|(target, _)| target.kind != Kind::CronJob) else {
            return Ok(None);
        };
        let selected = ListParams::default().labels_from(&choice::selector_of(object)?);
        if target.kind == Kind::Deployment {
            let sets = api(Kind::ReplicaSet).list_metadata(&selected).await.map_err(in_words)?;
            let revision = object.annotations().get(DEPLOYMENT_REVISION);
            let is_current = |set: &ObjectMeta| {
                known_controller(set).as_ref() == Some(target)
                    && set.annotations.as_ref().and_then(|all| all.get(DEPLOYMENT_REVISION)) == revision
            };
            family.current_set = sets.into_iter().find(|set| is_current(&set.metadata)).map(|set| set.name_any());
        }
        family.pods = choice::list(client, Some(namespace), selected).await?;
        Ok(Some(family))
    }

    fn revision_of(&self, pod: &Pod, kind: Kind, owner: &DynamicObject) -> Revision {
        let is_current = |pod: &&Pod| {
            let label = |key: &str| pod.labels().get(key).map(String::as_str);
            let (own, present) = match kind {
                Kind::Deployment => (pod.owner_references().first().map(|set| &*set.name), self.current_set.as_deref()),
                Kind::StatefulSet => {
                    (label("controller-revision-hash"), owner.data["status"]["updateRevision"].as_str())
                }
                Kind::DaemonSet => (
                    label("pod-template-generation"),
                    owner.annotations().get("deprecated.daemonset.template.generation").map(String::as_str),
                ),
                _ => (None, None),
            };
            present.is_none() || own == present
        };
        if !is_current(&pod) {
            return Revision::Earlier(self.pods.iter().filter(is_current).map(Pod::name_any).collect());
        }
        let ids = self
            .pods
            .iter()
            .filter(|other| !is_current(other))
            .flat_map(|other| statuses(other).map(|status| (status.image_id.clone(), other.name_any())));
        Revision::Current(ids.filter(|(id, _)| !id.is_empty()).collect())
    }
}

pub(super) fn known_controller(metadata: &ObjectMeta) -> Option<Target> {
    let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))?;
    let kind = owner.kind.parse::<Kind>().ok().filter(|kind| kind.resource().api_version == owner.api_version)?;
    (kind != Kind::Pod).then(|| Target { kind, name: owner.name.clone() })
}

fn is_debugged(pod: &Pod) -> bool {
    let mut statuses = pod.status.iter().flat_map(|status| &status.ephemeral_container_statuses).flatten();
    statuses.any(|status| status.state.as_ref().is_some_and(|state| state.running.is_some()))
}

/// Whether one of its main containers runs, or has ended well.
fn has_run_a_container(pod: &Pod) -> bool {
    let statuses = pod.status.iter().flat_map(|status| &status.container_statuses).flatten();
    let mut states = statuses.filter_map(|status| status.state.as_ref());
    states.any(|state| state.running.is_some() || state.terminated.as_ref().is_some_and(|ended| ended.exit_code == 0))
}
