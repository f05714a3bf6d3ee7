//! The images that `verify` was asked about: by name, in archives and in manifests.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use loadproof_cluster::archive::{Archive, Importer};
use loadproof_model::{Error::BadInput, judge::lookup_name, reference::Reference};

use super::{Question, ignored::Ignored, unchecked};
use crate::{
    answer::Answer,
    inspect,
    manifests::{ImageUse, Manifest, Source, Unchecked},
    survey::Request,
};

/// All that the user's words and files name.
#[derive(Default)]
pub(super) struct Asked {
    /// Each image once, in the order in which they were named.
    pub images: Vec<AskedImage>,
    pub unchecked: Vec<Unchecked>,
    /// The names that `--ignore` or `--local-only` took away.
    pub left_out: BTreeSet<String>,
    /// Where each name that a node looks up is in `images`, while they are gathered.
    positions: BTreeMap<String, usize>,
}

/// One image, with what its sources say of it.
pub(super) struct AskedImage {
    pub request: Request,
    /// The file that its expected content is from.
    pub archive: Option<PathBuf>,
    /// Whether some container forbids a node to pull it.
    pub is_never_pulled: bool,
    pub warnings: BTreeSet<String>,
}

/// It has no image only if the user named nothing, or an archive's faults leave none to look for.
pub(super) async fn gather(question: &Question, answer: &mut Answer) -> Result<Asked> {
    let pipes = question.archives.iter().chain(&question.manifests).filter(|path| *path == Path::new("-")).count();
    ensure!(pipes <= 1, BadInput("only one file can be standard input".to_owned()));

    let (mut asked, ignored) = (Asked::default(), Ignored::of(&question.ignore)?);
    for name in &question.images {
        let endings = [".tar", ".tgz", ".gz", ".zst", ".yaml", ".yml", ".json"];
        let is_a_file = endings.iter().any(|end| name.ends_with(end)) && Path::new(name).is_file();
        ensure!(!is_a_file, BadInput(format!("{name} is a file; put --archive or -f before it")));
        if asked.keeps(name, &ignored) {
            name.parse::<Reference>().map_err(|malformed| BadInput(malformed.to_string()))?;
            asked.add(name);
        }
    }
    let files = question.manifests.iter().map(|path| Source::Files(path));
    let sources: Vec<_> = files.chain(question.kustomizations.iter().map(|path| Source::Kustomization(path))).collect();
    for source in &sources {
        for manifest in source.read("loadproof verify").await? {
            asked.add_manifest(&manifest, &ignored)?;
        }
    }
    for path in &question.archives {
        let archive = inspect::read_path(path, &Importer::default()).await?;
        inspect::check_for_merge(&archive, answer).await;
        asked.add_archive(path, &archive, &ignored, answer);
    }
    asked.unchecked.retain(|field| !asked.positions.contains_key(&lookup_name(&field.text)));

    if asked.images.is_empty() && answer.findings.is_empty() {
        let refuse = |cause: &str| BadInput(cause.to_owned());
        if let Some(first) = asked.unchecked.first().map(unchecked::describe) {
            bail!(BadInput(format!("the manifests name no image that can be checked; {first}")));
        }
        ensure!(asked.left_out.is_empty(), refuse("--ignore leaves no image to check"));
        // A template that failed writes nothing into the pipe, and that must not pass.
        ensure!(sources.is_empty(), refuse("the manifests name no image"));
        ensure!(!question.run, refuse("--run needs an image, an --archive or -f"));
        let leaves_some_out = question.local_only || !question.ignore.is_empty();
        ensure!(!leaves_some_out, refuse("--local-only and --ignore need an image, an --archive or -f"));
    }
    Ok(asked)
}

impl Asked {
    fn keeps(&mut self, name: &str, ignored: &Ignored) -> bool {
        let is_ignored = ignored.matches(name);
        self.left_out.extend(is_ignored.then(|| name.to_owned()));
        !is_ignored
    }

    fn add(&mut self, name: &str) -> &mut AskedImage {
        let position = *self.positions.entry(lookup_name(name)).or_insert(self.images.len());
        if position == self.images.len() {
            let request = Request::new(name);
            self.images.push(AskedImage { request, archive: None, is_never_pulled: false, warnings: BTreeSet::new() });
        }
        &mut self.images[position]
    }

    fn add_manifest(&mut self, manifest: &Manifest, ignored: &Ignored) -> Result<()> {
        for found in &manifest.contents.uses {
            if self.keeps(&found.image, ignored) {
                let reference = manifest.reference(found)?;
                let image = self.add(&found.image);
                image.is_never_pulled |= found.pull_policy.as_deref() == Some("Never");
                image.warnings.extend(ignores_the_load(found, &reference));
            }
        }
        for field in &manifest.contents.unchecked {
            if self.keeps(&field.text, ignored) {
                self.unchecked.push(field.clone());
            }
        }
        Ok(())
    }

    fn add_archive(&mut self, path: &Path, archive: &Archive, ignored: &Ignored, answer: &mut Answer) {
        let mut checked = BTreeSet::new();
        for image in archive.images.iter().filter(|image| !image.variants.is_empty()) {
            for reference in image.references() {
                if self.keeps(&reference.to_string(), ignored) {
                    let asked = self.add(&reference.to_string());
                    (asked.archive, asked.request.archived) = (Some(path.to_owned()), Some(image.clone()));
                    checked.insert(reference);
                }
            }
        }
        // The nodes decide about an image that can be looked for on them, as a loader may have coped with the fault.
        for finding in &archive.findings {
            match &finding.image {
                Some(name) if ignored.matches(name) => {}
                Some(name) if name.parse().is_ok_and(|name: Reference| checked.contains(&name)) => {
                    answer.warnings.push(format!("in the archive, {name}: {}", finding.message));
                }
                _ => answer.findings.push(finding.clone()),
            }
        }
    }
}

impl AskedImage {
    /// Whether no registry can serve it, or no node may ask one.
    pub(super) fn must_be_loaded(&self) -> bool {
        self.is_never_pulled || self.archive.is_some() || self.request.name.starts_with("localhost/")
    }
}

fn ignores_the_load(found: &ImageUse, reference: &Reference) -> Option<String> {
    let why = match found.pull_policy.as_deref() {
        Some("Always") => "its pull policy is Always",
        None if reference.defaults_to_always() => "`latest` with no pull policy means Always",
        _ => return None,
    };
    let (place, image) = (found.place(), &found.image);
    Some(format!("{place}: {why}, so the kubelet will pull {image} and ignore a loaded one; set IfNotPresent"))
}
