//! What a kubelet remembers of its pulls (KEP-2535).
//!
//! From Kubernetes 1.35, an image ID that a kubelet once pulled is not trusted under another repository, or without
//! the pull's secret. The kubelet then acts as if the node lacked the image.

use std::{collections::BTreeMap, fmt};

use serde::Deserialize;

use crate::reference::Reference;

/// One kubelet's records.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PullRecords(Vec<Record>);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    image_ref: String,
    /// By repository.
    credential_mapping: Option<BTreeMap<String, Credentials>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Credentials {
    node_pods_accessible: bool,
    kubernetes_secrets: Option<Vec<Secret>>,
}

/// A secret that a pull was made with.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Secret {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

/// Why a kubelet does not use an image that its node has.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// It pulled that ID from these repositories only.
    OtherRepository(Vec<String>),
    /// It pulled it with credentials. These are the secrets among them.
    NeedsCredentials(Vec<Secret>),
}

impl PullRecords {
    /// Reads the kubelet's files, one after the other.
    pub fn parse(files: &str) -> serde_json::Result<Self> {
        serde_json::Deserializer::from_str(files).into_iter().collect::<Result<_, _>>().map(Self)
    }

    /// Why a pod with no secret would not get the image with this ID under this name.
    pub fn refusal(&self, id: &str, name: &str) -> Option<Refusal> {
        let digits = id.trim_start_matches("sha256:");
        let record = self.0.iter().find(|record| record.image_ref.trim_start_matches("sha256:") == digits)?;
        let repository = |name: &str| name.parse::<Reference>().ok().map(|reference| reference.repository());
        let pulls = || record.credential_mapping.iter().flatten();
        let Some((_, credentials)) = pulls().find(|(pulled, _)| repository(pulled) == repository(name)) else {
            return Some(Refusal::OtherRepository(pulls().map(|(pulled, _)| pulled.clone()).collect()));
        };
        let secrets = credentials.kubernetes_secrets.clone().unwrap_or_default();
        (!credentials.node_pods_accessible).then_some(Refusal::NeedsCredentials(secrets))
    }
}

impl Refusal {
    /// A whole sentence about a name on a node.
    pub fn warning(&self, node: &str, name: &str) -> String {
        format!("the kubelet of {node} may pull {name} although the node has it, or refuse it under `Never`: {self}")
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (how, names) = match self {
            Self::OtherRepository(names) => ("from another repository", names.clone()),
            Self::NeedsCredentials(secrets) => (
                "with credentials, which a pod must have too",
                secrets.iter().map(|secret| format!("the secret {}/{}", secret.namespace, secret.name)).collect(),
            ),
        };
        let names = if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) };
        write!(formatter, "it once pulled this image ID {how}{names}")
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::{Refusal::*, *};

    /// As a kubelet 1.33 writes them, cut short. Go writes an empty list as `null`.
    const FILES: &str = r#"
{"kind":"ImagePulledRecord","imageRef":"sha256:aa","credentialMapping":{"docker.io/library/db":{"kubernetesSecrets":null,"nodePodsAccessible":true}}}
{"imageRef":"bb","credentialMapping":{"r.test/app":{"kubernetesSecrets":[{"uid":"1","namespace":"shop","name":"login"}]}}}
{"imageRef":"sha256:cc"}"#;

    #[rstest]
    #[case::never_pulled("sha256:dd", "db:16", None)]
    #[case::another_tag("sha256:aa", "db:mine", None)]
    #[case::another_repository("sha256:aa", "mine:16", Some(OtherRepository(vec!["docker.io/library/db".into()])))]
    #[case::private("sha256:bb", "r.test/app:v1", Some(NeedsCredentials(vec![Secret { namespace: "shop".into(), name: "login".into() }])))]
    #[case::pulled_while_the_kubelet_restarted("sha256:cc", "db", Some(OtherRepository(Vec::new())))]
    fn an_id_that_was_pulled_is_bound_to_its_pull(
        #[case] id: &str,
        #[case] name: &str,
        #[case] refusal: Option<Refusal>,
    ) {
        assert_eq!(PullRecords::parse(FILES).unwrap().refusal(id, name), refusal);
    }
}
