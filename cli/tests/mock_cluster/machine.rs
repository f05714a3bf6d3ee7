//! A user's machine that has nothing but what a test puts on it, and what loadproof answers there.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf, process::Command};

use tempfile::TempDir;

/// A folder that is the user's home, working folder and `PATH`.
pub struct Machine(TempDir);

pub struct Answer {
    exit: i32,
    pub stdout: String,
    /// Standard output, then standard error.
    pub text: String,
}

impl Machine {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let machine = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| machine.write(name, text));
        machine
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Any file may be run.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn loadproof(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_loadproof"));
        command.args(words.split_whitespace()).current_dir(&self.0).env_clear();
        command.envs(["PATH", "HOME", "XDG_RUNTIME_DIR"].map(|name| (name, self.0.path())));
        command.env("DOCKER_HOST", format!("unix://{}", self.path("engine").display()));
        command
    }

    pub fn run(&self, words: &str) -> Answer {
        Answer::of(&mut self.loadproof(words))
    }
}

impl Answer {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        println!("{stdout}{stderr}");
        Self { exit: output.status.code().unwrap(), text: format!("{stdout}{stderr}"), stdout }
    }

    pub fn json(&self) -> serde_json::Value {
        assert_eq!(self.stdout, self.text);
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn is(&self, exit: i32, words: &[&str]) -> &Self {
        assert_eq!(self.exit, exit);
        words.iter().for_each(|words| assert!(self.text.contains(words), "it does not say {words:?}"));
        self
    }

    #[track_caller]
    pub fn lacks(&self, words: &[&str]) {
        words.iter().for_each(|words| assert!(!self.text.contains(words), "it says {words:?}"));
    }
}
