//! Reads a Docker or OCI archive as a stream, and says what a node's containerd would make of it.

mod docker;
mod documents;
mod layers;
mod names;
mod oci;
#[cfg(test)]
mod properties;
mod scan;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;

use std::io::Read;

use anyhow::{Result, bail};
use serde::Serialize;
use strum::Display;

use crate::{
    exit::BadInput,
    finding::{Finding, FindingId},
    text,
};

/// Past this, more findings tell nobody anything.
const MOST_FINDINGS: usize = 1000;

/// What an archive holds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Archive {
    /// How a node reads it.
    pub format: Format,
    /// Its images, in the order in which a node stores them.
    pub images: Vec<Image>,
    /// What will go wrong when it is loaded.
    pub findings: Vec<Finding>,
    /// What may go wrong, depending on the pod or the loader.
    pub warnings: Vec<String>,
}

/// How an archive is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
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
#[non_exhaustive]
pub struct Image {
    /// The names that containerd gives it, spelled as containerd does. `import-DATE` stands for the day of the load.
    pub names: Vec<String>,
    /// The digest of its manifest or index, if the archive has one.
    pub digest: Option<String>,
    /// The platforms whose manifest and config are in the archive.
    pub variants: Vec<Variant>,
}

/// An image's content for one platform.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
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
pub fn read(input: impl Read) -> Result<Archive> {
    let files = scan::scan(input)?;
    let mut archive = Archive { format: Format::Oci, images: Vec::new(), findings: Vec::new(), warnings: Vec::new() };
    match (&files.oci_version, &files.docker_manifest) {
        (Some(version), _) => oci::resolve(version, &files, &mut archive)?,
        (None, Some(manifest)) => docker::resolve(manifest, &files, &mut archive)?,
        (None, None) => bail!(BadInput(
            "it is a tar file, but has neither manifest.json nor oci-layout at its top; \
             write an image with `save`, not `export`"
                .to_owned()
        )),
    }
    if files.has_trailing_data {
        let message = "more data follows the end of the archive, and a node ignores it";
        archive.report(Finding::new(FindingId::Missing, message).because("archives cannot be joined with `cat`"));
    }
    if archive.images.is_empty() && archive.findings.is_empty() {
        archive.report(Finding::new(FindingId::Missing, "the archive holds no image"));
    }
    names::audit(&mut archive);
    Ok(archive)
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

    /// Reports a blob that is absent or wrong.
    fn report_incomplete(&mut self, image: &Image, message: String) {
        self.report(Finding::new(FindingId::Incomplete, message).about(&image.label()));
    }
}

impl Image {
    /// Its first name, or else its ID.
    pub fn label(&self) -> String {
        let id = self.variants.first().map(|variant| &variant.id).or(self.digest.as_ref());
        self.names.first().map(String::as_str).or(id.map(|id| text::short_id(id))).unwrap_or("an image").to_owned()
    }

    /// The content that a node of this platform runs, as in `linux/amd64`.
    pub fn variant_for(&self, platform: &str) -> Option<&Variant> {
        let is_refinement =
            |variant: &&Variant| variant.platform.rsplit_once('/').is_some_and(|(base, _)| base == platform);
        let exact = self.variants.iter().find(|variant| variant.platform == platform);
        exact.or_else(|| self.variants.iter().find(is_refinement))
    }
}
