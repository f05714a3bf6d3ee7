//! Docker, as on minikube's nodes. It is read through the engine's API, from which cri-dockerd answers the kubelet.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use loadproof_model::{
    judge::lookup_name,
    witness::store::{CriImage, Store},
};
use serde_json::{Value, json};

use super::{
    NodeStore, Route, StoredCopy,
    cri::Container,
    intake::Intake,
    parcel::{Holdings, chain_ids},
    plain::{PlainIntake, PlainStore},
};
use crate::{command::Command, node::Node};

pub(super) struct Docker;

#[async_trait]
impl NodeStore for Docker {
    fn daemon(&self) -> &'static str {
        "dockerd"
    }

    async fn images(&self, node: &Node) -> Result<Vec<CriImage>> {
        get(node, "/images/json").await?.as_array().into_iter().flatten().map(listed).collect()
    }

    async fn config(&self, node: &Node, image: &str) -> Result<Value> {
        let image = get(node, &format!("/images/{image}/json")).await?;
        Ok(json!({"os": image["Os"], "architecture": image["Architecture"], "created": image["Created"]}))
    }

    async fn containers(&self, node: &Node) -> Result<Vec<Container>> {
        let of_one = |one: &Value| {
            let label = |key: &str| one["Labels"][format!("io.kubernetes.pod.{key}")].as_str();
            let pod = format!("{}/pod/{}", label("namespace")?, label("name")?);
            Some(Container { pod, image: texts(&one["ImageID"]).map(str::to_owned).collect() })
        };
        Ok(get(node, "/containers/json?all=1").await?.as_array().into_iter().flatten().filter_map(of_one).collect())
    }

    async fn intake(&self, node: &Node) -> Result<Box<dyn Intake>> {
        Ok(Box::new(PlainIntake::new(&Self, node)))
    }

    fn list_names(&self) -> Command {
        docker(["images", "--no-trunc", "--format", r"{{.Repository}}:{{.Tag}}\n{{.ID}}"])
    }

    fn import(&self) -> Command {
        docker(["load", "--quiet"])
    }

    fn importer(&self) -> &'static str {
        "docker"
    }

    /// It keeps every layer, and gives a digest only to what has met a registry.
    async fn copies(&self, node: &Node, names: &[String]) -> Result<Vec<StoredCopy>> {
        let store = Store::of_cri_list(self.images(node).await?);
        let of = |name: &String| {
            let (is_pulled, export) = (!store.resolve(name)?.repo_digests.is_empty(), docker(["save", name]));
            let export = (!name.contains('@')).then_some(export);
            Some(StoredCopy { name: name.clone(), other_namespace: None, is_pulled, export })
        };
        Ok(names.iter().filter_map(of).collect())
    }

    fn ask_the_registry(&self, _settings: &str, name: &str) -> Command {
        docker(["manifest", "inspect", name])
    }

    fn retag(&self, image: &str, name: &str) -> Command {
        docker(["tag", image, name])
    }

    fn untag(&self, name: &str) -> Command {
        docker(["rmi", "--force", name])
    }

    fn push(&self, name: &str, _scratch_name: &str) -> Vec<Command> {
        vec![self.import(), docker(["push", name]), self.untag(name)]
    }

    /// It takes those settings only as it starts.
    fn route_pulls(&self, _settings: &str, _registry: &str, _route: Route) -> Option<Command> {
        None
    }

    fn trust(&self, _settings: &str, registry: &str) -> Command {
        super::write_authority("/etc/docker/certs.d", registry)
    }
}

#[async_trait]
impl PlainStore for Docker {
    fn unpack(&self, _id: &str) -> Command {
        self.import()
    }

    /// `docker load` does not open the file of a layer that it has above the same layers.
    async fn holdings(&self, node: &Node) -> Result<Holdings> {
        let mut holdings = Holdings::default();
        for image in self.images(node).await? {
            // One that has gone since holds nothing.
            let Ok(image) = get(node, &format!("/images/{}/json", image.id)).await else { continue };
            holdings.unpacked.extend(chain_ids(texts(&image["RootFS"]["Layers"])));
        }
        Ok(holdings)
    }
}

fn docker<const N: usize>(arguments: [&str; N]) -> Command {
    Command::new("docker").args(arguments)
}

async fn get(node: &Node, path: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&node.connection().await?.get(path).await?)?)
}

/// A string, or those of a list.
fn texts(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().into_iter().flatten().chain([value]).filter_map(Value::as_str)
}

/// Docker lists names in their short form, and finds them in either.
fn listed(image: &Value) -> Result<CriImage> {
    ensure!(image["Descriptor"].is_null(), "its Docker uses the containerd image store, which hides images' IDs");
    let names = |key: &str| texts(&image[key]).filter(|name| !name.starts_with("<none>")).map(lookup_name).collect();
    Ok(CriImage {
        id: image["Id"].as_str().context("Docker lists an image with no ID")?.to_owned(),
        repo_tags: names("RepoTags"),
        repo_digests: names("RepoDigests"),
        size: image["Size"].as_u64().unwrap_or_default(),
        pinned: false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_spelt_as_a_node_looks_them_up_and_the_containerd_store_is_refused() {
        let image = json!({"Id": "sha256:1", "RepoTags": ["app:v1"], "RepoDigests": ["<none>@<none>"]});
        assert_eq!(Vec::from_iter(listed(&image).unwrap().names()), ["docker.io/library/app:v1"]);
        assert!(listed(&json!({"Id": "sha256:1", "Descriptor": {}})).is_err());
    }
}
