//! What every store does alike, through the CRI.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{command::Command, node::Node, patience};

/// `crictl` with time for a busy node. By default it gives up after 2 s, which a removal can take.
pub fn crictl() -> Command {
    Command::of(["crictl", "--timeout", &patience::seconds(60)])
}

/// A container on a node, which may have ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Container {
    /// As in `default/pod/web-0`.
    pub pod: String,
    /// Its image's ID or digest name, or both. Versions of the CRI differ in which they give.
    pub image: Vec<String>,
}

/// Every container that the kubelet has made on a node and not yet removed.
pub async fn containers(node: &Node) -> Result<Vec<Container>> {
    let listing = node.output(crictl().args(["ps", "--all", "-o", "json"])).await?;
    containers_in(&listing).with_context(|| format!("cannot read the containers of {}", node.name))
}

fn containers_in(listing: &str) -> anyhow::Result<Vec<Container>> {
    let of_one = |one: &Value| {
        let label = |key: &str| one["labels"][format!("io.kubernetes.pod.{key}")].as_str().unwrap_or_default();
        let image = [&one["imageRef"], &one["imageId"], &one["image"]["image"]].into_iter().filter_map(Value::as_str);
        Container {
            pod: format!("{}/pod/{}", label("namespace"), label("name")),
            image: image.filter(|name| !name.is_empty()).map(str::to_owned).collect(),
        }
    };
    let listing: Value = serde_json::from_str(listing)?;
    Ok(listing["containers"].as_array().into_iter().flatten().map(of_one).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_gives_its_image_in_whichever_field_has_it() {
        let listing = r#"{"containers": [{"imageRef": "a@1", "imageId": "", "image": {"image": "id"},
            "labels": {"io.kubernetes.pod.namespace": "shop", "io.kubernetes.pod.name": "web"}}]}"#;
        let expected = Container { pod: "shop/pod/web".into(), image: vec!["a@1".into(), "id".into()] };
        assert_eq!(containers_in(listing).unwrap(), [expected]);
    }
}
