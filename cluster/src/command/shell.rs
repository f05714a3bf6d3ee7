//! One open shell, which is given a line at a time.

use std::{os::unix::process::CommandExt, process::Stdio, time::Instant};

use anyhow::{Context, Result, bail};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Child,
};

use super::{Command, Record};
use crate::patience;

/// No line of a table or of JSON begins with this control character.
const END: &str = "\n\u{1e}loadproof-end ";

/// When this is dropped, or we are killed, the shell sees the end of its input and exits.
#[derive(Debug)]
pub(super) struct Shell(Child);

impl Shell {
    /// `shell` starts a POSIX shell that reads its standard input.
    pub(super) fn open(shell: &Command) -> Result<Self> {
        let mut process = shell.to_process();
        process.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(Self(tokio::process::Command::from(process).spawn().with_context(|| format!("cannot start `{shell}`"))?))
    }

    /// Runs `line`, and records it as `command`. After an error or a record with no status, drop the shell.
    pub(super) async fn run(&mut self, line: &str, command: &Command) -> Result<Record> {
        let started = Instant::now();
        let answer = patience::timeout(command.deadline, self.ask(line)).await.ok().transpose()?;
        if answer.is_none() {
            let _ = self.0.start_kill();
        }
        let (status, stdout, stderr) = answer.unwrap_or_default();
        Ok(Record { command: command.clone(), status, stdout, stderr, elapsed: started.elapsed() })
    }

    async fn ask(&mut self, line: &str) -> Result<(Option<i32>, String, String)> {
        let Child { stdin: Some(input), stdout: Some(output), stderr: Some(errors), .. } = &mut self.0 else {
            bail!("the shell has no pipe");
        };
        let end = Command::of(["printf", "%s%s\\n", END]);
        let line = format!("{{ {line}; }} </dev/null; {end} $?; {end} 0 >&2\n");
        // A shell that does not take the line says why on its standard error.
        let (_, output, errors) =
            tokio::join!(input.write_all(line.as_bytes()), until_the_end(output), until_the_end(errors));
        match (output?, errors?) {
            ((stdout, status @ Some(_)), (stderr, _)) => Ok((status, stdout, stderr)),
            (_, (stderr, _)) => bail!("{}", format!("the shell has ended: {}", stderr.trim()).trim_end_matches(": ")),
        }
    }
}

/// There is no status if the pipe closes first.
async fn until_the_end(pipe: &mut (impl AsyncRead + Unpin)) -> Result<(String, Option<i32>)> {
    let mut bytes = Vec::new();
    loop {
        bytes.reserve(1 << 16);
        if pipe.read_buf(&mut bytes).await? == 0 {
            return Ok((String::from_utf8_lossy(&bytes).into_owned(), None));
        }
        let tail = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(END.len() + 4)..]).into_owned();
        if let Some((_, status)) = tail.strip_suffix('\n').and_then(|tail| tail.rsplit_once(END)) {
            bytes.truncate(bytes.len() - END.len() - status.len() - 1);
            return Ok((String::from_utf8_lossy(&bytes).into_owned(), Some(status.parse()?)));
        }
    }
}
