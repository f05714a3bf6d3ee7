//! Reads which registries a pod's pull secret is for.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use loadproof_cluster::api::in_words;
use serde::{Deserialize, de::IgnoredAny};

/// What a secret is good for. Its logins are never kept.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum PullSecret {
    Absent,
    Unread(String),
    /// Of a type that the kubelet ignores, or not JSON.
    Unusable,
    For(Vec<String>),
}

impl PullSecret {
    pub(super) async fn read(client: &kube::Client, namespace: &str, name: &str) -> Self {
        match Api::<Secret>::namespaced(client.clone(), namespace).get_opt(name).await {
            Ok(Some(secret)) => registries(&secret).map_or(Self::Unusable, Self::For),
            Ok(None) => Self::Absent,
            Err(error) => Self::Unread(in_words(error).to_string()),
        }
    }
}

fn registries(secret: &Secret) -> Option<Vec<String>> {
    #[derive(Deserialize)]
    struct Config {
        auths: BTreeMap<String, IgnoredAny>,
    }
    let file = |name: &str| Some(&secret.data.as_ref()?.get(name)?.0[..]);
    let logins = match secret.type_.as_deref()? {
        "kubernetes.io/dockerconfigjson" => serde_json::from_slice::<Config>(file(".dockerconfigjson")?).ok()?.auths,
        "kubernetes.io/dockercfg" => serde_json::from_slice(file(".dockercfg")?).ok()?,
        _ => return None,
    };
    Some(logins.into_keys().collect())
}
