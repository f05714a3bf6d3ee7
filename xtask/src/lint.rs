//! `cargo xtask lint`: rustfmt, the compiler, clippy, shellcheck and actionlint.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result};
use loadproof_cluster::{cache::Cache, command::Command};
use loadproof_lab::{Lab, Setup};
use loadproof_model::exit::Exit;

use crate::shell::{cargo, passes, workspace};

pub(crate) async fn run() -> Result<Exit> {
    Ok(if rust().await? & scripts().await? { Exit::Success } else { Exit::Failed })
}

pub(crate) async fn rust() -> Result<bool> {
    // `cargo fmt` does not find the modules that the catalogue's macro declares.
    let is_a_scenario =
        |file: &PathBuf| file.starts_with("scenarios/src") && file.extension().is_some_and(|ending| ending == "rs");
    all_pass([
        cargo().args(["fmt", "--check"]),
        Command::of(["rustfmt", "--check", "--edition", "2024"]).args(files().into_iter().filter(is_a_scenario)),
        cargo().args(["check", "--workspace", "--all-targets", "--all-features", "--locked"]),
        cargo().args(["clippy", "--workspace", "--all-targets", "--all-features", "--locked", "--", "-D", "warnings"]),
    ])
    .await
}

/// With the machine's own linters if it has both, and else with the lab's.
pub(crate) async fn scripts() -> Result<bool> {
    let mut folders = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    if ["shellcheck", "actionlint"].iter().any(|tool| which::which(tool).is_err()) {
        let fetched = Lab::new(Cache::locate()?, Setup::Allowed).linters().await;
        folders.push(fetched.context("they are not on PATH, and cannot be fetched")?);
    }
    // actionlint calls shellcheck too.
    let (path, files) = (env::join_paths(folders)?, files());
    let workflows = files.iter().filter(|file| file.starts_with(".github/workflows"));
    all_pass([
        Command::new("shellcheck").env("PATH", &path).args(files.iter().filter(|file| is_shell(file))),
        Command::new("actionlint").env("PATH", &path).args(workflows),
    ])
    .await
}

async fn all_pass(commands: impl IntoIterator<Item = Command>) -> Result<bool> {
    let mut passed = true;
    for command in commands {
        passed &= passes(&command.dir(workspace())).await?;
    }
    Ok(passed)
}

/// Every file of the project, relative to the workspace.
fn files() -> Vec<PathBuf> {
    let is_ours = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !["target", ".git"].iter().any(|name| entry.file_name() == *name)
    };
    let entries = walkdir::WalkDir::new(workspace()).sort_by_file_name().into_iter().filter_entry(is_ours).flatten();
    entries
        .filter(|entry| entry.file_type().is_file())
        .filter_map(|entry| Some(entry.path().strip_prefix(workspace()).ok()?.to_owned()))
        .collect()
}

fn is_shell(file: &PathBuf) -> bool {
    let has_shebang =
        |text: String| text.lines().next().is_some_and(|line| line.starts_with("#!") && line.ends_with("sh"));
    file.extension().is_some_and(|ending| ending == "sh")
        || fs::read_to_string(workspace().join(file)).is_ok_and(has_shebang)
}
