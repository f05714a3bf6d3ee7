//! Asks the API server, in a dry run, what would become of a new pod in the place of one.

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, api::PostParams};
use loadproof_cluster::api::in_words;
use serde_json::{Value, json};

use super::container::{Container, List};

/// Marks the containers that an admission controller changes. The error says why there would be no pod.
pub(super) async fn try_out(client: &Client, pod: &Pod, containers: &mut [Container]) -> Result<(), String> {
    let asked = successor(pod, containers);
    let pods = Api::<Pod>::namespaced(client.clone(), pod.metadata.namespace.as_deref().unwrap_or_default());
    let successor: Pod = serde_json::from_value(asked.clone()).map_err(|error| error.to_string())?;
    let admitted = pods.create(&PostParams { dry_run: true, ..PostParams::default() }, &successor).await;
    let admitted = json!(admitted.map_err(|error| in_words(error).to_string())?);
    for container in containers {
        let [asked, admitted] = [&asked, &admitted].map(|pod| container.entry_in(&pod["spec"]));
        container.is_rewritten = ["image", "imagePullPolicy"].iter().any(|field| asked[field] != admitted[field]);
    }
    Ok(())
}

/// The pod under another name, with the images of its template and a policy that lets it use a loaded one.
fn successor(pod: &Pod, containers: &[Container]) -> Value {
    let mut spec = json!(pod.spec);
    spec[List::Ephemeral.field()] = Value::Null;
    for container in containers {
        let (image, policy) =
            container.in_template.as_ref().map_or((&container.image, &container.pull_policy), |(a, b)| (a, b));
        let mut entries = spec.get_mut(container.list.field()).and_then(Value::as_array_mut).into_iter().flatten();
        if let Some(entry) = entries.find(|entry| entry["name"] == *container.name && entry["image"].is_string()) {
            entry["image"] = json!(image);
            entry["imagePullPolicy"] = json!(policy.replace("Always", "IfNotPresent"));
        }
    }
    let metadata =
        json!({"generateName": "loadproof-", "labels": pod.metadata.labels, "annotations": pod.metadata.annotations});
    json!({"metadata": metadata, "spec": spec})
}
