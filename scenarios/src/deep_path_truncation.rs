//! A long reference must stay whole at every hop, from the host's store to the container that runs.

mod controller;
mod follow;
mod upgrade_controller;

use std::slice;

use self::{controller::Flaw, follow::through_a_job};
use crate::prelude::*;

const REPORTED: &str =
    "aa/bbbb/ccccccccccccccccc/dddddddddddddddddd/eeeeeeeeee/xxxxxx/master:981a1f90cfcad63ea864957f996cde9b2e99e587";

/// Where the report's reference was cut.
const CUT: usize = 64;

pub(crate) fn scenario() -> Scenario {
    let stories = [
        Check::new(
            "reported",
            "the reference of the report stays whole at every hop, and its Job keeps its UID",
            reported,
        ),
        Check::new("lengths", "the same holds for references of 63, 64, 65, 128 and 255 characters", lengths),
        Check::new("longest-tag", "the same holds for a tag of 128 characters", longest_tag),
        Check::new("registry-port", "the same holds for a deep path in a registry with a port", registry_port),
        Check::new("through-mirror", "the reference of the report is pulled whole through a mirror", through_mirror)
            .on(Spec::PROXIED)
            .needs(Sidecar::Proxy)
            .needs(Sidecar::Registry),
        Check::new(
            "upgrade-controller",
            "the same holds for the Job that a real system-upgrade-controller makes from a Plan",
            upgrade_controller::check,
        ),
    ];
    let others = [
        Check::new("twins", "two references that differ only after character 64 stay two images", twins)
            .catching(Saboteur::Merge),
        Check::new("cutting-controller", "a cut at 64 characters is found, with its hop and length", |trial| {
            controller::check(trial, Flaw::CutsTheImage)
        })
        .provoking([FindingId::Truncated]),
        Check::new("recreating-controller", "a Job that is made again and again is found, with its UIDs", |trial| {
            controller::check(trial, Flaw::CutsItsRecord)
        })
        .provoking([FindingId::Recreated]),
    ];
    Scenario {
        name: "deep-path-truncation",
        story: "A Job whose image has a deep path shows it cut at 64 characters, and is deleted and made again for ever.",
        cause: "The cut is in an annotation, where system-upgrade-controller's apply library records what it applied, \
                and not in the Job's spec. That this record sets off the loop is our inference: upstream could not \
                reproduce it. The provoked checks use a small controller of our own; the real one runs only with \
                `--upgrade-controller`.",
        advice: "Read the image in the Job's and the pod's spec, not in `objectset.rio.cattle.io/applied`, and watch \
                 the Job's UID. If the UID changes, look at the controller and not at the node, and try a reference of \
                 under 64 characters.",
        links: &["https://github.com/rancher/system-upgrade-controller/issues/206"],
        is_seed: true,
        checks: stories.map(|check| check.catching(Saboteur::CutName)).into_iter().chain(others).collect(),
    }
}

async fn reported(trial: Trial) -> Outcome {
    trial.host().reserve(REPORTED).await?;
    load_and_follow(&trial, &[trial.image("app").named(REPORTED)]).await
}

async fn lengths(trial: Trial) -> Outcome {
    let image = |length: usize| {
        let name = deep_name(&trial, "example.test", length - ":v1".len());
        trial.image(&length.to_string()).named(name + ":v1")
    };
    load_and_follow(&trial, &[63, 64, 65, 128, 255].map(image)).await
}

async fn longest_tag(trial: Trial) -> Outcome {
    let name = format!("{}:{}", deep_name(&trial, "example.test", CUT), "0123456789abcdef".repeat(8));
    load_and_follow(&trial, &[trial.image("app").named(name)]).await
}

async fn registry_port(trial: Trial) -> Outcome {
    let name = deep_name(&trial, "example.test:5000", 100) + ":v1";
    load_and_follow(&trial, &[trial.image("app").named(name)]).await
}

async fn twins(trial: Trial) -> Outcome {
    let start = deep_name(&trial, "example.test", CUT);
    load_and_follow(&trial, &["a", "b"].map(|end| trial.image(end).named(format!("{start}{end}:v1")))).await
}

/// Behind the proxy, so that a pull that misses the mirror cannot reach Docker Hub.
async fn through_mirror(trial: Trial) -> Outcome {
    trial.registries().proxy().await?;
    let (registry, image) = (trial.registries().own().await?, trial.image("app").named(REPORTED));
    trial.registries().set_mirror("docker.io", &registry.address()).await?;
    trial.registries().pull(&registry, &image).await?;
    through_a_job(&trial, &[image]).await
}

async fn load_and_follow(trial: &Trial, images: &[Image]) -> Outcome {
    load(trial, images).await?;
    through_a_job(trial, images).await
}

/// Takes images through the host's store and the loader to the nodes, whose status is judged when the check ends.
async fn load(trial: &Trial, images: &[Image]) -> Outcome {
    // In full, since podman would put the short form under `localhost/`. Pods get the short form.
    let images: Vec<Image> = images.iter().map(|image| image.named(lookup_name(&image.name))).collect();
    trial.host().stage(&images).await?;
    follow::in_the_hosts_store(trial, &images).await?;
    // One to a command: what a loader makes of several is another scenario.
    let Some((last, others)) = images.split_last() else { return Ok(()) };
    for image in others {
        trial.prepare(slice::from_ref(image)).await?;
    }
    trial.load(slice::from_ref(last)).await
}

/// A repository of the check's own, with exactly `length` characters.
fn deep_name(trial: &Trial, first: &str, length: usize) -> String {
    let mut name =
        format!("{first}/{}/{}{}", trial.fixtures().token(), trial.fixtures().stamp(), "/deeper".repeat(length));
    name.truncate(length - 1);
    name + "x"
}

/// A reference of the check's own that is as long as the reported one, and as short of a registry.
fn like_the_reported(trial: &Trial) -> Image {
    let (repository, tag) = REPORTED.split_once(':').unwrap_or_default();
    trial.image("app").named(format!("{}:{tag}", deep_name(trial, "aa", repository.len())))
}

#[cfg(test)]
crate::live::rstest_cases!(
    reported,
    lengths,
    longest_tag,
    registry_port,
    through_mirror,
    upgrade_controller,
    twins,
    cutting_controller,
    recreating_controller,
);
