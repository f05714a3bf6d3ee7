//! What owns a pod, and how the pod stands among its owner's others.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Client, ResourceExt, api::DynamicObject};
use loadproof_cluster::{api::in_words, witness::pod::statuses};
use serde_json::Value;

use super::{Kind, Target, choice};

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
#[derive(Debug)]
pub(super) struct Family {
    /// The highest controller above the pods that is no CronJob.
    target: Target,
    object: DynamicObject,
    cron_job: Option<(Target, DynamicObject)>,
    pods: Vec<Pod>,
    /// The ReplicaSet of a Deployment's present template.
    current_set: Option<String>,
}

impl Owner {
    pub(crate) fn is_bare(&self) -> bool {
        self.target.kind == Kind::Pod && self.unknown_controller.is_none()
    }

    /// Whether a change to the pod takes deleting its owner, and creating that anew.
    pub(crate) fn is_made_again(&self) -> bool {
        self.is_bare() || self.target.kind == Kind::Job
    }

    /// Pure. `family` is `None` if the pod has no controller that we know and could read.
    pub(super) fn of(pod: &Pod, family: Option<&Family>) -> Self {
        let debugged = |pods: &[Pod]| pods.iter().find(|pod| is_debugged(pod)).map(Pod::name_any);
        let Some(family @ Family { target, object, cron_job, pods, .. }) = family else {
            let controller = pod.owner_references().iter().find(|owner| owner.controller == Some(true));
            return Self {
                target: Target { kind: Kind::Pod, name: pod.name_any() },
                unknown_controller: controller.map(|owner| format!("{} {}", owner.kind, owner.name)),
                debugged: debugged(std::slice::from_ref(pod)),
                ..Self::default()
            };
        };
        let (spec, status, cron_job) = (&object.data["spec"], &object.data["status"], cron_job.as_ref());
        let conditions = || status["conditions"].as_array().into_iter().flatten();
        let holding = |kind: &str| conditions().find(|one| one["type"] == kind && one["status"] == "True");
        let is_at_work = |other: &Pod| other.uid() != pod.uid() && has_run_a_container(other);
        let has_other_work = status["succeeded"].as_u64() > Some(0) || pods.iter().any(is_at_work);
        // A Job that has got going is to finish as it began.
        let next_run =
            cron_job.filter(|_| !has_run_a_container(pod)).map(|(_, cron)| &cron.data["spec"]["jobTemplate"]["spec"]);
        Self {
            target: target.clone(),
            cron_job: cron_job.map(|(target, _)| target.clone()),
            unknown_controller: None,
            template: next_run.unwrap_or(spec)["template"]["spec"].clone(),
            revision: family.revision_of(pod),
            is_paused: spec["paused"] == true || spec["suspend"] == true,
            waits_for_deletion: matches!(target.kind, Kind::StatefulSet | Kind::ReplicaSet)
                || spec["updateStrategy"]["type"] == "OnDelete",
            is_complete: holding("Complete").is_some(),
            has_other_work: target.kind == Kind::Job && has_other_work,
            debugged: debugged(pods),
            complaint: holding("ReplicaFailure").and_then(|one| one["message"].as_str()).map(str::to_owned),
        }
    }
}

impl Family {
    /// `None` if the controller is gone.
    pub(super) async fn read(client: &Client, namespace: &str, controller: Target) -> Result<Option<Self>> {
        let (mut owners, mut next) = (Vec::new(), Some(controller));
        // A ReplicaSet has a Deployment above it, and a Job a CronJob. Nothing that we know goes higher.
        while let Some(target) = next.take().filter(|_| owners.len() < 2) {
            let Some(object) = choice::get(client, namespace, &target).await? else { break };
            next = known_controller(&object.metadata);
            owners.push((target, object));
        }
        let cron_job = owners.iter().find(|(target, _)| target.kind == Kind::CronJob).cloned();
        let highest = owners.into_iter().rfind(|(target, _)| target.kind != Kind::CronJob);
        let Some((target, object)) = highest else { return Ok(None) };
        let (selected, mut current_set) = (choice::selected_by(&object)?, None);
        if target.kind == Kind::Deployment {
            let sets = choice::objects(client, namespace, Kind::ReplicaSet).list_metadata(&selected).await;
            let sets = sets.map_err(in_words)?;
            let revision = object.annotations().get(DEPLOYMENT_REVISION);
            let mut own = sets.iter().filter(|set| known_controller(&set.metadata).as_ref() == Some(&target));
            let current = own.find(|set| set.annotations().get(DEPLOYMENT_REVISION) == revision);
            current_set = current.map(ResourceExt::name_any);
        }
        let pods = choice::list(client, Some(namespace), selected).await?;
        Ok(Some(Self { target, object, cron_job, pods, current_set }))
    }

    fn revision_of(&self, pod: &Pod) -> Revision {
        let update_revision = self.object.data["status"]["updateRevision"].as_str();
        let generation = self.object.annotations().get("deprecated.daemonset.template.generation");
        let is_current = |pod: &&Pod| {
            let label = |key: &str| pod.labels().get(key).map(String::as_str);
            let (own, present) = match self.target.kind {
                Kind::Deployment => (pod.owner_references().first().map(|set| &*set.name), self.current_set.as_deref()),
                Kind::StatefulSet => (label("controller-revision-hash"), update_revision),
                Kind::DaemonSet => (label("pod-template-generation"), generation.map(String::as_str)),
                _ => (None, None),
            };
            present.is_none() || own == present
        };
        if !is_current(&pod) {
            return Revision::Earlier(self.pods.iter().filter(is_current).map(Pod::name_any).collect());
        }
        let earlier = self.pods.iter().filter(|other| !is_current(other));
        let ids = earlier.flat_map(|other| statuses(other).map(|status| (status.image_id.clone(), other.name_any())));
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
