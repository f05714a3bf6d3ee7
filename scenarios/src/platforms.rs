//! Images for several platforms, and for the wrong one.

use crate::prelude::*;

pub(crate) fn scenario() -> Scenario {
    let loads = |name: &'static str, claim: &'static str, index: Index| {
        Check::new(name, claim, move |trial| indexed(trial, index)).of_archives().catching(Saboteur::OtherPlatform)
    };
    Scenario {
        name: "platforms",
        story: "A pulled multi-platform image fails to load with `content digest … not found`, or an image loads and cannot run.",
        cause: "Both providers import with `--all-platforms`. Docker's containerd image store saves the whole index but \
                only the platforms that were pulled, and the same flag lets in an image for another architecture.",
        advice: "Save one platform (`docker save --platform`, Docker 28 and later) and load the archive.",
        links: &["https://github.com/kubernetes-sigs/kind/issues/3795", "https://github.com/k3d-io/k3d/issues/1538"],
        is_seed: false,
        checks: vec![
            loads("full-index", "of an index with two whole platforms, the node's own runs", Index::Full),
            loads("sparse-index", "an index loads when only the node's platform has its blobs", Index::Sparse),
            loads("attestations", "an index with an attestation manifest loads, and the image runs", Index::Attested),
            Check::new(
                "pulled-for-one-platform",
                "a multi-platform image that the host holds for one platform loads",
                pulled_for_one_platform,
            )
            .catching(Saboteur::OtherPlatform),
            Check::new(
                "wrong-architecture",
                "an image for another architecture alone is diagnosed",
                wrong_architecture,
            )
            .requiring(Capability::ForeignImages)
            .of_archives()
            .provoking([FindingId::WrongPlatform]),
        ],
    }
}

async fn indexed(trial: Trial, index: Index) -> Outcome {
    let images = [trial.image("app")];
    trial
        .load(&images)
        .from([trial.host().write("app.tar", Archive::oci_with(&images, Compression::Gzip, index)).await?])
        .await
}

async fn pulled_for_one_platform(trial: Trial) -> Outcome {
    let (images, runtime) = ([trial.image("app")], &trial.cluster().plan.runtime);
    if runtime.image_store != ImageStore::Containerd {
        trial.note("this image store drops the index when it pulls, so the host holds a plain image");
        return trial.load(&images).await;
    }
    // What a pull leaves in this store: the whole index, and the blobs of one platform.
    let file = trial.host().write("pulled.tar", Archive::oci_with(&images, Compression::Gzip, Index::Sparse)).await?;
    trial.host().run(runtime.cli().args(["load", "-i", &file])).await?;
    trial.load(&images).from([&images[0].name]).await
}

async fn wrong_architecture(trial: Trial) -> Outcome {
    let mut image = trial.image("app");
    if !trial.provokes() {
        return trial.load(&[image]).await;
    }
    image.fixture = image.fixture.for_architecture(trial.cluster().architecture.other());
    // By the store alone: a host that emulates the other architecture would run it.
    trial.prepare(&[image]).may_refuse().past_our_loader().await?;
    Err(Stop::SkipAs(
        SkipKind::NothingToCheck,
        "the loader refuses such an image, which leaves nothing to diagnose".to_owned(),
    ))
}

#[cfg(test)]
crate::live::rstest_cases!(full_index, sparse_index, attestations, pulled_for_one_platform, wrong_architecture);
