//! A node's container: running commands in it and reading its logs, with only what upstream nodes contain.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use bollard::{
    Docker,
    container::LogOutput,
    errors::Error as ApiError,
    exec::{CreateExecOptions, StartExecResults},
};
use futures::StreamExt;

use crate::{
    api,
    command::{Command, Record},
    plan::{ProviderKind, Runtime},
    wait,
};

const END_OF_COMMAND: &str = "loadproof-end-of-command ";

/// A node that we can enter.
#[derive(Clone, Debug)]
pub struct Node {
    /// Its name, both in Kubernetes and as a container.
    pub name: String,
    /// The provider that made it.
    pub provider: ProviderKind,
    client: Command,
    api: Option<Docker>,
}

impl Node {
    /// A node that is entered through the runtime's API.
    pub fn new(name: &str, provider: ProviderKind, runtime: &Runtime) -> Result<Self> {
        Ok(Self { api: Some(api::runtime(runtime)?), ..Self::through_client(name, provider, runtime.cli()) })
    }

    /// A node that is entered through the runtime's client, for a podman with no API service.
    pub fn through_client(name: &str, provider: ProviderKind, client: Command) -> Self {
        Self { name: name.to_owned(), provider, client, api: None }
    }

    /// `ctr` in the namespace of the kubelet's images.
    pub fn ctr() -> Command {
        Command::of(["ctr", "-n", "k8s.io"])
    }

    /// `crictl` with time for a busy node. By default it gives up after 2 s, which a removal can take.
    pub fn crictl() -> Command {
        Command::of(["crictl", "--timeout", "60s"])
    }

    /// `ctr images import` with a host's file as standard input. Add any flags, then `-`.
    pub fn import(archive: &std::path::Path) -> Command {
        Self::ctr().args(["images", "import", "--all-platforms"]).stdin(archive)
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
        let Some(api) = self.api.as_ref().filter(|_| command.stdin.is_none()) else {
            return on_host.run().await;
        };
        let started = Instant::now();
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let exec = tokio::time::timeout(command.deadline, self.exec(api, &command, &mut stdout, &mut stderr)).await;
        Ok(Record {
            status: exec.ok().transpose().with_context(|| format!("cannot run a command on {}", self.name))?,
            command: on_host,
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
            elapsed: started.elapsed(),
        })
    }

    /// Runs a command on the node and returns its standard output, or an error in its own words.
    pub async fn output(&self, command: Command) -> Result<String> {
        self.run(command).await?.into_stdout()
    }

    /// Runs commands one after another in a single exec, which costs more than most commands do.
    ///
    /// Each record holds the standard error of them all.
    pub async fn run_all<const N: usize>(&self, commands: [Command; N]) -> Result<[Record; N]> {
        let script = commands.iter().map(|command| format!("{command}; echo {END_OF_COMMAND}$?\n")).collect::<String>();
        let whole = self.run(Command::of(["sh", "-c", &script])).await?;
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
    pub(crate) async fn is_down(&self) -> bool {
        let Some(api) = &self.api else { return false };
        match api.inspect_container(&self.name, None).await {
            Ok(container) => container.state.and_then(|state| state.running) == Some(false),
            Err(error) => matches!(error, ApiError::DockerResponseServerError { status_code: 404, .. }),
        }
    }

    /// The kubelet's log. On k3d it is mixed with the rest of k3s's.
    pub async fn kubelet_log(&self) -> Result<String> {
        match self.provider {
            ProviderKind::Kind => self.journal("kubelet").await,
            ProviderKind::K3d => {
                let record = self.client.clone().args(["logs", &self.name]).run().await?;
                let stderr = record.stderr.clone();
                Ok(record.into_stdout()? + &stderr)
            }
        }
    }

    /// containerd's log.
    pub async fn containerd_log(&self) -> Result<String> {
        match self.provider {
            ProviderKind::Kind => self.journal("containerd").await,
            ProviderKind::K3d => {
                self.output(Command::of(["cat", "/var/lib/rancher/k3s/agent/containerd/containerd.log"])).await
            }
        }
    }

    async fn journal(&self, unit: &str) -> Result<String> {
        self.output(Command::of(["journalctl", "--no-pager", "--output", "cat", "--unit", unit])).await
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
