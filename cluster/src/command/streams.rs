//! Commands whose input or output is too large to hold.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::process::ExitStatusExt,
    process::{Output, Stdio},
};

use anyhow::{Context, anyhow};
use rustix::process::Signal;
use tokio::task::spawn_blocking;

use super::{Command, Record};
use crate::patience;

impl Command {
    /// As [`run`](Self::run), with what `feed` writes as standard input.
    pub async fn run_fed(
        self,
        feed: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> loadproof_model::Result<Record> {
        let (reader, mut writer) = io::pipe()?;
        let (record, fed) =
            tokio::join!(self.run_reading(reader.into(), |_| ()), spawn_blocking(move || feed(&mut writer)));
        match fed.map_err(anyhow::Error::from)? {
            // A command that stops reading says why itself.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(record?),
        }
    }

    /// Hands standard output to `read` as it comes, for more than fits in memory. A failure is an error in its own words.
    pub async fn stream<T: Send + 'static>(
        self,
        read: impl FnOnce(File) -> T + Send + 'static,
    ) -> loadproof_model::Result<T> {
        let mut process = tokio::process::Command::from(self.to_process());
        process.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = process.spawn().with_context(|| format!("cannot start `{self}`"))?;
        let pipe = File::from(child.stdout.take().context("no pipe")?.into_owned_fd()?);
        let both = async { tokio::join!(spawn_blocking(|| read(pipe)), child.wait_with_output()) };
        let (value, ended) = patience::timeout(self.deadline, both).await.with_context(|| format!("`{self}` hangs"))?;
        let Output { status, stderr, .. } = ended?;
        let complaint = String::from_utf8_lossy(&stderr);
        // If `read` gave up first, its reason is the one that counts.
        let was_hung_up_on = status.signal() == Some(Signal::PIPE.as_raw()) || complaint.contains("broken pipe");
        if !status.success() && !was_hung_up_on {
            return Err(anyhow!("`{self}` failed: {}", complaint.trim()).into());
        }
        Ok(value.map_err(anyhow::Error::from)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_command_that_stops_reading_its_feed_tells_its_own_status() {
        let endless = |out: &mut dyn Write| io::copy(&mut io::repeat(b'x'), out).map(drop);
        let record = Command::of(["sh", "-c", "head -c 3; exit 7"]).run_fed(endless).await.unwrap();
        assert_eq!((record.status, record.stdout.as_str()), (Some(7), "xxx"));
    }

    #[tokio::test]
    async fn a_stream_from_a_command_that_fails_is_not_taken() {
        let read = |script| Command::of(["sh", "-c", script]).stream(|pipe| io::read_to_string(pipe).unwrap());
        assert_eq!(read("echo whole").await.unwrap(), "whole\n");
        assert!(read("echo half; echo no space >&2; exit 1").await.unwrap_err().to_string().ends_with("no space"));
    }
}
