//! The images of an OCI layout, whose `index.json` leads to its blobs by digest.

use anyhow::{Context, Result, ensure};

use super::{
    Archive, Image, Variant,
    documents::{Descriptor, Document},
    layers,
    names::IMPORT_PREFIX,
    scan::{Blob, Files},
};
use crate::{
    exit::BadInput,
    finding::{Finding, FindingId},
    text,
};

const DEEPEST_INDEX: usize = 8;
/// Indexes that list each other many times would otherwise multiply.
const MOST_REFERENCES: usize = 200_000;

pub(super) fn resolve(version: &str, files: &Files, archive: &mut Archive) -> Result<()> {
    ensure!(version == "1.0.0", BadInput(format!("its OCI layout has version {version}; a node reads only 1.0.0")));
    let index = files.by_path.get("index.json").map(|blob| blob.document()).transpose()?.flatten();
    let index = index.context(BadInput("it has an oci-layout file, but no index.json".to_owned()))?;
    let mut references = 0;
    for descriptor in &index.manifests {
        let mut walk = Walk { files, references: &mut references, variants: vec![], faults: vec![], absent: vec![] };
        walk.visit(descriptor, 0)?;
        let Walk { variants, faults, absent, .. } = walk;
        let names = name(descriptor).into_iter().collect();
        let image = Image { names, digest: Some(descriptor.digest.clone()), variants };
        if !absent.is_empty() {
            let message = format!("sparse index: it lists {}, but the archive lacks that content", absent.join(", "));
            let finding = Finding::new(FindingId::Incomplete, message)
                .because("kind fails with `content digest … not found`; k3d reports success and loads nothing")
                .because("save one platform only, as in `docker save --platform linux/amd64` (Docker 28 and later)");
            archive.report(finding.about(&image.label()));
        }
        if image.variants.is_empty() && faults.is_empty() && absent.is_empty() && !descriptor.is_attestation() {
            archive.report_incomplete(&image, "it holds no image for any platform".to_owned());
        }
        faults.into_iter().for_each(|fault| archive.report_incomplete(&image, fault));
        if !descriptor.is_attestation() {
            archive.add(image);
        }
    }
    Ok(())
}

/// containerd takes either annotation to the letter, and completes neither.
fn name(descriptor: &Descriptor) -> Option<String> {
    let is_more_than_a_tag = |name: &&str| name.contains(['/', ':', '@']);
    if let Some(name) = descriptor.annotation("io.containerd.image.name") {
        return Some(name).filter(is_more_than_a_tag).map(str::to_owned);
    }
    let name = descriptor.annotation("org.opencontainers.image.ref.name")?;
    Some(if is_more_than_a_tag(&name) { name.to_owned() } else { format!("{IMPORT_PREFIX}:{name}") })
}

/// All that one entry of `index.json` leads to.
struct Walk<'a> {
    files: &'a Files,
    references: &'a mut usize,
    variants: Vec<Variant>,
    faults: Vec<String>,
    /// Platforms that an index lists without their manifest.
    absent: Vec<String>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, descriptor: &Descriptor, depth: usize) -> Result<()> {
        ensure!(depth <= DEEPEST_INDEX, BadInput(format!("its indexes nest deeper than the limit of {DEEPEST_INDEX}")));
        let blob = match self.find(descriptor)? {
            Ok(blob) => blob,
            Err(_) if depth > 0 && self.file_named_for(descriptor).is_none() => {
                let what = descriptor.platform().unwrap_or_else(|| text::short_id(&descriptor.digest).to_owned());
                let what = if descriptor.is_attestation() { "attestations".to_owned() } else { what };
                if !self.absent.contains(&what) {
                    self.absent.push(what);
                }
                return Ok(());
            }
            Err(absence) => {
                self.faults.push(format!("the manifest {absence}"));
                return Ok(());
            }
        };
        match blob.document()? {
            Some(index) if descriptor.is_index() => {
                index.manifests.iter().try_for_each(|child| self.visit(child, depth + 1))
            }
            // A node reads an attestation's manifest and never unpacks what it lists.
            _ if descriptor.is_attestation() => Ok(()),
            Some(Document { config: Some(config), layers, .. }) if !descriptor.media_type.is_empty() => {
                self.visit_image(config, layers)
            }
            _ => {
                let (id, media_type) = (text::short_id(&blob.digest), &descriptor.media_type);
                self.faults.push(format!("blob {id}, of media type `{media_type}`, is not an image's manifest"));
                Ok(())
            }
        }
    }

    fn visit_image(&mut self, config: &Descriptor, layers: &[Descriptor]) -> Result<()> {
        match self.find(config)? {
            Ok(config) => {
                let layers = layers.iter().map(|layer| self.find(layer)).collect::<Result<Vec<_>>>()?;
                let (variant, faults) = layers::check(config, &layers)?;
                self.variants.extend(variant);
                self.faults.extend(faults);
            }
            Err(absence) => self.faults.push(format!("the config {absence}")),
        }
        Ok(())
    }

    /// The blob, or the end of a sentence that says what is wrong with it.
    fn find(&mut self, descriptor: &Descriptor) -> Result<Result<&'a Blob, String>> {
        *self.references += 1;
        ensure!(
            *self.references <= MOST_REFERENCES,
            BadInput(format!("it refers to blobs more than the limit of {MOST_REFERENCES} times"))
        );
        let id = text::short_id(&descriptor.digest);
        // containerd files every entry under its real digest, whatever its path.
        Ok(match (self.files.by_digest.get(&descriptor.digest), self.file_named_for(descriptor)) {
            (Some(blob), _) if blob.size == descriptor.size => Ok(blob),
            (Some(blob), _) => Err(format!("has {} bytes, but is listed with {}", blob.size, descriptor.size)),
            (None, Some(blob)) => Err(format!("is corrupt: blob {id} has the digest {}", text::short_id(&blob.digest))),
            (None, None) => Err(format!("is missing: the archive has no blob {id}")),
        })
    }

    fn file_named_for(&self, descriptor: &Descriptor) -> Option<&'a Blob> {
        self.files.by_path.get(&format!("blobs/{}", descriptor.digest.replacen(':', "/", 1))).map(AsRef::as_ref)
    }
}
