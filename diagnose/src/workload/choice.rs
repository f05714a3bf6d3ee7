//! Finds the pods that a question means.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use loadproof_cluster::api::in_words;
use loadproof_model::{Error::BadInput, text};

use super::target::{Kind, Pods, Target};

/// With no namespace, it looks in all.
pub(crate) async fn pods(client: &Client, namespace: Option<&str>, wanted: &Pods) -> Result<Vec<Pod>> {
    match wanted {
        Pods::Troubled => {
            Ok(list(client, namespace, ListParams::default()).await?.into_iter().filter(is_troubled).collect())
        }
        Pods::Labelled(selector) => {
            let found = list(client, namespace, ListParams::default().labels(selector)).await?;
            let place = namespace.map_or("any namespace".to_owned(), |name| format!("namespace {name}"));
            ensure!(!found.is_empty(), BadInput(format!("no pod in {place} matches {selector}")));
            Ok(found)
        }
        Pods::Of(targets) => {
            let refusal = BadInput("a name means nothing across namespaces; use -n, not -A".to_owned());
            let (namespace, mut found) = (namespace.ok_or(refusal)?, Vec::new());
            for target in targets {
                found.extend(of(client, namespace, target).await?);
            }
            found.sort_by_key(Pod::name_any);
            found.dedup_by_key(|pod| pod.name_any());
            Ok(found)
        }
    }
}

pub(super) async fn list(client: &Client, namespace: Option<&str>, params: ListParams) -> Result<Vec<Pod>> {
    let pods = namespace.map_or_else(|| Api::<Pod>::all(client.clone()), |name| Api::namespaced(client.clone(), name));
    let listed = match pods.list(&params).await {
        Err(kube::Error::Api(status)) if status.code == 400 => bail!(BadInput(status.message)),
        listed => listed.map_err(in_words).context("cannot list the pods")?,
    };
    Ok(listed.into_iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).collect())
}

pub(super) fn objects(client: &Client, namespace: &str, kind: Kind) -> Api<DynamicObject> {
    Api::namespaced_with(client.clone(), namespace, &kind.resource())
}

pub(super) async fn get(client: &Client, namespace: &str, target: &Target) -> Result<Option<DynamicObject>> {
    let object = objects(client, namespace, target.kind).get_opt(&target.name).await;
    object.map_err(in_words).with_context(|| format!("cannot read {target}"))
}

async fn of(client: &Client, namespace: &str, target: &Target) -> Result<Vec<Pod>> {
    let Some(object) = get(client, namespace, target).await? else {
        let Ok(others) = objects(client, namespace, target.kind).list_metadata(&ListParams::default()).await else {
            bail!(BadInput(format!("there is no {target} in namespace {namespace}")));
        };
        let names: Vec<String> = others.iter().map(ResourceExt::name_any).collect();
        bail!(BadInput(if names.is_empty() {
            format!("there is no {} in namespace {namespace}; name another with -n", target.kind)
        } else {
            let unknown = text::unknown(&target.kind.to_string(), &target.name, names.iter().map(String::as_str));
            format!("in namespace {namespace}: {unknown}")
        }));
    };
    let selected = match target.kind {
        Kind::Pod => return Ok(vec![object.try_parse()?]),
        Kind::CronJob => present_jobs(client, namespace, &object).await?,
        _ => vec![object.clone()],
    };
    let mut found = Vec::new();
    for owner in &selected {
        found.extend(list(client, Some(namespace), selected_by(owner)?).await?);
    }
    if found.is_empty() {
        let conditions = object.data["status"]["conditions"].as_array().into_iter().flatten();
        let said: String =
            conditions.filter_map(|condition| Some(format!("\n{}", condition["message"].as_str()?))).collect();
        bail!("{target} has no pods to look at{said}");
    }
    Ok(found)
}

pub(super) fn selected_by(owner: &DynamicObject) -> Result<ListParams> {
    let selector: LabelSelector = serde_json::from_value(owner.data["spec"]["selector"].clone())?;
    Ok(ListParams::default().labels_from(&selector.try_into()?))
}

/// A CronJob's newest Job, and each earlier one that has not ended.
async fn present_jobs(client: &Client, namespace: &str, cron_job: &DynamicObject) -> Result<Vec<DynamicObject>> {
    let jobs = objects(client, namespace, Kind::Job);
    let mut jobs = jobs.list(&ListParams::default()).await.map_err(in_words).context("cannot list the jobs")?.items;
    jobs.retain(|job| job.owner_references().iter().any(|owner| Some(&owner.uid) == cron_job.metadata.uid.as_ref()));
    jobs.sort_by_key(DynamicObject::creation_timestamp);
    let newest = jobs.pop();
    jobs.retain(|job| job.data["status"]["active"].as_u64() > Some(0));
    Ok(jobs.into_iter().chain(newest).collect())
}

fn is_troubled(pod: &Pod) -> bool {
    let Some(status) = &pod.status else { return true };
    let lists = [&status.init_container_statuses, &status.container_statuses, &status.ephemeral_container_statuses];
    let mut states = lists.into_iter().flatten().flatten().filter_map(|container| container.state.as_ref());
    match status.phase.as_deref() {
        Some("Succeeded") => false,
        Some("Running") => {
            states.any(|state| state.waiting.is_some())
                || status.container_statuses.iter().flatten().any(|container| !container.ready)
        }
        _ => true,
    }
}
