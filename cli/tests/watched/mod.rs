//! A run in the background on the lab's runtime, and what that runtime holds before and after it.

#![allow(dead_code, reason = "each test program uses a part")]

use std::{
    collections::BTreeSet,
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use loadproof_cluster::{cache::Cache, command::Command, runtime::Runtime, wait};
use loadproof_harness::{
    fixture::{Architecture, Fixture, Shape},
    report::Report,
    stored,
};
use loadproof_lab::{Lab, RunningRuntime, Setup};
use loadproof_model::cell::{ImageStore, RuntimeKind};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

const LOADPROOF: &str = env!("CARGO_BIN_EXE_loadproof");
const KUBECONFIG: &str = "apiVersion: v1\nkind: Config\ncurrent-context: theirs # as they wrote it\n";

pub struct Host {
    running: RunningRuntime,
    before: BTreeSet<String>,
    home: tempfile::TempDir,
}

pub struct Run {
    pub log: PathBuf,
    out: PathBuf,
    child: tokio::process::Child,
}

pub fn fixture(marker: &str) -> Fixture {
    Fixture::new(marker, Shape::OneLayer, Architecture::Amd64)
}

impl Host {
    pub async fn of(kind: RuntimeKind) -> Self {
        let lab = Lab::new(Cache::locate().unwrap(), Setup::Allowed).supervised_by(LOADPROOF);
        let running = lab.runtime(kind, ImageStore::Classic, "a test").await.unwrap();
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join("kubeconfig"), KUBECONFIG).unwrap();
        Self { before: contents(&running.runtime).await.unwrap(), running, home }
    }

    pub fn runtime(&self) -> &Runtime {
        &self.running.runtime
    }

    pub fn start(&self, name: &str, flags: &str) -> Run {
        self.start_into(name, flags, &crate::live::folder(&format!("{name}-out")))
    }

    /// Starts `conformance`, with a dead proxy and a kubeconfig that it must not touch.
    pub fn start_into(&self, name: &str, flags: &str, out: &Path) -> Run {
        let log = crate::live::folder(name).join("log");
        let command = Command::of([LOADPROOF, "conformance", "--nodes", "lab", "--runtime-from", "lab", "--runtime"])
            .arg(self.runtime().kind.to_string())
            .args(shlex::split(flags).unwrap())
            .arg("--out")
            .arg(out)
            .env("HTTPS_PROXY", "http://127.0.0.1:9")
            .env("KUBECONFIG", self.home.path().join("kubeconfig"))
            .env("TMPDIR", self.home.path())
            .without_env("GITHUB_ACTIONS");
        let (mut process, file) = (command.to_process(), File::create(&log).unwrap());
        process.process_group(0).stdout(file.try_clone().unwrap()).stderr(file);
        let child = tokio::process::Command::from(process).kill_on_drop(true).spawn().unwrap();
        Run { log, out: out.to_owned(), child }
    }

    /// Waits until a run is in the middle of its checks, and gives its cluster's name.
    pub async fn await_a_fixture(&self) -> String {
        let look = || async {
            let now = contents(self.runtime()).await?;
            let staged = now.difference(&self.before).find_map(|line| line.split_once("example.test/lp-"));
            Ok(format!("lp-{}", &staged.context("none yet")?.1[..11]))
        };
        wait::until("a fixture on the host", Duration::from_secs(900), look).await.unwrap()
    }

    pub async fn assert_no_trace_within(self, seconds: u64) {
        let look = || async {
            let now = contents(self.runtime()).await?;
            // The lab's images and the keeper's are a cache.
            let is_cache = |line: &&String| {
                line.contains("localhost/loadproof-lab/") || line.contains("localhost/loadproof/keeper")
            };
            let left: Vec<&String> = now.difference(&self.before).filter(|line| !is_cache(line)).collect();
            ensure!(left.is_empty(), "{left:?}");
            Ok(())
        };
        match seconds {
            0 => look().await.unwrap(),
            _ => wait::until("the keeper to clean up", Duration::from_secs(seconds), look).await.unwrap(),
        }
        assert_eq!(fs::read_to_string(self.home.path().join("kubeconfig")).unwrap(), KUBECONFIG);
        let temporary = fs::read_dir(self.home.path()).unwrap().flatten().map(|entry| entry.file_name());
        let ours = Vec::from_iter(temporary.filter(|name| name.to_string_lossy().starts_with(".tmp")));
        assert!(ours.is_empty(), "left in TMPDIR: {ours:?}");
        self.running.release().await;
    }
}

impl Run {
    /// Signals the run as a terminal would. SIGKILL also goes to the cell's process, so that only the keeper is left.
    pub async fn signal(&self, signal: Signal) {
        let id = self.child.id().unwrap();
        let threads = fs::read_dir(format!("/proc/{id}/task")).unwrap().flatten();
        let children: String =
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
        let is_cell = |child: &&str| {
            fs::read_to_string(format!("/proc/{child}/cmdline")).is_ok_and(|line| line.contains("__cell"))
        };
        let cell = children.split_whitespace().find(is_cell).unwrap().parse().unwrap();
        kill_process_group(Pid::from_raw(id.cast_signed()).unwrap(), signal).unwrap();
        if signal == Signal::KILL {
            kill_process(Pid::from_raw(cell).unwrap(), signal).unwrap();
        }
    }

    pub async fn end(mut self) -> (Option<i32>, anyhow::Result<Report>) {
        let status = tokio::time::timeout(Duration::from_secs(600), self.child.wait()).await;
        println!("{}", fs::read_to_string(&self.log).unwrap());
        (status.unwrap().unwrap().code(), stored::report(&self.out).map_err(Into::into))
    }
}

/// Everything in the runtime, as its own client lists it.
async fn contents(runtime: &Runtime) -> anyhow::Result<BTreeSet<String>> {
    let listings: [&[&str]; 4] = [
        &["ps", "-a", "--format", "container {{.Names}}"],
        &["volume", "ls", "--format", "volume {{.Name}}"],
        &["network", "ls", "--format", "network {{.Name}}"],
        &["images", "--format", "image {{.Repository}}:{{.Tag}} {{.ID}}"],
    ];
    let mut all = BTreeSet::new();
    for arguments in listings {
        all.extend(runtime.cli().args(arguments).output().await?.lines().map(str::to_owned));
    }
    Ok(all)
}
