//! What a pod belongs to.

use std::fmt;

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde::{Serialize, Serializer};
use serde_json::Value;

/// An object whose pods a restart can replace, or a pod of any other, which stands for itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Workload {
    /// Its namespace.
    pub namespace: String,
    pub(super) kind: Kind,
    pub(super) name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub(super) enum Kind {
    Deployment,
    StatefulSet,
    DaemonSet,
    /// Never restarted, as that would do its work again.
    Job,
    Pod,
}

impl Workload {
    pub(super) fn of(pod: &Pod) -> Self {
        let owner = pod.owner_references().iter().find(|owner| owner.controller == Some(true));
        let of_owner = owner.and_then(|owner| match (&*owner.api_version, &*owner.kind) {
            // A Deployment names each ReplicaSet after itself and the hash that it labels the pods with.
            ("apps/v1", "ReplicaSet") => {
                let name = owner.name.strip_suffix(pod.labels().get("pod-template-hash")?)?.strip_suffix('-')?;
                Some((Kind::Deployment, name.to_owned()))
            }
            ("apps/v1", "StatefulSet") => Some((Kind::StatefulSet, owner.name.clone())),
            ("apps/v1", "DaemonSet") => Some((Kind::DaemonSet, owner.name.clone())),
            ("batch/v1", "Job") => Some((Kind::Job, owner.name.clone())),
            _ => None,
        });
        let (kind, name) = of_owner.unwrap_or_else(|| (Kind::Pod, pod.name_any()));
        Self { namespace: pod.namespace().unwrap_or_default(), kind, name }
    }

    /// As kubectl takes it: `deployment/web`.
    pub fn target(&self) -> String {
        format!("{}/{}", self.kind.to_string().to_lowercase(), self.name)
    }

    /// Whether it is a pod that stands for itself.
    pub fn is_a_pod(&self) -> bool {
        self.kind == Kind::Pod
    }

    /// `None` for a kind that has no rollout.
    pub(super) fn api(&self, client: &Client) -> Option<Api<DynamicObject>> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", &self.kind.to_string()));
        let rolls = !matches!(self.kind, Kind::Job | Kind::Pod);
        rolls.then(|| Api::namespaced_with(client.clone(), &self.namespace, &resource))
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.target())
    }
}

impl Serialize for Workload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Why a restart would not replace all of an object's pods, as the end of a sentence about one of them.
pub(super) fn obstacle(object: &Value) -> Option<&'static str> {
    let (spec, strategy) = (&object["spec"], &object["spec"]["updateStrategy"]);
    match spec {
        Value::Null => Some("its workload is gone"),
        _ if spec["paused"] == true => Some("its Deployment is paused: resume it, and restart again"),
        _ if strategy["type"] == "OnDelete" => Some("its workload is updated only on delete: delete the pod"),
        _ if strategy["rollingUpdate"]["partition"].as_i64() > Some(0) => {
            Some("its StatefulSet has a partition: delete the pod")
        }
        _ => None,
    }
}
