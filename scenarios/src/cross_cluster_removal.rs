//! Nothing that is done to one cluster, or to the host, may take an image from another cluster.

use std::{slice, time::Duration};

use anyhow::{anyhow, ensure};
use loadproof_cluster::{node::Node, store::cri::crictl, wait, witness::store};
use serde_json::json;

use crate::prelude::*;

/// Cluster B of the report. The shared one is A.
const OTHER: Spec = Spec { name: "other", nodes: 1, prepare: None };

/// The kubelet looks at the disk every 10 s, and spares an image until its minimum age.
const COLLECTION_LIMIT: Duration = Duration::from_secs(100);

/// How long an idle image is watched when no cause was set up.
const TWO_LOOKS: Duration = Duration::from_secs(20);

const PIN_LIMIT: Duration = Duration::from_secs(15);

pub(crate) fn scenario() -> Scenario {
    let with_two_clusters = [
        Check::new("one-then-other", "an image stays in one cluster when it is loaded into another", one_then_other),
        Check::new("same-name", "one name keeps its own content in each of two clusters", same_name),
        Check::new("removed-from-other", "an image stays when another cluster removes it", removed_from_other),
        Check::new("both-at-once", "loads into two clusters at the same moment both arrive", both_at_once).alone(),
        Check::new("other-deleted", "an image stays when another cluster that has it is deleted", other_deleted)
            .alone(),
    ];
    let with_one_cluster = [
        Check::new("removed-from-host", "an image stays when the host removes it", removed_from_host)
            .catching(Saboteur::RemoveLater),
        Check::new("deleted", "an image that somebody deletes is not blamed on the kubelet", deleted)
            .provoking([FindingId::Removed]),
        Check::new(
            "collected",
            "under disk pressure an idle image is blamed on the kubelet, and a used and a pinned one stay",
            collected,
        )
        .on(Spec::COLLECTING)
        .alone()
        .provoking([FindingId::GarbageCollected]),
    ];
    let with_two_clusters = with_two_clusters.map(|check| check.beside(OTHER).catching(Saboteur::RemoveLater));
    Scenario {
        name: "cross-cluster-removal",
        story: "An image that was imported into one cluster is gone from it after it is imported into a second.",
        cause: "Clusters share no image store, but their nodes share the host's disk. When that is nearly full, each \
                kubelet collects the images that no container uses, and a loaded image cannot be pulled again. The \
                report suspected this and never confirmed it; the provoked check shows that it gives the same symptom.",
        advice: "Free space on the disk that holds the runtime's data, or change the kubelet's `eviction-hard` and \
                 `image-gc-high-threshold`. To keep one image, give it the label `io.cri-containerd.pinned=pinned` \
                 with `ctr -n k8s.io images label`. `loadproof why` tells whether the kubelet took an image.",
        links: &["https://github.com/k3d-io/k3d/issues/468"],
        is_seed: true,
        checks: with_two_clusters.into_iter().chain(with_one_cluster).collect(),
    }
}

async fn one_then_other(trial: Trial) -> Outcome {
    let app = [trial.image("app")];
    trial.load(&app).await?;
    trial.second()?.load(&app).await?;
    trial.confirm().await
}

async fn same_name(trial: Trial) -> Outcome {
    let app = trial.image("app");
    let namesake = trial.image("namesake").named(&app.name);
    trial.load(&[app]).await?;
    trial.second()?.load(&[namesake]).await?;
    trial.confirm().await
}

async fn removed_from_other(trial: Trial) -> Outcome {
    let (app, other) = load_into_both(&trial).await?;
    delete(&other, &app).await?;
    other.witnesses().expect_in_store(vec![Wanted { expectation: Expectation::Absent, ..(&app).into() }]).await?;
    trial.confirm().await
}

async fn both_at_once(trial: Trial) -> Outcome {
    let app = [trial.image("app")];
    trial.load_at_once(vec![trial.load(&app), trial.second()?.load(&app)]).await
}

async fn other_deleted(trial: Trial) -> Outcome {
    let (_, other) = load_into_both(&trial).await?;
    other.nodes().delete_cluster().await?;
    trial.confirm().await
}

async fn removed_from_host(trial: Trial) -> Outcome {
    let app = trial.image("app");
    trial.load(slice::from_ref(&app)).await?;
    trial.host().remove(&app).await?;
    trial.confirm().await
}

async fn deleted(trial: Trial) -> Outcome {
    let app = trial.image("app");
    as_set_up(&trial, trial.prepare(slice::from_ref(&app)).await)?;
    if trial.provokes() {
        delete(&trial, &app).await?;
    }
    trial.confirm().await
}

async fn collected(trial: Trial) -> Outcome {
    let [pinned, used, idle] = ["pinned", "used", "idle"].map(|role| trial.image(role));
    let node = trial.cluster().worker();
    // Each is made safe before the next comes, and the idle one is the youngest: a kubelet that takes it has
    // passed over the others.
    as_set_up(&trial, trial.prepare(slice::from_ref(&pinned)).unpinned().await)?;
    if trial.cluster().honours_pins() {
        pin(&trial, &node, &pinned).await?;
    } else {
        trial.note("a pin does not protect an image on this node, so a pod keeps that one too");
        as_set_up(&trial, keep_running(&trial, &node, &pinned).await)?;
    }
    as_set_up(&trial, trial.prepare(slice::from_ref(&used)).unpinned().await)?;
    as_set_up(&trial, keep_running(&trial, &node, &used).await)?;
    as_set_up(&trial, trial.prepare(slice::from_ref(&idle)).unpinned().await)?;

    if trial.provokes() {
        trial.nodes().start_collection().await?;
    }
    let limit = if trial.provokes() { COLLECTION_LIMIT } else { TWO_LOOKS };
    // If it stays, the judge finds nothing, and that fails the check.
    let _ = wait::until("the kubelet to collect", limit, || async {
        ensure!(!store::names(&node).await?.contains(&idle.name));
        Ok(())
    })
    .await;
    trial
        .witnesses()
        .expect_in_store(Vec::new())
        .await
        .or_else(|stop| if matches!(stop, Stop::Found) { Ok(()) } else { Err(stop) })?;

    // Their loss would be `garbage-collected` too, and so pass for the provoked one.
    let names = store::names(&node).await?;
    let lost = [pinned, used].into_iter().filter(|image| !names.contains(&image.name));
    trial.conclude(lost.map(|Image { name, .. }| {
        Finding::new(FindingId::Removed, format!("{name} should have been spared, and is gone"))
            .on(&node.name)
            .about(&name)
    }))
}

async fn load_into_both(trial: &Trial) -> Outcome<(Image, Trial)> {
    let (app, other) = (trial.image("app"), trial.second()?);
    trial.load(slice::from_ref(&app)).await?;
    other.prepare(slice::from_ref(&app)).await?;
    Ok((app, other))
}

async fn delete(trial: &Trial, image: &Image) -> Outcome {
    for node in trial.cluster().nodes() {
        trial.nodes().run(&node, crictl().args(["rmi", &image.name])).await?;
    }
    Ok(())
}

async fn pin(trial: &Trial, node: &Node, image: &Image) -> Outcome {
    trial.nodes().run(node, loadproof_cluster::store::containerd::pin(&image.name)).await?;
    let shown = wait::until("the CRI list to show the pin", PIN_LIMIT, || async {
        let store = store::observe(node, slice::from_ref(&image.name)).await?;
        ensure!(store.resolve(&image.name).is_some_and(|listed| listed.pinned), "it is not pinned");
        Ok(())
    });
    Ok(shown.await?)
}

async fn keep_running(trial: &Trial, node: &Node, image: &Image) -> Outcome {
    let images = slice::from_ref(image);
    let probe = trial.witnesses().probe(node, images).with("args", json!(["stay"]));
    trial.witnesses().judge_pod(&probe, images, probe.start(&trial.cluster().pods()).await?).await
}

/// A finding from before the cause was set up must not pass for the provoked one.
fn as_set_up(trial: &Trial, outcome: Outcome) -> Outcome {
    if trial.witnesses().has_a_provoked_finding() {
        return Err(anyhow!("an image was gone before the cause was set up").into());
    }
    outcome
}

#[cfg(test)]
crate::live::rstest_cases!(
    one_then_other,
    same_name,
    removed_from_other,
    both_at_once,
    other_deleted,
    removed_from_host,
    deleted,
    collected,
);
