//! Everything that `why` observes beyond the pods themselves. It looks further only where something is amiss.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::future::join_all;
use k8s_openapi::api::core::v1::{Node as NodeObject, NodeSystemInfo};
use kube::{Api, Client, ResourceExt};
use loadproof_cluster::{
    api::in_words,
    cluster::Cluster,
    command::Command,
    find::Found,
    node::Node,
    provider,
    witness::{collection, logs, store},
};
use loadproof_model::{
    finding::Finding,
    judge::{judge, lookup_name},
    reference::Reference,
    witness::{pulls::Refusal, status::Status, store::Store},
};

use super::{proxy::Proxy, pull_error::PullError, pull_secret::PullSecret};
use crate::{
    fix::desktop::Desktop,
    survey::{API_ONLY, Request, Survey, content, survey},
    workload::{Container, Subject},
};

#[derive(Debug, Default)]
pub(super) struct Facts {
    /// Its warnings and doubts also tell of all else that could not be read.
    pub survey: Survey,
    /// The judge's, for each of the pods' images on every node.
    pub findings: Vec<Finding>,
    /// The proxy of each node on which a pull failed.
    pub proxies: BTreeMap<String, Proxy>,
    /// The pods' nodes as the API shows them, or why it does not.
    pub objects: BTreeMap<String, Result<NodeObject, String>>,
    /// The tool that each of those is from, where they cannot be entered.
    pub desktops: BTreeMap<String, Desktop>,
    /// The pull secrets that bear on a denied or a required pull, by namespace and name.
    pub secrets: BTreeMap<(String, String), PullSecret>,
    /// The registries of failed pulls for which no node has settings yet.
    pub registries_without_settings: BTreeSet<String>,
}

pub(super) async fn gather(cluster: &Found, client: &Client, subjects: &[Subject]) -> Result<Facts> {
    let nodes: BTreeSet<&String> = subjects.iter().filter_map(|subject| subject.node.as_ref()).collect();
    let objects = join_all(nodes.iter().map(|node| read_node(client, node))).await;
    let unread = Vec::from_iter(objects.iter().filter_map(|object| object.as_ref().err().cloned()));
    let mut facts = Facts { objects: nodes.into_iter().cloned().zip(objects).collect(), ..Facts::default() };
    if let Some(local) = &cluster.local {
        facts.enter(cluster, local, client, subjects).await?;
        facts.survey.warnings.extend(unread);
    } else {
        facts.look_from_outside(cluster).await;
        facts.survey.doubts.extend(unread.into_iter().chain([API_ONLY.to_owned()]));
    }
    facts.read_secrets(client, subjects).await;
    Ok(facts)
}

async fn read_node(client: &Client, name: &str) -> Result<NodeObject, String> {
    let node = Api::all(client.clone()).get(name).await;
    node.map_err(|error| format!("cannot read the node {name}: {}", in_words(error)))
}

/// The node's names in the same repository.
pub(super) fn siblings(reference: &Reference, store: &Store) -> Vec<Reference> {
    let names = store.names.iter().filter_map(|name| name.parse::<Reference>().ok());
    names.filter(|name| name.repository() == reference.repository()).collect()
}

impl Facts {
    pub(super) fn finding(&self, node: &str, image: &str) -> Option<&Finding> {
        let mut on_the_node = self.findings.iter().filter(|finding| finding.node.as_deref() == Some(node));
        on_the_node.find(|finding| finding.image.as_deref() == Some(image))
    }

    /// Whether a name is in a node's store, or else in its status.
    pub(super) fn is_on(&self, node: &str, name: &str) -> bool {
        let is_stored = self.survey.store(node).map(|store| store.names.contains(name));
        is_stored.or_else(|| self.is_listed(node, name)).unwrap_or(false)
    }

    /// Whether a name is in a node's status, if that could be read.
    pub(super) fn is_listed(&self, node: &str, name: &str) -> Option<bool> {
        Some(Status::of(self.objects.get(node)?.as_ref().ok()?).find(name).is_some())
    }

    pub(super) fn node_info(&self, node: &str) -> Option<NodeSystemInfo> {
        let status = self.objects.get(node)?.as_ref().ok()?.status.as_ref();
        Some(status.and_then(|status| status.node_info.clone()).unwrap_or_default())
    }

    /// The ID of what a pod's status calls its image, if a node knows it.
    pub(super) fn id_of<'a>(&'a self, ran: &'a str) -> &'a str {
        self.survey.images().find(|image| image.has_name(ran)).map_or(ran, |image| &image.id)
    }

    pub(super) fn has_login(&self, namespace: &str, secret: &str) -> bool {
        matches!(self.secrets.get(&(namespace.to_owned(), secret.to_owned())), Some(PullSecret::For(_)))
    }

    async fn enter(&mut self, cluster: &Found, local: &Cluster, client: &Client, subjects: &[Subject]) -> Result<()> {
        let subjects = Vec::from_iter(subjects.iter().filter(|subject| !subject.has_finished));
        let containers = || subjects.iter().flat_map(|subject| &subject.containers);
        let planned = || containers().filter_map(|one| Some(one.unlike_its_template()?.0));
        let images: BTreeSet<&str> = containers().map(|one| &*one.image).chain(planned()).collect();
        let valid = images.into_iter().filter(|image| image.parse::<Reference>().is_ok());
        self.survey = survey(local, &cluster.hosts, &Vec::from_iter(valid.map(Request::new))).await;

        let mut needed: Vec<&Container> = Vec::new();
        for node in &local.nodes() {
            let here = subjects.iter().filter(|subject| subject.node.as_ref() == Some(&node.name));
            let containers: Vec<&Container> = here.flat_map(|subject| &subject.containers).collect();
            self.trust_what_runs(&node.name, &containers);
            let Some(store) = self.survey.store(&node.name) else { continue };
            let is_absent = |one: &&Container| !store.names.contains(&lookup_name(&one.image));
            let absent = Vec::from_iter(containers.iter().copied().filter(is_absent));
            if absent.is_empty() {
                continue;
            }
            self.look_for_digests(node, &absent).await?;
            if containers.iter().any(|container| container.pull_error().is_some()) {
                self.proxies.insert(node.name.clone(), Proxy::of(node).await);
            }
            if let Err(error) = self.look_for_collection(node, client, &absent).await {
                let warning = format!("could not check whether {} collected the image: {error:#}", node.name);
                self.survey.warnings.push(warning);
            }
            needed.extend(absent.into_iter().filter(|one| !one.is_running));
        }
        if !needed.is_empty() {
            let names = Vec::from_iter(needed.iter().map(|one| lookup_name(&one.image)));
            self.survey.look_elsewhere(&cluster.other_clusters, &names).await;
        }
        // The kubelet has asked for any other already.
        let unasked = containers().filter(|one| !one.is_running && one.pull_error().is_none() && one.stuck.is_some());
        self.survey.ask_registries(local, unasked.map(|one| &*one.image).chain(planned())).await;
        let failed = needed.iter().filter(|one| one.pull_error().is_some());
        let registries = failed.filter_map(|one| Some(one.image.parse::<Reference>().ok()?.registry));
        self.look_for_settings(local, registries.collect()).await;
        self.findings = judge(&self.survey.wanted, None, &self.survey.evidence).findings;
        Ok(())
    }

    async fn look_from_outside(&mut self, cluster: &Found) {
        let listings = join_all(cluster.hosts.iter().map(|host| host.images())).await;
        self.survey.listings = listings.into_iter().flatten().collect();
        self.survey.index_names();
        for (node, object) in &self.objects {
            let profile = object.iter().find_map(|object| object.labels().get("minikube.k8s.io/name"));
            let tool = Desktop::of(cluster.context.as_deref(), node, profile.map(String::as_str));
            self.desktops.extend(tool.map(|tool| (node.clone(), tool)));
            let status = object.as_ref().map(Status::of).unwrap_or_default();
            self.survey.add_names(node, status.images.iter().flat_map(|image| &image.names));
        }
    }

    /// A program that runs proves that the node can run its image, by emulation if need be.
    fn trust_what_runs(&mut self, node: &str, containers: &[&Container]) {
        let Some(store) = self.store_mut(node) else { return };
        for container in containers.iter().filter(|one| one.has_worked && one.mystery.is_none()) {
            let name = lookup_name(&container.image);
            let is_that_build =
                |ran: &String| store.resolve(&name).is_some_and(|image| image.id == *ran || image.has_name(ran));
            if container.ran.as_ref().is_some_and(is_that_build) {
                store.details.entry(name).and_modify(|details| details.platforms.clear());
            }
        }
    }

    /// The details of a repository's tags show whether one of them has the digest that a pod asks for.
    async fn look_for_digests(&mut self, node: &Node, absent: &[&Container]) -> Result<()> {
        let Some(store) = self.store_mut(&node.name) else { return Ok(()) };
        let images = absent.iter().filter_map(|one| one.image.parse::<Reference>().ok());
        let tags = images.filter(|image| image.digest.is_some()).flat_map(|image| siblings(&image, store));
        let tags = Vec::from_iter(tags.map(|tag| tag.to_string()));
        if !tags.is_empty() {
            store.details.extend(store::observe(node, &tags).await?.details);
        }
        Ok(())
    }

    async fn look_for_collection(&mut self, node: &Node, client: &Client, absent: &[&Container]) -> Result<()> {
        let collection = collection::observe(node, client).await?;
        // The kubelet logs only IDs. For an image that the host lacks, only the store's log links one to the name.
        let is_absent = |name: &str| absent.iter().any(|one| one.image == name);
        let mut unknown = (self.survey.wanted.iter_mut())
            .filter(|wanted| wanted.content.is_none() && wanted.is_about(&node.name) && is_absent(&wanted.name))
            .peekable();
        if !collection.removals.is_empty() && unknown.peek().is_some() {
            let log = logs::of_the_store(node).await?;
            for wanted in unknown {
                let id = loadproof_cluster::store::of(node).removed_id(&log, &wanted.lookup_name());
                wanted.content = id.filter(|id| collection.removal_of(id).is_some()).map(content);
            }
        }
        if let Some(evidence) = self.survey.evidence.iter_mut().find(|evidence| evidence.node == node.name) {
            evidence.collection = Some(collection);
        }
        Ok(())
    }

    /// A fix that writes a registry's settings would replace the user's own, or be ignored beside them.
    async fn look_for_settings(&mut self, cluster: &Cluster, registries: BTreeSet<String>) {
        let (folder, nodes) = (provider::of(cluster.provider).facts().registry_settings, cluster.nodes());
        for registry in registries {
            let is_absent = Command::of(["test", "!", "-e", &format!("{folder}/{registry}")]);
            if join_all(nodes.iter().map(|node| node.output(is_absent.clone()))).await.iter().all(Result::is_ok) {
                self.registries_without_settings.insert(registry);
            }
        }
    }

    async fn read_secrets(&mut self, client: &Client, subjects: &[Subject]) {
        let mut secrets = BTreeSet::new();
        for (subject, container) in subjects.iter().flat_map(|pod| pod.containers.iter().map(move |one| (pod, one))) {
            let (image, node) = (&container.image, subject.node.as_deref().unwrap_or_default());
            let error = container.pull_error().and_then(|said| PullError::of(said, &image.parse().ok()?));
            if error == Some(PullError::Denied) {
                secrets.extend(subject.pull_secrets.iter().map(|name| (subject.namespace.clone(), name.clone())));
            }
            let refusal = self.survey.refusal(node, image).filter(|_| container.stuck.is_some());
            if let Some((_, Refusal::NeedsCredentials(used))) = refusal {
                let within_reach = used.into_iter().filter(|secret| secret.namespace == subject.namespace);
                secrets.extend(within_reach.map(|secret| (secret.namespace, secret.name)));
            }
        }
        let read = join_all(secrets.iter().map(|(namespace, name)| PullSecret::read(client, namespace, name))).await;
        self.secrets = secrets.into_iter().zip(read).collect();
    }

    fn store_mut(&mut self, node: &str) -> Option<&mut Store> {
        self.survey.evidence.iter_mut().find(|evidence| evidence.node == node)?.store.as_mut()
    }
}
