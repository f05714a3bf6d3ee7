//! A lock that an open shell holds with `flock`, so that the kernel frees it however its holder ends.
//!
//! The shell's commands inherit it, and keep it if they outlive the shell. A command with an input needs a process of
//! its own. That takes a second lock, for which the next holder waits, and refuses to start once there is a next holder.

use std::{
    io::{self, Write},
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::Mutex;

use super::{Command, Record, quote, shell::Shell};

/// The holder may be loading a large image onto a slow disk.
const WAIT_LIMIT: Duration = Duration::from_secs(3600);

const AS_HOLDER: &str = r#"grep -qxF -e "$1" "$2" || { echo "the lock $2 was lost" >&2; exit 1; }; shift 2; exec "$@""#;

const GONE: &str = "its shell has ended, and with it any lock";

/// Never opens a second shell, so a command that succeeds shows that the lock is still held.
#[derive(Clone, Debug)]
pub(crate) struct LockingShell {
    shell: Arc<Mutex<Option<Shell>>>,
    file: String,
    holder: String,
}

impl LockingShell {
    /// `shell` starts a POSIX shell that reads its standard input. Nothing is locked yet.
    pub(crate) fn open(shell: &Command, file: &str, holder: &str) -> Result<Self> {
        let shell = Arc::new(Mutex::new(Some(Shell::open(shell)?)));
        Ok(Self { shell, file: file.to_owned(), holder: holder.to_owned() })
    }

    pub(crate) async fn lock(&self, on_wait: impl FnOnce(&str)) -> Result<()> {
        let (file, holder) = (quote(&self.file), quote(&self.holder));
        let claim = format!("printf '%s\\n' {holder} >{file} && flock {file}.input true");
        // busybox's flock has no option for a time limit, nor for another status when the lock is taken.
        let mut record = self.step(format!("exec 9>>{file}; flock -n 9 && {claim}")).await?;
        if record.status == Some(1) && record.stderr.is_empty() {
            on_wait(self.run(&Command::of(["cat", &self.file])).await?.stdout.trim());
            record = self.step(format!("flock 9 && {claim}")).await?;
        }
        if !record.succeeded() {
            bail!("{}", format!("flock {}: {}", record.ending(), record.stderr.trim()).trim_end_matches(": "));
        }
        Ok(())
    }

    pub(crate) async fn unlock(&self) {
        // A shell that does not answer is dropped, which unlocks too.
        let line = format!(": >{}; exec 9>&-", quote(&self.file));
        let _ = self.run_line(line.clone(), Command::of(["sh", "-c", &line])).await;
    }

    pub(crate) async fn run(&self, command: &Command) -> Result<Record> {
        self.run_line(Command::of(&command.words).to_string(), command.clone()).await
    }

    /// `command`, for a process beside the shell.
    pub(crate) fn fenced(&self, command: &Command) -> Command {
        let fence = ["flock", &format!("{}.input", self.file), "sh", "-c", AS_HOLDER, "-", &self.holder, &self.file];
        Command::of(fence).args(&command.words).deadline(command.deadline)
    }

    /// Runs what starts a [`fenced`](Self::fenced) command. If the future is dropped, its input is cut short.
    pub(crate) async fn feed(
        &self,
        starter: Command,
        feed: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Result<Record> {
        let (turn, caller) = (self.shell.clone().lock_owned().await, Arc::new(()));
        ensure!(turn.is_some(), GONE);
        let wanted = Arc::downgrade(&caller);
        let feeding = tokio::spawn(async move {
            let _turn = turn;
            starter.run_fed(move |out| feed(&mut WhileWanted { out, wanted })).await
        });
        Ok(feeding.await??)
    }

    async fn step(&self, line: String) -> Result<Record> {
        self.run_line(line.clone(), Command::of(["sh", "-c", &line]).deadline(WAIT_LIMIT)).await
    }

    /// In a task of its own, so that a caller who gives up does not cost the lock.
    async fn run_line(&self, line: String, command: Command) -> Result<Record> {
        let mut turn = self.shell.clone().lock_owned().await;
        let running = tokio::spawn(async move {
            let mut shell = turn.take().context(GONE)?;
            let record = shell.run(&line, &command).await?;
            *turn = record.status.map(|_| shell);
            Ok(record)
        });
        running.await?
    }
}

struct WhileWanted<'a> {
    out: &'a mut dyn Write,
    wanted: Weak<()>,
}

impl Write for WhileWanted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.wanted.upgrade().ok_or_else(|| io::Error::other("stopped"))?;
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use tempfile::{TempDir, tempdir};
    use tokio::sync::oneshot;

    use super::*;

    fn shell(folder: &TempDir, holder: &str) -> LockingShell {
        LockingShell::open(&Command::new("sh"), &folder.path().join("lock").to_string_lossy(), holder).unwrap()
    }

    async fn locked(folder: &TempDir, holder: &str) -> LockingShell {
        let shell = shell(folder, holder);
        shell.lock(|_| ()).await.unwrap();
        shell
    }

    fn script(folder: &TempDir, text: &str) -> Command {
        Command::of(["sh", "-c", &format!("cd \"$0\"; {text}")]).arg(folder.path())
    }

    async fn kill(shell: &LockingShell) {
        assert!(shell.run(&Command::of(["sh", "-c", "kill -9 $PPID"])).await.is_err());
    }

    #[rstest::rstest]
    #[tokio::test]
    async fn the_next_holder_waits_until_the_first_has_gone(#[values("unlock", "drop", "kill")] ending: &str) {
        let folder = tempdir().unwrap();
        let (first, second) = (locked(&folder, "it's the first").await, shell(&folder, "second"));
        let (tell, told) = oneshot::channel();
        let waiting = async {
            second.lock(|holder| tell.send(holder.to_owned()).unwrap()).await.unwrap();
            folder.path().join("done").exists()
        };
        let holding = async {
            assert_eq!(told.await.unwrap(), "it's the first");
            first.run(&script(&folder, "sleep 0.2; touch done")).await.unwrap();
            match ending {
                "unlock" => first.unlock().await,
                "kill" => kill(&first).await,
                _ => return None,
            }
            Some(first)
        };
        assert!(tokio::join!(waiting, holding).0);
    }

    #[tokio::test]
    async fn a_holder_that_has_lost_the_lock_can_start_nothing() {
        let folder = tempdir().unwrap();
        let first = locked(&folder, "first").await;
        let late = first.fenced(&script(&folder, "touch late"));
        kill(&first).await;
        assert!(first.run(&Command::new("true")).await.is_err());
        let _second = locked(&folder, "second").await;
        assert!(late.run().await.unwrap().stderr.contains("was lost") && !folder.path().join("late").exists());
    }

    #[tokio::test]
    async fn the_next_holder_waits_for_what_a_dead_one_has_started() {
        let folder = tempdir().unwrap();
        let first = locked(&folder, "first").await;
        let orphan = first.fenced(&script(&folder, "touch begun; sleep 0.5; touch ended")).run();
        let taking_over = async {
            first.run(&script(&folder, "until [ -e begun ]; do sleep 0.01; done")).await.unwrap();
            kill(&first).await;
            locked(&folder, "second").await;
            folder.path().join("ended").exists()
        };
        assert!(tokio::join!(orphan, taking_over).1);
    }

    #[tokio::test]
    async fn a_feed_that_is_given_up_ends_before_the_next_command() {
        let folder = tempdir().unwrap();
        let (shell, (tell, told)) = (locked(&folder, "first").await, oneshot::channel());
        let endless = |out: &mut dyn Write| {
            tell.send(()).unwrap();
            io::copy(&mut io::repeat(b'x'), out).map(drop)
        };
        tokio::select! {
            _ = shell.feed(shell.fenced(&script(&folder, "cat >/dev/null; sleep 0.2; touch ended")), endless) => panic!(),
            _ = told => {}
        }
        assert!(shell.run(&script(&folder, "test -e ended")).await.unwrap().succeeded());
    }

    #[rstest::rstest]
    #[case::no_flock("lock", "/nowhere", "flock")]
    #[case::no_folder("absent/lock", "/usr/bin:/bin", "absent/lock")]
    #[tokio::test]
    async fn a_lock_that_cannot_be_taken_is_an_error(#[case] file: &str, #[case] path: &str, #[case] words: &str) {
        let folder = tempdir().unwrap();
        let file = folder.path().join(file);
        let shell =
            LockingShell::open(&Command::new("/bin/sh").env("PATH", path), &file.to_string_lossy(), "a").unwrap();
        let error = shell.lock(|_| panic!("nobody holds it")).await.unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
