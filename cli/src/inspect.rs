//! `loadproof inspect`: what a node would get from an archive, with no cluster.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;
use loadproof_harness::{
    archive::{self, Archive, Image},
    exit::{BadInput, Exit},
    finding::{Finding, FindingId},
    plan::RuntimeKind,
    progress,
    text::{self, short_id},
};
use serde_json::json;

use crate::{
    answer::{self, Answer},
    own_cluster::host::{self, Host},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A Docker or OCI archive, plain or compressed with gzip or zstd; `-` for standard input
    archive: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args) -> Result<Exit> {
    let archive = read_archive(&args.archive).await?;
    let mut answer =
        Answer { findings: archive.findings.clone(), warnings: archive.warnings.clone(), doubts: Vec::new() };
    check_for_merge(&archive, &mut answer).await;
    let here = host::linux_platform(std::env::consts::ARCH);
    for image in archive.images.iter().filter(|image| !image.variants.is_empty() && image.variant_for(&here).is_none())
    {
        answer.warnings.push(format!("{} has no content for {here}, which nodes on this machine are", image.label()));
    }

    if args.json {
        let listing = json!({"format": archive.format, "images": archive.images});
        answer::print_json(answer.exit(), [listing, json!(answer)])?;
    } else {
        let count = text::count(archive.images.len(), "image");
        answer::say(&format!("{}: {}, {count}\n", label(&args.archive), archive.format));
        let heading = ["NAME ON A NODE", "ID", "PLATFORM", "LAYERS", "SIZE"].map(str::to_owned).to_vec();
        answer::print_table(&[heading].into_iter().chain(archive.images.iter().flat_map(rows)).collect::<Vec<_>>());
        answer.print("Every blob is there and matches its digest, and pods can use every name.");
    }
    Ok(answer.exit())
}

/// Reads the archive in a file, or on standard input for `-`.
pub(crate) async fn read_archive(path: &Path) -> Result<Archive> {
    let input = open(path)?;
    let _step = io::stderr().is_terminal().then(|| progress::step(format!("reading {}", label(path))));
    tokio::task::spawn_blocking(|| archive::read(input)).await?.with_context(|| format!("cannot read {}", label(path)))
}

/// A file, or standard input for `-`.
pub(crate) fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    if path == "-" {
        ensure!(!io::stdin().is_terminal(), BadInput("`-` reads a pipe, but standard input is a terminal".to_owned()));
        return Ok(Box::new(io::stdin()));
    }
    ensure!(!path.is_dir(), BadInput(format!("{} is a folder; name a file", label(path))));
    Ok(Box::new(File::open(path).map_err(|error| BadInput(format!("cannot open {}: {error}", label(path))))?))
}

pub(crate) fn label(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

/// Settles whether podman merged several images or saved one with several names, by asking podman if it is here.
pub(crate) async fn check_for_merge(archive: &Archive, answer: &mut Answer) {
    let Some(image) = archive.maybe_merged() else { return };
    let podman = Host::find(RuntimeKind::Podman).await.ok().flatten();
    let mut ids = Vec::new();
    if let Some(podman) = podman
        && let Ok(listing) = podman.images().await
    {
        ids = image.names.iter().map(|name| listing.exactly(name).map(|held| held.listed_id.clone())).collect();
    }
    judge_merge(image, &ids, answer);
}

/// `held` has, for each of the image's names, the ID that podman lists for it now.
fn judge_merge(image: &Image, held: &[Option<String>], answer: &mut Answer) {
    const AVOID: &str = "save with `podman save --multi-image-archive`, or one image at a time";
    let Some(id) = image.variants.first().map(|variant| &variant.id) else { return };
    let known: Vec<(&String, &String)> =
        image.names.iter().zip(held).filter_map(|(name, held)| Some((name, held.as_ref()?))).collect();
    let owner = known.iter().find(|(_, held)| *held == id).map(|(name, _)| name);
    let others: Vec<_> = known.iter().filter(|(_, held)| *held != id).collect();
    if let (Some(owner), false) = (owner, others.is_empty()) {
        answer.findings.extend(others.into_iter().map(|(name, held)| {
            Finding::new(FindingId::Merged, format!("{name} would run the content of {owner}"))
                .about(name)
                .because(format!("ID {} in the archive, {} in podman", short_id(id), short_id(held)))
                .because(AVOID)
        }));
        return;
    }
    if known.len() == image.names.len() && known.iter().all(|(_, held)| *held == known[0].1) {
        return;
    }
    let names = image.names.join(", ");
    let last_parts: BTreeSet<String> =
        image.references().iter().filter_map(|name| name.path.rsplit('/').next().map(str::to_owned)).collect();
    if last_parts.len() > 1 {
        answer.findings.push(
            Finding::new(FindingId::Merged, format!("{names} would all run one image, {}", short_id(id)))
                .because("`podman save A B` writes A's content under both names; if they are one image, all is well")
                .because(AVOID),
        );
    } else {
        answer.doubts.push(format!(
            "{names} are one image here. `podman save` writes that for different images too, \
             and no podman here has them to compare with"
        ));
    }
}

fn rows(image: &Image) -> Vec<Vec<String>> {
    let names = if image.names.is_empty() { &["<none>".to_owned()][..] } else { &image.names };
    let mut cells: Vec<[String; 4]> = (image.variants.iter())
        .map(|one| {
            [
                short_id(&one.id).to_owned(),
                one.platform.clone(),
                one.layers.to_string(),
                HumanBytes(one.bytes).to_string(),
            ]
        })
        .collect();
    if cells.is_empty() {
        cells.push(["-"; 4].map(str::to_owned));
    }
    names.iter().flat_map(|name| cells.iter().map(move |cells| [std::slice::from_ref(name), cells].concat())).collect()
}

#[cfg(test)]
mod tests {
    use loadproof_harness::fixture::{self, Architecture, Fixture, Shape};
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::podman_has_two_images(["a:v1", "a:v2"], [Some("saved"), Some("other")], Exit::Failed)]
    #[case::podman_has_one_image(["a:v1", "b:v1"], [Some("saved"), Some("saved")], Exit::Success)]
    #[case::one_image_rebuilt_since(["a:v1", "b:v1"], [Some("other"), Some("other")], Exit::Success)]
    #[case::unrelated_names(["a:v1", "b:v1"], [None, None], Exit::Failed)]
    #[case::tags_of_one_repository(["a:v1", "example.test/a:v2"], [Some("saved"), None], Exit::CouldNotTell)]
    fn a_merge_is_told_from_one_image_with_two_names(
        #[case] names: [&str; 2],
        #[case] held: [Option<&str>; 2],
        #[case] exit: Exit,
    ) {
        let fixture = Fixture::new("app", Shape::OneLayer, Architecture::Amd64);
        let file = tempfile::NamedTempFile::new().unwrap();
        fixture::Archive::docker(&names.map(|name| fixture.named(name))).write(file.path()).unwrap();
        let held = held.map(|id| id.map(|id| if id == "saved" { fixture.id() } else { id }.to_owned()));

        let mut answer = Answer::default();
        judge_merge(&archive::read(file).unwrap().images[0], &held, &mut answer);
        assert_eq!(answer.exit(), exit);
    }
}
