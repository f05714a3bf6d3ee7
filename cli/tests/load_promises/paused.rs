//! A `loadproof` in the background, which a test can hold just before an import, signal, and read.

use std::{
    env,
    fs::{self, File},
    os::unix::fs::PermissionsExt,
};

use anyhow::{Context, Result, ensure};
use loadproof_cluster::{command::Command, wait};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::process::Child;

use super::PATIENCE;
use crate::own_cluster::{LOADPROOF, file, runtime};

/// Stands before the runtime's client, and holds a call that matches `$HELD_CALL` for as long as the file `hold` exists.
const GATE: &str = r#"#!/bin/sh
case "$*" in $HELD_CALL)
  touch "${0%/*}/reached"
  while [ -e "${0%/*}/hold" ]; do sleep 0.05; done
esac
exec "$REAL_CLIENT" "$@"
"#;

pub struct Running {
    child: Child,
    folder: TempDir,
}

impl Running {
    pub fn start(words: &[&str]) -> Result<Self> {
        Self::of(Command::new(LOADPROOF).args(words), tempfile::tempdir_in(file(""))?)
    }

    /// Returns when the load has locked the nodes, has read them, and is about to import onto this one.
    pub async fn held_before(node: &str, words: &[&str]) -> Result<Self> {
        Self::held_at(&format!("exec -i {node} * import *"), words).await
    }

    /// Returns when it calls the runtime's client with arguments that match this pattern.
    pub async fn held_at(call: &str, words: &[&str]) -> Result<Self> {
        let folder = tempfile::tempdir_in(file(""))?;
        let (gate, reached) = (folder.path().join(runtime()), folder.path().join("reached"));
        fs::write(&gate, GATE)?;
        fs::set_permissions(&gate, fs::Permissions::from_mode(0o755))?;
        fs::write(folder.path().join("hold"), "")?;
        let command = Command::new(LOADPROOF)
            .args(words)
            .env("PATH", format!("{}:{}", folder.path().display(), env::var("PATH")?))
            .env("REAL_CLIENT", which::which(runtime())?)
            .env("HELD_CALL", call);
        let running = Self::of(command, folder)?;
        wait::until(call, PATIENCE, async || reached.metadata().with_context(|| running.printed())).await?;
        Ok(running)
    }

    fn of(command: Command, folder: TempDir) -> Result<Self> {
        let (mut process, output) =
            (tokio::process::Command::from(command.to_process()), File::create(folder.path().join("output"))?);
        Ok(Self { child: process.stdout(output.try_clone()?).stderr(output).kill_on_drop(true).spawn()?, folder })
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        let id = self.child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        Ok(kill_process(id.context("it has ended")?, signal)?)
    }

    /// As a CI runner ends a job: the runtime's clients get no chance to close anything.
    pub fn kill_with_its_children(&self) -> Result<()> {
        self.signal(Signal::STOP)?;
        for thread in fs::read_dir(format!("/proc/{}/task", self.child.id().context("it has ended")?))? {
            let children = fs::read_to_string(thread?.path().join("children"))?;
            for child in children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)) {
                kill_process(child, Signal::KILL)?;
            }
        }
        self.signal(Signal::KILL)
    }

    pub async fn says(&self, words: &str) -> Result<()> {
        wait::until(words, PATIENCE, async || {
            self.printed().contains(words).then_some(()).with_context(|| self.printed())
        })
        .await
    }

    /// Lets it go on, and gives what it printed. The status is `None` if it was killed.
    pub async fn ends_with(mut self, status: Option<i32>) -> Result<String> {
        let _ = fs::remove_file(self.folder.path().join("hold"));
        let ended = tokio::time::timeout(PATIENCE, self.child.wait()).await.with_context(|| self.printed())??;
        ensure!(ended.code() == status, "{ended}, not {status:?}: {}", self.printed());
        Ok(self.printed())
    }

    fn printed(&self) -> String {
        fs::read_to_string(self.folder.path().join("output")).unwrap_or_default()
    }
}
