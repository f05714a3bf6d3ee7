//! `loadproof inspect`: what a node would get from archives, with no cluster.

mod merge;
mod source;

use std::{collections::HashMap, iter::repeat, path::PathBuf};

use anyhow::{Result, ensure};
use loadproof_cluster::archive::{Archive, Containerd, Importer, Platform};
use loadproof_model::{
    Error::BadInput,
    finding::{Finding, FindingId},
};

pub(crate) use self::{
    merge::check_for_merge,
    source::{label, open, read_path},
};
use crate::answer::Answer;

/// What the sources hold.
#[derive(Debug)]
pub struct Inspection {
    /// Each source's archive, with what messages call it.
    pub archives: Vec<(String, Archive)>,
    /// The answer for all of them. If there are several, each line says which it is about.
    pub answer: Answer,
}

/// Judges each source as a load of its own, and warns of what goes wrong when all are loaded.
///
/// A source is an archive, `-` for standard input, an OCI folder, or the name of an image of the host. Every image must
/// be for the `required` platform. Without one, an image that is not for this machine is only a warning.
pub async fn inspect(sources: &[PathBuf], containerd: Containerd, required: Option<&Platform>) -> Result<Inspection> {
    let pipes = sources.iter().filter(|path| *path == "-").count();
    ensure!(pipes <= 1, BadInput("only one archive can be standard input".to_owned()));
    let importer = Importer::new(containerd, required.cloned().unwrap_or_else(Platform::of_this_machine));
    let (mut archives, mut all) = (Vec::new(), Answer::default());
    for path in sources {
        let (label, archive) = source::read(path, &importer).await?;
        let Answer { mut findings, mut warnings, mut doubts } = judge(&archive, required.is_some()).await;
        if path != "-" && path.is_dir() {
            warnings.push("a node takes no folder; pack it first, as in `tar -C FOLDER -chf image.tar .`".to_owned());
        }
        if sources.len() > 1 {
            findings.iter_mut().for_each(|finding| finding.evidence.insert(0, format!("in {label}")));
            warnings.iter_mut().chain(&mut doubts).for_each(|line| line.insert_str(0, &format!("{label}: ")));
        }
        all.findings.extend(findings);
        all.warnings.extend(warnings);
        all.doubts.extend(doubts);
        archives.push((label, archive));
    }
    all.warnings.extend(replaced_names(&archives, &importer.platform));
    all.warnings.extend(same_file_names(sources));
    Ok(Inspection { archives, answer: all })
}

async fn judge(archive: &Archive, is_required: bool) -> Answer {
    let mut answer =
        Answer { findings: archive.findings.clone(), warnings: archive.warnings.clone(), doubts: Vec::new() };
    check_for_merge(archive, &mut answer).await;
    let platform = &archive.import.importer.platform;
    for image in archive.images.iter().filter(|image| !image.variants.is_empty() && !image.runs_on(platform)) {
        let mut known = archive.findings.iter().filter(|finding| finding.id == FindingId::WrongPlatform);
        if known.any(|finding| finding.image.as_ref().is_some_and(|name| image.names.contains(name))) {
            continue;
        }
        let message = format!("{} has no content for {platform}", image.label());
        if is_required {
            let finding = Finding::new(FindingId::WrongPlatform, message).about(&image.label());
            answer.findings.push(finding.because(format!("build or pull it with `--platform {platform}`")));
        } else {
            answer.warnings.push(format!("{message}, which nodes on this machine are"));
        }
    }
    answer
}

fn replaced_names(archives: &[(String, Archive)], platform: &Platform) -> Vec<String> {
    let (mut owners, mut warnings) = (HashMap::new(), Vec::new());
    for (source, image) in archives.iter().flat_map(|(source, archive)| repeat(source).zip(&archive.images)) {
        let Some(variant) = image.variant_for(&platform.to_string()).or(image.variants.first()) else { continue };
        for name in &image.names {
            let Some((earlier, id)) = owners.insert(name, (source, &variant.id)) else { continue };
            if earlier != source && *id != variant.id {
                warnings.push(format!("{name} is another image in {source} than in {earlier}; the later load wins"));
            }
        }
    }
    warnings
}

fn same_file_names(sources: &[PathBuf]) -> Vec<String> {
    let mut seen = HashMap::new();
    let clashes = sources.iter().filter(|path| path.is_file()).filter_map(|path| {
        let earlier = seen.insert(path.file_name()?, path).filter(|earlier| *earlier != path)?;
        let (earlier, path) = (label(earlier), label(path));
        Some(format!("{earlier} and {path} have one file name, so `k3d image import` of both may drop the first"))
    });
    clashes.collect()
}
