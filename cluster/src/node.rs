//! A node's container: running commands in it, with only what upstream nodes contain.

use std::{
    io::{self, Write},
    sync::Arc,
    time::Instant,
};

use anyhow::{Context, Result, bail, ensure};
use bollard::{
    Docker,
    container::LogOutput,
    exec::{CreateExecOptions, StartExecResults},
};
use futures::StreamExt;
use loadproof_model::cell::ProviderKind;

use crate::{
    api,
    command::{Command, LockingShell, Record, Sessions},
    patience,
    runtime::Runtime,
    wait,
};

/// A tmpfs on both providers' nodes, so a full disk does not stop a lock.
const LOCK_FILE: &str = "/run/loadproof.lock";

const END_OF_COMMAND: &str = "loadproof-end-of-command ";

/// A node that we can enter.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its name, both in Kubernetes and as a container.
    pub name: String,
    /// The provider that made it.
    pub provider: ProviderKind,
    /// The store that it is known to run.
    pub(crate) store: StoreKind,
    client: Command,
    api: Option<Docker>,
    sessions: Option<Arc<Sessions>>,
    own_shell: Option<LockingShell>,
}

/// The stores that a node may run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StoreKind {
    /// The providers' own nodes have this one.
    #[default]
    Containerd,
    /// CRI-O.
    Crio,
}

impl StoreKind {
    /// The file in which a node tells `crictl` where its store listens.
    pub const CLIENT_SETTINGS: &str = "/etc/crictl.yaml";

    /// The one that a `cat` of [`CLIENT_SETTINGS`](Self::CLIENT_SETTINGS) shows. A node with no such file, as k3s's, has containerd.
    pub fn shown_by(cat: Record) -> Result<Self> {
        let is_absent = cat.status == Some(1) && cat.stderr.contains("No such file");
        Ok(if is_absent { Self::Containerd } else { Self::named_in(&cat.into_stdout()?) })
    }

    fn named_in(settings: &str) -> Self {
        let is_crios = |line: &str| line.starts_with("runtime-endpoint:") && line.contains("/crio.sock");
        if settings.lines().any(is_crios) { Self::Crio } else { Self::Containerd }
    }
}

impl Node {
    /// A node that is entered through the runtime's API, if it has one.
    pub(crate) fn new(name: &str, provider: ProviderKind, runtime: &Runtime) -> Result<Self> {
        let api = (runtime.socket != std::path::Path::new("")).then(|| api::runtime(runtime)).transpose()?;
        Ok(Self { api, ..Self::through_client(name, provider, runtime.cli()) })
    }

    /// A node that is entered through the runtime's client, for a podman with no API service.
    pub fn through_client(name: &str, provider: ProviderKind, client: Command) -> Self {
        let (name, store) = (name.to_owned(), StoreKind::default());
        Self { name, provider, store, client, api: None, sessions: None, own_shell: None }
    }

    /// The same node, keeping a shell open for [`look`](Self::look).
    pub(crate) fn with_sessions(self) -> Self {
        Self { sessions: Some(Arc::new(Sessions::new(self.shell_command()))), ..self }
    }

    /// The same node, with one shell that runs all its commands in turn and can [`lock`](Self::lock) it for `holder`.
    ///
    /// `holder` is one line that no other holder has. A command whose future is dropped still ends before the next.
    pub fn with_own_shell(self, holder: &str) -> Result<Self> {
        let own_shell = Some(LockingShell::open(&self.shell_command(), LOCK_FILE, holder)?);
        Ok(Self { own_shell, sessions: None, ..self })
    }

    /// Takes the node's lock, which lasts until [`unlock`](Self::unlock) or the end of its shell, however that ends.
    ///
    /// If it is taken, `on_wait` is told the holder.
    pub async fn lock(&self, on_wait: impl FnOnce(&str)) -> Result<()> {
        let shell = self.own_shell.as_ref().context("only a node with its own shell can be locked")?;
        shell.lock(on_wait).await.with_context(|| format!("cannot lock {}", self.name))
    }

    /// Lets the next holder in.
    pub async fn unlock(&self) {
        if let Some(shell) = &self.own_shell {
            shell.unlock().await;
        }
    }

    fn shell_command(&self) -> Command {
        self.client.clone().args(["exec", "-i", &self.name, "sh"])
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
        if let Some(shell) = self.own_shell.as_ref().filter(|_| command.stdin.is_none()) {
            let record = shell.run(&command).await.with_context(|| format!("cannot run a command on {}", self.name))?;
            return Ok(Record { command: on_host, ..record });
        }
        let Some(api) = self.api.as_ref().filter(|_| command.stdin.is_none()) else {
            return Ok(on_host.run().await?);
        };
        let started = Instant::now();
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let exec = patience::timeout(command.deadline, self.exec(api, &command, &mut stdout, &mut stderr)).await;
        Ok(Record {
            status: exec.ok().transpose().with_context(|| format!("cannot run a command on {}", self.name))?,
            command: on_host,
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
            elapsed: started.elapsed(),
        })
    }

    /// As [`run`](Self::run), for a command that only reads, and so may run twice: an open shell ends with its node.
    pub(crate) async fn look(&self, command: Command) -> Result<Record> {
        if let Some(sessions) = &self.sessions
            && let Ok(record) = sessions.run(&command).await
        {
            return Ok(Record { command: self.command_on_host(&command), ..record });
        }
        self.run(command).await
    }

    /// Runs a command on the node, with what `feed` writes as its standard input.
    ///
    /// On a node with its own shell, it runs only while that holds the lock.
    pub async fn feed(
        &self,
        command: Command,
        feed: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Result<Record> {
        let on_host = |command: Command| Command { stdin: None, ..self.command_on_host(&command.stdin("-")) };
        match &self.own_shell {
            Some(shell) => {
                let record = shell.feed(on_host(shell.fenced(&command)), feed).await?;
                Ok(Record { command: on_host(command), ..record })
            }
            None => Ok(on_host(command).run_fed(feed).await?),
        }
    }

    /// Runs a command on the node and returns its standard output, or an error in its own words.
    pub async fn output(&self, command: Command) -> Result<String> {
        Ok(self.run(command).await?.into_stdout()?)
    }

    /// Runs commands one after another in a single exec, which costs more than most commands do.
    ///
    /// Each record holds the standard error of them all.
    pub async fn run_all<const N: usize>(&self, commands: [Command; N]) -> Result<[Record; N]> {
        self.records_in(&self.run(in_turn(&commands)).await?, commands)
    }

    /// As [`run_all`](Self::run_all), for commands that only read.
    pub(crate) async fn look_at_all<const N: usize>(&self, commands: [Command; N]) -> Result<[Record; N]> {
        self.records_in(&self.look(in_turn(&commands)).await?, commands)
    }

    fn records_in<const N: usize>(&self, whole: &Record, commands: [Command; N]) -> Result<[Record; N]> {
        ensure!(whole.succeeded(), "a command on {} {}: {}", self.name, whole.ending(), whole.last_words(5));
        let mut rest = whole.stdout.as_str();
        let records = commands.map(|command| {
            let (stdout, after) = rest.split_once(END_OF_COMMAND).unwrap_or_default();
            let (status, after) = after.split_once('\n').unwrap_or_default();
            rest = after;
            let command = self.command_on_host(&command);
            let (stdout, stderr) = (stdout.to_owned(), whole.stderr.clone());
            Record { command, status: status.parse().ok(), stdout, stderr, elapsed: whole.elapsed }
        });
        ensure!(records.iter().all(|record| record.status.is_some()), "the output from {} was cut off", self.name);
        Ok(records)
    }

    /// Whether the runtime says that its container has stopped or is gone. False when the runtime does not answer.
    pub async fn is_down(&self) -> bool {
        let Some(api) = &self.api else { return false };
        match api.inspect_container(&self.name, None).await {
            Ok(container) => container.state.and_then(|state| state.running) == Some(false),
            Err(error) => api::is_not_found(&error),
        }
    }

    async fn exec(&self, api: &Docker, command: &Command, stdout: &mut Vec<u8>, stderr: &mut Vec<u8>) -> Result<i32> {
        let options = CreateExecOptions {
            cmd: Some(command.words.clone()),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..CreateExecOptions::default()
        };
        let id = api.create_exec(&self.name, options).await?.id;
        let StartExecResults::Attached { mut output, .. } = api.start_exec(&id, None).await? else {
            bail!("the runtime did not attach to the command");
        };
        while let Some(chunk) = output.next().await {
            match chunk? {
                LogOutput::StdErr { message } => stderr.extend(message),
                other => stdout.extend(other.into_bytes()),
            }
        }
        // The output can end a moment before the runtime knows the status.
        wait::until("the exit status", command.deadline, || async {
            let state = match api.inspect_exec(&id).await {
                // podman forgets a command after its `exit_command_delay`, and both forget those of a stopped node.
                Err(error) if api::is_not_found(&error) => return Ok(None),
                state => state?,
            };
            let code = state.exit_code.filter(|_| state.running != Some(true)).context("still running")?;
            Ok(Some(i32::try_from(code)?))
        })
        .await?
        .context("the runtime forgot the command before it told its exit status")
    }
}

fn in_turn(commands: &[Command]) -> Command {
    let script = commands.iter().map(|command| format!("{command}; echo {END_OF_COMMAND}$?\n")).collect::<String>();
    Command::of(["sh", "-c", &script])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case("runtime-endpoint: unix:///run/crio/crio.sock\n", StoreKind::Crio)]
    #[case("timeout: 0\r\nruntime-endpoint: \"unix:///var/run/crio/crio.sock\"\r\n", StoreKind::Crio)]
    #[case(
        "# runtime-endpoint: unix:///run/crio/crio.sock\nruntime-endpoint: unix:///run/containerd/containerd.sock",
        StoreKind::Containerd
    )]
    #[case("", StoreKind::Containerd)]
    fn the_store_is_the_one_that_crictl_talks_to(#[case] settings: &str, #[case] kind: StoreKind) {
        assert_eq!(StoreKind::named_in(settings), kind);
    }
}
