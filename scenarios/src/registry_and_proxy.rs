//! A pull must go the way that the node was told: to a local registry or a mirror, and past the proxy.

use crate::prelude::*;

pub(crate) fn scenario() -> Scenario {
    let behind_a_proxy = [
        Check::new("mirror", "a pull goes to the registry's mirror, and not to the registry", mirror)
            .catching(Saboteur::DropMirror),
        Check::new("no-proxy", "a pull from a registry that `NO_PROXY` names goes past the proxy", no_proxy)
            .catching(Saboteur::MissNoProxy),
        Check::new(
            "name-not-in-no-proxy",
            "a pull that goes to the proxy because `NO_PROXY` has only the registry's subnet is found, with the name to add",
            name_not_in_no_proxy,
        )
        .provoking([FindingId::PullMisrouted]),
    ];
    let local = Check::new(
        "local-registry",
        "every node pulls from a registry on the cluster's network, and gets the new content of a tag",
        local_registry,
    );
    let checks = [local.catching(Saboteur::KeepOld)]
        .into_iter()
        .chain(behind_a_proxy.map(|check| check.on(Spec::PROXIED).needs(Sidecar::Proxy)));
    Scenario {
        name: "registry-and-proxy",
        story: "An image is in a local registry or a mirror, and the node asks the proxy or the public registry for it.",
        cause: "`NO_PROXY` is compared with the name in a request, so a subnet does not cover a registry that is reached \
                by name. containerd reads a mirror from `hosts.toml` only under its `config_path`, and goes on to the \
                public registry in silence when the mirror fails.",
        advice: "Put the registry on the cluster's network, and its name in `NO_PROXY` before you create the cluster. In \
                 `hosts.toml`, give an address that the nodes can reach: `localhost` there is the node itself.",
        links: &[
            "https://github.com/kubernetes-sigs/kind/issues/1304",
            "https://github.com/k3d-io/k3d/issues/763",
            "https://github.com/containerd/containerd/issues/12636",
        ],
        is_seed: false,
        checks: checks.map(|check| check.needs(Sidecar::Registry)).collect(),
    }
}

async fn local_registry(trial: Trial) -> Outcome {
    let registry = trial.registries().own().await?;
    trial.registries().set_mirror(&registry.address(), &registry.address()).await?;
    let first = image_in(&trial, &registry.address());
    trial.registries().pull(&registry, &first).await?;
    trial.registries().pull(&registry, &trial.image("newer").named(first.name)).await
}

async fn mirror(trial: Trial) -> Outcome {
    trial.registries().proxy().await?;
    let (registry, mirrored) = (trial.registries().own().await?, trial.registries().unreachable());
    trial.registries().set_mirror(&mirrored, &registry.address()).await?;
    trial.registries().pull(&registry, &image_in(&trial, &mirrored)).await
}

async fn no_proxy(trial: Trial) -> Outcome {
    trial.registries().proxy().await?;
    let registry = trial.registries().own().await?;
    trial.registries().set_mirror(&registry.address(), &registry.address()).await?;
    trial.registries().pull(&registry, &image_in(&trial, &registry.address())).await
}

async fn name_not_in_no_proxy(trial: Trial) -> Outcome {
    trial.registries().proxy().await?;
    let (registry, mirrored) = (trial.registries().own().await?, trial.registries().unreachable());
    let address = if trial.provokes() { registry.unlisted_address() } else { registry.address() };
    trial.registries().set_mirror(&mirrored, &address).await?;
    trial.registries().pull(&registry, &image_in(&trial, &mirrored)).await
}

fn image_in(trial: &Trial, registry: &str) -> Image {
    trial.image("app").named(format!("{registry}/{}:v1", trial.fixtures().path("app")))
}

#[cfg(test)]
crate::live::rstest_cases!(local_registry, mirror, no_proxy, name_not_in_no_proxy);
