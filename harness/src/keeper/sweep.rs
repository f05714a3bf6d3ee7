//! Finds and removes all that belongs to one of our clusters, through the runtime's API.

use std::{collections::BTreeSet, sync::LazyLock, time::Duration};

use anyhow::{Result, bail, ensure};
use bollard::{
    Docker,
    models::NetworkDisconnectRequest,
    query_parameters::{
        KillContainerOptions, ListImagesOptions, ListVolumesOptions, RemoveContainerOptions, RemoveImageOptions,
        RemoveVolumeOptions,
    },
};
use futures::future::join_all;
use loadproof_cluster::{api::is_not_found, provider, runtime::containers, wait};
use regex::Regex;

/// On our networks and sidecars: the cluster that they belong to.
pub(crate) const CLUSTER_LABEL: &str = "dev.loadproof.cluster";

/// On a keeper: the cluster that it owns.
pub(crate) const KEEPER_LABEL: &str = "dev.loadproof.keeper";

/// On a cluster's network: the keeper's folder, whose locks tell whether the run is alive.
pub(crate) const HOME_LABEL: &str = "dev.loadproof.home";

/// Something in the runtime that belongs to one of our clusters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Leftover {
    pub(crate) cluster: String,
    /// What it is. Things are removed in the order of their kinds.
    pub kind: Kind,
    /// Its name.
    pub name: String,
}

/// The kinds of things that a run makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    /// A node, a sidecar or k3d's helper.
    Container,
    /// A volume.
    Volume,
    /// An image's name.
    Image,
    /// The cluster's network.
    Network,
    /// The keeper's container.
    Keeper,
}

/// A new name for a cluster: the run's id, then a number.
pub(crate) fn cluster_name(run: u32, number: usize) -> String {
    format!("lp-{run:08x}-{:02x}", number % 256)
}

/// The name of the cluster that this text is marked with.
pub(crate) fn cluster_in(text: &str) -> Option<&str> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\blp-[0-9a-f]{8}-[0-9a-f]{2}\b").expect("a valid pattern"));
    NAME.find(text).map(|found| found.as_str())
}

/// All that any run has left in the runtime, or is still using.
pub async fn leftovers(api: &Docker) -> Result<BTreeSet<Leftover>> {
    let (containers, volumes, images, networks) = tokio::try_join!(
        containers::all(api),
        api.list_volumes(None::<ListVolumesOptions>),
        api.list_images(None::<ListImagesOptions>),
        api.list_networks(None),
    )?;
    let mut found = BTreeSet::new();
    let mut add = |kind: Kind, name: &str, mark: &str| {
        found.extend(cluster_in(mark).map(|cluster| Leftover {
            cluster: cluster.to_owned(),
            kind,
            name: name.to_owned(),
        }));
    };
    let is_a_providers = |label: &str| provider::all().any(|(_, provider)| provider.facts().cluster_label == label);
    for container in containers {
        let name = container.name();
        for (label, value) in container.labels() {
            match label {
                KEEPER_LABEL => add(Kind::Keeper, name, value),
                label if label == CLUSTER_LABEL || is_a_providers(label) => add(Kind::Container, name, value),
                _ => {}
            }
        }
    }
    for volume in volumes.volumes.iter().flatten() {
        // On podman, kind gives a volume a random name, and its node's name as a label.
        [&volume.name].into_iter().chain(volume.labels.keys()).for_each(|mark| add(Kind::Volume, &volume.name, mark));
    }
    images.iter().flat_map(|image| &image.repo_tags).for_each(|name| add(Kind::Image, name, name));
    networks.iter().flat_map(|network| &network.name).for_each(|name| add(Kind::Network, name, name));
    Ok(found)
}

/// Removes all that belongs to a cluster but its keeper, and these image names that do not carry its name.
pub(crate) async fn cluster(api: &Docker, cluster: &str, literal_images: &[String]) -> Result<()> {
    // A client that was killed may still be adding or removing a container, so look again until nothing is left.
    wait::until(&format!("all of {cluster} to be removed"), Duration::from_secs(30), || async {
        let found = remove_all(api, cluster, literal_images).await?;
        ensure!(found == 0 || remove_all(api, cluster, literal_images).await? == 0, "it keeps coming back");
        Ok(())
    })
    .await
}

/// Gives how many things it found.
async fn remove_all(api: &Docker, cluster: &str, literal_images: &[String]) -> Result<usize> {
    let mut left = Vec::from_iter(leftovers(api).await?);
    left.retain(|thing| thing.cluster == cluster && thing.kind != Kind::Keeper);
    let mut outcomes = Vec::new();
    for things in left.chunk_by(|a, b| a.kind == b.kind && a.kind == Kind::Container) {
        let removals = things.iter().map(async |thing| {
            if thing.kind == Kind::Container {
                // podman would give a node 10 s to shut down, even by force. One that has ended refuses this.
                let _ = api.kill_container(&thing.name, None::<KillContainerOptions>).await;
            }
            remove(api, thing.kind, &thing.name).await
        });
        outcomes.extend(join_all(removals).await);
    }
    for name in literal_images {
        outcomes.push(remove(api, Kind::Image, name).await);
    }
    outcomes.into_iter().collect::<Result<()>>().map(|()| left.len())
}

/// A user's k3d configuration may have joined their own registry to our network.
async fn remove_network(api: &Docker, name: &str) -> Result<(), bollard::errors::Error> {
    for container in api.inspect_network(name, None).await?.containers.into_iter().flatten().map(|(id, _)| id) {
        api.disconnect_network(name, NetworkDisconnectRequest { container, force: Some(true) }).await?;
    }
    api.remove_network(name).await
}

/// Removes one thing, if it is there.
pub(crate) async fn remove(api: &Docker, kind: Kind, name: &str) -> Result<()> {
    let removed = match kind {
        Kind::Container | Kind::Keeper => {
            api.remove_container(name, Some(RemoveContainerOptions { force: true, v: true, link: false })).await
        }
        Kind::Volume => api.remove_volume(name, None::<RemoveVolumeOptions>).await,
        // Never by force: podman would remove the image's other names, which another run may be using.
        Kind::Image => api.remove_image(name, None::<RemoveImageOptions>, None).await.map(drop),
        Kind::Network => remove_network(api, name).await,
    };
    match removed {
        Err(error) if !is_not_found(&error) => bail!("cannot remove the {kind} {name}: {error}"),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("k3d-lp-0000002a-01-images", Some("lp-0000002a-01"))]
    #[case("example.test/lp-0000002a-01/app:v1", Some("lp-0000002a-01"))]
    #[case("example.test/app:v1", None)]
    #[case("help-0000002a-01", None)]
    #[case("lp-0000002a-012", None)]
    #[case("lp-dev", None)]
    fn only_our_own_names_are_recognised(#[case] text: &str, #[case] cluster: Option<&str>) {
        assert_eq!(cluster_name(42, 1), "lp-0000002a-01");
        assert_eq!(cluster_in(text), cluster);
    }
}
