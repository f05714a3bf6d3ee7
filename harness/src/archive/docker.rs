//! The images of a Docker archive, whose `manifest.json` names its files by path.

use anyhow::Result;

use super::{
    Archive, Format, Image,
    documents::DockerImage,
    layers,
    scan::{Blob, Files},
};
use crate::{
    finding::{Finding, FindingId},
    reference::{Reference, is_image_id},
    text,
};

pub(super) fn resolve(manifest: &[DockerImage], files: &Files, archive: &mut Archive) -> Result<()> {
    archive.format = if is_from_podman(manifest, files) { Format::Podman } else { Format::Docker };
    for listed in manifest {
        let mut image = Image { names: Vec::new(), digest: None, variants: Vec::new() };
        for tag in &listed.repo_tags {
            match tag.parse::<Reference>() {
                Ok(reference) => image.names.push(reference.lookup_name()),
                Err(malformed) => archive.report(
                    Finding::new(FindingId::MalformedName, malformed.to_string())
                        .about(tag)
                        .because("a node refuses the whole archive"),
                ),
            }
        }
        let faults = match find(files, &listed.config) {
            Ok(config) => {
                let layers: Vec<_> = listed.layers.iter().map(|path| find(files, path)).collect();
                let (variant, mut faults) = layers::check(config, &layers)?;
                image.variants.extend(variant);
                faults.extend(altered_config(&listed.config, config));
                faults
            }
            Err(absence) => vec![format!("the config {absence}")],
        };
        faults.into_iter().for_each(|fault| archive.report_incomplete(&image, fault));
        archive.add(image);
    }
    // containerd resolves every link, needed or not. One that an image needs has been reported above.
    let dangling = files.links.iter().filter(|(_, target)| !files.by_path.contains_key(*target)).min();
    if let (Some((link, target)), true) = (dangling, archive.findings.is_empty()) {
        archive.report(Finding::new(FindingId::Incomplete, format!("{link} is a link to {target}, which is missing")));
    }
    Ok(())
}

fn find<'a>(files: &'a Files, path: &str) -> Result<&'a Blob, String> {
    let blob = files.by_path.get(files.links.get(path).map_or(path, String::as_str));
    blob.map(AsRef::as_ref).ok_or_else(|| format!("is missing: the archive has no file {path}"))
}

/// A node takes a config as it finds it, so only its file's name shows that it is no longer the one that was saved.
fn altered_config(path: &str, config: &Blob) -> Option<String> {
    let named = format!("sha256:{}", path.rsplit(['/', ':']).next()?.trim_end_matches(".json"));
    let (found, saved) = (text::short_id(&config.digest), text::short_id(&named));
    (is_image_id(&named) && named != config.digest)
        .then(|| format!("the config is corrupt: its digest is {found}, and it was saved as {saved}"))
}

/// Their library puts each layer at the top as `DIGEST.tar`, with links to it from Docker's old places.
fn is_from_podman(manifest: &[DockerImage], files: &Files) -> bool {
    let is_named_so =
        |path: &String| path.strip_suffix(".tar").is_some_and(|stem| is_image_id(&format!("sha256:{stem}")));
    !files.links.is_empty() && manifest.iter().flat_map(|image| &image.layers).all(is_named_so)
}
