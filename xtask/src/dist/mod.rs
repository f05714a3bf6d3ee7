//! `cargo xtask dist`: the release archive for this machine's platform, and its checksum.

mod index;
#[cfg(test)]
mod tests;

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, bail, ensure};
use clap::CommandFactory;
use clap_complete::{Generator, Shell};
use flate2::{Compression, write::GzEncoder};
use loadproof_cluster::{archive::write::header, progress};
use loadproof_model::{Error::BadInput, exit::Exit};
use sha2::{Digest, Sha256};

use crate::shell::{cargo, executables, workspace};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Builds the release archive for this platform: the binary, shell completions, and beside it a checksum, the installer and a krew manifest.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The folder for the archive
    #[arg(long, value_name = "DIR", default_value = "target/dist")]
    out: PathBuf,
    /// The release's tag, which must be `v` and the version in Cargo.toml
    #[arg(long)]
    tag: Option<String>,
    /// Only write the installer and the krew manifest, for the archives that are in the folder
    #[arg(long)]
    no_build: bool,
}

pub(crate) fn run(args: &Args) -> Result<Exit> {
    if let Some(tag) = args.tag.as_ref().filter(|tag| **tag != format!("v{VERSION}")) {
        bail!(BadInput(format!("the tag is {tag}, but Cargo.toml has version {VERSION}")));
    }
    if !args.no_build {
        progress::say(&package(&build()?, &args.out)?.display().to_string());
    }
    index::write(&args.out, &index::repository())?;
    Ok(Exit::Success)
}

/// Returns the binary's path in cargo's own words, since settings can move it.
fn build() -> Result<PathBuf> {
    // Static, so that no builder's glibc matters.
    let target = cfg!(target_os = "linux").then(|| format!("{}-unknown-linux-musl", env::consts::ARCH));
    let needs = target.as_ref().map(|target| format!("; it needs musl-tools and `rustup target add {target}`"));
    let build = cargo().args(["build", "--release", "--locked", "--package=loadproof"]);
    let build = build.args(target.map(|target| format!("--target={target}")));
    let output =
        build.arg("--message-format=json-render-diagnostics").to_process().stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the release build failed{}", needs.unwrap_or_default());
    executables(&output.stdout).map(|(program, _)| program).last().context("cargo built no binary")
}

/// The same files give the same archive: it holds no time and no owner.
fn package(binary: &Path, out: &Path) -> Result<PathBuf> {
    let read = |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let mut files = vec![
        ("loadproof".to_owned(), 0o755, read(binary)?),
        ("LICENSE".to_owned(), 0o644, read(&workspace().join("LICENSE"))?),
        ("report.schema.json".to_owned(), 0o644, read(&workspace().join("docs/report.schema.json"))?),
    ];
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut loadproof::Cli::command(), "loadproof", &mut script);
        files.push((format!("completions/{}", shell.file_name("loadproof")), 0o644, script));
    }

    let name = format!("loadproof-{VERSION}-{}", platform());
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::best()));
    for (path, mode, contents) in files {
        let path = format!("{name}/{path}");
        let mut header = header(&path, contents.len() as u64);
        header.set_mode(mode);
        tar.append_data(&mut header, path, contents.as_slice())?;
    }
    let bytes = tar.into_inner()?.finish()?;

    let archive = out.join(format!("{name}.tar.gz"));
    let checksum = format!("{}  {name}.tar.gz\n", hex::encode(Sha256::digest(&bytes)));
    let write = || {
        fs::create_dir_all(out)?;
        fs::write(&archive, &bytes)?;
        fs::write(out.join(format!("{name}.tar.gz.sha256")), checksum)
    };
    write().with_context(|| format!("cannot write {}", archive.display()))?;
    Ok(archive)
}

/// As kind and k3d name theirs, and as `install.sh` expects.
fn platform() -> String {
    let architecture = env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    format!("{}-{architecture}", env::consts::OS.replace("macos", "darwin"))
}
