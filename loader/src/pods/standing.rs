//! Where a pod stands with the images of a load.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;
use loadproof_cluster::witness::pod::statuses;
use loadproof_model::judge::lookup_name;
use serde::Serialize;

use super::Workload;
use crate::{Loaded, LoadedImage};

/// Why a container waits while its node lacks the image, and for a while after.
pub(super) const WAITS_FOR_AN_IMAGE: [&str; 3] = ["ErrImageNeverPull", "ErrImagePull", "ImagePullBackOff"];

/// How a pod is behind a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    /// A container was made from another build than the one that was loaded.
    #[strum(to_string = "runs an older build")]
    OlderBuild,
    /// The same, and it has crashed, so the kubelet will make it again.
    #[strum(to_string = "crashes on an older build")]
    CrashesOnOlderBuild,
    /// The kubelet could not get the image, and has not tried again yet.
    #[strum(to_string = "waits for the image")]
    WaitsForImage,
}

/// A pod that does not have the new build yet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Behind {
    /// What it belongs to, which tells its namespace too.
    pub workload: Workload,
    /// How it is behind.
    pub state: Standing,
    /// Its name.
    pub pod: String,
    /// The image, as the pod writes it.
    pub image: String,
}

/// Those on the nodes of the load.
pub fn behind(pods: &[Pod], loaded: &Loaded) -> Vec<Behind> {
    let describe = |pod: &Pod| {
        let (state, image) = standing(pod, &loaded.images)?;
        Some(Behind { workload: Workload::of(pod), state, pod: pod.name_any(), image })
    };
    let mut behind = Vec::from_iter(pods.iter().filter(|pod| is_reached(pod, loaded)).filter_map(describe));
    behind.sort();
    behind
}

/// Whether it is alive, asks for an image of the load, and is on one of its nodes or on none yet.
pub(super) fn is_reached(pod: &Pod, loaded: &Loaded) -> bool {
    let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
    let is_there = node.is_none_or(|node| loaded.nodes.iter().any(|own| own.name == *node));
    is_there && is_alive(pod) && uses(pod, &loaded.images).next().is_some()
}

pub(super) fn is_alive(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    pod.metadata.deletion_timestamp.is_none() && !matches!(phase, Some("Succeeded" | "Failed"))
}

/// With the image that it is about.
pub(super) fn standing(pod: &Pod, images: &[LoadedImage]) -> Option<(Standing, String)> {
    let of_container = |(container, written, image): (&str, &str, &LoadedImage)| {
        let status = statuses(pod).find(|status| status.name == container)?;
        let standing = match waits_for(status) {
            Some(reason) if WAITS_FOR_AN_IMAGE.contains(&reason) => Standing::WaitsForImage,
            _ if status.image_id.is_empty() || is_of(&status.image_id, image) => return None,
            _ if has_crashed(status) => Standing::CrashesOnOlderBuild,
            _ => Standing::OlderBuild,
        };
        Some((standing, written.to_owned()))
    };
    uses(pod, images).filter_map(of_container).min()
}

pub(super) fn waits_for(status: &ContainerStatus) -> Option<&str> {
    status.state.as_ref()?.waiting.as_ref()?.reason.as_deref()
}

pub(super) fn has_crashed(status: &ContainerStatus) -> bool {
    let end = status.state.as_ref().and_then(|state| state.terminated.as_ref());
    end.is_some_and(|end| end.exit_code != 0) || waits_for(status) == Some("CrashLoopBackOff")
}

/// The status may give any of an image's names, so the spec says which one each container asked for.
fn uses<'a>(pod: &'a Pod, images: &'a [LoadedImage]) -> impl Iterator<Item = (&'a str, &'a str, &'a LoadedImage)> {
    let containers = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten().chain(&spec.containers));
    containers.filter_map(|container| {
        let written = container.image.as_deref()?;
        let name = lookup_name(written);
        Some((&*container.name, written, images.iter().find(|image| image.names.contains(&name))?))
    })
}

/// Only the digest counts, as the repository before it may be a name that has gone since.
fn is_of(image_id: &str, image: &LoadedImage) -> bool {
    image.digests.iter().chain([&image.id]).any(|own| own.rsplit('@').next() == image_id.rsplit('@').next())
}
