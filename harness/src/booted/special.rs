//! Clusters that differ from the shared one: behind a proxy, with a misnamed preloaded image, or short of disk.

use futures::FutureExt;
use loadproof_cluster::provider::{self, Capability, Draft};
use loadproof_model::Result;

use super::{Boot, Spec};
use crate::{
    fixture::{Architecture, Archive, Fixture, Image, Shape},
    keeper::sweep::CLUSTER_LABEL,
    sidecar::Proxy,
};

/// More free space than any disk has, so that a kubelet is under disk pressure although nothing is filled.
pub(crate) const UNREACHABLE_FREE_SPACE: &str = "1Ei";

/// How the image that a node needs at start is named.
#[derive(Clone, Copy, PartialEq)]
enum Naming {
    Right,
    Wrong,
}

impl Spec {
    /// One node whose proxy refuses and records every request. Its checks need the proxy sidecar.
    pub const PROXIED: Self =
        Self { name: "proxied", nodes: 1, prepare: Some(|boot| behind_a_proxy(boot, Naming::Right).boxed_local()) };

    /// As [`PROXIED`](Self::PROXIED), with an image that it needs at start preloaded as `name:tag@digest`.
    pub const MISNAMED: Self = Self {
        name: "misnamed",
        nodes: 1,
        prepare: Some(|boot| {
            behind_a_proxy(boot, if boot.provokes { Naming::Wrong } else { Naming::Right }).boxed_local()
        }),
    };

    /// One node whose kubelet collects idle images, at the latest after `start_collection`.
    pub const COLLECTING: Self =
        Self { name: "collecting", nodes: 1, prepare: Some(|boot| short_of_disk(boot).boxed_local()) };
}

/// k3s ships no images, so this one, in its air-gap folder, plays their part.
pub(crate) fn air_gap_image(cluster: &str) -> Image {
    Fixture::new("air-gap", Shape::OneLayer, Architecture::HOST).named(format!("example.test/{cluster}/air-gap:v1"))
}

async fn behind_a_proxy(boot: &mut Boot, naming: Naming) -> Result<()> {
    boot.blueprint.proxy_variables = Proxy::start(&boot.plan, &boot.blueprint.name).await?;
    // A node that never becomes Ready is what the checks look for.
    boot.awaits_ready = false;
    let (provider, runtime, cluster) =
        (provider::of(boot.plan.provider.kind), &boot.plan.runtime, &boot.blueprint.name);
    if provider.has(Capability::AirGapFolder) {
        let mut image = air_gap_image(cluster);
        if naming == Naming::Wrong {
            image.name = format!("{}@{}", image.name, image.fixture.manifest_digest());
        }
        let archive = boot.folder.join("air-gap.tar");
        Archive::oci(&[image]).write(&archive)?;
        boot.blueprint.air_gap.push(archive);
    } else if naming == Naming::Wrong {
        let (name, image) = (format!("{cluster}-draft"), format!("localhost/loadproof/{cluster}/node:misnamed"));
        let draft =
            Draft { name: &name, label: &format!("{CLUSTER_LABEL}={cluster}"), image: &boot.blueprint.node_image };
        draft.create(runtime).output().await?;
        provider.misname_a_shipped_image(runtime, &name, &boot.folder).await?;
        runtime.cli().args(["commit", &name, &image]).output().await?;
        runtime.cli().args(["rm", "--volumes", &name]).output().await?;
        boot.blueprint.node_image = image;
    }
    Ok(())
}

async fn short_of_disk(boot: &mut Boot) -> Result<()> {
    if boot.provokes {
        // k3s cannot restart its kubelet alone. The minimum age leaves a check the time to see its images first.
        boot.blueprint.kubelet_flags = vec![
            format!("eviction-hard=imagefs.available<{UNREACHABLE_FREE_SPACE}"),
            "minimum-image-ttl-duration=40s".to_owned(),
        ];
    }
    Ok(())
}
