//! Whether a pod can ask for an archive's images by the names that a node gives them.

use std::collections::HashMap;

use loadproof_model::{
    finding::{Finding, FindingId},
    reference::{Reference, is_image_id, is_import_name},
    text,
};

use super::{Archive, Format, Image};

/// What `ctr import` puts before a bare tag, with the date spelled out.
pub(super) const IMPORT_PREFIX: &str = "import-DATE";

impl Image {
    /// Each name as the reference that a pod would write for it, whether or not the node could then find it.
    pub fn references(&self) -> Vec<Reference> {
        let whole = self.given_names().filter(|name| !name.starts_with(IMPORT_PREFIX));
        whole.filter_map(|name| name.parse().ok()).collect()
    }

    /// Its names, without those that a node gave it by itself and `ctr export` passes on.
    fn given_names(&self) -> impl Iterator<Item = &String> {
        self.names.iter().filter(|name| !is_image_id(name) && !is_import_name(name))
    }
}

pub(super) fn audit(archive: &mut Archive) {
    let (mut findings, mut warnings) = (Vec::new(), Vec::new());
    let mut owners = HashMap::new();
    for image in &mut archive.images {
        image.names.sort();
        image.names.dedup();
    }
    for (index, image) in archive.images.iter().enumerate() {
        if image.given_names().next().is_none() && !image.variants.is_empty() {
            findings.push(nameless(archive.format).about(&image.label()));
        }
        for name in image.given_names() {
            if owners.insert(name, index).is_some() {
                let message = "two images have this name, and a node keeps it only for the last";
                findings.push(Finding::new(FindingId::WrongContent, message).about(name));
            }
            match unusable(name, image) {
                Some(finding) => findings.push(finding.about(name)),
                None => warnings.extend(warning(name)),
            }
        }
    }
    findings.into_iter().for_each(|finding| archive.report(finding));
    warnings.into_iter().for_each(|warning| archive.warn(warning));
}

fn nameless(format: Format) -> Finding {
    let finding = Finding::new(FindingId::Misnamed, "it has no name that a pod could ask for")
        .because("it was saved by its ID, or built or copied without a name")
        .because("save it by its name, as in `docker save -o app.tar app:v1`, or build it with `--tag`");
    finding.because(match format {
        Format::Oci => "with skopeo, copy it to `oci-archive:FILE:docker.io/library/app:v1`",
        Format::Docker | Format::Podman => "with skopeo, copy it to `docker-archive:FILE:app:v1`",
    })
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
    if wanted != name && image.names.binary_search(&wanted).is_err() {
        let message = format!("a node stores this name as it is written, but looks for {wanted}");
        let finding = Finding::new(FindingId::Misnamed, message);
        return Some(finding.because("`crictl images` lists it, yet no pod finds it"));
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
