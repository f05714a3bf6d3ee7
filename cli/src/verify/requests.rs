//! The images that `verify` was asked about: by name, in archives and in manifests.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use loadproof_harness::{
    archive::{Archive, Image},
    exit::BadInput,
    judge::lookup_name,
    manifests::{self, ImageUse},
    reference::Reference,
};

use super::Args;
use crate::{answer::Answer, inspect, own_cluster::survey::Request};

/// Each image once. It is empty only if the user named nothing.
pub(super) async fn gather(args: &Args, answer: &mut Answer) -> Result<Vec<Request>> {
    let pipes = args.archives.iter().chain(&args.manifests).filter(|path| *path == Path::new("-")).count();
    ensure!(pipes <= 1, BadInput("only one file can be standard input".to_owned()));

    let mut requests = Vec::new();
    for name in &args.images {
        if [".tar", ".tgz", ".gz", ".zst", ".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end))
            && Path::new(name).is_file()
        {
            bail!(BadInput(format!("{name} is a file; put --archive or -f before it")));
        }
        name.parse::<Reference>().map_err(|malformed| BadInput(malformed.to_string()))?;
        add(&mut requests, name, None);
    }
    for path in &args.manifests {
        for found in read_manifests(path)? {
            let place = format!("{}, container {}", found.object, found.container);
            let reference: Reference =
                found.image.parse().map_err(|malformed| BadInput(format!("{place}: {malformed}")))?;
            answer.warnings.extend(ignores_the_load(&found, &reference).map(|warning| format!("{place}: {warning}")));
            add(&mut requests, &found.image, None);
        }
    }
    for path in &args.archives {
        let archive = inspect::read_archive(path).await?;
        inspect::check_for_merge(&archive, answer).await;
        add_archive(&mut requests, &archive, answer);
    }

    if requests.is_empty() && answer.findings.is_empty() {
        // A template that failed writes nothing into the pipe, and that must not pass.
        ensure!(args.manifests.is_empty(), BadInput("the manifests name no image".to_owned()));
        ensure!(!args.run, BadInput("--run needs an image, an --archive or -f".to_owned()));
    }
    Ok(requests)
}

fn add(requests: &mut Vec<Request>, name: &str, archived: Option<&Image>) {
    match requests.iter_mut().find(|known| lookup_name(&known.name) == lookup_name(name)) {
        Some(known) => known.archived = archived.cloned().or(known.archived.take()),
        None => requests.push(Request { name: name.to_owned(), archived: archived.cloned() }),
    }
}

fn add_archive(requests: &mut Vec<Request>, archive: &Archive, answer: &mut Answer) {
    let mut checked = Vec::new();
    for image in archive.images.iter().filter(|image| !image.variants.is_empty()) {
        for reference in image.references() {
            add(requests, &reference.to_string(), Some(image));
            checked.push(reference);
        }
    }
    // The nodes decide about an image that can be looked for on them, as a loader may have coped with the fault.
    for finding in &archive.findings {
        match finding.image.as_ref().filter(|name| name.parse().is_ok_and(|name| checked.contains(&name))) {
            Some(name) => answer.warnings.push(format!("in the archive, {name}: {}", finding.message)),
            None => answer.findings.push(finding.clone()),
        }
    }
}

/// A file, or the files directly in a folder, as kubectl takes them.
fn read_manifests(path: &Path) -> Result<Vec<ImageUse>> {
    let mut files = vec![path.to_owned()];
    if path.is_dir() {
        let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        files = entries.map_err(|error| BadInput(format!("cannot read {}: {error}", path.display())))?;
        files.retain(|file: &PathBuf| {
            file.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json")
        });
        files.sort();
    }
    let read = |file: &PathBuf| manifests::read(inspect::open(file)?).with_context(|| inspect::label(file));
    Ok(files.iter().map(read).collect::<Result<Vec<_>>>()?.concat())
}

fn ignores_the_load(found: &ImageUse, reference: &Reference) -> Option<String> {
    let why = match found.pull_policy.as_deref() {
        Some("Always") => "its pull policy is Always",
        None if reference.defaults_to_always() => "`latest` with no pull policy means Always",
        _ => return None,
    };
    Some(format!("{why}, so the kubelet will pull {} and ignore a loaded one; set IfNotPresent", found.image))
}
