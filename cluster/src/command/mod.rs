//! The one way to run a command: with a deadline, captured output, and a record that can be pasted into a shell.

mod streams;

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fmt,
    fs::File,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::PathBuf,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use loadproof_model::text;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::patience;

const DEFAULT_DEADLINE: Duration = Duration::from_secs(120);
const STRAGGLER_LIMIT: Duration = Duration::from_secs(5);

/// Changes to the environment that a command inherits. `None` removes a variable.
pub type Environment = BTreeMap<String, Option<String>>;

/// A program and its arguments. No shell ever reads them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[must_use]
pub struct Command {
    /// The program, then its arguments.
    pub words: Vec<String>,
    /// Changes to the inherited environment.
    pub env: Environment,
    /// The working folder.
    pub dir: Option<PathBuf>,
    /// A file to read as standard input.
    pub stdin: Option<PathBuf>,
    /// How long it may run before it is killed, times the [`patience`].
    pub deadline: Duration,
}

/// A command that was run, and how it ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// What was run.
    pub command: Command,
    /// The exit status (128 + n after signal n), or `None` if the deadline passed.
    pub status: Option<i32>,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
    /// How long it ran.
    pub elapsed: Duration,
}

impl Command {
    /// A program with no arguments yet.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self::of([program])
    }

    /// A program followed by its arguments.
    pub fn of(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        Self { words: Vec::new(), env: Environment::new(), dir: None, stdin: None, deadline: DEFAULT_DEADLINE }
            .args(words)
    }

    /// Adds an argument.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words.extend(arguments.into_iter().map(|word| word.as_ref().to_string_lossy().into_owned()));
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.to_owned(), Some(value.as_ref().to_string_lossy().into_owned()));
        self
    }

    /// Removes an inherited variable.
    pub fn without_env(mut self, name: &str) -> Self {
        self.env.insert(name.to_owned(), None);
        self
    }

    /// Applies several changes to the environment.
    pub fn envs(mut self, changes: &Environment) -> Self {
        self.env.extend(changes.clone());
        self
    }

    /// Sets the working folder.
    pub fn dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.dir = Some(dir.into());
        self
    }

    /// Reads standard input from a file.
    pub fn stdin(mut self, file: impl Into<PathBuf>) -> Self {
        self.stdin = Some(file.into());
        self
    }

    /// Replaces the default deadline of two minutes.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// Runs it on the host. Only a failure to start is an error: the record tells how it ended.
    ///
    /// At the deadline, or when the future is dropped, the command is killed with all that it started.
    pub async fn run(self) -> loadproof_model::Result<Record> {
        self.run_holding((), &[]).await
    }

    /// As [`run`](Self::run). Drops `held` as soon as standard output has any of these words, or else at the end.
    pub async fn run_holding(self, held: impl Sized, until: &[&str]) -> loadproof_model::Result<Record> {
        let mut held = Some(held);
        let watch = |stdout: &[u8]| {
            drop(held.take_if(|_| until.iter().any(|words| String::from_utf8_lossy(stdout).contains(words))));
        };
        let stdin = match &self.stdin {
            Some(path) => File::open(path).with_context(|| format!("cannot read {}", path.display()))?.into(),
            None => Stdio::null(),
        };
        Ok(self.run_reading(stdin, watch).await?)
    }

    async fn run_reading(self, stdin: Stdio, watch: impl FnMut(&[u8])) -> Result<Record> {
        let started = Instant::now();
        let mut process = self.to_process();
        process.process_group(0).stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child =
            tokio::process::Command::from(process).spawn().with_context(|| format!("cannot start `{self}`"))?;
        let mut group = ProcessGroup(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));

        let (out_pipe, err_pipe) = (child.stdout.take(), child.stderr.take());
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let status = {
            let mut reading = std::pin::pin!(async {
                tokio::join!(drain(out_pipe, &mut stdout, watch), drain(err_pipe, &mut stderr, |_| ()))
            });
            let finishing = async {
                tokio::select! {
                    _ = &mut reading => child.wait().await,
                    status = child.wait() => {
                        // A daemon that it started may keep the pipes open for ever.
                        let _ = tokio::time::timeout(Duration::from_secs(2), reading).await;
                        status
                    }
                }
            };
            patience::timeout(self.deadline, finishing).await.ok().transpose()?
        };
        if status.is_some_and(|status| !status.success()) {
            group.await_stragglers().await;
        }
        if status.is_some() {
            group.0 = None;
        }
        Ok(Record {
            command: self,
            status: status.map(|status| status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))),
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
            elapsed: started.elapsed(),
        })
    }

    /// Runs it on the host and returns its standard output, or an error in its own words.
    pub async fn output(self) -> loadproof_model::Result<String> {
        self.run().await?.into_stdout()
    }

    /// The bare process, for a daemon or a command that talks to the user, which has no deadline or record.
    pub fn to_process(&self) -> std::process::Command {
        let mut process = std::process::Command::new(self.words.first().map_or("", String::as_str));
        process.args(self.words.iter().skip(1));
        for (name, value) in &self.env {
            match value {
                Some(value) => process.env(name, value),
                None => process.env_remove(name),
            };
        }
        if let Some(dir) = &self.dir {
            process.current_dir(dir);
        }
        process
    }
}

impl fmt::Display for Command {
    /// The line to paste into a shell, without the environment, which may hold secrets.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<String> = self.words.iter().map(|word| quote(word)).collect();
        formatter.write_str(&words.join(" "))?;
        match &self.stdin {
            Some(path) => write!(formatter, " <{}", quote(&path.to_string_lossy())),
            None => Ok(()),
        }
    }
}

impl Record {
    /// Whether it exited 0.
    pub fn succeeded(&self) -> bool {
        self.status == Some(0)
    }

    /// Standard output if it exited 0, else an error in its own words.
    pub fn into_stdout(self) -> loadproof_model::Result<String> {
        if !self.succeeded() {
            return Err(anyhow!("`{}` {}\n{}", self.command, self.ending(), self.last_words(30)).into());
        }
        Ok(self.stdout)
    }

    /// How it ended, as in "exited 1".
    pub fn ending(&self) -> String {
        match self.status {
            Some(status) => format!("exited {status}"),
            None => format!("did not end within {} s", patience::stretch(self.command.deadline).as_secs()),
        }
    }

    /// The last lines of each output. Go's stack frames do not count, as kubeadm buries its cause under dozens.
    pub fn last_words(&self, lines: usize) -> String {
        let end = |output: &str| text::tail(&without_stack_frames(output), lines);
        format!("{}\n{}", end(&self.stdout), end(&self.stderr)).trim().to_owned()
    }
}

/// A frame is a function's name, and under it a tab with `file.go:line`.
fn without_stack_frames(output: &str) -> String {
    let mut kept = Vec::new();
    for line in output.lines() {
        match line.starts_with('\t') && [".go:", ".s:"].iter().any(|ending| line.contains(ending)) {
            true => drop(kept.pop()),
            false => kept.push(line),
        }
    }
    kept.join("\n")
}

/// One word as a POSIX shell must be given it. shlex alone would also quote `--x=y` and `a,b`.
pub fn quote(word: &str) -> String {
    let quoted =
        |text: &str| shlex::Quoter::new().allow_nul(true).quote(text).expect("only a nul is refused").into_owned();
    let probe = word.replace(['%', '=', ','], "_");
    if quoted(&probe) == probe { word.to_owned() } else { quoted(word) }
}

struct ProcessGroup(Option<Pid>);

impl ProcessGroup {
    /// A program that fails may not wait for what it has started, as kind does not for its imports on other nodes.
    async fn await_stragglers(&self) {
        let started = Instant::now();
        while self.0.is_some_and(|leader| test_kill_process_group(leader).is_ok())
            && started.elapsed() < STRAGGLER_LIMIT
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>, into: &mut Vec<u8>, mut watch: impl FnMut(&[u8])) {
    let Some(mut pipe) = pipe else { return };
    while pipe.read_buf(into).await.is_ok_and(|count| count > 0) {
        watch(into);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_failure_carries_the_command_and_its_words() {
        let error = Command::of(["sh", "-c", "echo oh >&2; exit 7"]).output().await.unwrap_err();
        assert_eq!(error.to_string(), "`sh -c 'echo oh >&2; exit 7'` exited 7\noh");
    }

    #[rstest::rstest]
    #[case::said("listed", Some(0))]
    #[case::never_said("other words", None)]
    #[tokio::test]
    async fn what_is_held_goes_once_the_words_are_said(#[case] until: &str, #[case] status: Option<i32>) {
        let held = tempfile::NamedTempFile::new().unwrap();
        let script =
            Command::of(["sh", "-c", r#"echo listed; while [ -e "$0" ]; do sleep 0.01; done"#]).arg(held.path());
        assert_eq!(script.deadline(Duration::from_secs(3)).run_holding(held, &[until]).await.unwrap().status, status);
    }

    #[tokio::test]
    async fn a_failure_is_over_only_when_its_children_are() {
        let folder = tempfile::tempdir().unwrap();
        let script = Command::of(["sh", "-c", "(sleep 0.3; touch late) >/dev/null 2>&1 & exit 1"]);
        assert!(!script.dir(folder.path()).run().await.unwrap().succeeded() && folder.path().join("late").exists());
    }

    #[tokio::test]
    async fn a_go_programs_cause_is_not_lost_under_its_stack() {
        let frames = "main.main\n\tkubeadm.go:25\nruntime.goexit\n\truntime/asm_amd64.s:1700\n".repeat(20);
        let said = format!("timed out\n{frames}error execution phase\n\t- a hint\n{frames}");
        let record = Command::of(["printf", "%s", &said]).run().await.unwrap();
        assert_eq!(record.last_words(3), "timed out\nerror execution phase\n\t- a hint");
    }

    #[tokio::test]
    async fn the_deadline_keeps_the_output_so_far() {
        let command = Command::of(["sh", "-c", "echo so far; sleep 60"]).deadline(Duration::from_secs(2));
        let record = command.run().await.unwrap();
        assert_eq!((record.status, record.stdout.as_str()), (None, "so far\n"));
    }

    #[tokio::test]
    async fn the_pasted_line_gives_the_same_arguments() {
        let command = Command::of(["printf", "%s|", "a b", "it's", "$HOME", "", "*", "x\ny"]);
        let pasted = Command::of(["sh", "-c", &command.to_string()]).output().await.unwrap();
        assert_eq!(pasted, "a b|it's|$HOME||*|x\ny|");
    }
}
