//! The images of an OCI layout, whose `index.json` leads to its blobs by digest.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result, anyhow, bail, ensure};
use loadproof_model::{
    finding::{Finding, FindingId},
    text::short_id,
};

use super::{
    Containerd, Format,
    bounded::Budget,
    documents::{Descriptor, DockerImage, Listing},
    json::Unreadable,
    layout::{Content, Entry, Layout, Node},
    manifest::{Manifest, Part},
    media,
    names::IMPORT_PREFIX,
    scan::Files,
    stored::Stored,
};

const DEEPEST_INDEX: usize = 8;

/// `beside` is what a `manifest.json` next to the layout lists.
pub(super) fn resolve<'a>(files: &'a Files, beside: &[DockerImage], containerd: Containerd) -> Result<Layout<'a>> {
    let index = files.by_path.get("index.json").context("it has an oci-layout file, but no index.json")?;
    let index = index.json.listing().map_err(|cause| anyhow!("its index.json {cause}"))?;
    let mut labels = HashMap::new();
    for descriptor in index.manifests.iter().rev() {
        labels.extend(name(descriptor, containerd).map(|name| (&*descriptor.digest, name)));
    }
    let mut walk = Walk { files, containerd, budget: Budget::default(), wrong_sizes: BTreeSet::new() };
    let mut layout = Layout::new(Format::Oci);
    for descriptor in index.manifests.iter() {
        let node = walk.visit(descriptor, 0)?;
        let id = node.manifest().filter(|_| !node.is_artifact()).and_then(Manifest::id).unwrap_or(&descriptor.digest);
        let label = labels.get(&*descriptor.digest).map_or(short_id(id), String::as_str).to_owned();
        layout.entries.push(Entry { names: Vec::from_iter(name(descriptor, containerd)), label, node });
    }
    layout.findings.extend(left_out(beside, &layout, files));
    layout.warnings.extend(walk.wrong_sizes.into_iter().map(|digest| {
        format!("blob {} is listed with a wrong size, which a node ignores but a registry does not", short_id(digest))
    }));
    Ok(layout)
}

/// containerd takes either annotation to the letter, and completes neither.
fn name(descriptor: &Descriptor, containerd: Containerd) -> Option<String> {
    let is_more_than_a_tag = |name: &str| name.contains(['/', ':', '@']);
    if let Some(name) = descriptor.containerd_name() {
        return (containerd == Containerd::V1 || is_more_than_a_tag(name)).then(|| name.to_owned());
    }
    let name = descriptor.oci_name()?;
    Some(if is_more_than_a_tag(name) { name.to_owned() } else { format!("{IMPORT_PREFIX}:{name}") })
}

/// The images with no tag that only `manifest.json` lists.
fn left_out(beside: &[DockerImage], layout: &Layout, files: &Files) -> Vec<Finding> {
    let nodes: Vec<&Node> = layout.entries.iter().flat_map(|entry| entry.node.all()).collect();
    if nodes.iter().any(|node| !matches!(node.content, Content::Index(_) | Content::Manifest(_))) {
        return Vec::new();
    }
    let listed: HashSet<&str> = nodes.iter().filter_map(|node| node.manifest()?.id()).collect();
    let lost = |image: &DockerImage| {
        let id = &files.by_path.get(&*image.config).filter(|config| !listed.contains(&*config.digest))?.digest;
        let finding = Finding::new(FindingId::Missing, "index.json leaves it out, and a node ignores manifest.json")
            .because("early Docker 25 writes this for an image that is saved by its ID or digest; save it by its tag");
        image.repo_tags.is_empty().then(|| finding.about(short_id(id)))
    };
    beside.iter().filter_map(lost).collect()
}

struct Walk<'a> {
    files: &'a Files,
    containerd: Containerd,
    budget: Budget,
    wrong_sizes: BTreeSet<&'a str>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, descriptor: &'a Descriptor, depth: usize) -> Result<Node<'a>> {
        ensure!(depth <= DEEPEST_INDEX, "its indexes nest deeper than the limit of {DEEPEST_INDEX}");
        self.budget.spend(1)?;
        let (is_index, id) = (media::is_index(&descriptor.media_type), short_id(&descriptor.digest));
        let content = match self.find(descriptor) {
            _ if !is_index && !media::is_manifest(&descriptor.media_type) => Content::Opaque(descriptor),
            Err(_) if depth > 0 && !self.has_path_of(descriptor) => Content::Absent,
            Err(absence) => Content::Unreadable(format!("the manifest {absence}")),
            Ok(blob) => match listing(blob, descriptor) {
                Err(Unreadable::PastLimit(cause)) => bail!("blob {id} {cause}"),
                Err(cause) => Content::Unreadable(format!("the manifest {id} {cause}")),
                Ok(index) if is_index => {
                    let children = index.manifests.iter().map(|child| self.visit(child, depth + 1));
                    Content::Index(children.collect::<Result<_>>()?)
                }
                Ok(manifest) => {
                    self.budget.spend(1 + manifest.layers.len())?;
                    let mut part =
                        |listed: &'a Descriptor| Part { media_type: &listed.media_type, blob: self.find(listed) };
                    let (config, layers) = (part(&manifest.config), manifest.layers.iter().map(part).collect());
                    Content::Manifest(Manifest::new(config, layers, self.containerd, &mut self.budget)?)
                }
            },
        };
        Ok(Node { descriptor: Some(descriptor), content })
    }

    /// The blob, or the end of a sentence that says what is wrong with it.
    fn find(&mut self, descriptor: &'a Descriptor) -> Result<&'a Stored, String> {
        // containerd files every entry under its real digest, whatever its path.
        if let Some(blob) = self.files.by_digest.get(&*descriptor.digest) {
            self.wrong_sizes.extend((blob.size.cast_signed() != descriptor.size).then_some(&*descriptor.digest));
            return Ok(blob);
        }
        let (id, path) = (short_id(&descriptor.digest), path_of(descriptor));
        Err(match self.files.by_path.get(&path) {
            Some(other) if !id.contains(':') => {
                format!("is corrupt: blob {id} has the digest {}", short_id(&other.digest))
            }
            Some(_) => format!("is not found: a node knows blobs only by their SHA-256, not as {id}…"),
            None if self.files.link_paths.contains_key(&path) => {
                format!("is not found: blob {id} was packed as a link, which a node ignores; pack it with `tar -h`")
            }
            None if descriptor.digest.is_empty() => "is listed without a digest".to_owned(),
            None => format!("is missing: the archive has no blob {id}"),
        })
    }

    fn has_path_of(&self, descriptor: &Descriptor) -> bool {
        let path = path_of(descriptor);
        self.files.by_path.contains_key(&path) || self.files.link_paths.contains_key(&path)
    }
}

fn path_of(descriptor: &Descriptor) -> String {
    format!("blobs/{}", descriptor.digest.replacen(':', "/", 1))
}

/// containerd refuses a document that is listed as one kind and has the marks of another.
fn listing<'a>(blob: &'a Stored, descriptor: &Descriptor) -> Result<&'a Listing, Unreadable> {
    let shape = blob.json.shape.as_ref().map_err(Clone::clone)?;
    let is_index = media::is_index(&descriptor.media_type);
    let cause = if shape.fs_layers.0 {
        "it has Docker's old schema 1, which a node cannot read"
    } else if is_index && (shape.config.0 || shape.layers.0 || media::is_manifest(&shape.media_type)) {
        "it is listed as an index, but is an image's manifest"
    } else if !is_index && (shape.manifests.0 || media::is_index(&shape.media_type)) {
        "it is listed as an image's manifest, but is an index"
    } else {
        return blob.json.listing().map_err(Clone::clone);
    };
    Err(Unreadable::Malformed(cause.to_owned()))
}
