//! Pods and workloads, as a user writes and applies them.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};

use super::{file, run};

/// A pod with its name as the label `app`, and one container that has these fields too.
pub fn pod(name: &str, image: &str, fields: Value) -> Value {
    let mut container = json!({"name": "main", "image": image, "resources": {"requests": {"cpu": "30m"}}});
    set(&mut container, &fields);
    let spec = json!({"terminationGracePeriodSeconds": 0, "containers": [container]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
}

/// A Deployment, StatefulSet, DaemonSet or Job of this pod.
pub fn workload(kind: &str, mut pod: Value) -> Value {
    let metadata = pod["metadata"].clone();
    let (group, mut spec) = match kind {
        "Job" => ("batch", json!({})),
        _ => ("apps", json!({"selector": {"matchLabels": metadata["labels"]}})),
    };
    pod["spec"]["restartPolicy"] = if kind == "Job" { "Never" } else { "Always" }.into();
    spec["template"] = json!({"metadata": {"labels": metadata["labels"]}, "spec": pod["spec"]});
    json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": metadata, "spec": spec})
}

pub fn set(object: &mut Value, fields: &Value) {
    for (field, value) in fields.as_object().into_iter().flatten() {
        object[field] = value.clone();
    }
}

pub fn manifest(objects: &[Value]) -> Result<String> {
    let path = file(&format!("{}.json", fastrand::u64(..)));
    fs::write(&path, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())?;
    Ok(path.display().to_string())
}

pub async fn apply(objects: &[Value]) -> Result<()> {
    run(&["kubectl", "apply", "-f", &manifest(objects)?]).await.map(drop)
}
