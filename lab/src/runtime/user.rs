//! A run's side of the supervisor: joining an engine, and leaving it.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use loadproof_cluster::{cache::is_locked, command::Command, progress};
use loadproof_model::text;
use tokio::process::Child;

use super::{
    api,
    spec::{Lock, Spec},
    supervisor::START_DEADLINE,
};
use crate::host;

const POLL: Duration = Duration::from_millis(25);

/// Time for one supervisor to stop, and for the next to start.
const JOIN_DEADLINE: Duration = START_DEADLINE.saturating_mul(2);

/// A share in an engine, which stays up at least until this is released or dropped, or the process ends.
#[derive(Debug)]
pub struct RunningService {
    spec: Spec,
    share: File,
}

impl RunningService {
    /// Returns when the engine answers. `program` is the supervisor's, if that is not this process's own.
    pub(super) async fn join(spec: &Spec, program: Option<&Path>) -> Result<Self> {
        let joined = tokio::time::timeout(JOIN_DEADLINE, Self::pass_gate(spec, program)).await;
        joined.unwrap_or_else(|_| bail!("it did not answer within {} s", JOIN_DEADLINE.as_secs())).map_err(|error| {
            let log = text::tail(&fs::read_to_string(spec.log()).unwrap_or_default(), 15);
            anyhow::anyhow!("cannot start {}: {error:#}; {} ends with:\n{log}", spec.name, spec.log().display())
        })
    }

    /// The engine's socket, which only the caller can reach.
    pub fn socket(&self) -> PathBuf {
        self.spec.socket()
    }

    /// Gives up the share, and waits for the engine to stop unless something else keeps it up.
    pub async fn release(self) {
        let Self { spec, share } = self;
        // Closing is not enough while a child that is just being started holds a copy.
        let _ = share.unlock();
        let left = Instant::now();
        while is_locked(&spec.lock_path(Lock::Supervisor)) && left.elapsed() < Duration::from_secs(90) {
            if is_still_needed(&spec, left).await.unwrap_or(false) {
                return;
            }
            tokio::time::sleep(POLL * 4).await;
        }
    }

    async fn pass_gate(spec: &Spec, program: Option<&Path>) -> Result<Self> {
        let gate = spec.open(Lock::Gate)?;
        while gate.try_lock().is_err() {
            tokio::time::sleep(POLL).await;
        }
        let share = spec.open(Lock::Users)?;
        while share.try_lock_shared().is_err() {
            tokio::time::sleep(POLL).await;
        }
        let mut started: Option<(Child, progress::Step)> = None;
        while !(is_locked(&spec.lock_path(Lock::Ready)) && api::answers(spec).await) {
            if let Some((supervisor, _)) = &mut started {
                if let Some(status) = supervisor.try_wait()? {
                    bail!("its supervisor ended with {status}");
                }
            } else if !is_locked(&spec.lock_path(Lock::Supervisor)) {
                started = Some((start_supervisor(spec, program)?, progress::step(format!("starting {}", spec.name))));
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(Self { spec: spec.clone(), share })
    }
}

async fn is_still_needed(spec: &Spec, left: Instant) -> Result<bool> {
    match spec.try_lock(Lock::Gate)? {
        None => return Ok(false),
        Some(_gate) if spec.try_lock(Lock::Users)?.is_none() => return Ok(true),
        Some(_) => {}
    }
    let running = api::running(spec).await?;
    // Our own keepers are about to end. One that goes on belongs to a run that was killed.
    Ok(running.holds_clusters || (!running.keepers.is_empty() && left.elapsed() > Duration::from_secs(10)))
}

fn start_supervisor(spec: &Spec, program: Option<&Path>) -> Result<Child> {
    let file = spec.write("supervisor.json", &serde_json::to_string(spec)?)?;
    let program = program.map_or_else(own_program, Path::to_owned);
    let log = File::options().create(true).append(true).open(spec.log())?;
    log.set_len(0)?;
    let mut supervisor = host::detached(&Command::new(&program).arg(crate::SUPERVISE).arg(file).dir("/"));
    supervisor.stdout(log.try_clone()?).stderr(log);
    supervisor.spawn().with_context(|| format!("cannot start {}", program.display()))
}

/// A rebuild may have replaced the file since this process started.
fn own_program() -> PathBuf {
    env::current_exe().ok().filter(|path| path.exists()).unwrap_or_else(|| "/proc/self/exe".into())
}
