//! Runs a test program, and keeps what its failed tests said, as CI services show only the end of a long log.

use anyhow::{Context, Result};
use loadproof_cluster::{command::Command, progress};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::unix::pipe::pipe,
};

const MOST_LINES_OF_A_PANIC: usize = 15;

#[derive(Default)]
pub(super) struct Outcome {
    pub passed: bool,
    /// The checks that were skipped, each with its reason.
    pub skipped: Vec<String>,
    /// The start of each panic's message, if it failed.
    pub panics: Vec<String>,
}

impl From<bool> for Outcome {
    fn from(passed: bool) -> Self {
        Self { passed, ..Self::default() }
    }
}

impl Outcome {
    /// Its output is printed as it comes.
    pub(super) async fn of(command: &Command) -> Result<Self> {
        progress::note(&format!("$ {command}"));
        let (writer, reader) = pipe()?;
        let (writer, mut process) = (writer.into_blocking_fd()?, tokio::process::Command::from(command.to_process()));
        let child = process.stdout(writer.try_clone()?).stderr(writer).spawn();
        let mut child = child.with_context(|| format!("cannot run {}", command.words[0]))?;
        let (mut output, mut lines) = (BufReader::new(reader).split(b'\n'), Vec::new());
        // The pipe's end is no sign, as a process that the test left behind may hold it open.
        let passed = loop {
            tokio::select! {
                biased;
                Ok(Some(line)) = output.next_segment() => {
                    let line = String::from_utf8_lossy(&line).into_owned();
                    progress::say(&line);
                    lines.push(line);
                }
                status = child.wait() => break status?.success(),
            }
        };
        Ok(Self { panics: if passed { Vec::new() } else { panics(&lines) }, ..passed.into() })
    }
}

fn panics(lines: &[String]) -> Vec<String> {
    let is_told = |line: &&String| !line.to_lowercase().contains("backtrace");
    let parts = lines.chunk_by(|_, next| !next.contains(" panicked at "));
    let panics = parts.filter(|part| part[0].contains(" panicked at "));
    panics.flat_map(|panic| panic.iter().take_while(is_told).take(MOST_LINES_OF_A_PANIC)).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case(1, &["thread 'a' panicked at a.rs:1:1:", "waited 180 s"])]
    #[case(0, &[])]
    #[tokio::test]
    async fn only_a_failed_programs_panics_are_kept(#[case] exit: u8, #[case] kept: &[&str]) {
        let printed = "running 1 test\nthread 'a' panicked at a.rs:1:1:\nwaited 180 s\nstack backtrace:\n 0: main";
        let stand_in = Command::of(["sh", "-c", r#"echo "$0" >&2; exit "$1""#, printed, &exit.to_string()]);
        assert_eq!(Outcome::of(&stand_in).await.unwrap().panics, kept);
    }
}
