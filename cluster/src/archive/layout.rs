//! What an archive lists, in either format, with each entry followed down to its layers.

use loadproof_model::finding::Finding;

use super::{Format, documents::Descriptor, manifest::Manifest};

pub(super) struct Layout<'a> {
    pub format: Format,
    pub entries: Vec<Entry<'a>>,
    /// Faults of the listing itself for which a node refuses the archive.
    pub refusals: Vec<Finding>,
    /// Those that it passes over.
    pub findings: Vec<Finding>,
    pub warnings: Vec<String>,
}

/// One item of `index.json` or `manifest.json`.
pub(super) struct Entry<'a> {
    pub names: Vec<String>,
    /// What findings call it.
    pub label: String,
    pub node: Node<'a>,
}

pub(super) struct Node<'a> {
    /// A Docker archive has none.
    pub descriptor: Option<&'a Descriptor>,
    pub content: Content<'a>,
}

pub(super) enum Content<'a> {
    Index(Vec<Node<'a>>),
    Manifest(Manifest<'a>),
    /// Listed in an index, but left out.
    Absent,
    Unreadable(String),
    /// Of a media type that containerd does not open.
    Opaque(&'a Descriptor),
}

impl<'a> Layout<'a> {
    pub(super) fn new(format: Format) -> Self {
        Self { format, entries: Vec::new(), refusals: Vec::new(), findings: Vec::new(), warnings: Vec::new() }
    }
}

impl Entry<'_> {
    /// The specification has readers pass over an entry of an unknown type, but one with a name was meant to run.
    pub(super) fn is_artifact(&self) -> bool {
        self.node.is_artifact() || self.names.is_empty() && matches!(self.node.content, Content::Opaque(_))
    }
}

impl<'a> Node<'a> {
    /// Itself and all that it lists.
    pub(super) fn all(&self) -> Vec<&Self> {
        let children = if let Content::Index(children) = &self.content { children.as_slice() } else { &[] };
        [self].into_iter().chain(children.iter().flat_map(Self::all)).collect()
    }

    pub(super) fn manifest(&self) -> Option<&Manifest<'a>> {
        if let Content::Manifest(manifest) = &self.content { Some(manifest) } else { None }
    }

    pub(super) fn digest(&self) -> Option<&'a str> {
        self.descriptor.map(|descriptor| &*descriptor.digest)
    }

    /// A signature, an SBOM, a chart or the like, which no pod is meant to run.
    pub(super) fn is_artifact(&self) -> bool {
        self.descriptor.is_some_and(Descriptor::is_attestation)
            || match &self.content {
                Content::Index(children) => !children.is_empty() && children.iter().all(Self::is_artifact),
                Content::Manifest(manifest) => self.descriptor.is_some() && manifest.is_artifact(),
                Content::Opaque(descriptor) => descriptor.media_type.contains("artifact"),
                Content::Absent | Content::Unreadable(_) => false,
            }
    }
}
