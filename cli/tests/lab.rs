//! The lab under faults: an interrupted build, a killed user, a killed engine, a killed supervisor.
//!
//! Each test has a cache of its own. They need root, and start real engines but no cluster.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use loadproof_cluster::{cache::Cache, command::Command, runtime::Runtime};
use loadproof_lab::{Lab, RunningRuntime, Setup};
use loadproof_model::cell::{ImageStore, RuntimeKind};
use rstest::rstest;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::process::Child;

/// Set, to the cache, in a copy of a test that is to play the run that gets killed.
const VICTIM: &str = "LOADPROOF_TEST_VICTIM";

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn an_interrupted_build_leaves_nothing_that_stops_the_next() {
    if let Some(cache) = env::var_os(VICTIM) {
        lab(cache.as_ref()).registry().await.unwrap();
        return;
    }
    let cache = scratch_cache();
    let mut victim = victim("an_interrupted_build_leaves_nothing_that_stops_the_next", cache.path());
    let apt_is_at_work = || processes("environ", cache.path()).iter().any(|id| name_of(*id).starts_with("apt"));
    until("apt to fetch packages", apt_is_at_work).await;
    victim.kill().await.unwrap();
    until("the build to die with its run", || processes("environ", cache.path()).is_empty()).await;
    assert_eq!(mounts(cache.path()), 0);
    assert!(Lab::new(Cache::at(cache.path()), Setup::Forbidden).registry().await.is_err());

    // Two at once: one builds, and the other finds its work.
    let lab = lab(cache.path());
    let (image, same) = tokio::try_join!(lab.registry(), lab.registry()).unwrap();
    assert_eq!(image.archive, same.archive);
    let running = start(cache.path(), RuntimeKind::Podman).await;
    image.load_into(&running.runtime).await.unwrap();
    let version = inside(&running.runtime).args(["run", "--rm", &image.name, "--version"]).output().await.unwrap();
    assert!(version.contains("distribution"), "{version}");
    running.release().await;
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn a_runtime_stops_after_its_user_is_killed() {
    if let Some(cache) = env::var_os(VICTIM).map(PathBuf::from) {
        let _running = start(&cache, RuntimeKind::Podman).await;
        fs::write(cache.join("joined"), "").unwrap();
        return std::future::pending().await;
    }
    let cache = scratch_cache();
    let mut victim = victim("a_runtime_stops_after_its_user_is_killed", cache.path());
    until("the other run to join", || cache.path().join("joined").exists()).await;
    let second = start(cache.path(), RuntimeKind::Podman).await;
    let runtime = second.runtime.clone();
    second.release().await;
    assert!(runtime.socket.exists(), "it stopped under its other user");

    victim.kill().await.unwrap();
    until("the supervisor to end", || processes("cmdline", cache.path()).is_empty()).await;
    assert_gone(cache.path(), &runtime);
}

#[rstest]
#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn the_next_run_recovers_from_a_kill(#[values(RuntimeKind::Docker, RuntimeKind::Podman)] kind: RuntimeKind) {
    let cache = scratch_cache();
    let mut runs = vec![start(cache.path(), kind).await];
    let runtime = runs[0].runtime.clone();
    let supervisor = || processes("cmdline", cache.path()).into_iter().filter(|id| name_of(*id) == "loadproof");
    let engine = || {
        let all = [processes("cmdline", cache.path()), processes("cmdline", &runtime.socket)].concat();
        all.into_iter().filter(|id| matches!(name_of(*id).as_str(), "dockerd" | "podman"))
    };
    let victims: [&dyn Fn() -> Vec<i32>; 3] =
        [&|| engine().collect(), &|| supervisor().collect(), &|| supervisor().chain(engine()).collect()];
    for (round, victims) in victims.iter().enumerate() {
        let ids = victims();
        assert!(!ids.is_empty());
        for id in &ids {
            kill_process(Pid::from_raw(*id).unwrap(), Signal::KILL).unwrap();
        }
        until("the kill to land", || victims().iter().all(|id| !ids.contains(id))).await;
        runs.push(start(cache.path(), kind).await);
        inside(&runtime).args(["volume", "create", &format!("round-{round}")]).output().await.unwrap();
    }
    assert_eq!(inside(&runtime).args(["volume", "ls", "--quiet"]).output().await.unwrap().lines().count(), 3);
    for run in runs {
        run.release().await;
    }
    assert_gone(cache.path(), &runtime);
}

#[rstest]
#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn a_container_keeps_the_runtime_up(#[values("dev.loadproof.keeper", "other")] label: &str) {
    let image = Lab::new(Cache::locate().unwrap(), Setup::Allowed).registry().await.unwrap();
    let cache = scratch_cache();
    let first = start(cache.path(), RuntimeKind::Podman).await;
    let runtime = first.runtime.clone();
    image.load_into(&runtime).await.unwrap();
    let run = inside(&runtime).args(["run", "--detach", "--name", "left", "--label", label, &image.name]);
    run.output().await.unwrap();
    first.release().await;
    assert!(runtime.socket.exists(), "it stopped under a container");

    let second = start(cache.path(), RuntimeKind::Podman).await;
    inside(&runtime).args(["rm", "--force", "--time", "0", "left"]).output().await.unwrap();
    second.release().await;
    assert_gone(cache.path(), &runtime);
}

/// A copy of one test, in a process that is there to get SIGKILL.
fn victim(test: &str, cache: &Path) -> Child {
    let mut copy = tokio::process::Command::new(env::current_exe().unwrap());
    copy.args(["--ignored", "--exact", test]).env(VICTIM, cache);
    copy.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap()
}

/// An empty cache whose path is too long for a socket, on the disk that the real cache uses.
fn scratch_cache() -> TempDir {
    let real = Cache::locate().unwrap();
    fs::create_dir_all(real.root()).unwrap();
    tempfile::Builder::new().prefix(&format!("test-{}", "x".repeat(110))).tempdir_in(real.root()).unwrap()
}

fn lab(cache: &Path) -> Lab {
    Lab::new(Cache::at(cache), Setup::Allowed).supervised_by(env!("CARGO_BIN_EXE_loadproof"))
}

async fn start(cache: &Path, kind: RuntimeKind) -> RunningRuntime {
    lab(cache).runtime(kind, ImageStore::Classic, "a test").await.unwrap()
}

fn inside(runtime: &Runtime) -> Command {
    runtime.command_inside(&runtime.program)
}

#[track_caller]
fn assert_gone(cache: &Path, runtime: &Runtime) {
    let run_folder = runtime.socket.parent().unwrap();
    assert!(!run_folder.exists());
    for folder in [cache, run_folder] {
        let engine: Vec<_> = processes("cmdline", folder).into_iter().map(name_of).collect();
        // The supervisor's lock is freed an instant before its process is gone.
        assert!(engine.iter().all(|name| name == "loadproof"), "{engine:?} still run");
        assert_eq!(mounts(folder), 0);
    }
}

/// The processes whose `cmdline` or `environ` names a path that only this test uses.
fn processes(file: &str, path: &Path) -> Vec<i32> {
    let names_path = |id: &i32| {
        let bytes = fs::read(format!("/proc/{id}/{file}")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).contains(path.to_str().unwrap())
    };
    let ids = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.filter(names_path).collect()
}

fn name_of(id: i32) -> String {
    fs::read_to_string(format!("/proc/{id}/comm")).unwrap_or_default().trim().to_owned()
}

fn mounts(folder: &Path) -> usize {
    fs::read_to_string("/proc/self/mountinfo").unwrap().matches(folder.to_str().unwrap()).count()
}

async fn until(what: &str, holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(180), "waited in vain for {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
