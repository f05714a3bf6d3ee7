//! Reads an archive for its content, so that a loader can pass on the part that a node lacks.
//!
//! Unlike a node's importer, it takes a sparse index, any compression, and every spelling of a name.

mod files;
mod images;
mod naming;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, io};

use loadproof_model::{reference::Reference, text::short_id};
use oci_spec::image::Descriptor;

pub use self::{
    files::{ArchiveFile, ArchiveFiles, IncomingFile, plain_size},
    images::{ForTheNodes, Runs, no_build},
    naming::DigestNames,
};
use super::{Blob, Platform, stored::Stored};

/// An image for one platform, and the names that it is to have.
#[derive(Clone, Debug)]
pub struct Image {
    /// Each as a node looks it up.
    pub names: BTreeSet<String>,
    /// Its config digest.
    pub id: String,
    /// The digest that its source knows it by: that of its index, if it has one.
    pub digest: String,
    /// What its names are to lead to on a node.
    pub target: Descriptor,
    /// Its manifest, its config, and its index if that is the target.
    pub documents: Vec<Blob>,
    /// From the base up.
    pub layers: Vec<Layer>,
    /// Its platform, if the nodes need an emulator for it.
    pub emulated: Option<Platform>,
}

/// One layer of an image.
#[derive(Clone, Debug)]
pub struct Layer {
    /// The digest of its blob, which may be compressed.
    pub digest: String,
    /// The size of that blob.
    pub size: u64,
    /// How the blob is to be read.
    pub media_type: String,
    /// The digest of its content.
    pub diff_id: String,
    /// `None` if the source lacks it, or it was not kept.
    pub blob: Option<Blob>,
}

impl Layer {
    /// Reads its blob, if it has one, and says why a node could not unpack it.
    pub fn damage(&self) -> io::Result<Option<String>> {
        let Some(blob) = &self.blob else { return Ok(None) };
        let Stored { diff_id, damage, .. } = Stored::read(blob.reader()?, self.size)?;
        Ok(match diff_id {
            Err(cause) => Some(format!("does not decompress ({cause})")),
            Ok(real) if real != self.diff_id => {
                Some(format!("has the content {}, and its config says {}", short_id(&real), short_id(&self.diff_id)))
            }
            Ok(_) => damage,
        })
    }
}

impl Image {
    /// The digests of its layers' content.
    pub fn diff_ids(&self) -> Vec<String> {
        self.layers.iter().map(|layer| layer.diff_id.clone()).collect()
    }

    /// The `name@digest` of each tag, as a pull would leave it, unless it has that name anyway.
    pub fn companions(&self) -> BTreeSet<String> {
        let references = self.names.iter().filter_map(|name| name.parse::<Reference>().ok());
        let tagged = references.filter(|reference| reference.digest.is_none());
        let by_digest = tagged.map(|reference| format!("{}@{}", reference.repository(), self.digest));
        by_digest.filter(|name| !self.names.contains(name)).collect()
    }
}

/// The names that a node must have for a reference. `name:tag@digest` is looked up by its digest, and stands for the tag too.
pub fn names_for(reference: &Reference) -> impl Iterator<Item = String> + use<> {
    let tag = reference.tag.as_ref().map(|tag| format!("{}:{tag}", reference.repository()));
    [reference.lookup_name()].into_iter().chain(tag)
}
