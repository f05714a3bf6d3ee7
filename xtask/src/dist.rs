//! `cargo xtask dist`: the release archive for this machine's platform, and its checksum.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result, bail, ensure};
use clap::CommandFactory;
use clap_complete::{Generator, Shell};
use flate2::{Compression, write::GzEncoder};
use loadproof_harness::{
    command::Command,
    exit::{BadInput, Exit},
    progress,
};
use serde_json::Value;
use sha2::{Digest, Sha256};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Builds the release archive for this platform: the binary, shell completions, and a checksum beside it.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The folder for the archive
    #[arg(long, value_name = "DIR", default_value = "target/dist")]
    out: PathBuf,
    /// The release's tag, which must be `v` and the version in Cargo.toml
    #[arg(long)]
    tag: Option<String>,
}

pub(crate) fn run(args: &Args) -> Result<Exit> {
    if let Some(tag) = args.tag.as_ref().filter(|tag| **tag != format!("v{VERSION}")) {
        bail!(BadInput(format!("the tag is {tag}, but Cargo.toml has version {VERSION}")));
    }
    let archive = package(&build()?, &args.out)?;
    progress::say(&archive.display().to_string());
    Ok(Exit::Success)
}

/// Returns the binary's path in cargo's own words, since settings can move it.
fn build() -> Result<PathBuf> {
    let cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into())).dir(workspace());
    let cargo = cargo.args(["build", "--release", "--locked", "--package=loadproof"]);
    let output =
        cargo.arg("--message-format=json-render-diagnostics").to_process().stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the release build failed");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map_while(Result::ok);
    messages
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
        .last()
        .context("cargo built no binary")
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
        let mut header = tar::Header::new_ustar();
        header.set_size(contents.len() as u64);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        tar.append_data(&mut header, format!("{name}/{path}"), contents.as_slice())?;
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

/// As kind and k3d name theirs, and as the composite action's `install.sh` expects.
fn platform() -> String {
    let architecture = env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    format!("{}-{architecture}", env::consts::OS.replace("macos", "darwin"))
}

/// What cargo says at run time comes first, since checkouts may share a target folder.
fn workspace() -> PathBuf {
    PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into())).join("..")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lays out a release as a web server would, with a script in place of the binary.
    fn publish(folder: &Path) -> PathBuf {
        fs::write(folder.join("binary"), "#!/bin/sh\necho installed\n").unwrap();
        package(&folder.join("binary"), &folder.join(format!("owner/loadproof/releases/download/v{VERSION}"))).unwrap()
    }

    fn install(folder: &Path) -> Command {
        Command::new(workspace().join(".github/actions/conformance/install.sh"))
            .env("GITHUB_SERVER_URL", format!("file://{}", folder.display()))
            .env("ACTION_REPOSITORY", "owner/loadproof")
            .env("RUNNER_TEMP", folder)
            .env("GITHUB_PATH", folder.join("path"))
    }

    #[tokio::test]
    async fn the_action_installs_what_dist_packs() {
        let folder = tempfile::tempdir().unwrap();
        publish(folder.path());
        install(folder.path()).output().await.unwrap();
        let added = PathBuf::from(fs::read_to_string(folder.path().join("path")).unwrap().trim());
        assert_eq!(Command::new(added.join("loadproof")).output().await.unwrap(), "installed\n");
        assert!(fs::read_to_string(added.join("completions/_loadproof")).unwrap().contains("compare"));
    }

    #[tokio::test]
    async fn the_action_refuses_an_archive_with_another_checksum() {
        let folder = tempfile::tempdir().unwrap();
        let archive = publish(folder.path());
        fs::write(&archive, [fs::read(&archive).unwrap(), vec![0]].concat()).unwrap();
        let error = install(folder.path()).output().await.unwrap_err();
        assert!(error.to_string().contains("FAILED"), "{error}");
        assert!(!folder.path().join("path").exists());
    }
}
