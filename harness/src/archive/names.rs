//! Whether a pod can ask for an archive's images by the names that a node gives them.

use std::collections::HashMap;

use super::{Archive, Image};
use crate::{
    finding::{Finding, FindingId},
    reference::Reference,
    text,
};

/// What `ctr import` puts before a bare tag, with the date spelled out.
pub(super) const IMPORT_PREFIX: &str = "import-DATE";

impl Archive {
    /// Adds an image, or only its names if an earlier entry has the same content.
    pub(super) fn add(&mut self, image: Image) {
        let is_same = |known: &&mut Image| (&known.digest, &known.variants) == (&image.digest, &image.variants);
        match self.images.iter_mut().find(is_same).filter(|_| !image.variants.is_empty()) {
            Some(known) => known.names.extend(image.names),
            None => self.images.push(image),
        }
    }
}

impl Image {
    /// Each name as the reference that a pod would write for it, whether or not the node could then find it.
    pub fn references(&self) -> Vec<Reference> {
        self.names.iter().filter(|name| !name.starts_with(IMPORT_PREFIX)).filter_map(|name| name.parse().ok()).collect()
    }
}

pub(super) fn audit(archive: &mut Archive) {
    let mut findings = Vec::new();
    let mut owners = HashMap::new();
    for image in &mut archive.images {
        image.names.sort();
        image.names.dedup();
    }
    for (index, image) in archive.images.iter().enumerate() {
        if image.names.is_empty() && !image.variants.is_empty() {
            let finding = Finding::new(FindingId::Misnamed, "it has no name that a pod could ask for");
            findings.push(finding.about(&image.label()).because("save it by its name, not by its ID"));
        }
        for name in &image.names {
            if owners.insert(name, index).is_some() {
                let message = "two images have this name, and a node keeps it only for the last";
                findings.push(Finding::new(FindingId::WrongContent, message).about(name));
            }
            match unusable(name, image) {
                Some(finding) => findings.push(finding.about(name)),
                None => archive.warnings.extend(warning(name)),
            }
        }
    }
    findings.into_iter().for_each(|finding| archive.report(finding));
}

fn unusable(name: &str, image: &Image) -> Option<Finding> {
    if let Some(tag) = name.strip_prefix(IMPORT_PREFIX).and_then(|rest| rest.strip_prefix(':')) {
        let finding = Finding::new(FindingId::Misnamed, format!("the archive names it only by the tag `{tag}`"));
        return Some(finding.because("write it with a whole name, as in `oci-archive:FILE:docker.io/library/app:v1`"));
    }
    let reference = match name.parse::<Reference>() {
        Ok(reference) => reference,
        Err(malformed) => return Some(Finding::new(FindingId::MalformedName, malformed.to_string())),
    };
    let wanted = reference.lookup_name();
    if wanted != name && !image.names.contains(&wanted) {
        let message = format!("a node stores this name as it is written, but looks for {wanted}");
        return Some(
            Finding::new(FindingId::Misnamed, message).because("`crictl images` lists it, yet no pod finds it"),
        );
    }
    let (named, real) = (reference.digest?, image.digest.as_ref()?);
    let message = format!("the name claims a digest that its content, {}, does not have", text::short_id(real));
    (named != *real).then(|| Finding::new(FindingId::WrongContent, message))
}

fn warning(name: &str) -> Option<String> {
    if name.contains('@') {
        return Some(format!("{name} is named by digest; after `kind load`, its pod may get CreateContainerError"));
    }
    let short = name.strip_prefix("localhost/")?;
    Some(format!("a pod must ask for {name}; it will not find {short}"))
}
