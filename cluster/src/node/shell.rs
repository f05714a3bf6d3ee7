//! A shell that stays open on a node, since entering a container costs more than most commands in it do.

use std::{io, os::unix::process::CommandExt, pin::Pin, process::Stdio, time::Instant};

use anyhow::{Context, Result, bail};
use bollard::{
    Docker,
    container::LogOutput,
    exec::{CreateExecOptions, StartExecResults},
};
use futures::{StreamExt, TryStreamExt, future::ready, stream::BoxStream};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::io::{ReaderStream, StreamReader};

use crate::{
    command::{Command, Record, quote},
    patience,
};

/// No line of text or of JSON begins with this control character.
const END: &str = "\n\u{1e}loadproof-end ";

/// When this is dropped, or we are killed, the shell sees the end of its input and exits.
pub(super) struct Shell {
    input: Pin<Box<dyn AsyncWrite + Send>>,
    output: BoxStream<'static, io::Result<LogOutput>>,
}

impl Shell {
    pub(super) async fn through_api(api: &Docker, container: &str) -> Result<Self> {
        let options = CreateExecOptions {
            cmd: Some(vec!["sh"]),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..CreateExecOptions::default()
        };
        match api.start_exec(&api.create_exec(container, options).await?.id, None).await? {
            StartExecResults::Attached { input, output } => {
                Ok(Self { input, output: output.map_err(io::Error::other).boxed() })
            }
            StartExecResults::Detached => bail!("the runtime did not attach to the shell"),
        }
    }

    /// `shell` starts a POSIX shell that reads its standard input.
    pub(super) fn through_client(shell: &Command) -> Result<Self> {
        let mut process = shell.to_process();
        process.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = tokio::process::Command::from(process).spawn();
        let tokio::process::Child { stdin: Some(input), stdout: Some(output), stderr: Some(errors), .. } =
            child.with_context(|| format!("cannot start `{shell}`"))?
        else {
            bail!("the shell has no pipe");
        };
        let output = ReaderStream::new(output).map_ok(|message| LogOutput::StdOut { message });
        let errors = ReaderStream::new(errors).map_ok(|message| LogOutput::StdErr { message });
        Ok(Self { input: Box::pin(input), output: futures::stream::select(output, errors).boxed() })
    }

    /// Runs `line`, and records it as `command`. After an error or a record with no status, drop the shell.
    pub(super) async fn run(&mut self, line: &str, command: Command) -> Result<Record> {
        let (started, mut printed) = (Instant::now(), [Vec::new(), Vec::new()]);
        let status = patience::timeout(command.deadline, self.ask(line, &mut printed)).await.ok().transpose()?;
        let [stdout, stderr] = printed.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(Record { command, status, stdout, stderr, elapsed: started.elapsed() })
    }

    /// Hands its input and output to the program that `line` replaces it with, once that has written one byte.
    ///
    /// If it ends first, the error is what it printed, and there is `None` if it printed nothing.
    pub(super) async fn replace(mut self, line: &str) -> Result<Option<impl AsyncRead + AsyncWrite + Unpin + use<>>> {
        // A shell that does not take the line says why itself.
        let (_, mut said) = (self.input.write_all(format!("{line}; exit\n").as_bytes()).await, Vec::new());
        let rest = loop {
            match self.output.try_next().await? {
                Some(LogOutput::StdOut { message }) if !message.is_empty() => break message.slice(1..),
                Some(other) => said.extend(other.into_bytes()),
                None if said.is_empty() => return Ok(None),
                None => bail!("{}", String::from_utf8_lossy(&said).trim()),
            }
        };
        let output = futures::stream::once(ready(Ok(rest))).chain(self.output.map_ok(LogOutput::into_bytes));
        Ok(Some(tokio::io::join(StreamReader::new(output), self.input)))
    }

    async fn ask(&mut self, line: &str, printed: &mut [Vec<u8>; 2]) -> Result<i32> {
        let end = format!("printf '%s%s\\n' {}", quote(END));
        let line = format!("{{ {line}; }} </dev/null; {end} $?; {end} 0 >&2\n");
        let (_, mut statuses) = (self.input.write_all(line.as_bytes()).await, [None; 2]);
        while let Some(chunk) = self.output.try_next().await? {
            let pipe = usize::from(matches!(chunk, LogOutput::StdErr { .. }));
            printed[pipe].extend(chunk.into_bytes());
            statuses[pipe] = statuses[pipe].or_else(|| take_status(&mut printed[pipe]));
            if let [Some(status), Some(_)] = statuses {
                return Ok(status);
            }
        }
        // An engine that cannot start the shell says so on either.
        bail!("{}", format!("the shell has ended: {}", last_line(&printed.concat())).trim_end_matches(": "))
    }
}

fn last_line(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim().lines().last().unwrap_or_default().to_owned()
}

fn take_status(printed: &mut Vec<u8>) -> Option<i32> {
    let tail = String::from_utf8_lossy(&printed[printed.len().saturating_sub(END.len() + 4)..]).into_owned();
    let (_, status) = tail.strip_suffix('\n')?.rsplit_once(END)?;
    printed.truncate(printed.len() - END.len() - status.len() - 1);
    status.parse().ok()
}
