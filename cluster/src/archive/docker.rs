//! The images of a Docker archive, whose `manifest.json` names its files by path.

use anyhow::Result;
use loadproof_model::{
    finding::{Finding, FindingId},
    reference::{Reference, is_image_id},
    text::short_id,
};

use super::{
    Containerd, Format,
    bounded::Budget,
    documents::DockerImage,
    layout::{Content, Entry, Layout, Node},
    manifest::{Manifest, Part},
    media::{DOCKER_CONFIG, DOCKER_TAR},
    scan::{Files, clean},
    stored::Stored,
};

pub(super) fn resolve<'a>(files: &'a Files, listed: &[DockerImage], containerd: Containerd) -> Result<Layout<'a>> {
    let mut budget = Budget::default();
    let mut layout = Layout::new(if is_from_podman(listed, files) { Format::Podman } else { Format::Docker });
    for image in listed {
        budget.spend(1 + image.repo_tags.len() + image.layers.len())?;
        let mut names = Vec::new();
        for tag in image.repo_tags.iter() {
            match tag.parse::<Reference>() {
                Ok(reference) => names.push(reference.lookup_name()),
                Err(malformed) => {
                    layout.refusals.push(Finding::new(FindingId::MalformedName, malformed.to_string()).about(tag));
                }
            }
        }
        let config = find(files, &image.config);
        let id = config.as_ref().map_or("an image", |config| short_id(&config.digest));
        let label = names.first().map_or(id, String::as_str).to_owned();
        let edit = config.as_ref().ok().and_then(|config| edit(&image.config, config));
        layout.warnings.extend(edit.map(|edit| format!("{label}: {edit}")));
        let layers = image.layers.iter().map(|path| Part { media_type: DOCKER_TAR, blob: find(files, path) }).collect();
        let manifest =
            Manifest::new(Part { media_type: DOCKER_CONFIG, blob: config }, layers, containerd, &mut budget)?;
        let node = Node { descriptor: None, content: Content::Manifest(manifest) };
        layout.entries.push(Entry { names, label, node });
    }
    // containerd resolves every link, needed or not. One that an image needs is reported with that image.
    let is_whole = layout.entries.iter().filter_map(|entry| entry.node.manifest()).all(Manifest::has_every_blob);
    let dangling = files.links.iter().find(|(_, target)| is_whole && !files.by_path.contains_key(*target));
    layout.refusals.extend(dangling.map(|(link, target)| {
        Finding::new(FindingId::Incomplete, format!("{link} is a link to {target}, which is no file of the archive"))
    }));
    Ok(layout)
}

/// The file, or the end of a sentence that says why a node does not find it.
fn find<'a>(files: &'a Files, path: &str) -> Result<&'a Stored, String> {
    let target = files.links.get(path);
    if let Some(stored) = files.by_path.get(target.map_or(path, String::as_str)) {
        return Ok(stored);
    }
    let tidied = clean(path);
    Err(match (target, files.link_paths.get(&tidied)) {
        (Some(target), _) => format!("is missing: {path} is a link to {target}, which is no file of the archive"),
        (None, Some(written)) if files.links.contains_key(written) => format!(
            "is not found: {path} was repacked as the link {written}, and a node takes a link's path to the letter; \
             pack the folder with `tar -cf FILE *`, not `.`"
        ),
        (None, Some(_)) => format!(
            "is not found: {path} was repacked as a hard link, which a node ignores; pack it with `--hard-dereference`"
        ),
        _ if files.by_path.contains_key(&tidied) => {
            format!("is not found: manifest.json calls it {path}, and a node knows it only as {tidied}")
        }
        _ => format!("is missing: the archive has no file {path}"),
    })
}

/// A node takes a config as it finds it, so only its file's name shows that it is no longer the one that was saved.
fn edit(path: &str, config: &Stored) -> Option<String> {
    let named = format!("sha256:{}", path.rsplit(['/', ':']).next()?.trim_end_matches(".json"));
    let (found, saved) = (short_id(&config.digest), short_id(&named));
    (is_image_id(&named) && named != config.digest)
        .then(|| format!("its config was changed after it was saved, so its ID on a node is {found}, not {saved}"))
}

/// Their library puts each layer at the top as `DIGEST.tar`, with links to it from Docker's old places.
fn is_from_podman(listed: &[DockerImage], files: &Files) -> bool {
    let is_named_so = |path: &str| path.strip_suffix(".tar").is_some_and(|stem| is_image_id(&format!("sha256:{stem}")));
    !files.links.is_empty() && listed.iter().flat_map(|image| image.layers.iter()).all(|path| is_named_so(path))
}
