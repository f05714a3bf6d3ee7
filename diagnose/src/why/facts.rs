//! Everything that `why` observes beyond the pods themselves. It looks further only where something is amiss.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::future::join_all;
use loadproof_cluster::{
    cluster::Cluster,
    command::Command,
    find::Found,
    node::Node,
    provider,
    witness::{collection, logs, store},
};
use loadproof_model::{
    finding::Finding,
    judge::{Content, judge, lookup_name},
    reference::Reference,
    witness::{pulls::Refusal, store::Store},
};

use super::{node_object::NodeObject, proxy::Proxy, pull_error::PullError, pull_secret::PullSecret, report::Report};
use crate::{
    fix::desktop::Desktop,
    survey::{API_ONLY, Request, Survey, survey},
    workload::{Container, Subject},
};

#[derive(Debug, Default)]
pub(super) struct Facts {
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

pub(super) async fn gather(
    cluster: &Found,
    client: &kube::Client,
    subjects: &[Subject],
    report: &mut Report,
) -> Result<Facts> {
    let mut facts = Facts::default();
    let nodes: BTreeSet<&String> = subjects.iter().filter_map(|subject| subject.node.as_ref()).collect();
    let objects = join_all(nodes.iter().map(|node| NodeObject::read(client, node))).await;
    facts.objects = nodes.into_iter().cloned().zip(objects).collect();
    let unread = facts.objects.values().filter_map(|object| object.as_ref().err().cloned());
    if let Some(local) = &cluster.local {
        report.warnings.extend(unread);
        facts.enter_the_nodes(cluster, local, client, subjects, report).await?;
    } else {
        report.doubts.extend(unread.chain([API_ONLY.to_owned()]));
        facts.look_from_outside(cluster).await;
    }
    facts.read_secrets(client, subjects).await;
    Ok(facts)
}

/// The node's names in the same repository.
pub(super) fn siblings(reference: &Reference, store: &Store) -> Vec<Reference> {
    let names = store.names.iter().filter_map(|name| name.parse::<Reference>().ok());
    names.filter(|name| name.repository() == reference.repository()).collect()
}

impl Facts {
    pub(super) fn finding(&self, node: &str, image: &str) -> Option<&Finding> {
        self.findings
            .iter()
            .find(|finding| finding.node.as_deref() == Some(node) && finding.image.as_deref() == Some(image))
    }

    /// Whether a name is in a node's store, or else in its status.
    pub(super) fn is_on(&self, node: &str, name: &str) -> bool {
        let is_listed =
            || self.objects.get(node).into_iter().flatten().any(|object| object.status.find(name).is_some());
        self.survey.store(node).map_or_else(is_listed, |store| store.names.contains(name))
    }

    /// The ID of what a pod's status calls its image, if a node knows it.
    pub(super) fn id_of<'a>(&'a self, ran: &'a str) -> &'a str {
        let mut images =
            self.survey.evidence.iter().flat_map(|evidence| &evidence.store).flat_map(|store| &store.images);
        images.find(|image| image.has_name(ran)).map_or(ran, |image| &image.id)
    }

    pub(super) fn has_login(&self, namespace: &str, secret: &str) -> bool {
        matches!(self.secrets.get(&(namespace.to_owned(), secret.to_owned())), Some(PullSecret::For(_)))
    }

    async fn enter_the_nodes(
        &mut self,
        cluster: &Found,
        local: &Cluster,
        client: &kube::Client,
        subjects: &[Subject],
        report: &mut Report,
    ) -> Result<()> {
        let subjects = Vec::from_iter(subjects.iter().filter(|subject| !subject.has_finished));
        let containers = || subjects.iter().flat_map(|subject| &subject.containers);
        let planned = || containers().filter_map(|one| Some(one.unlike_its_template()?.0));
        let images: BTreeSet<&str> = containers().map(|one| &*one.image).chain(planned()).collect();
        let requests: Vec<Request> = (images.into_iter().filter(|image| image.parse::<Reference>().is_ok()))
            .map(|image| Request { name: image.to_owned(), archived: None })
            .collect();
        self.survey = survey(local, &cluster.hosts, &requests).await;
        report.warnings.append(&mut self.survey.warnings);
        report.doubts.append(&mut self.survey.doubts);

        let mut needed: Vec<&Container> = Vec::new();
        for node in &local.nodes() {
            let here = subjects.iter().filter(|subject| subject.node.as_ref() == Some(&node.name));
            let containers: Vec<&Container> = here.flat_map(|subject| &subject.containers).collect();
            self.trust_what_runs(&node.name, &containers);
            let Some(store) = self.survey.store(&node.name) else { continue };
            needed.extend(
                containers.iter().filter(|one| !one.is_running && !store.names.contains(&lookup_name(&one.image))),
            );
            self.look_for_the_absent(node, client, &containers, report).await?;
        }
        if !needed.is_empty() {
            let names = Vec::from_iter(needed.iter().map(|one| lookup_name(&one.image)));
            self.survey.look_elsewhere(&cluster.other_clusters, &names).await;
        }
        // The kubelet has asked for any other already.
        let unasked = containers().filter(|one| !one.is_running && one.pull_error().is_none() && one.stuck.is_some());
        self.survey.ask_registries(local, unasked.map(|one| &*one.image).chain(planned())).await;
        let failed = needed.iter().filter(|one| one.pull_error().is_some());
        self.look_for_settings(
            local,
            failed.filter_map(|one| Some(one.image.parse::<Reference>().ok()?.registry)).collect(),
        )
        .await;
        self.findings = judge(&self.survey.wanted, None, &self.survey.evidence).findings;
        Ok(())
    }

    async fn look_from_outside(&mut self, cluster: &Found) {
        self.survey.listings =
            join_all(cluster.hosts.iter().map(|host| host.images())).await.into_iter().flatten().collect();
        self.survey.index_names();
        for (node, object) in &self.objects {
            let profile = object.as_ref().ok().and_then(|object| object.minikube_profile.as_deref());
            self.desktops
                .extend(Desktop::of(cluster.context.as_deref(), node, profile).map(|tool| (node.clone(), tool)));
            self.survey
                .add_names(node, object.iter().flat_map(|object| &object.status.images).flat_map(|image| &image.names));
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

    async fn look_for_the_absent(
        &mut self,
        node: &Node,
        client: &kube::Client,
        containers: &[&Container],
        report: &mut Report,
    ) -> Result<()> {
        let Some(store) = self.store_mut(&node.name) else { return Ok(()) };
        let images = containers.iter().map(|container| &container.image);
        let absent: Vec<&String> = images.filter(|image| !store.names.contains(&lookup_name(image))).collect();
        if absent.is_empty() {
            return Ok(());
        }
        // Their details show whether one of the tags has the digest that a pod asks for.
        let by_digest =
            absent.iter().filter_map(|image| image.parse::<Reference>().ok()).filter(|image| image.digest.is_some());
        let tags: Vec<String> =
            by_digest.flat_map(|image| siblings(&image, store)).map(|tag| tag.to_string()).collect();
        if !tags.is_empty() {
            store.details.extend(store::observe(node, &tags).await?.details);
        }
        if containers.iter().any(|container| container.pull_error().is_some()) {
            self.proxies.insert(node.name.clone(), Proxy::of(node).await);
        }
        if let Err(error) = self.look_for_collection(node, client, &absent).await {
            report.warnings.push(format!("cannot tell whether {} collected the image: {error:#}", node.name));
        }
        Ok(())
    }

    async fn look_for_collection(&mut self, node: &Node, client: &kube::Client, absent: &[&String]) -> Result<()> {
        let collection = collection::observe(node, client).await?;
        // The kubelet logs only IDs. For an image that the host lacks, only the store's log links one to the name.
        let mut unknown = (self.survey.wanted.iter_mut())
            .filter(|wanted| wanted.content.is_none() && wanted.is_about(&node.name) && absent.contains(&&wanted.name))
            .peekable();
        if !collection.removals.is_empty() && unknown.peek().is_some() {
            let log = logs::of_the_store(node).await?;
            for wanted in unknown {
                let id = loadproof_cluster::store::of(node)
                    .removed_id(&log, &wanted.lookup_name())
                    .filter(|id| collection.removal_of(id).is_some());
                wanted.content = id.map(|id| Content { id: id.to_owned(), marker: None });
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

    async fn read_secrets(&mut self, client: &kube::Client, subjects: &[Subject]) {
        let mut secrets = BTreeSet::new();
        for (subject, container) in subjects.iter().flat_map(|pod| pod.containers.iter().map(move |one| (pod, one))) {
            let (image, node) = (&container.image, subject.node.as_deref().unwrap_or_default());
            let error =
                container.pull_error().zip(image.parse().ok()).and_then(|(said, image)| PullError::of(said, &image));
            let mut names = if error == Some(PullError::Denied) { subject.pull_secrets.clone() } else { Vec::new() };
            if let Some((_, Refusal::NeedsCredentials(used))) =
                self.survey.refusal(node, image).filter(|_| container.stuck.is_some())
            {
                names.extend(
                    used.into_iter().filter(|secret| secret.namespace == subject.namespace).map(|secret| secret.name),
                );
            }
            secrets.extend(names.into_iter().map(|name| (subject.namespace.clone(), name)));
        }
        let read = join_all(secrets.iter().map(|(namespace, name)| PullSecret::read(client, namespace, name))).await;
        self.secrets = secrets.into_iter().zip(read).collect();
    }

    fn store_mut(&mut self, node: &str) -> Option<&mut Store> {
        self.survey.evidence.iter_mut().find(|evidence| evidence.node == node)?.store.as_mut()
    }
}
