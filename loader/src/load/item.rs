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
    witness::store::CriImage,
};

use crate::{
    Loaded, LoadedImage, Order,
    delivery::Delivery,
    nodes,
    outcome::ReadBy,
    source::{self, Processors, archive, host::HostImage, near::HostNames},
};

#[derive(Default)]
pub(super) struct Item {
    /// `None` for an image of an archive.
    pub on_host: Option<HostImage>,
    /// An image of the host is not read if every node has it.
    pub content: Option<Image>,
    pub read_by: ReadBy,
    pub names: BTreeSet<String>,
    pub diff_ids: Vec<String>,
    /// The nodes that lack it, or one of its names.
    pub lacking: BTreeSet<String>,
    /// Its config digest, once that is known. Until then, what the host lists it by.
    id: String,
    is_id_known: bool,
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
    Ok(images.into_iter().map(Item::of_host).collect())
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
        let hint = HostNames::of(hosts).await.hint(name).unwrap_or("build or pull it first".to_owned());
        bail!(BadInput(format!("there is no image {name} in {places}; {hint}")));
    }
    Ok(images.into_iter().map(Item::of_archive).collect())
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
    for (id, name) in items.iter().flat_map(|item| item.names.iter().map(move |name| (&item.id, name))) {
        if owners.insert(name, id).is_some_and(|other| other != id) {
            bail!(BadInput(format!("two different images are to be named {name}; leave one out")));
        }
    }
    Ok(())
}

impl Item {
    fn of_host(image: HostImage) -> Self {
        let (id, is_id_known) = (image.listed.listed_id.clone(), image.listed.host.image_store == ImageStore::Classic);
        let (names, diff_ids) = (image.names.clone(), image.diff_ids.clone());
        Self { id, is_id_known, names, diff_ids, on_host: Some(image), ..Self::default() }
    }

    fn of_archive(image: Image) -> Self {
        let mut item = Self { names: image.names.clone(), diff_ids: image.diff_ids(), ..Self::default() };
        item.set_read(image, ReadBy::Archive);
        item
    }

    pub(super) fn set_read(&mut self, image: Image, read_by: ReadBy) {
        (self.id, self.is_id_known) = (image.id.clone(), true);
        (self.content, self.read_by) = (Some(image), read_by);
    }

    /// What the store witness must look at closely.
    pub(super) fn focus(&self) -> Vec<String> {
        self.wanted().into_iter().map(|one| one.name).collect()
    }

    /// A pod may pin the digest that an archive gives, while that of a host's image depends on how we read it.
    pub(super) fn wanted(&self) -> Vec<Wanted> {
        let archived = self.content.as_ref().filter(|_| self.read_by == ReadBy::Archive);
        let companions = archived.map(Image::companions).unwrap_or_default();
        let content = self.is_id_known.then(|| Content { id: self.id.clone(), marker: None });
        self.names.iter().chain(&companions).map(|name| Wanted::new(name, content.clone())).collect()
    }

    /// Finds out which nodes lack it.
    pub(super) fn compare_with(&mut self, deliveries: &[Delivery]) {
        if !self.is_id_known
            && let Some(image) = self.find_by_listed_id(deliveries)
        {
            (self.id, self.is_id_known) = (image.id.clone(), true);
        }
        let lacks = |delivery: &&Delivery| !self.is_id_known || !delivery.has(&self.wanted());
        self.lacking = deliveries.iter().filter(lacks).map(|delivery| delivery.node.name.clone()).collect();
    }

    fn find_by_listed_id<'a>(&self, deliveries: &'a [Delivery]) -> Option<&'a CriImage> {
        let stores = || deliveries.iter().map(Delivery::store);
        // A node whose name leads to the very index that the host lists knows the config digest.
        let by_name = stores().find_map(|store| {
            let leads_there = |name: &&String| store.details.get(*name).is_some_and(|it| it.target == self.id);
            self.names.iter().filter(leads_there).find_map(|name| store.resolve(name))
        });
        // So does one that got a manifest of that index alone, by the digest name that came with it.
        let (digest, mut on_nodes) = (format!("@{}", self.id), stores().flat_map(|store| &store.images));
        by_name.or_else(|| on_nodes.find(|image| image.repo_digests.iter().any(|name| name.ends_with(&digest))))
    }

    /// Its content, if this node is to get it.
    pub(super) fn image_for(&self, node: &str) -> Option<&Image> {
        self.content.as_ref().filter(|_| self.lacking.contains(node))
    }

    pub(super) fn describe(&self, deliveries: &[Delivery]) -> LoadedImage {
        let on_nodes = deliveries.iter().filter_map(|delivery| delivery.store().image(&self.id));
        let digests: BTreeSet<String> = on_nodes.flat_map(|image| image.repo_digests.clone()).collect();
        let (names, digests) = (Vec::from_iter(self.names.clone()), Vec::from_iter(digests));
        LoadedImage { names, id: self.id.clone(), digests, read_by: self.read_by }
    }
}
