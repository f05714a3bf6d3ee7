//! Runs development tools in the workspace, with their output on the terminal.

use std::{env, path::PathBuf};

use anyhow::{Context, Result};
use cargo_metadata::{Artifact, Message};
use loadproof_cluster::{command::Command, progress};

/// What cargo says at run time comes first, since checkouts may share a target folder.
pub(crate) fn workspace() -> PathBuf {
    let xtask = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into()));
    xtask.parent().expect("xtask is in the workspace").to_owned()
}

/// Cargo, without the variables that `cargo run` set for us: build scripts watch those, and would run again.
pub(crate) fn cargo() -> Command {
    let ours = env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"));
    ours.fold(Command::new(env!("CARGO")).dir(workspace()), |cargo, (name, _)| cargo.without_env(&name))
}

/// Whether the command succeeded.
pub(crate) async fn passes(command: &Command) -> Result<bool> {
    progress::note(&format!("$ {command}"));
    let status = tokio::process::Command::from(command.to_process()).status().await;
    Ok(status.with_context(|| format!("cannot run {}", command.words[0]))?.success())
}

/// The programs in Cargo's JSON messages.
pub(crate) fn executables(messages: &[u8]) -> impl Iterator<Item = (PathBuf, Artifact)> {
    Message::parse_stream(messages).filter_map(|message| match message {
        Ok(Message::CompilerArtifact(artifact)) => Some((artifact.executable.clone()?.into(), artifact)),
        _ => None,
    })
}
