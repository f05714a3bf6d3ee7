//! Shells that stay open, since entering a container costs more than most commands in it do.

use std::sync::Mutex;

use anyhow::Result;

use super::{Command, Record, shell::Shell};
use crate::unpoisoned;

/// The shells of one place. Each serves one command at a time, so there are as many as were ever needed at once.
#[derive(Debug)]
pub(crate) struct Sessions {
    shell: Command,
    idle: Mutex<Vec<Shell>>,
}

impl Sessions {
    /// `shell` starts a POSIX shell that reads its standard input.
    pub(crate) fn new(shell: Command) -> Self {
        Self { shell, idle: Mutex::default() }
    }

    /// After an error the command may or may not have run.
    pub(crate) async fn run(&self, command: &Command) -> Result<Record> {
        let idle = unpoisoned(&self.idle).pop();
        let mut shell = idle.map_or_else(|| Shell::open(&self.shell), Ok)?;
        let record = shell.run(&Command::of(&command.words).to_string(), command).await?;
        unpoisoned(&self.idle).extend(record.status.map(|_| shell));
        Ok(record)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn script(text: &str) -> Command {
        Command::of(["sh", "-c", text])
    }

    #[tokio::test]
    async fn one_shell_gives_each_command_what_it_would_give_alone() {
        let sessions = Sessions::new(Command::new("sh"));
        let parent = sessions.run(&script("echo $PPID")).await.unwrap().stdout;
        for text in ["printf \"it's\"; echo oh >&2; exit 107", "cat", "seq 200000; seq 200000 >&2", "echo; echo"] {
            let (within, alone) = (sessions.run(&script(text)).await.unwrap(), script(text).run().await.unwrap());
            assert!(
                (within.status, within.stdout, within.stderr) == (alone.status, alone.stdout, alone.stderr),
                "{text}"
            );
        }
        assert_eq!(sessions.run(&script("echo $PPID")).await.unwrap().stdout, parent);
    }

    #[tokio::test]
    async fn a_late_answer_never_reaches_the_next_command() {
        let sessions = Sessions::new(Command::new("sh"));
        let late = script("sleep 1; echo late").deadline(Duration::from_millis(10));
        assert_eq!(sessions.run(&late).await.unwrap().status, None);
        assert_eq!(sessions.run(&script("echo next")).await.unwrap().stdout, "next\n");
    }

    #[tokio::test]
    async fn a_shell_that_ends_is_an_error_and_is_replaced() {
        let sessions = Sessions::new(Command::new("sh"));
        assert!(sessions.run(&script("echo half; kill -9 $PPID")).await.is_err());
        assert_eq!(sessions.run(&script("echo next")).await.unwrap().stdout, "next\n");
    }
}
