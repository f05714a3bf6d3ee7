//! A `loadproof` in the background, which a test can hold in the middle of its work, signal, and read.

use std::{
    env,
    fs::{self, File},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use loadproof_cluster::{command::Command, wait};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    process::Child,
    sync::watch,
};

use super::PATIENCE;
use crate::own_cluster::LOADPROOF;

#[derive(Clone, Copy, PartialEq)]
enum Gate {
    Waiting,
    Holding,
    Open,
}

pub struct Running {
    child: Child,
    folder: TempDir,
    gate: Arc<watch::Sender<Gate>>,
}

impl Running {
    pub fn start(words: &[&str]) -> Result<Self> {
        Self::of(Command::new(LOADPROOF).args(words), tempfile::tempdir()?, Gate::Open)
    }

    /// Returns when the load has locked the nodes, has read them, and is about to send one of them a layer.
    pub async fn held_at_a_layer(words: &[&str]) -> Result<Self> {
        Self::held_at("ustar", words).await
    }

    /// Stands before the engine's socket, and returns when it holds back the first connection that carries this text.
    pub async fn held_at(text: &'static str, words: &[&str]) -> Result<Self> {
        let (folder, engine) = (tempfile::tempdir()?, env::var("DOCKER_HOST")?.replace("unix://", ""));
        let socket = folder.path().join("gate.sock");
        let listener = UnixListener::bind(&socket)?;
        let command = Command::new(LOADPROOF).args(words).env("DOCKER_HOST", format!("unix://{}", socket.display()));
        let running = Self::of(command, folder, Gate::Waiting)?;
        let gate = Arc::clone(&running.gate);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(pass_on(client, UnixStream::connect(&engine).await.unwrap(), text, Arc::clone(&gate)));
            }
        });
        let mut seen = running.gate.subscribe();
        let reached = tokio::time::timeout(PATIENCE, seen.wait_for(|gate| *gate == Gate::Holding)).await.is_ok();
        ensure!(reached, "it never sent {text}: {}", running.printed());
        Ok(running)
    }

    fn of(command: Command, folder: TempDir, gate: Gate) -> Result<Self> {
        let (mut process, output) =
            (tokio::process::Command::from(command.to_process()), File::create(folder.path().join("output"))?);
        let child = process.stdout(output.try_clone()?).stderr(output).kill_on_drop(true).spawn()?;
        Ok(Self { child, folder, gate: Arc::new(watch::Sender::new(gate)) })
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
        self.gate.send_replace(Gate::Open);
        let ended = tokio::time::timeout(PATIENCE, self.child.wait()).await.with_context(|| self.printed())??;
        ensure!(ended.code() == status, "{ended}, not {status:?}: {}", self.printed());
        Ok(self.printed())
    }

    fn printed(&self) -> String {
        fs::read_to_string(self.folder.path().join("output")).unwrap_or_default()
    }
}

/// A connection that stayed held would keep its node locked.
impl Drop for Running {
    fn drop(&mut self) {
        self.gate.send_replace(Gate::Open);
    }
}

async fn pass_on(client: UnixStream, engine: UnixStream, text: &str, gate: Arc<watch::Sender<Gate>>) -> Result<()> {
    let ((mut from_client, mut to_client), (mut from_engine, mut to_engine)) =
        (client.into_split(), engine.into_split());
    tokio::spawn(async move { tokio::io::copy(&mut from_engine, &mut to_client).await });
    let mut buffer = vec![0; 1 << 16];
    while let count @ 1.. = from_client.read(&mut buffer).await? {
        let is_first = |gate: &mut Gate| {
            let is = *gate == Gate::Waiting && String::from_utf8_lossy(&buffer[..count]).contains(text);
            is.then(|| *gate = Gate::Holding).is_some()
        };
        if gate.send_if_modified(is_first) {
            gate.subscribe().wait_for(|gate| *gate == Gate::Open).await?;
        }
        to_engine.write_all(&buffer[..count]).await?;
    }
    Ok(())
}
