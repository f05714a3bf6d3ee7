//! A node's container: commands in it, and the connection to its store. Both need only what upstream nodes contain.

pub mod connection;
mod engine_api;
mod relay;
mod shell;
mod traits;

use std::{
    fmt,
    io::{self, Write},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use bollard::Docker;
use loadproof_model::cell::ProviderKind;
use tokio::sync::OnceCell;

pub use self::traits::{StoreKind, Traits};
use self::{connection::Connection, shell::Shell};
use crate::{
    api,
    command::{Command, Record, quote},
    patience,
    runtime::Runtime,
    unpoisoned,
};

/// In a tmpfs on every provider's nodes, so a full disk does not stop a lock.
const LOCK_FILE: &str = "/run/loadproof.lock";

/// The holder may be loading a large image onto a slow disk.
const LOCK_LIMIT: Duration = Duration::from_secs(3600);

const RELAY_LIMIT: Duration = Duration::from_secs(120);

/// An open shell that takes longer to say that it is there is replaced.
const ECHO_LIMIT: Duration = Duration::from_secs(10);

/// A node that we can enter. Its copies share its shells and its connection.
#[derive(Clone)]
pub struct Node {
    /// Its name, both in Kubernetes and as a container.
    pub name: String,
    /// The provider that made it.
    pub provider: ProviderKind,
    client: Command,
    api: Option<Docker>,
    traits: Arc<OnceCell<Traits>>,
    /// Each serves one command at a time, so there are as many as were ever needed at once.
    idle_shells: Arc<Mutex<Vec<Shell>>>,
    connection: Arc<tokio::sync::Mutex<Option<Connection>>>,
    /// One that is never replaced, as it holds the lock.
    only_connection: Option<Connection>,
}

impl Node {
    /// A node that is entered through the runtime's API, if it has one.
    pub fn new(name: &str, provider: ProviderKind, runtime: &Runtime) -> Result<Self> {
        Ok(Self { api: runtime.api()?, ..Self::through_client(name, provider, runtime.cli()) })
    }

    /// A node that is entered through the runtime's client.
    pub fn through_client(name: &str, provider: ProviderKind, client: Command) -> Self {
        let (traits, idle_shells, connection) = Default::default();
        Self {
            name: name.to_owned(),
            provider,
            client,
            api: None,
            traits,
            idle_shells,
            connection,
            only_connection: None,
        }
    }

    /// The same node, whose store is reached through this connection and no other.
    #[must_use]
    pub fn connected_by(&self, connection: Connection) -> Self {
        Self { only_connection: Some(connection), ..self.clone() }
    }

    /// Asks it the first time.
    pub async fn traits(&self) -> Result<&Traits> {
        self.traits.get_or_try_init(async || Traits::of(self.run(Traits::question()).await?)).await
    }

    /// Its store, which is taken for containerd until it has been asked for its [`traits`](Self::traits).
    pub(crate) fn store(&self) -> StoreKind {
        self.traits.get().map(|traits| traits.store).unwrap_or_default()
    }

    /// The connection to its store. An open shell becomes it, so run commands first to enter the node only once.
    pub(crate) async fn connection(&self) -> Result<Connection> {
        if let Some(only) = &self.only_connection {
            return Ok(only.clone());
        }
        let mut known = self.connection.lock().await;
        match known.clone().filter(|connection| !connection.has_ended()) {
            Some(connection) => Ok(connection),
            None => {
                let traits = self.traits().await?;
                Ok(known.insert(connect(self.shell().await?, "", traits, RELAY_LIMIT).await?).clone())
            }
        }
    }

    /// The same node, with a connection that holds its lock until the last copy is dropped or we are killed.
    ///
    /// So nothing reaches the store once the lock is lost. If it is taken, `on_wait` is told the holder's line.
    pub async fn lock(&self, holder: &str, on_wait: impl FnOnce(&str)) -> Result<Self> {
        let locking = async {
            let (traits, mut shell) = (self.traits().await?, self.shell().await?);
            if let Some(other) = holder_of(&mut shell, LOCK_FILE).await? {
                on_wait(&other);
            }
            connect(shell, &take_lock(LOCK_FILE, holder), traits, LOCK_LIMIT).await
        };
        Ok(self.connected_by(locking.await.with_context(|| format!("cannot lock {}", self.name))?))
    }

    /// The host's command that prints what the node's container has written.
    pub(crate) fn logs_command(&self) -> Command {
        self.client.clone().args(["logs", &self.name])
    }

    /// The host's command that runs `command` on this node.
    pub fn command_on_host(&self, command: &Command) -> Command {
        let outer = self.client.clone().arg("exec").args(command.stdin.as_ref().map(|_| "-i"));
        Command {
            stdin: command.stdin.clone(),
            deadline: command.deadline,
            ..outer.arg(&self.name).args(&command.words)
        }
    }

    /// Runs a command on the node. Its standard input, if it has one, is a file on the host.
    pub async fn run(&self, command: Command) -> Result<Record> {
        let on_host = self.command_on_host(&command);
        if command.stdin.is_some() {
            return Ok(on_host.run().await?);
        }
        let running = async {
            let mut shell = self.shell().await?;
            let record = shell.run(&format!("(exec {command})"), on_host).await?;
            unpoisoned(&self.idle_shells).extend(record.status.map(|_| shell));
            anyhow::Ok(record)
        };
        running.await.with_context(|| format!("cannot run a command on {}", self.name))
    }

    /// Runs a command on the node and returns its standard output, or an error in its own words.
    pub async fn output(&self, command: Command) -> Result<String> {
        Ok(self.run(command).await?.into_stdout()?)
    }

    /// Runs a command on the node, with what `feed` writes as its standard input.
    pub(crate) async fn feed(
        &self,
        command: Command,
        feed: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Result<Record> {
        Ok(Command { stdin: None, ..self.command_on_host(&command.stdin("-")) }.run_fed(feed).await?)
    }

    /// Whether the runtime says that its container has stopped or is gone. False when the runtime does not answer.
    pub async fn is_down(&self) -> bool {
        let Some(api) = &self.api else { return false };
        match api.inspect_container(&self.name, None).await {
            Ok(container) => container.state.and_then(|state| state.running) == Some(false),
            Err(error) => api::is_not_found(&error),
        }
    }

    /// An idle shell ends with its node, so it is tried before it gets a command that must not run twice.
    async fn shell(&self) -> Result<Shell> {
        let idle = unpoisoned(&self.idle_shells).pop();
        if let Some(mut shell) = idle
            && shell.run(":", Command::new(":").deadline(ECHO_LIMIT)).await.is_ok_and(|record| record.succeeded())
        {
            return Ok(shell);
        }
        match &self.api {
            Some(api) => Shell::through_api(api, &self.name).await,
            None => Shell::through_client(&self.client.clone().args(["exec", "-i", &self.name, "sh"])),
        }
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

async fn connect(shell: Shell, first: &str, traits: &Traits, limit: Duration) -> Result<Connection> {
    let Traits { socket, store, .. } = traits;
    let line = format!("{first}{}", relay::start(socket));
    let started = patience::timeout(limit, shell.replace(&line)).await.ok();
    let started = started.with_context(|| format!("waited {} s", patience::stretch(limit).as_secs()))??;
    let stream = started.with_context(|| format!("nothing listens on {socket}"))?;
    if *store == StoreKind::Docker { engine_api::over(stream).await } else { Connection::over(stream).await }
}

/// The line that the holder of a lock has written into it.
async fn holder_of(shell: &mut Shell, file: &str) -> Result<Option<String>> {
    let record = shell.run(&format!("flock -s -n {0} true || cat {0}", quote(file)), Command::new("flock")).await?;
    Ok(Some(record.stdout.trim().to_owned()).filter(|line| !line.is_empty()))
}

/// The start of a line that ends in `exec`. That program alone then has the lock, so the kernel frees it when that ends.
fn take_lock(file: &str, holder: &str) -> String {
    format!("exec 9>>{0} && flock 9 && printf '%s\\n' {1} >{0} && ", quote(file), quote(holder))
}

#[cfg(test)]
mod tests;
