//! Gathers what the judge needs about some names: each node's store, and the content that each name should have.

mod nearest;
mod sources;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::{StreamExt, future::join_all, stream};
use loadproof_cluster::{
    archive,
    cluster::{Cluster, State},
    node::Node,
    progress,
    runtime::{
        Runtime,
        images::{HostImage, Listing},
    },
    witness::{emulation, pulls, store},
};
use loadproof_model::{
    judge::{Content, Evidence, Wanted, lookup_name},
    reference::{Reference, is_import_name},
    witness::{
        pulls::PullRecords,
        store::{CriImage, Store},
    },
};

pub(crate) use self::{nearest::Kinship, sources::Source};
use crate::answer::or_tell;

/// Said wherever an answer rests on the API alone.
pub(crate) const API_ONLY: &str = "the nodes are not kind, k3d or minikube containers on this machine, so only the API was asked, \
    which tells less: a node's status has no IDs, lags by up to 30 s, and stops at 50 images and 5 names for each";

const SAVES_AT_ONCE: usize = 4;

/// A name to look for.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    /// As a pod writes it.
    pub name: String,
    /// The image of that name in an archive that the user gave. Without one, the host's is meant.
    pub archived: Option<archive::Image>,
}

impl Request {
    pub(crate) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), archived: None }
    }
}

/// An image's ID, with its platform if that is not the nodes'.
type Identity = (String, Option<String>);

/// The judge's input.
#[derive(Debug, Default)]
pub(crate) struct Survey {
    /// One for each request, in order; then images that are only there to recognise their content by.
    pub wanted: Vec<Wanted>,
    /// One for each node that could be read.
    pub evidence: Vec<Evidence>,
    /// The host's image, by requested name.
    pub on_host: BTreeMap<String, HostImage>,
    /// All of the host's images.
    pub listings: Vec<Listing>,
    pub warnings: Vec<String>,
    pub doubts: Vec<String>,
    /// Each kubelet's, by node.
    pub pulls: BTreeMap<String, PullRecords>,
    /// The platform of each requested image that the nodes could not run.
    pub foreign: BTreeMap<String, String>,
    /// By exact name.
    pub sources: BTreeMap<String, Vec<Source>>,
    /// Each node and requested name where the node has a later build than the host.
    pub newer: BTreeSet<(String, String)>,
    /// The requested names that a registry answered for.
    pub served: BTreeSet<String>,
    /// Every name, with who has it.
    pub known: Vec<(Reference, String)>,
}

pub(crate) async fn survey(cluster: &Cluster, hosts: &[Runtime], requests: &[Request]) -> Survey {
    let mut survey = Survey::default();
    let hosts = if requests.iter().all(|request| request.archived.is_some()) { &[] } else { hosts };
    let (nodes, names) = (cluster.nodes(), Vec::from_iter(requests.iter().map(|request| lookup_name(&request.name))));
    let looks = join_all(nodes.iter().map(|node| observe(node, &names)));
    let (answers, looks) = tokio::join!(join_all(hosts.iter().map(Runtime::images)), looks);
    survey.listings = answers.into_iter().filter_map(|listing| or_tell(listing, &mut survey.doubts)).collect();
    let from_host = requests.iter().filter(|request| request.archived.is_none());
    survey.on_host =
        from_host.filter_map(|request| Some((request.name.clone(), survey.find(&request.name)?.clone()))).collect();

    for (node, look) in nodes.iter().zip(looks) {
        let Some((evidence, pulls)) = or_tell(look, &mut survey.doubts) else { continue };
        survey.evidence.push(evidence);
        survey.pulls.extend(or_tell(pulls, &mut survey.warnings).map(|pulls| (node.name.clone(), pulls)));
    }
    let stopped = cluster.nodes_that_are(State::Stopped);
    survey.doubts.extend(stopped.iter().map(|node| format!("the node {} is not running", node.name)));

    let expected: Vec<_> = requests.iter().map(|request| survey.read_id(request)).collect();
    let ids: Vec<_> = stream::iter(expected).buffered(SAVES_AT_ONCE).collect().await;
    for (request, id) in requests.iter().zip(ids) {
        let (id, foreign) = or_tell(id, &mut survey.doubts).flatten().unzip();
        survey.foreign.extend(foreign.flatten().map(|platform| (request.name.clone(), platform)));
        survey.wanted.push(Wanted::new(&request.name, id.as_deref().map(content)));
    }
    if let Some(node) = nodes.first().filter(|_| !survey.foreign.is_empty()) {
        let emulated = emulation::observe(node).await;
        let covers = |own: &str, platform: &str| format!("{platform}/").starts_with(&format!("{own}/"));
        // Where that cannot be told, a load may help.
        survey
            .foreign
            .retain(|_, platform| emulated.as_ref().is_ok_and(|all| !all.iter().any(|own| covers(own, platform))));
    }
    survey.trace(cluster).await;
    survey.explain_other_content().await;
    survey
}

impl Survey {
    /// The image that a pod on each node gets for a name.
    pub(crate) fn resolved(&self, name: &str) -> Vec<&CriImage> {
        let name = lookup_name(name);
        self.stores().filter_map(|store| store.resolve(&name)).collect()
    }

    /// The image that a pod on one node gets for a name.
    pub(crate) fn image_on(&self, node: &str, name: &str) -> Option<&CriImage> {
        self.store(node)?.resolve(&lookup_name(name))
    }

    /// Those of every node.
    pub(crate) fn images(&self) -> impl Iterator<Item = &CriImage> {
        self.stores().flat_map(|store| &store.images)
    }

    pub(crate) fn store(&self, node: &str) -> Option<&Store> {
        self.evidence.iter().find(|evidence| evidence.node == node)?.store.as_ref()
    }

    /// The image that the host's runtimes mean by a name.
    pub(crate) fn host_image(&self, name: &str) -> Option<&HostImage> {
        self.on_host.get(name).or_else(|| self.find(name))
    }

    /// The ID that a requested name should have.
    pub(crate) fn expected_id(&self, name: &str) -> Option<&str> {
        Some(&self.wanted.iter().find(|wanted| wanted.name == name)?.content.as_ref()?.id)
    }

    fn stores(&self) -> impl Iterator<Item = &Store> {
        self.evidence.iter().filter_map(|evidence| evidence.store.as_ref())
    }

    fn find(&self, name: &str) -> Option<&HostImage> {
        self.listings.iter().find_map(|listing| listing.find(name))
    }

    async fn read_id(&self, request: &Request) -> Result<Option<Identity>> {
        match (&request.archived, self.on_host.get(&request.name)) {
            (Some(image), _) => Ok(self.id_for_the_nodes(image)),
            (None, Some(image)) => self.config_digest(image, &request.name).await,
            (None, None) => Ok(None),
        }
    }

    fn id_for_the_nodes(&self, image: &archive::Image) -> Option<Identity> {
        let own = self.evidence.first().and_then(|evidence| image.variant_for(&evidence.platform));
        own.or(image.variants.first())
            .map(|variant| (variant.id.clone(), own.is_none().then(|| variant.platform.clone())))
    }

    /// What a runtime lists as an ID is never taken for the config digest. But it is the digest of something, and a
    /// node that holds that very thing knows the config digest, which spares reading the whole image.
    async fn config_digest(&self, image: &HostImage, name: &str) -> Result<Option<Identity>> {
        let name = lookup_name(name);
        let known = self.stores().find_map(|store| {
            let is_target = store.details.get(&name).is_some_and(|details| details.target == image.listed_id);
            store.image(&image.listed_id).or_else(|| store.resolve(&name).filter(|_| is_target))
        });
        if let Some(known) = known {
            return Ok(Some((known.id.clone(), None)));
        }
        let _step = console::user_attended_stderr()
            .then(|| progress::step(format!("reading {} from {}", image.name, image.host.kind)));
        Ok(self.id_for_the_nodes(&image.read().await?))
    }

    /// Tells the judge whose content a node holds in place of the expected one: another image's, or an earlier build's.
    async fn explain_other_content(&mut self) {
        let mut known: BTreeSet<String> =
            self.wanted.iter().filter_map(|wanted| Some(wanted.content.as_ref()?.id.clone())).collect();
        for index in 0..self.wanted.len() {
            let Wanted { name, content: Some(_), .. } = self.wanted[index].clone() else { continue };
            for other in Vec::from_iter(self.resolved(&name).into_iter().cloned()) {
                if known.contains(&other.id) {
                    continue;
                }
                match self.owner(&other, &name).await {
                    Some(owner) => {
                        known.insert(other.id.clone());
                        let wanted = Wanted::new(owner, Some(content(&other.id)));
                        self.wanted.push(Wanted { nodes: Some(Vec::new()), ..wanted });
                    }
                    None => self.wanted[index].earlier.push(content(&other.id)),
                }
            }
        }
    }

    /// The name that this content has both on the node and on the host. Another tag of `name` is just an earlier build.
    async fn owner<'a>(&self, image: &'a CriImage, name: &str) -> Option<&'a str> {
        let repository = |name: &str| name.parse::<Reference>().ok().map(|reference| reference.repository());
        for candidate in image.names().filter(|other| !is_import_name(other) && repository(other) != repository(name)) {
            if let Some(on_host) = self.find(candidate)
                && self.config_digest(on_host, candidate).await.ok().flatten().is_some_and(|(id, _)| id == image.id)
            {
                return Some(candidate);
            }
        }
        None
    }
}

pub(crate) fn content(id: &str) -> Content {
    Content { id: id.to_owned(), marker: None }
}

async fn observe(node: &Node, names: &[String]) -> Result<(Evidence, Result<PullRecords>)> {
    // First, so that its shell then becomes the connection.
    let pulls = pulls::observe(node).await;
    Ok((store::evidence(node, names).await?, pulls))
}
