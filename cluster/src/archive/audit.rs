//! All that is wrong with an archive: why a node refuses it, and what it takes although no pod can use it.

use std::{
    collections::{HashMap, HashSet},
    ptr,
};

use anyhow::{Result, bail};
use loadproof_model::{
    finding::{Finding, FindingId},
    text::count,
};

use super::{
    Archive, Containerd, Image, Importer, format,
    layout::{Entry, Layout, Node},
    manifest::Manifest,
    names,
    scan::{Ending, Files},
};

/// Judges it for one node, and warns where the other major version of containerd differs.
pub(super) fn audit(files: &Files, importer: &Importer) -> Result<Archive> {
    let audited = audit_for(files, importer);
    let lacks_content = |archive: &Archive| archive.findings.iter().any(|finding| finding.id == FindingId::Incomplete);
    if let (Ending::Abrupt(entries), true) = (files.ending, audited.as_ref().ok().is_none_or(lacks_content)) {
        bail!("it is cut off after {}; write or copy it again", count(entries, "file"));
    }
    let mut archive = audited?;
    let containerd = if importer.containerd == Containerd::V1 { Containerd::V2 } else { Containerd::V1 };
    let other = audit_for(files, &Importer { containerd, ..importer.clone() })?;
    for difference in differences(&archive, &other) {
        archive.warn(format!("with containerd {containerd}, {difference}"));
    }
    Ok(archive)
}

fn differences(own: &Archive, other: &Archive) -> Vec<String> {
    let in_words = |finding: &Finding| {
        let subject = finding.image.as_ref().map(|image| format!("for {image}, ")).unwrap_or_default();
        [vec![format!("{subject}{}", finding.message)], finding.evidence.clone()].concat().join("; ")
    };
    let new: Vec<String> =
        other.findings.iter().filter(|finding| !own.findings.contains(finding)).map(in_words).collect();
    let outcome = match (own.import.succeeds, other.import.succeeds) {
        _ if !new.is_empty() => return new,
        _ if other.findings.is_empty() && !own.findings.is_empty() => "nothing is wrong with it",
        (true, false) => "the import fails",
        (false, true) => "the import exits 0 all the same",
        _ => return Vec::new(),
    };
    vec![outcome.to_owned()]
}

fn audit_for(files: &Files, importer: &Importer) -> Result<Archive> {
    let layout = format::layout(files, importer.containerd)?;
    let (import, refusals) = importer.import(&layout, files.packing);
    let (artifacts, images): (Vec<&Entry>, Vec<&Entry>) = layout.entries.iter().partition(|entry| entry.is_artifact());
    let images = without_children(images);
    let mut archive =
        Archive { format: layout.format, images: merge(&images), import, findings: Vec::new(), warnings: Vec::new() };
    refusals.into_iter().chain(layout.findings.iter().cloned()).for_each(|finding| archive.report(finding));
    layout.warnings.iter().for_each(|warning| archive.warn(warning.clone()));
    images.iter().for_each(|entry| audit_image(entry, importer, &mut archive));
    audit_artifacts(&layout, &mut archive);
    match files.ending {
        Ending::Clean => {}
        Ending::Abrupt(_) => archive.warn("it lacks the mark that ends a tar file, so it may be cut off".to_owned()),
        Ending::MoreData => archive.report(
            Finding::new(FindingId::Missing, "more data follows the end of the archive, and a node ignores it")
                .because("archives cannot be joined with `cat`"),
        ),
    }
    if archive.images.is_empty() && layout.findings.is_empty() {
        let finding = Finding::new(FindingId::Missing, "the archive holds no image");
        let only = format!("it holds only {}, such as a signature or a chart", count(artifacts.len(), "artifact"));
        archive.report(if artifacts.is_empty() { finding } else { finding.because(only) });
    }
    names::audit(&mut archive);
    Ok(archive)
}

/// Some tools list the manifests of an index beside it, with no name. They are no images of their own.
fn without_children<'e, 'a>(mut entries: Vec<&'e Entry<'a>>) -> Vec<&'e Entry<'a>> {
    let below = entries.iter().flat_map(|entry| entry.node.all().into_iter().skip(1));
    let children: HashSet<&str> = below.filter_map(Node::digest).collect();
    entries
        .retain(|entry| !entry.names.is_empty() || entry.node.digest().is_none_or(|digest| !children.contains(digest)));
    entries
}

/// One image for all the entries with the same content.
fn merge(entries: &[&Entry]) -> Vec<Image> {
    let (mut images, mut places) = (Vec::<Image>::new(), HashMap::new());
    for Entry { names, node, .. } in entries {
        let identity = node.digest().or_else(|| node.manifest()?.id());
        let place = identity.map_or(images.len(), |identity| *places.entry(identity).or_insert(images.len()));
        if place == images.len() {
            let variants = manifests(node).into_iter().filter_map(Manifest::variant).collect();
            images.push(Image { names: Vec::new(), digest: node.digest().map(str::to_owned), variants });
        }
        images[place].names.extend(names.iter().cloned());
    }
    images
}

fn manifests<'n, 'a>(node: &'n Node<'a>) -> Vec<&'n Manifest<'a>> {
    node.all().into_iter().filter(|node| !node.is_artifact()).filter_map(Node::manifest).collect()
}

/// A fault of another platform's content is only a warning, unless the image has nothing but such content.
fn audit_image(entry: &Entry, importer: &Importer, archive: &mut Archive) {
    let all = manifests(&entry.node);
    let is_all_foreign = !all.is_empty() && all.iter().all(|manifest| importer.is_foreign(manifest));
    let chosen = importer.choose(&entry.node);
    let is_reported = archive.findings.iter().any(|finding| finding.image.as_ref() == Some(&entry.label));
    let faults = match &chosen {
        _ if is_all_foreign => all.iter().flat_map(|manifest| manifest.faults_elsewhere()).collect(),
        Ok(manifest) if manifest.variant().is_none() && manifest.faults().is_empty() => {
            vec![Finding::new(FindingId::Incomplete, "it holds no image for any platform")]
        }
        Ok(manifest) => manifest.faults(),
        Err(_) if is_reported => Vec::new(),
        Err(fault) => vec![Finding::clone(fault)],
    };
    faults.into_iter().for_each(|fault| archive.report(fault.about(&entry.label)));
    let others = all.iter().filter(|manifest| !chosen.as_ref().is_ok_and(|chosen| ptr::eq(*chosen, **manifest)));
    for fault in others.flat_map(|manifest| manifest.faults_elsewhere()) {
        if !archive.findings.contains(&fault.clone().about(&entry.label)) {
            archive
                .warn(format!("{}: {}; a node on {} does not open it", entry.label, fault.message, importer.platform));
        }
    }
}

fn audit_artifacts(layout: &Layout, archive: &mut Archive) {
    let mut image_names = HashSet::new();
    for entry in &layout.entries {
        if !entry.is_artifact() {
            image_names.extend(&entry.names);
            continue;
        }
        for name in entry.names.iter().filter(|name| image_names.contains(name)) {
            let message = "an artifact that is listed later has this name too, and takes it from the image";
            archive.report(Finding::new(FindingId::WrongContent, message).about(name));
        }
    }
    let troubles_old_versions = |manifest: &Manifest| manifest.has_other_blobs() && manifest.faults().is_empty();
    let artifacts = layout.entries.iter().filter(|entry| entry.is_artifact());
    if artifacts.filter_map(|entry| entry.node.manifest()).any(troubles_old_versions) {
        let warning = "with an older containerd, such as 1.6.20, an SBOM or other artifact in it makes the import fail \
            with `mismatched image rootfs and manifest layers`";
        archive.warn(warning.to_owned());
    }
}
