//! Clusters that differ from the shared one: behind a proxy, with a misnamed preloaded image, or short of disk.

use std::fs;

use anyhow::{Context, Result};
use futures::FutureExt;

use super::{Boot, Spec};
use crate::{
    fixture::{Architecture, Archive, Fixture, Image, Shape, digest},
    plan::ProviderKind,
    provider::kind::CNI_MANIFEST,
    sidecar::Proxy,
    sweep::CLUSTER_LABEL,
    witness::system::references_in,
};

/// More free space than any disk has, so that a kubelet is under disk pressure although nothing is filled.
pub(crate) const UNREACHABLE_FREE_SPACE: &str = "1Ei";

impl Spec {
    /// One node whose proxy refuses and records every request. Its checks need the proxy sidecar.
    pub const PROXIED: Self =
        Self { name: "proxied", nodes: 1, prepare: Some(|boot| behind_a_proxy(boot, false).boxed_local()) };

    /// As [`PROXIED`](Self::PROXIED), with an image that it needs at start preloaded as `name:tag@digest`.
    pub const MISNAMED: Self = Self {
        name: "misnamed",
        nodes: 1,
        prepare: Some(|boot| {
            let misnames = boot.provokes;
            behind_a_proxy(boot, misnames).boxed_local()
        }),
    };

    /// One node whose kubelet collects idle images, at the latest after `Trial::start_collection`.
    pub const COLLECTING: Self =
        Self { name: "collecting", nodes: 1, prepare: Some(|boot| short_of_disk(boot).boxed_local()) };
}

/// k3s ships no images, so this one, in its air-gap folder, plays their part.
pub(crate) fn air_gap_image(cluster: &str) -> Image {
    Fixture::new("air-gap", Shape::OneLayer, Architecture::HOST).named(format!("example.test/{cluster}/air-gap:v1"))
}

async fn behind_a_proxy(boot: &mut Boot, misnames: bool) -> Result<()> {
    boot.blueprint.proxy_variables = Proxy::start(&boot.plan, &boot.blueprint.name).await?;
    // A node that never becomes Ready is what the checks look for.
    boot.awaits_ready = false;
    match boot.plan.provider.kind {
        ProviderKind::Kind if misnames => boot.blueprint.node_image = misname_kindnetd(boot).await?,
        ProviderKind::Kind => {}
        ProviderKind::K3d => {
            let mut image = air_gap_image(&boot.blueprint.name);
            if misnames {
                image.name = format!("{}@{}", image.name, image.fixture.manifest_digest());
            }
            let archive = boot.folder.join("air-gap.tar");
            Archive::oci(&[image]).write(&archive)?;
            boot.blueprint.air_gap.push(archive);
        }
    }
    Ok(())
}

/// Derives a node image whose kindnetd has the bad name before the kubelet starts.
///
/// Only a running containerd can change its database, so the image has the node's own do it as it comes up.
async fn misname_kindnetd(boot: &Boot) -> Result<String> {
    let cluster = &boot.blueprint.name;
    let (container, image) = (format!("{cluster}-draft"), format!("localhost/loadproof/{cluster}/node:misnamed"));
    let run = |words: &[&str]| boot.plan.runtime.cli().args(words).dir(&boot.folder).output();
    let label = format!("{CLUSTER_LABEL}={cluster}");
    run(&["create", "--name", &container, "--label", &label, &boot.blueprint.node_image]).await?;
    run(&["cp", &format!("{container}:{CNI_MANIFEST}"), "cni.yaml"]).await?;
    let references = references_in(&fs::read_to_string(boot.folder.join("cni.yaml"))?);
    let name = references.first().with_context(|| format!("{CNI_MANIFEST} names no image"))?;

    // Nothing compares the digest in a name with the content. `-` lets containerd restart once the name is gone.
    let drop_in = format!(
        "[Service]\nExecStartPost=-ctr -n k8s.io images tag {name} {name}@{}\nExecStartPost=-ctr -n k8s.io images rm {name}\n",
        digest(name.as_bytes())
    );
    let folder = "containerd.service.d";
    fs::create_dir(boot.folder.join(folder))?;
    fs::write(boot.folder.join(folder).join("misname.conf"), drop_in)?;
    run(&["cp", folder, &format!("{container}:/etc/systemd/system/")]).await?;
    run(&["commit", &container, &image]).await?;
    run(&["rm", "--volumes", &container]).await?;
    Ok(image)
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
