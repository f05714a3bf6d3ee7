//! What `ctr images import --all-platforms --digests`, which `kind load` runs, does with an archive on a fresh node.
//!
//! containerd 1.7 stores the names, and then unpacks what each entry offers the node, whatever that is. containerd 2
//! first unpacks every Linux image, for any processor, passes over all that does not look like one, and then stores the names.

use std::collections::{BTreeMap, BTreeSet};

use loadproof_model::{
    finding::{Finding, FindingId},
    reference::Reference,
    text::short_id,
};
use serde::Serialize;

use super::{
    Containerd, MOST_FINDINGS, Platform,
    documents::Descriptor,
    layout::{Content, Entry, Layout, Node},
    manifest::{Manifest, described},
    packing::Packing,
};

/// The node that an archive is judged for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Importer {
    /// Its containerd.
    pub containerd: Containerd,
    /// Its platform.
    pub platform: Platform,
}

/// How the import of an archive ends.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Import {
    /// Where.
    #[serde(flatten)]
    pub importer: Importer,
    /// Whether it exits 0.
    pub succeeds: bool,
    /// The names that the node has afterwards, those of artifacts too, but not the `import-DATE@DIGEST` of each entry.
    pub names: Vec<String>,
    /// Those of them that lead to nothing that the node can unpack.
    pub(crate) unusable: Vec<String>,
}

impl Importer {
    /// A node with this containerd and platform.
    pub fn new(containerd: Containerd, platform: Platform) -> Self {
        Self { containerd, platform }
    }

    /// The outcome, with every reason why the archive is refused.
    pub(super) fn import(&self, layout: &Layout, packing: Option<Packing>) -> (Import, Vec<Finding>) {
        let of_each = |faults: &dyn Fn(&Entry) -> Vec<Finding>| -> Vec<Finding> {
            let labelled = |entry: &Entry| Vec::from_iter(faults(entry).into_iter().map(|it| it.about(&entry.label)));
            layout.entries.iter().flat_map(labelled).take(MOST_FINDINGS).collect()
        };
        let mut refusals = [layout.refusals.clone(), of_each(&|entry| self.reading_faults(&entry.node))].concat();
        match self.containerd {
            Containerd::V1 => refusals.extend(packing.map(compressed)),
            Containerd::V2 => refusals.extend(of_each(&|entry| self.early_unpacking_faults(&entry.node))),
        }
        let stored = layout.entries.iter().take_while(|entry| refusals.is_empty() && target_fault(entry).is_none());
        let names: BTreeMap<&String, &Node> =
            stored.flat_map(|entry| entry.names.iter().map(|name| (name, &entry.node))).collect();
        refusals.extend(of_each(&|entry| Vec::from_iter(target_fault(entry))));
        if self.containerd == Containerd::V1 {
            refusals.extend(of_each(&|entry| self.late_unpacking_faults(entry)));
        }
        let unusable = names.iter().filter(|(_, node)| !self.unpacking_faults(node).is_empty());
        let import = Import {
            importer: self.clone(),
            succeeds: refusals.is_empty() && !layout.entries.is_empty(),
            unusable: unusable.map(|(name, _)| (*name).clone()).collect(),
            names: names.into_keys().cloned().collect(),
        };
        (import, refusals)
    }

    /// The manifest that the node takes for a pod. Only the best child of an index is tried.
    pub(super) fn choose<'n, 'a>(&self, node: &'n Node<'a>) -> Result<&'n Manifest<'a>, Box<Finding>> {
        let no_match =
            || Finding::new(FindingId::WrongPlatform, format!("its index offers nothing for {}", self.platform));
        match &node.content {
            Content::Manifest(manifest) => Ok(manifest),
            Content::Index(children) => {
                let ranked = children.iter().filter_map(|child| match child.descriptor?.platform() {
                    Some(platform) => Some((Ok(self.platform.rank(&platform)?), child)),
                    None => Some((Err(()), child)),
                });
                match ranked.min_by_key(|(rank, _)| *rank).ok_or_else(no_match)? {
                    (Err(()), Node { content: Content::Manifest(manifest), .. }) if self.is_foreign(manifest) => {
                        let cause = "where an index names no platforms, a node tries only its first entry";
                        Err(no_match().because(cause).into())
                    }
                    (_, child) => self.choose(child),
                }
            }
            Content::Opaque(descriptor) => Err(no_manifest(descriptor).into()),
            Content::Unreadable(cause) => Err(Finding::new(FindingId::Incomplete, cause).into()),
            Content::Absent => Err(sparse(&[node]).into()),
        }
    }

    pub(super) fn is_foreign(&self, manifest: &Manifest) -> bool {
        manifest.platform().is_some_and(|platform| self.platform.rank(&platform).is_none())
    }

    /// Every manifest of every platform must be readable, and every file that a Docker archive names must be there.
    fn reading_faults(&self, node: &Node) -> Vec<Finding> {
        if let (None, Some(manifest)) = (node.descriptor, node.manifest()) {
            let has_bad_settings = self.containerd == Containerd::V1 && manifest.settings_fault().is_some();
            let is_refused = !manifest.has_every_blob() || manifest.config_fault().is_some() || has_bad_settings;
            return if is_refused { manifest.faults() } else { Vec::new() };
        }
        let all = node.all();
        let absent: Vec<&Node> = all.iter().copied().filter(|node| matches!(node.content, Content::Absent)).collect();
        let unreadable = all.iter().filter(|node| matches!(node.content, Content::Unreadable(_)));
        let faults = unreadable.filter_map(|node| Some(*self.choose(node).err()?));
        faults.chain((!absent.is_empty()).then(|| sparse(&absent))).collect()
    }

    fn early_unpacking_faults(&self, node: &Node) -> Vec<Finding> {
        let images =
            node.all().into_iter().filter_map(Node::manifest).filter(|manifest| manifest.has_config_and_layers());
        let faults = images.flat_map(|manifest| match manifest.config_fault().or_else(|| manifest.count_fault()) {
            Some(fault) => vec![fault],
            None if manifest.platform().is_some_and(|own| !self.platform.has_system_of(&own)) => Vec::new(),
            None => manifest.content_faults(|_| true),
        });
        faults.collect()
    }

    fn late_unpacking_faults(&self, entry: &Entry) -> Vec<Finding> {
        if !self.reading_faults(&entry.node).is_empty() {
            return Vec::new();
        }
        let faults = self.unpacking_faults(&entry.node);
        if faults.is_empty() || !entry.is_artifact() {
            return faults;
        }
        let message = "the import fails when it tries to unpack this signature or other artifact as an image";
        vec![Finding::new(FindingId::LoadFailed, message).because("write the archive without it")]
    }

    fn unpacking_faults(&self, node: &Node) -> Vec<Finding> {
        self.choose(node).map_or_else(|fault| vec![*fault], Manifest::faults)
    }
}

impl Default for Importer {
    fn default() -> Self {
        Self::new(Containerd::default(), Platform::of_this_machine())
    }
}

/// containerd stores no name for an entry that lacks one of these.
fn target_fault(entry: &Entry) -> Option<Finding> {
    let descriptor = entry.node.descriptor?;
    let lacking = match descriptor {
        _ if descriptor.media_type.is_empty() => return Some(no_manifest(descriptor)),
        _ if descriptor.size <= 0 => "size",
        _ if format!("any@{}", &*descriptor.digest).parse::<Reference>().is_err() => "digest",
        _ => return None,
    };
    Some(Finding::new(FindingId::Incomplete, format!("index.json lists it without a valid {lacking}")))
}

fn no_manifest(descriptor: &Descriptor) -> Finding {
    let (id, media_type) = (short_id(&descriptor.digest), described(&descriptor.media_type));
    let message = format!("blob {id} is listed with {media_type}, so a node takes it for no image");
    Finding::new(FindingId::Unrunnable, message)
        .because("an image's manifest must be listed as application/vnd.oci.image.manifest.v1+json")
}

fn compressed(packing: Packing) -> Finding {
    let message = format!("the archive is compressed with {packing}, so the import fails with `invalid tar header`");
    Finding::new(FindingId::LoadFailed, message).because(format!("decompress it first, with `{packing} -d`"))
}

fn sparse(absent: &[&Node]) -> Finding {
    let what = |descriptor: &Descriptor| match descriptor.platform() {
        _ if descriptor.is_attestation() => "attestations".to_owned(),
        Some(platform) => platform.to_string(),
        None => short_id(&descriptor.digest).to_owned(),
    };
    let lacking: BTreeSet<String> = absent.iter().filter_map(|node| node.descriptor).map(what).collect();
    let lacking = Vec::from_iter(lacking).join(", ");
    Finding::new(FindingId::Incomplete, format!("sparse index: it lists {lacking}, but the archive lacks that content"))
        .because("kind fails with `content digest … not found`; k3d reports success and loads nothing")
        .because("save one platform only, as in `docker save --platform linux/amd64` (Docker 28 and later)")
}
