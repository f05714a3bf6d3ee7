//! The images that the cluster's pods and workloads name, whether or not they run.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures::future::try_join_all;
use k8s_openapi::api::{
    apps::v1::{ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet},
    batch::v1::{CronJob, Job},
    core::v1::{Pod, PodTemplate, ReplicationController},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams},
};
use loadproof_cluster::api::in_words;
use loadproof_model::{judge::lookup_name, reference::is_image_id};
use serde_json::Value;

const CONTAINER_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];

/// For each name as a node looks it up, the objects that have it, as in `default/deployment/web`.
#[derive(Debug, Default)]
pub(crate) struct Needs(BTreeMap<String, BTreeSet<String>>);

impl Needs {
    /// Old ReplicaSets and ControllerRevisions count: a rollback needs their images, which may exist nowhere else.
    pub(crate) async fn read(client: &Client) -> Result<Self> {
        let kinds = [
            ApiResource::erase::<Pod>(&()),
            ApiResource::erase::<PodTemplate>(&()),
            ApiResource::erase::<ReplicationController>(&()),
            ApiResource::erase::<Deployment>(&()),
            ApiResource::erase::<ReplicaSet>(&()),
            ApiResource::erase::<StatefulSet>(&()),
            ApiResource::erase::<DaemonSet>(&()),
            ApiResource::erase::<ControllerRevision>(&()),
            ApiResource::erase::<Job>(&()),
            ApiResource::erase::<CronJob>(&()),
        ];
        // As plain JSON, since our types are those of a release that has no image volumes.
        let lists = kinds.iter().map(async |kind| {
            let list = Api::<DynamicObject>::all_with(client.clone(), kind).list(&ListParams::default()).await;
            list.map_err(in_words).with_context(|| format!("cannot list the {}", kind.plural))
        });
        let mut needs = Self::default();
        for (kind, list) in kinds.iter().zip(try_join_all(lists).await?) {
            for object in list {
                let namespace = object.namespace().unwrap_or_default();
                needs.add(&format!("{namespace}/{}/{}", kind.kind.to_lowercase(), object.name_any()), &object.data);
            }
        }
        Ok(needs)
    }

    /// Notes the images of every pod spec in an object, however deep its template lies.
    pub(super) fn add(&mut self, object: &str, value: &Value) {
        let items = |key: &str| value[key].as_array().into_iter().flatten();
        let of_containers = CONTAINER_LISTS.into_iter().flat_map(items).map(|container| &container["image"]);
        let of_volumes = items("volumes").map(|volume| &volume["image"]["reference"]);
        for image in of_containers.chain(of_volumes).filter_map(Value::as_str) {
            let name = if is_image_id(image) { image.to_owned() } else { lookup_name(image) };
            self.0.entry(name).or_default().insert(object.to_owned());
        }
        value.as_object().into_iter().flatten().for_each(|(_, inner)| self.add(object, inner));
    }

    /// The objects that have one of these names.
    pub(crate) fn naming<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> BTreeSet<String> {
        names.into_iter().filter_map(|name| self.0.get(name)).flatten().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[rstest::rstest]
    #[case::a_pod(json!({"spec": {"containers": [{"image": "a"}]}}))]
    #[case::a_debug_container(json!({"spec": {"ephemeralContainers": [{"image": "a:latest"}]}}))]
    #[case::an_image_volume(json!({"spec": {"template": {"spec": {"volumes": [{}, {"image": {"reference": "a"}}]}}}}))]
    #[case::a_revision(json!({"data": {"spec": {"template": {"spec": {"containers": [{"image": "library/a"}]}}}}}))]
    #[case::a_cron_job(json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": {"initContainers": [{"image": "a"}]}}}}}}))]
    fn an_image_is_found_under_the_name_that_a_node_looks_up(#[case] object: Value) {
        let mut needs = Needs::default();
        needs.add("it", &object);
        assert_eq!(needs.0, [("docker.io/library/a:latest".to_owned(), ["it".to_owned()].into())].into());
    }
}
