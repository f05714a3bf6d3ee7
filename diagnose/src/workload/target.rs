//! What `why` is asked about, as it is typed for kubectl.

use std::{fmt, str::FromStr};

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
    batch::v1::{CronJob, Job},
    core::v1::Pod,
};
use kube::api::ApiResource;
use loadproof_model::{Error::BadInput, text};
use strum::{Display, EnumString, VariantNames};

/// Which pods to look at, and where.
#[derive(Clone, Debug, Default)]
pub struct Question {
    /// The pods.
    pub pods: Pods,
    /// Their namespaces.
    pub scope: Scope,
}

/// A choice of pods.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Pods {
    /// Those that have neither finished well nor become ready.
    #[default]
    Troubled,
    /// Those that a label selector matches, troubled or not.
    Labelled(String),
    /// Those of these objects.
    Of(Vec<Target>),
}

/// A choice of namespaces.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Scope {
    /// The context's.
    #[default]
    Current,
    /// This one.
    Namespace(String),
    /// All of them.
    Everywhere,
}

/// A kind of object that has pods, under the names that kubectl takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, VariantNames)]
#[strum(ascii_case_insensitive)]
pub(crate) enum Kind {
    #[default]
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
    #[strum(to_string = "cronjob", serialize = "cronjobs", serialize = "cj")]
    CronJob,
}

/// An object, as in `deployment/web`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub(crate) kind: Kind,
    pub(crate) name: String,
}

impl Target {
    /// Reads `NAME…`, `KIND/NAME…` or `KIND NAME…`.
    pub fn all_in(words: &[String]) -> loadproof_model::Result<Vec<Self>> {
        let is_a_kind = |word: &str| word.split('.').next().is_some_and(|kind| kind.parse::<Kind>().is_ok());
        let typed = match words {
            [kind, names @ ..] if !names.is_empty() && !kind.contains('/') && is_a_kind(kind) => {
                names.iter().map(|name| format!("{kind}/{name}")).collect()
            }
            _ => words.to_vec(),
        };
        typed.iter().map(|word| word.parse().map_err(|why| BadInput(format!("`{word}`: {why}")))).collect()
    }
}

impl Kind {
    pub(crate) fn resource(self) -> ApiResource {
        match self {
            Self::Pod => ApiResource::erase::<Pod>(&()),
            Self::Deployment => ApiResource::erase::<Deployment>(&()),
            Self::Job => ApiResource::erase::<Job>(&()),
            Self::CronJob => ApiResource::erase::<CronJob>(&()),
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

#[cfg(test)]
mod tests {
    #[rstest::rstest]
    #[case("web", Some("pod/web"))]
    #[case("deploy/web", Some("deployment/web"))]
    #[case("Deployment.apps/web", Some("deployment/web"))]
    #[case("cj/tick", Some("cronjob/tick"))]
    #[case("rs/web-1", Some("replicaset/web-1"))]
    #[case("service/web", None)]
    #[case("example.test/app:v1", None)]
    #[case("job/", None)]
    #[case("pod/..", None)]
    fn targets_are_typed_as_for_kubectl(#[case] typed: &str, #[case] meant: Option<&str>) {
        assert_eq!(typed.parse::<super::Target>().ok().map(|target| target.to_string()).as_deref(), meant);
    }
}
