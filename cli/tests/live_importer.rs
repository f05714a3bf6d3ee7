//! Holds `inspect` to containerd: every test archive is imported into the lab's containerd 1.7 and 2.
//!
//! `LOADPROOF_ARCHIVES` may name a folder of further archives, and `LOADPROOF_MUTANTS` a number of spoiled ones.

mod bare_containerd;
#[path = "../../cluster/src/archive/tests/specimens/mod.rs"]
#[allow(dead_code, reason = "the right answers are for the unit tests; here containerd gives them")]
mod specimens;

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use loadproof_cluster::{cache::Cache, command::Command};
use loadproof_lab::{ContainerdRelease, Lab, Setup};
use loadproof_model::reference::is_import_name;
use regex::Regex;
use rstest::rstest;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    bare_containerd::BareContainerd,
    specimens::mutation::{mutate, unpacked},
};

#[derive(Debug, Default, PartialEq, Deserialize)]
struct Outcome {
    succeeds: bool,
    names: BTreeSet<String>,
    unusable: BTreeSet<String>,
}

#[rstest]
#[case(ContainerdRelease::DEBIANS, "1.7")]
#[case(ContainerdRelease::NEWEST, "2")]
#[tokio::test]
#[ignore = "needs the lab's containerd, and the right to make namespaces: run cargo xtask test"]
async fn inspect_agrees_with_containerd(#[case] containerd: ContainerdRelease, #[case] version: &str) -> Result<()> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("importer");
    let archives = write_archives(&folder.join(version))?;
    let node = BareContainerd::start(Lab::new(Cache::locate()?, Setup::Allowed).containerd(containerd).await?).await?;
    let compared = archives.iter().enumerate().map(|(number, archive)| compare(&node, number, archive, version));
    let disagreements: Vec<Option<String>> = stream::iter(compared).buffered(4).try_collect().await?;
    node.stop().await?;
    let disagreements = Vec::from_iter(disagreements.into_iter().flatten());
    println!("containerd {version} agrees on {} of {} archives", archives.len() - disagreements.len(), archives.len());
    ensure!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    Ok(())
}

/// They outlive the test, so that one can be tried again after a failure.
fn write_archives(folder: &Path) -> Result<Vec<PathBuf>> {
    fs::create_dir_all(folder)?;
    let mut all =
        Vec::from_iter(specimens::all().into_iter().map(|specimen| (specimen.name.to_owned(), specimen.bytes)));
    let whole = Vec::from_iter(all.iter().filter_map(|(_, bytes)| unpacked(bytes)));
    for seed in 0..env::var("LOADPROOF_MUTANTS").map_or(Ok(0), |number| number.parse())? {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut tar = whole[random.usize(..whole.len())].clone();
        mutate(&mut tar, &mut random);
        all.push((format!("mutant-{seed}"), tar.bytes()));
    }
    let mut paths = Vec::new();
    for (name, bytes) in all {
        let path = folder.join(format!("{name}.tar"));
        fs::write(&path, bytes)?;
        paths.push(path);
    }
    if let Some(further) = env::var_os("LOADPROOF_ARCHIVES") {
        paths.extend(fs::read_dir(further)?.flatten().map(|entry| entry.path()).filter(|path| path.is_file()));
    }
    Ok(paths)
}

async fn compare(node: &BareContainerd, number: usize, archive: &Path, version: &str) -> Result<Option<String>> {
    let (real, said) = import(node, &format!("archive-{number}"), archive).await?;
    let inspect = Command::of([env!("CARGO_BIN_EXE_loadproof"), "inspect", "--json", "--containerd", version]);
    // With no PATH it finds no podman to ask about a merge.
    let nowhere = format!("unix://{}.sock", archive.display());
    let record = inspect.arg(archive).env("PATH", "").env("DOCKER_HOST", nowhere).run().await?;
    let (told, agrees) = if record.status == Some(2) {
        // `inspect` lists no names for input that it refuses, so none may be of use.
        (Outcome::default(), !real.succeeds && real.unusable == real.names)
    } else {
        let mut told = Outcome::deserialize(&serde_json::from_str::<Value>(&record.stdout)?["archives"][0]["import"])?;
        told.names.retain(|name| !is_import_name(name));
        told.unusable.retain(|name| !is_import_name(name));
        let agrees = told == real && (real.succeeds || record.status == Some(1));
        (told, agrees)
    };
    let status = record.status.unwrap_or(-1);
    Ok((!agrees)
        .then(|| format!("{}\n  inspect, exit {status}: {told:?}\n  containerd: {real:?}\n{said}", archive.display())))
}

/// What happens, and containerd's own words. Each name is then unpacked, as a node does before a pod's first container.
async fn import(node: &BareContainerd, namespace: &str, archive: &Path) -> Result<(Outcome, String)> {
    let record = node.import(namespace, archive).run().await?;
    ensure!(record.status.is_some(), "the import of {} hangs", archive.display());
    let (mut outcome, mut said) = (Outcome { succeeds: record.status == Some(0), ..Outcome::default() }, record.stderr);
    let table = node.ctr(namespace).args(["images", "ls"]).output().await?;
    let today = Regex::new("^import-[0-9-]{10}:")?;
    let rows = table.lines().skip(1).map(|line| Vec::from_iter(line.split_whitespace()));
    for row in rows.filter(|row| !is_import_name(row[0])) {
        let name = today.replace(row[0], "import-DATE:").into_owned();
        let unpack = node.ctr(namespace).args(["snapshots", "unpack", "--snapshotter=overlayfs", row[2]]).run().await?;
        outcome.unusable.extend((unpack.status != Some(0)).then(|| name.clone()));
        outcome.names.insert(name);
        said += &unpack.stderr;
    }
    Ok((outcome, said))
}
