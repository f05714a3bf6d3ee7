//! A cluster must start from the images that its nodes hold, with no registry in reach.

use anyhow::anyhow;
use loadproof_cluster::witness::store;
use loadproof_model::{judge, witness::Use};

use crate::prelude::*;

pub(crate) fn scenario() -> Scenario {
    let checks = [
        Check::new(
            "images-resolve",
            "every image that a system pod or a shipped manifest names resolves under that exact reference",
            images_resolve,
        )
        .on(Spec::PROXIED)
        .catching(Saboteur::DropPreloaded),
        Check::new(
            "starts-without-pulls",
            "all system pods become Ready, and the proxy sees no pull",
            starts_without_pulls,
        )
        .on(Spec::PROXIED)
        .catching(Saboteur::PullPreloaded),
        Check::new("load-behind-proxy", "a load needs nothing that the proxy refuses", load_behind_proxy)
            .on(Spec::PROXIED)
            .catching(Saboteur::Rename),
        Check::new(
            "misnamed",
            "an image that is preloaded as `name:tag@digest` is found, with the wanted and the stored name",
            misnamed,
        )
        .requiring(Capability::ChosenPreloads)
        .on(Spec::MISNAMED)
        .provoking([FindingId::PreloadedUnresolvable]),
    ];
    Scenario {
        name: "preloaded-under-proxy",
        story: "Behind a proxy, a new cluster never becomes Ready: kindnetd is in `ErrImagePull`, although the node \
                image holds it.",
        cause: "kind 0.18's node images stored kindnetd and the local-path images as `name:tag@digest`. A node looks up \
                `name:tag` or `name@digest`, never both, so the kubelet pulled them, which nobody notices where a \
                registry answers. k3s ships no images, so on k3d an image of ours in its air-gap folder plays their part.",
        advice: "Use a node image of kind 0.19 or later. In node images and air-gap archives of your own, name an image \
                 by its tag or by its digest, not by both.",
        links: &["https://github.com/kubernetes-sigs/kind/issues/3173"],
        is_seed: true,
        checks: checks.map(|check| check.needs(Sidecar::Proxy)).into(),
    }
}

async fn images_resolve(trial: Trial) -> Outcome {
    let uses = trial.nodes().await_system_images().await?;
    trial.conclude(unresolvable(&trial, &uses).await?)
}

async fn starts_without_pulls(trial: Trial) -> Outcome {
    let uses = trial.nodes().await_system_images().await?;
    let requests = trial.registries().proxy().await?.requests_of_the_nodes().await?;
    trial.conclude(judge::preloaded::pulls(&uses, &requests))
}

async fn load_behind_proxy(trial: Trial) -> Outcome {
    trial.registries().proxy().await?;
    trial.load(&[trial.image("app")]).await
}

async fn misnamed(trial: Trial) -> Outcome {
    let uses = trial.nodes().await_system_images().await?;
    let findings = unresolvable(&trial, &uses).await?;
    let has_failed = uses.iter().any(|one| one.failure.is_some());
    let was_recorded = !trial.registries().proxy().await?.requests_of_the_nodes().await?.is_empty();
    let is_explained = findings.is_empty() || (has_failed && was_recorded);
    if !is_explained {
        return Err(anyhow!("the store has the bad name, but no failed pull showed in both a pod and the proxy").into());
    }
    trial.conclude(findings)
}

async fn unresolvable(trial: &Trial, uses: &[Use]) -> Outcome<Vec<Finding>> {
    let requests = trial.registries().proxy().await?.requests_of_the_nodes().await?;
    let mut names: Vec<String> = uses.iter().map(|one| lookup_name(&one.reference)).collect();
    names.sort();
    names.dedup();
    let mut findings = Vec::new();
    for node in trial.cluster().nodes().iter().filter(|_| trial.witnesses().may_ask(Witness::Store)) {
        let store = store::observe(node, &names).await?;
        findings.extend(judge::preloaded::unresolvable(&node.name, uses, &store, &requests));
        let stored = store.names.iter().map(String::as_str);
        findings.extend(judge::malformed_names(&node.name, Witness::Store, stored));
    }
    Ok(findings)
}

#[cfg(test)]
crate::live::rstest_cases!(images_resolve, starts_without_pulls, load_behind_proxy, misnamed);
