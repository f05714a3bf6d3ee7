//! Docker and OCI archives. The reader streams one, and says what a node would make of it.

mod audit;
mod blob;
mod bounded;
mod containerd;
pub mod contents;
mod docker;
mod documents;
mod entries;
mod folder;
mod format;
mod importer;
mod json;
mod layout;
mod manifest;
mod media;
mod names;
mod oci;
mod packing;
mod platform;
mod scan;
mod stored;
#[cfg(test)]
mod tests;
pub mod write;

use std::{io::Read, path::Path};

use anyhow::Result;
use loadproof_model::{Error::BadInput, finding::Finding, text};
use serde::Serialize;
use strum::Display;

pub use self::{
    blob::{Blob, digest},
    containerd::Containerd,
    importer::{Import, Importer},
    platform::Platform,
};

/// Past this, more findings tell nobody anything.
const MOST_FINDINGS: usize = 1000;

/// What an archive holds.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Archive {
    /// How a node reads it.
    pub format: Format,
    /// Its images, in the order in which a node stores them.
    pub images: Vec<Image>,
    /// How its import ends.
    pub import: Import,
    /// What will go wrong when it is loaded.
    pub findings: Vec<Finding>,
    /// What may go wrong, depending on the pod, the loader or the version of containerd.
    pub warnings: Vec<String>,
}

/// How an archive is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// A `manifest.json`, as Docker wrote before version 25.
    #[strum(serialize = "Docker archive")]
    Docker,
    /// The same, with the file names that podman and skopeo give it.
    #[strum(serialize = "Docker archive from podman or skopeo")]
    Podman,
    /// An OCI layout. A node ignores a `manifest.json` beside it.
    #[strum(serialize = "OCI archive")]
    Oci,
}

/// One image, for one platform or several.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Image {
    /// The names that containerd gives it, spelled as containerd does. `import-DATE` stands for the day of the load.
    pub names: Vec<String>,
    /// The digest of its manifest or index, if the archive has one.
    pub(crate) digest: Option<String>,
    /// The platforms whose manifest and config are in the archive.
    pub variants: Vec<Variant>,
}

/// An image's content for one platform.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Variant {
    /// As in `linux/arm64/v8`.
    pub platform: String,
    /// The config digest, which a node lists as the ID.
    pub id: String,
    /// How many layers it has.
    pub layers: usize,
    /// The size in the archive of those that are there.
    pub bytes: u64,
}

/// Reads a plain, gzip or zstd archive once from start to end, and checks every digest in it.
///
/// Input that is no archive, is cut off or is past a limit is a [`BadInput`]. A faulty image is a finding.
///
/// It is judged for containerd 2 on this machine's platform; [`Importer::read`] takes another node.
pub fn read(input: impl Read) -> Result<Archive> {
    Ok(Importer::default().read(input)?)
}

impl Importer {
    /// Reads an archive as [`read`] does, and judges it for this node.
    pub fn read(&self, input: impl Read) -> loadproof_model::Result<Archive> {
        self.judge(scan::scan(input))
    }

    /// The same for an OCI layout in a folder, as if it were packed.
    pub fn read_folder(&self, folder: &Path) -> loadproof_model::Result<Archive> {
        self.judge(folder::scan(folder))
    }

    fn judge(&self, files: Result<scan::Files>) -> loadproof_model::Result<Archive> {
        // Every way in which reading can fail is the input's: the wrong file, a cut-off one, one past a limit.
        files.and_then(|files| audit::audit(&files, self)).map_err(|error| BadInput(format!("{error:#}")))
    }
}

impl Archive {
    /// The image, if this is what `podman save A B` writes without `-m`: A's content under every name.
    ///
    /// One image that really has several names is written in just the same way, so the archive alone cannot prove it.
    pub fn maybe_merged(&self) -> Option<&Image> {
        match self.images.as_slice() {
            [only] if self.format == Format::Podman && only.names.len() > 1 => Some(only),
            _ => None,
        }
    }

    fn report(&mut self, finding: Finding) {
        if self.findings.len() < MOST_FINDINGS && !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    fn warn(&mut self, warning: String) {
        if self.warnings.len() < MOST_FINDINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}

impl Image {
    /// Its first name, or else its ID.
    pub fn label(&self) -> String {
        let id = self.variants.first().map(|variant| &variant.id).or(self.digest.as_ref());
        self.names.first().map(String::as_str).or(id.map(|id| text::short_id(id))).unwrap_or("an image").to_owned()
    }

    /// Whether it has content that a node of this platform can run, such as `linux/386` on `linux/amd64`.
    pub fn runs_on(&self, node: &Platform) -> bool {
        self.variants.iter().filter_map(|variant| variant.platform.parse().ok()).any(|own| node.rank(&own).is_some())
    }

    /// The content that a node of this platform runs, as in `linux/amd64`.
    pub fn variant_for(&self, platform: &str) -> Option<&Variant> {
        let is_refinement =
            |variant: &&Variant| variant.platform.rsplit_once('/').is_some_and(|(base, _)| base == platform);
        let exact = self.variants.iter().find(|variant| variant.platform == platform);
        exact.or_else(|| self.variants.iter().find(is_refinement))
    }
}
