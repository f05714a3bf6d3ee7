//! Where else an image is to be had, and where the nodes got theirs. It is looked into only for names with a fault.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Context;
use futures::{StreamExt, future::join_all, stream};
use loadproof_cluster::{
    cluster::Cluster,
    command::Command,
    node::Node,
    patience, provider,
    store::{self, StoredCopy},
    witness,
};
use loadproof_model::{
    cell::RuntimeKind,
    judge::{Wanted, lookup_name},
    witness::pulls::Refusal,
};

use super::{Kinship, Survey};
use crate::answer::or_tell;

/// For all names together. A registry that takes longer gets no fix.
const REGISTRY_LIMIT: Duration = Duration::from_secs(10);

/// A node that holds a name.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    /// Its cluster, if that is another.
    pub cluster: Option<Arc<Cluster>>,
    pub node: String,
    pub copy: StoredCopy,
    pub runtime: RuntimeKind,
}

impl Source {
    /// The host's command that prints an archive of it.
    pub(crate) fn export(&self) -> Option<Command> {
        Some(Command::of([&self.runtime.to_string(), "exec", &self.node]).args(&self.copy.export.as_ref()?.words))
    }
}

impl Survey {
    /// The nodes that hold a name: this cluster's kubelets first, then other namespaces, then other clusters.
    pub(crate) fn sources(&self, name: &str) -> &[Source] {
        self.sources.get(&lookup_name(name)).map_or(&[], Vec::as_slice)
    }

    /// The nodes that pulled a name, and got another build than the host has. An archive says what is meant.
    pub(crate) fn nodes_that_pulled_another(&self, name: &str) -> Vec<&str> {
        let has_another = |node: &&str| self.on_host.contains_key(name) && self.other_build(node, name).is_some();
        self.nodes_that_pulled(name).filter(has_another).collect()
    }

    /// The ID on a node, if a load would displace a build that it pulled, or one that may be later than the host's.
    pub(crate) fn build_to_keep(&self, node: &str, name: &str) -> Option<&str> {
        let is_newer = self.newer.contains(&(node.to_owned(), name.to_owned()));
        self.other_build(node, name).filter(|_| is_newer || self.nodes_that_pulled(name).any(|other| other == node))
    }

    /// Whether a node was seen to get an answer for a name from its registry.
    pub(crate) fn is_served(&self, name: &str) -> bool {
        self.served.contains(name)
    }

    /// The ID that a node has under a name, and why its kubelet would not give that to a pod with no secret.
    pub(crate) fn refusal(&self, node: &str, name: &str) -> Option<(&str, Refusal)> {
        let id = &self.image_on(node, name)?.id;
        Some((id, self.pulls.get(node)?.refusal(id, name)?))
    }

    /// Looks for names on the nodes of the machine's other clusters. What they do not tell is no fault of this one.
    pub(crate) async fn look_elsewhere(&mut self, others: &[Arc<Cluster>], names: &[String]) {
        for other in others {
            self.find_copies(other, Some(other), names).await;
        }
    }

    /// Has a node ask for each name, unless that would tell a registry of what may be the user's own image.
    pub(crate) async fn ask_registries(&mut self, cluster: &Cluster, names: impl IntoIterator<Item = &str>) {
        let may_be_public = |name: &&str| {
            let is_unknown = self.host_image(name).is_none() && self.sources(name).is_empty();
            let is_no_slip = || self.nearest(name).is_none_or(|near| near.kinship == Kinship::FromARegistry);
            self.was_pulled(name) || (is_unknown && !name.starts_with("localhost/") && is_no_slip())
        };
        let Some(node) = cluster.nodes().pop() else { return };
        let settings = provider::of(cluster.provider).facts().registry_settings;
        let ask = async |name: String| {
            let question = store::of(&node).ask_the_registry(settings, &lookup_name(&name)).deadline(REGISTRY_LIMIT);
            node.run(question).await.is_ok_and(|record| record.succeeded()).then_some(name)
        };
        let names: BTreeSet<String> = names.into_iter().filter(may_be_public).map(str::to_owned).collect();
        let answers = stream::iter(names).map(ask).buffer_unordered(8);
        let in_time = answers.take_until(tokio::time::sleep(patience::stretch(REGISTRY_LIMIT)));
        self.served.extend(in_time.collect::<Vec<_>>().await.into_iter().flatten());
    }

    /// Learns where the nodes got each name that some node lacks or has in another build.
    pub(super) async fn trace(&mut self, cluster: &Cluster) {
        let is_amiss = |wanted: &&Wanted| {
            let (images, name) = (self.resolved(&wanted.name), wanted.lookup_name());
            let id = wanted.content.as_ref().map(|content| &content.id).or(images.first().map(|image| &image.id));
            let is_broken = self.stores().any(|store| store.details.get(&name).is_some_and(|one| one.lacks.is_some()));
            images.len() < self.evidence.len() || images.iter().any(|image| Some(&image.id) != id) || is_broken
        };
        let amiss: Vec<String> = self.wanted.iter().filter(is_amiss).map(|wanted| wanted.name.clone()).collect();
        if amiss.is_empty() {
            return;
        }
        self.index_names();
        let nearest = amiss.iter().filter_map(|name| Some(self.nearest(name)?.name));
        let names: BTreeSet<String> = amiss.iter().map(|name| lookup_name(name)).chain(nearest).collect();
        let unread = self.find_copies(cluster, None, &Vec::from_iter(names)).await;
        self.doubts.extend(unread);
        for name in &amiss {
            self.excuse_pulled_builds(name);
            self.find_newer_builds(cluster, name).await;
        }
    }

    /// Gives what could not be read.
    async fn find_copies(&mut self, of: &Cluster, other: Option<&Arc<Cluster>>, names: &[String]) -> Vec<String> {
        let (nodes, mut unread) = (of.nodes(), Vec::new());
        let answers =
            join_all(nodes.iter().map(async |node| store::asked(node).await?.copies(node, names).await)).await;
        for (Node { name: node, .. }, answer) in nodes.iter().zip(answers) {
            let answer = answer.with_context(|| format!("could not check where {node} got its images"));
            for copy in or_tell(answer, &mut unread).unwrap_or_default() {
                let sources = self.sources.entry(copy.name.clone()).or_default();
                sources.push(Source { cluster: other.cloned(), node: node.clone(), copy, runtime: of.runtime.kind });
                sources.sort_by_key(|source| (source.cluster.is_some(), source.copy.other_namespace.is_some()));
            }
        }
        unread
    }

    /// What a registry gave a node need only be whole there.
    fn excuse_pulled_builds(&mut self, name: &str) {
        let pulled: Vec<String> = self.nodes_that_pulled_another(name).into_iter().map(str::to_owned).collect();
        if let Some(wanted) = self.wanted.iter_mut().find(|wanted| wanted.name == name).filter(|_| !pulled.is_empty()) {
            let others =
                self.evidence.iter().map(|evidence| evidence.node.clone()).filter(|node| !pulled.contains(node));
            wanted.nodes = Some(others.collect());
            self.wanted.push(Wanted { nodes: Some(pulled), ..Wanted::new(name, None) });
        }
    }

    async fn find_newer_builds(&mut self, cluster: &Cluster, name: &str) {
        let nodes =
            Vec::from_iter(cluster.nodes().into_iter().filter(|node| self.other_build(&node.name, name).is_some()));
        let Some(image) = self.on_host.get(name).filter(|_| !nodes.is_empty()) else { return };
        let exact = lookup_name(name);
        let on_nodes = join_all(nodes.iter().map(|node| witness::store::created(node, &exact)));
        let (on_host, on_nodes) = tokio::join!(image.created(), on_nodes);
        for (node, created) in nodes.into_iter().zip(on_nodes) {
            if !matches!((&created, &on_host), (Ok(created), Ok(on_host)) if created <= on_host) {
                self.newer.insert((node.name, name.to_owned()));
            }
        }
    }

    pub(super) fn was_pulled(&self, name: &str) -> bool {
        self.sources(name).iter().any(|source| source.copy.is_pulled)
    }

    fn nodes_that_pulled(&self, name: &str) -> impl Iterator<Item = &str> {
        let is_the_kubelets = |source: &&Source| source.cluster.is_none() && source.copy.other_namespace.is_none();
        let kubelets = self.sources(name).iter().filter(is_the_kubelets);
        kubelets.filter(|source| source.copy.is_pulled).map(|source| &*source.node)
    }

    /// The ID on a node, if that is not the expected one.
    fn other_build(&self, node: &str, name: &str) -> Option<&str> {
        let id = &self.image_on(node, name)?.id;
        (id != self.expected_id(name)?).then_some(id)
    }
}
