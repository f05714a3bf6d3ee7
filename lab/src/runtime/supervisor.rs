//! The detached process that starts an engine, and stops it when nothing needs it any more.

use std::{
    fs::{self, File},
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use loadproof_cluster::{cache, command::Command, progress};
use tokio::signal::unix::{SignalKind, signal};

use super::{
    api, leftovers,
    process::Process,
    spec::{Lock, Spec},
};
use crate::host;

pub(super) const START_DEADLINE: Duration = Duration::from_secs(120);

/// How long keepers may go on once the last user and every cluster have gone.
const KEEPER_DEADLINE: Duration = Duration::from_secs(120);

/// In the run folder: the daemons that were started, for a later supervisor if this one is killed.
const DAEMONS: &str = "daemons.json";

/// Runs the engine that the file describes until nothing needs it. This is `loadproof __supervise FILE`.
pub async fn supervise(spec: &Path) -> Result<()> {
    let text = fs::read_to_string(spec).with_context(|| format!("cannot read {}", spec.display()))?;
    let spec: Spec = serde_json::from_str(&text).with_context(|| format!("cannot parse {}", spec.display()))?;
    let _outlive_the_terminal = signal(SignalKind::hangup())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let _alive = cache::lock(&spec.lock_path(Lock::Supervisor), "stop this runtime").await?;
    spec.write("supervisor.pid", &std::process::id().to_string())?;

    let idle = tokio::select! {
        idle = serve(&spec) => idle,
        _ = terminate.recv() => Err(anyhow::anyhow!("the supervisor was told to stop")),
    };
    stop_daemons(&spec).await;
    // Containers may outlive an engine that died. They keep their namespace, and the next supervisor takes them on.
    if idle.is_ok() || leftovers::helpers(&spec).is_empty() {
        leftovers::remove(&spec).await?;
    }
    idle.map(drop)
}

/// Returns the gate, held, once nothing needs the engine: no user can join until it has stopped.
async fn serve(spec: &Spec) -> Result<File> {
    let daemons = match adopt(spec).await {
        Some(daemons) => daemons,
        None => start(spec).await?,
    };
    let _ready = cache::lock(&spec.lock_path(Lock::Ready), "finish looking at this runtime").await?;
    let mut last_needed = Instant::now();
    loop {
        ensure!(daemons.iter().all(|daemon| daemon.is_alive()), "the engine ended");
        let mut pause = Duration::from_millis(100);
        match spec.try_lock(Lock::Gate)? {
            Some(gate) if spec.try_lock(Lock::Users)?.is_some() => {
                let is_overdue = last_needed.elapsed() > KEEPER_DEADLINE;
                match api::running(spec).await {
                    Ok(running) if running.holds_clusters => last_needed = Instant::now(),
                    Ok(running) if running.keepers.is_empty() => return Ok(gate),
                    Ok(running) if is_overdue => {
                        remove_keepers(spec, &running.keepers).await;
                        return Ok(gate);
                    }
                    Err(error) if is_overdue => return Err(error.context("the engine does not answer")),
                    // podman fails a listing when a container is removed in the middle of it.
                    Ok(_) | Err(_) => {}
                }
                pause = Duration::from_secs(1);
            }
            _ => last_needed = Instant::now(),
        }
        tokio::time::sleep(pause).await;
    }
}

/// The daemons of a supervisor that was killed, if they are well. Other runs may still be using them.
async fn adopt(spec: &Spec) -> Option<Vec<Process>> {
    let daemons = recorded_daemons(spec);
    let is_whole = daemons.len() == spec.daemons.len() && daemons.iter().all(|daemon| daemon.is_alive());
    (is_whole && api::answers(spec).await).then_some(daemons)
}

async fn start(spec: &Spec) -> Result<Vec<Process>> {
    stop_daemons(spec).await;
    if leftovers::helpers(spec).is_empty() {
        leftovers::remove(spec).await?;
        spec.create_run_folder()?;
        create_namespace(spec).await?;
    }
    let _ = fs::remove_file(spec.socket());

    let mut daemons = Vec::new();
    for daemon in &spec.daemons {
        let inside = Command::of(spec.enter()?).args(&daemon.words).envs(&daemon.env);
        let child = host::detached(&inside).spawn().with_context(|| format!("cannot start `{daemon}`"))?;
        daemons.push(child.id().and_then(Process::find).with_context(|| format!("`{daemon}` ended at once"))?);
        fs::write(spec.run.join(DAEMONS), serde_json::to_string(&daemons)?)?;
    }
    let started = Instant::now();
    while !api::answers(spec).await {
        ensure!(daemons.iter().all(|daemon| daemon.is_alive()), "the engine ended before it answered");
        ensure!(started.elapsed() < START_DEADLINE, "the engine did not answer in {} s", START_DEADLINE.as_secs());
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    Ok(daemons)
}

/// A network namespace with nothing but loopback, held by a mount so that it survives us while containers use it.
async fn create_namespace(spec: &Spec) -> Result<()> {
    let Some(namespace) = &spec.namespace else { return Ok(()) };
    File::create(namespace)?;
    let unshare = Command::new(host::find("unshare")?).arg(format!("--net={}", namespace.display()));
    unshare.arg(host::find("ip")?).args(["link", "set", "lo", "up"]).output().await?;
    Ok(())
}

async fn stop_daemons(spec: &Spec) {
    for daemon in recorded_daemons(spec).into_iter().rev() {
        daemon.stop(Duration::from_secs(30)).await;
    }
}

fn recorded_daemons(spec: &Spec) -> Vec<Process> {
    let record = spec.create_run_folder().ok().and_then(|()| fs::read(spec.run.join(DAEMONS)).ok());
    record.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

/// Keepers on the user's own podman may belong to a run with another cache, so those stay.
async fn remove_keepers(spec: &Spec, keepers: &[String]) {
    for keeper in keepers.iter().filter(|_| spec.namespace.is_some()) {
        if let Err(error) = api::remove(spec, keeper).await {
            progress::note(&format!("cannot remove the keeper {keeper}: {error:#}"));
        }
    }
}
