//! Images that reach a node by a pull: the sidecars, and the judgement of the way that a pull took.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures::future::try_join_all;

use super::{Outcome, Stop, Trial, observe::Depth};
use crate::{
    command::Command,
    finding::Witness,
    fixture::{Archive, Image},
    judge::{
        Wanted,
        route::{self, Traffic},
    },
    node::Node,
    reference::Reference,
    saboteur::{Saboteur, Scene},
    sidecar::{Proxy, Registry},
    wait,
    witness::pod::Outcome as PodOutcome,
};

/// Writes `$2` as `$1/hosts.toml` in one step, as another check may be pulling by it.
const WRITE_HOSTS: &str = r#"mkdir -p "$1" && echo "$2" >"$1/$$" && mv "$1/$$" "$1/hosts.toml""#;

const RECORD_LIMIT: Duration = Duration::from_secs(10);

impl Trial {
    /// A registry's name that no other check has, and that resolves nowhere.
    pub fn unreachable_registry(&self) -> String {
        format!("{}.{}.test", self.stamp(), self.cluster().name())
    }

    /// The cluster's registry, which starts when it is first asked for.
    pub async fn registry(&self) -> Outcome<Registry> {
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
            let absent: Reference = format!("node-{index}.{}/absent:v1", self.unreachable_registry()).parse()?;
            let pull = node.run(Node::crictl().args(["pull", &absent.to_string()])).await?;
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
        let folder = format!("{}/{registry}", self.cluster().registry_hosts_folder());
        let hosts = format!("[host.\"http://{address}\"]\ncapabilities = [\"pull\", \"resolve\"]");
        for node in self.cluster().nodes() {
            self.on_node(&node, Command::of(["sh", "-c", WRITE_HOSTS, "-", &folder, &hosts])).await?;
        }
        Ok(())
    }

    /// Pushes an image's path and tag to the registry, has a pod on every node pull it under its name, and judges
    /// the way that the pull took. The witnesses then look at it, and at all that the check brought before.
    pub async fn pull(&self, registry: &Registry, image: &Image) -> Outcome {
        self.beyond_the_reproducer("pulls from a registry that loadproof starts");
        let (nodes, images) = (self.cluster().nodes(), std::slice::from_ref(image));
        let reference: Reference = image.name.parse()?;
        self.prove_absent(images).await?;
        self.timed("push", self.push(registry, &reference, image)).await?;
        match self.saboteur() {
            Some(Saboteur::DropMirror) => {
                let file = format!("{}/{}/hosts.toml", self.cluster().registry_hosts_folder(), reference.registry);
                try_join_all(nodes.iter().map(|node| node.output(Command::of(["rm", &file])))).await?;
            }
            Some(Saboteur::MissNoProxy) => self.set_mirror(&reference.registry, &registry.unlisted_address()).await?,
            _ => {}
        }

        // One node at a time, so that what is recorded is known to be that node's.
        for node in &nodes {
            let before = self.traffic(registry).await?;
            let probe = self.probe(node, images).with("imagePullPolicy", "Always".into());
            let outcome = self.timed("pull", probe.observe(&self.cluster().pods())).await?.remove(&image.name);
            let mut traffic = self.traffic(registry).await?;
            traffic.at_registry.drain(..before.at_registry.len().min(traffic.at_registry.len()));
            traffic.at_proxy.drain(..before.at_proxy.len().min(traffic.at_proxy.len()));
            let misrouted = route::judge(&reference, &registry.address(), &traffic);
            let misrouted = match (misrouted, outcome) {
                (_, Some(PodOutcome::Unsure(why))) => return Err(anyhow!("on {}: {why}", node.name).into()),
                (None, Some(PodOutcome::PullFailed(why))) => {
                    return Err(anyhow!("the pull on {} reached our registry, and failed: {why}", node.name).into());
                }
                (Some(finding), Some(PodOutcome::PullFailed(why))) => {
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
            saboteur.strike(&Scene { nodes: &nodes, images, wanted: &wanted, folder: self.folder() }).await?;
        }
        self.examine(wanted, None, Depth::StoreAndPod).await
    }

    /// From a node, since the registry is published nowhere, and in a namespace that the kubelet does not see.
    async fn push(&self, registry: &Registry, reference: &Reference, image: &Image) -> Outcome {
        let name = format!("{}/{}:{}", registry.address(), reference.path, reference.tag.as_deref().unwrap_or("v1"));
        let file = self.write(&self.new_file_name("pushed"), Archive::oci(&[image.named(&name)])).await?;
        let images = || Command::of(["ctr", "-n", &format!("loadproof-{}", self.stamp()), "images"]);
        let node = self.cluster().worker();
        for command in [
            images().args(["import", "--all-platforms", "--no-unpack", "-"]).stdin(self.folder().join(file)),
            images().args(["push", "--plain-http", &name]),
            // Namespaces share blobs, and the node must have to fetch them.
            images().args(["rm", "--sync", &name]),
        ] {
            self.on_node(&node, command).await?;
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
