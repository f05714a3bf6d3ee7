//! Everything that `why` observes beyond the pods themselves. It looks further only where an image is absent.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::future::join_all;
use loadproof_harness::{
    finding::Finding,
    judge::{Content, judge, lookup_name},
    node::Node,
    reference::Reference,
    witness::{
        collection,
        pod::Outcome,
        status::{self, Status},
        store::{self, Store},
    },
};

use super::{absent::siblings, proxy::Proxy, report::Report, subject::Subject};
use crate::own_cluster::{
    API_ONLY, OwnCluster,
    local::LocalCluster,
    survey::{Request, Survey, survey},
};

#[derive(Debug, Default)]
pub(super) struct Facts {
    pub survey: Survey,
    /// The judge's, for each of the pods' images on every node.
    pub findings: Vec<Finding>,
    /// Each running node of the machine's other clusters, with its names.
    pub elsewhere: Vec<(LocalCluster, String, BTreeSet<String>)>,
    /// The proxy of each node on which a pull failed.
    pub proxies: BTreeMap<String, Proxy>,
    /// Each node's status, where the nodes cannot be entered.
    pub statuses: BTreeMap<String, Status>,
}

pub(super) async fn gather(
    cluster: &OwnCluster,
    client: &kube::Client,
    subjects: &[Subject],
    report: &mut Report,
) -> Result<Facts> {
    let mut facts = Facts::default();
    let Some(local) = &cluster.local else {
        report.doubts.push(API_ONLY.to_owned());
        for node in subjects.iter().filter_map(|subject| subject.node.as_ref()).collect::<BTreeSet<_>>() {
            facts.statuses.insert(node.clone(), status::observe(client, node).await.unwrap_or_default());
        }
        return Ok(facts);
    };
    let images: BTreeSet<&String> =
        subjects.iter().flat_map(|subject| &subject.containers).map(|container| &container.image).collect();
    let requests: Vec<Request> = (images.into_iter())
        .filter(|image| image.parse::<Reference>().is_ok())
        .map(|image| Request { name: image.clone(), archived: None })
        .collect();
    facts.survey = survey(local, &cluster.hosts, &requests).await;
    report.doubts.append(&mut facts.survey.doubts);

    let mut is_any_absent = false;
    for node in &local.nodes {
        let here = subjects.iter().filter(|subject| subject.node.as_ref() == Some(&node.name));
        let containers: Vec<_> = here.flat_map(|subject| &subject.containers).collect();
        let Some(store) = facts.store(&node.name) else { continue };
        let absent: Vec<&String> = containers
            .iter()
            .map(|container| &container.image)
            .filter(|image| !store.names.contains(&lookup_name(image)))
            .collect();
        if absent.is_empty() {
            continue;
        }
        is_any_absent = true;
        let by_digest =
            absent.iter().filter_map(|image| image.parse::<Reference>().ok()).filter(|image| image.digest.is_some());
        let tags: Vec<String> =
            by_digest.flat_map(|image| siblings(&image, store)).map(|tag| tag.to_string()).collect();
        facts.look_at_tags(node, &tags).await?;
        if containers.iter().any(|container| matches!(container.stuck, Some(Outcome::PullFailed(_)))) {
            facts.proxies.insert(node.name.clone(), Proxy::of(node).await);
        }
        if let Err(error) = facts.look_for_collection(node, client, &absent).await {
            report.warnings.push(format!("cannot tell whether {} collected the image: {error:#}", node.name));
        }
    }
    if is_any_absent {
        let nodes = cluster.other_clusters.iter().flat_map(|other| other.nodes.iter().map(move |node| (other, node)));
        let look = |(other, node): (&'_ LocalCluster, &'_ Node)| {
            let (other, node) = (other.clone(), node.clone());
            async move { store::names(&node).await.ok().map(|names| (other, node.name, names)) }
        };
        facts.elsewhere = join_all(nodes.map(look)).await.into_iter().flatten().collect();
    }
    facts.findings = judge(&facts.survey.wanted, None, &facts.survey.evidence).findings;
    Ok(facts)
}

impl Facts {
    pub(super) fn store(&self, node: &str) -> Option<&Store> {
        self.survey.evidence.iter().find(|evidence| evidence.node == node)?.store.as_ref()
    }

    pub(super) fn finding(&self, node: &str, image: &str) -> Option<&Finding> {
        self.findings
            .iter()
            .find(|finding| finding.node.as_deref() == Some(node) && finding.image.as_deref() == Some(image))
    }

    /// The ID that an image should have.
    pub(super) fn expected_id(&self, image: &str) -> Option<&str> {
        Some(&self.survey.wanted.iter().find(|wanted| wanted.name == image)?.content.as_ref()?.id)
    }

    /// Adds the details of these names, which show whether one of them has the digest that a pod asks for.
    async fn look_at_tags(&mut self, node: &Node, tags: &[String]) -> Result<()> {
        let evidence = self.survey.evidence.iter_mut().find(|evidence| evidence.node == node.name);
        if let Some(known) = evidence.and_then(|evidence| evidence.store.as_mut()).filter(|_| !tags.is_empty()) {
            known.details.extend(store::observe(node, tags).await?.details);
        }
        Ok(())
    }

    async fn look_for_collection(&mut self, node: &Node, client: &kube::Client, absent: &[&String]) -> Result<()> {
        let collection = collection::observe(node, client).await?;
        // The kubelet logs only IDs. For an image that the host lacks, only containerd's log links one to the name.
        let mut unknown = self
            .survey
            .wanted
            .iter_mut()
            .filter(|wanted| wanted.content.is_none() && absent.contains(&&wanted.name))
            .peekable();
        if !collection.removals.is_empty() && unknown.peek().is_some() {
            let log = node.containerd_log().await?;
            for wanted in unknown {
                let id = removed_id(&log, &wanted.lookup_name()).filter(|id| collection.removal_of(id).is_some());
                wanted.content = id.map(|id| Content { id: id.to_owned(), marker: None });
            }
        }
        if let Some(evidence) = self.survey.evidence.iter_mut().find(|evidence| evidence.node == node.name) {
            evidence.collection = Some(collection);
        }
        Ok(())
    }
}

/// The ID of the removal during which containerd last deleted this name.
pub(super) fn removed_id<'a>(log: &'a str, name: &str) -> Option<&'a str> {
    let (before, _) = log.rsplit_once(&format!(r#"ImageDelete event name:\"{name}\""#))?;
    let (_, removal) = before.rsplit_once(r#"RemoveImage \""#)?;
    removal.split('\\').next()
}
