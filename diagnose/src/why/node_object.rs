//! What the API server says of a node.

use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt};
use loadproof_cluster::api::in_words;
use loadproof_model::witness::status::Status;

#[derive(Clone, Debug, Default)]
pub(super) struct NodeObject {
    pub status: Status,
    /// As in `linux/amd64`.
    pub platform: Option<String>,
    /// As in `containerd://2.1.1`.
    pub runtime: String,
    pub minikube_profile: Option<String>,
}

impl NodeObject {
    /// The node, or a sentence on why it cannot be read.
    pub(super) async fn read(client: &kube::Client, name: &str) -> Result<Self, String> {
        let node = Api::<Node>::all(client.clone()).get(name).await;
        let node = node.map_err(|error| format!("cannot read the node {name}: {}", in_words(error)))?;
        let info = node.status.as_ref().and_then(|status| status.node_info.clone()).unwrap_or_default();
        Ok(Self {
            status: Status::of(&node),
            platform: (!info.architecture.is_empty())
                .then(|| format!("{}/{}", info.operating_system, info.architecture)),
            runtime: info.container_runtime_version,
            minikube_profile: node.labels().get("minikube.k8s.io/name").cloned(),
        })
    }
}
