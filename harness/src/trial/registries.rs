//! Images that reach a node by a pull: the sidecars, and the judgement of the way that a pull took.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use loadproof_cluster::{
    store::{self, Route, cri::crictl},
    wait,
};
use loadproof_model::{
    finding::Witness,
    judge::{
        Wanted,
        route::{self, Traffic},
    },
    reference::Reference,
    witness::ContainerFate,
};

use super::{Outcome, Registries, Stop, observe::Depth};
use crate::{
    fixture::{Archive, Image},
    saboteur::Saboteur,
    sidecar::{Proxy, Registry},
};

const RECORD_LIMIT: Duration = Duration::from_secs(10);

impl Registries<'_> {
    /// A registry's name that no other check has, and that resolves nowhere.
    pub fn unreachable(&self) -> String {
        format!("{}.{}.test", self.fixtures().stamp(), self.cluster().name())
    }

    /// The cluster's registry, which starts when it is first asked for.
    pub async fn own(&self) -> Outcome<Registry> {
        let cluster = self.cluster();
        if cluster.blueprint.user_config.is_some() {
            // Its `hosts.toml` files may be unread, or mounted from the user's own folder.
            return Err(Stop::Skip("--cluster-config decides how the nodes reach registries".to_owned()));
        }
        Ok(self.timed("registry", Registry::ensure(&cluster.plan, cluster.name())).await?)
    }

    /// The cluster's proxy, once a pull of an absent image from each node has shown in its record.
    pub async fn proxy(&self) -> Outcome<Proxy> {
        let proxy = self.proxy_if_any().context("the check's cluster has no proxy")?;
        for (index, node) in self.cluster().nodes().iter().enumerate() {
            let absent: Reference = format!("node-{index}.{}/absent:v1", self.unreachable()).parse()?;
            let pull = node.run(crictl().args(["pull", &absent.to_string()])).await?;
            wait::until(&format!("the proxy to record a pull on {}", node.name), RECORD_LIMIT, || async {
                let is_recorded = proxy.requests().await?.iter().any(|request| request.is_to_the_registry_of(&absent));
                ensure!(is_recorded, "no such request; the pull said: {}", pull.last_words(1));
                Ok(())
            })
            .await?;
        }
        Ok(proxy)
    }

    /// Tells every node to look for the images of `registry` at `address` first, over plain HTTP.
    pub async fn set_mirror(&self, registry: &str, address: &str) -> Outcome {
        self.route(registry, Route::Mirror(address)).await
    }

    /// Makes a pull from `registry` fail at once. A look-up that no DNS server answers can take two minutes, and the
    /// kubelet's pulls for other checks would wait behind it. A cluster of the user's own making is left as it is.
    pub async fn refuse_pulls_from(&self, registry: &str) -> Outcome {
        if self.cluster().blueprint.user_config.is_some() {
            return Ok(());
        }
        self.route(registry, Route::Refused).await
    }

    async fn route(&self, registry: &str, route: Route<'_>) -> Outcome {
        let settings = self.cluster().tool().facts().registry_settings;
        for node in self.cluster().nodes() {
            let command = store::of(&node).route_pulls(settings, registry, route);
            self.nodes().run(&node, command.context("the node's store cannot be told where to pull from")?).await?;
        }
        Ok(())
    }

    /// Pushes an image's path and tag to the registry, has a pod on every node pull it under its name, and judges
    /// the way that the pull took. The witnesses then look at it, and at all that the check brought before.
    pub async fn pull(&self, registry: &Registry, image: &Image) -> Outcome {
        self.witnesses().beyond_the_reproducer("pulls from a registry that loadproof starts");
        let (nodes, images) = (self.cluster().nodes(), std::slice::from_ref(image));
        let reference: Reference = image.name.parse()?;
        self.prove_absent(&[image.into()]).await?;
        self.timed("push", self.push(registry, &reference, image)).await?;
        match self.saboteur() {
            Some(Saboteur::DropMirror) => self.route(&reference.registry, Route::Direct).await?,
            Some(Saboteur::MissNoProxy) => self.set_mirror(&reference.registry, &registry.unlisted_address()).await?,
            _ => {}
        }

        // One node at a time, so that what is recorded is known to be that node's.
        for node in &nodes {
            let before = self.traffic(registry).await?;
            let probe = self.witnesses().probe(node, images).with("imagePullPolicy", "Always".into());
            let outcome = self.timed("pull", probe.observe(&self.cluster().pods())).await?.remove(&image.name);
            let mut traffic = self.traffic(registry).await?;
            traffic.at_registry.drain(..before.at_registry.len().min(traffic.at_registry.len()));
            traffic.at_proxy.drain(..before.at_proxy.len().min(traffic.at_proxy.len()));
            let misrouted = route::judge(&reference, &registry.address(), &traffic);
            let misrouted = match (misrouted, outcome) {
                (_, Some(ContainerFate::Unsure(why))) => return Err(anyhow!("on {}: {why}", node.name).into()),
                (None, Some(ContainerFate::PullFailed(why))) => {
                    return Err(anyhow!("the pull on {} reached our registry, and failed: {why}", node.name).into());
                }
                (Some(finding), Some(ContainerFate::PullFailed(why))) => {
                    Some(finding.because(format!("the pod got {why}")).seen_by(Witness::Pod))
                }
                (misrouted, _) => misrouted,
            };
            self.conclude(misrouted.map(|finding| finding.on(&node.name).about(&image.name)))?;
        }

        let (earlier, mut wanted): (Vec<Wanted>, Vec<Wanted>) =
            self.ledger().wanted.iter().cloned().partition(|one| one.name == image.name);
        wanted.push(Wanted { earlier: earlier.into_iter().filter_map(|one| one.content).collect(), ..image.into() });
        if let Some(saboteur) = self.saboteur() {
            saboteur.sabotage(&self.scene(&nodes, images, &wanted)).await?;
        }
        self.examine(wanted, None, Depth::StoreAndPod).await
    }

    /// From a node, since the registry is published nowhere.
    async fn push(&self, registry: &Registry, reference: &Reference, image: &Image) -> Outcome {
        let name = format!("{}/{}:{}", registry.address(), reference.path, reference.tag.as_deref().unwrap_or("v1"));
        let file = self.host().write(&self.new_file_name("pushed"), Archive::oci(&[image.named(&name)])).await?;
        let node = self.cluster().worker();
        let mut commands = store::of(&node).push(&name, &format!("loadproof-{}", self.fixtures().stamp()));
        commands[0].stdin = Some(self.host().folder().join(file));
        for command in commands {
            self.nodes().run(&node, command).await?;
        }
        Ok(())
    }

    async fn traffic(&self, registry: &Registry) -> Outcome<Traffic> {
        let at_proxy = match self.proxy_if_any() {
            Some(proxy) => proxy.requests().await?,
            None => Vec::new(),
        };
        Ok(Traffic { at_registry: registry.requests().await?, at_proxy })
    }

    fn proxy_if_any(&self) -> Option<Proxy> {
        let cluster = self.cluster();
        (!cluster.blueprint.proxy_variables.is_empty()).then(|| Proxy::of(&cluster.plan, cluster.name()))
    }
}
