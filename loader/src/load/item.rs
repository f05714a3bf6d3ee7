//! One image of a load, from when it is found until the nodes have it.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

use anyhow::{Result, bail};
use loadproof_cluster::{
    archive::contents::{DigestNames, Image},
    node::Node,
    runtime::Runtime,
};
use loadproof_model::{
    Error::BadInput,
    cell::ImageStore,
    judge::{Content, Wanted, lookup_name},
    reference::Reference,
    text::short_id,
};

use crate::{
    Loaded, LoadedImage, Order,
    delivery::Delivery,
    nodes,
    outcome::ReadBy,
    source::{self, Processors, archive, host::HostImage, near::HostNames},
};

pub(super) struct Item {
    pub origin: Origin,
    /// Its config digest, once that is known.
    id: Option<String>,
    /// The nodes that lack it, or one of its names.
    pub lacking: BTreeSet<String>,
}

pub(super) enum Origin {
    /// With what was read of it, and how. It is not read if every node has it.
    Host(Box<HostImage>, Option<(Image, ReadBy)>),
    Archive(Image),
}

/// A name that the host lacks is noted, as an archive may have it.
pub(super) async fn on_host(order: &Order, hosts: &[Runtime], loaded: &mut Loaded) -> Result<Vec<Item>> {
    let typed: Vec<&String> = order.images.iter().chain(&order.images_if_present).collect();
    let found = source::host::find_each(hosts, &typed).await?;
    let mut images: Vec<HostImage> = Vec::new();
    for (name, image) in typed.into_iter().zip(found) {
        let Some(image) = image else {
            loaded.not_on_host.push(name.clone());
            continue;
        };
        match images.iter_mut().find(|known| known.listed.listed_id == image.listed.listed_id) {
            Some(known) => known.names.extend(image.names),
            None => images.push(image),
        }
    }
    Ok(images.into_iter().map(|image| Item::new(Origin::Host(Box::new(image), None))).collect())
}

/// Fails if an image that must be there is neither on the host nor in an archive.
pub(super) async fn in_archives(
    order: &Order,
    hosts: &[Runtime],
    processors: &Processors,
    loaded: &mut Loaded,
) -> Result<Vec<Item>> {
    let mut images: Vec<Image> = Vec::new();
    for path in &order.archives {
        let given = digest_names(order, &loaded.not_on_host);
        let (more, warnings) = archive::read(path, &given, processors).await?;
        loaded.warnings.extend(warnings);
        for image in more {
            refuse_lost_layers(path, &image, &processors.nodes).await?;
            loaded.not_on_host.retain(|name| !image.names.contains(&lookup_name(name)));
            loaded.warnings.extend(source::emulation_warning(&image));
            match images.iter_mut().find(|known| known.digest == image.digest) {
                Some(known) => known.names.extend(image.names),
                None => images.push(image),
            }
        }
    }
    if let Some(name) = loaded.not_on_host.iter().find(|name| order.images.contains(name)) {
        let archives = (!order.archives.is_empty()).then(|| "the archives".to_owned());
        let places = Vec::from_iter(hosts.iter().map(|host| host.kind.to_string()).chain(archives)).join(" or ");
        let hint = HostNames::of(hosts).await.hint(name);
        bail!(BadInput(format!(
            "there is no image {name} in {places}; {}",
            hint.as_deref().unwrap_or("build or pull it first")
        )));
    }
    Ok(images.into_iter().map(|image| Item::new(Origin::Archive(image))).collect())
}

/// The user vouches for what they typed, and not for each digest that a manifest pins.
fn digest_names(order: &Order, unfound: &[String]) -> DigestNames {
    let by_digest = |name: &String| name.parse::<Reference>().ok().filter(|name| name.digest.is_some());
    DigestNames {
        to_match: unfound.iter().filter_map(by_digest).collect(),
        vouched_for: unfound.iter().filter(|name| order.images.contains(name)).filter_map(by_digest).collect(),
    }
}

/// An archive may leave out a layer only if every node has it.
async fn refuse_lost_layers(path: &Path, image: &Image, nodes: &[Node]) -> Result<()> {
    for node in nodes.iter().filter(|_| image.layers.iter().any(|layer| layer.blob.is_none())) {
        let held = nodes::open_store(node).await?.holdings().await?;
        let mut needed = image.layers.iter().skip(held.unpacked_layers(&image.diff_ids()));
        if let Some(lost) = needed.find(|layer| layer.blob.is_none() && !held.blobs.contains(&layer.digest)) {
            let (layer, id) = (short_id(&lost.digest), short_id(&image.id));
            bail!(archive::refusal(path, format!("it lacks the layer {layer} of the image {id}")));
        }
    }
    Ok(())
}

pub(super) fn refuse_shared_names(items: &[Item]) -> Result<()> {
    let mut owners = HashMap::new();
    for (item, name) in items.iter().flat_map(|item| item.names().iter().map(move |name| (item, name))) {
        if owners.insert(name, item.likely_id()).is_some_and(|other| other != item.likely_id()) {
            bail!(BadInput(format!("two different images are to be named {name}; leave one out")));
        }
    }
    Ok(())
}

impl Item {
    fn new(origin: Origin) -> Self {
        let id = match &origin {
            Origin::Host(image, _) => {
                (image.listed.host.image_store == ImageStore::Classic).then(|| image.listed.listed_id.clone())
            }
            Origin::Archive(image) => Some(image.id.clone()),
        };
        Self { origin, id, lacking: BTreeSet::new() }
    }

    pub(super) fn names(&self) -> &BTreeSet<String> {
        match &self.origin {
            Origin::Host(image, _) => &image.names,
            Origin::Archive(image) => &image.names,
        }
    }

    /// What the store witness must look at closely.
    pub(super) fn focus(&self) -> Vec<String> {
        self.wanted().into_iter().map(|one| one.name).collect()
    }

    /// A pod may pin the digest that an archive gives, while that of a host's image depends on how we read it.
    pub(super) fn wanted(&self) -> Vec<Wanted> {
        let companions = if let Origin::Archive(image) = &self.origin { image.companions() } else { BTreeSet::new() };
        let content = self.id.clone().map(|id| Content { id, marker: None });
        self.names().iter().chain(&companions).map(|name| Wanted::new(name, content.clone())).collect()
    }

    /// Finds out which nodes lack it.
    pub(super) fn compare_with(&mut self, deliveries: &[Delivery]) {
        // A node whose name leads to the very index that the host lists knows the config digest.
        let told = deliveries
            .iter()
            .flat_map(|delivery| self.names().iter().map(move |name| (delivery.store(), name)))
            .find_map(|(store, name)| {
                store
                    .resolve(name)
                    .filter(|_| store.details.get(name).is_some_and(|details| details.target == self.likely_id()))
            });
        // So does one that got a manifest of that index alone, by the digest name that came with it.
        let digest = format!("@{}", self.likely_id());
        let mut on_nodes = deliveries.iter().flat_map(|delivery| &delivery.store().images);
        let told =
            told.or_else(|| on_nodes.find(|image| image.repo_digests.iter().any(|name| name.ends_with(&digest))));
        self.id = self.id.clone().or(told.map(|image| image.id.clone()));
        let lacks = |delivery: &&Delivery| self.id.is_none() || !delivery.has(&self.wanted());
        self.lacking = deliveries.iter().filter(lacks).map(|delivery| delivery.node.name.clone()).collect();
    }

    pub(super) fn set_read(&mut self, image: Image, how: ReadBy) {
        if let Origin::Host(_, read) = &mut self.origin {
            self.id = Some(image.id.clone());
            *read = Some((image, how));
        }
    }

    /// Its content, if this node is to get it.
    pub(super) fn image_for(&self, node: &str) -> Option<&Image> {
        let image = match &self.origin {
            Origin::Host(_, read) => read.as_ref().map(|(image, _)| image),
            Origin::Archive(image) => Some(image),
        };
        image.filter(|_| self.lacking.contains(node))
    }

    pub(super) fn diff_ids(&self) -> Vec<String> {
        match &self.origin {
            Origin::Host(image, _) => image.diff_ids.clone(),
            Origin::Archive(image) => image.diff_ids(),
        }
    }

    pub(super) fn describe(&self, deliveries: &[Delivery]) -> LoadedImage {
        let id = self.likely_id().to_owned();
        let on_nodes = deliveries.iter().filter_map(|delivery| delivery.store().image(&id));
        let digests: BTreeSet<String> = on_nodes.flat_map(|image| image.repo_digests.clone()).collect();
        let read_by = match &self.origin {
            Origin::Host(_, read) => read.as_ref().map_or(ReadBy::NotRead, |(_, how)| *how),
            Origin::Archive(_) => ReadBy::Archive,
        };
        LoadedImage {
            names: self.names().iter().cloned().collect(),
            digests: digests.into_iter().collect(),
            id,
            read_by,
        }
    }

    fn likely_id(&self) -> &str {
        match &self.origin {
            Origin::Host(image, _) => self.id.as_ref().unwrap_or(&image.listed.listed_id),
            Origin::Archive(image) => &image.id,
        }
    }
}
