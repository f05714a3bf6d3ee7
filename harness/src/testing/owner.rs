//! The processes that own the tests' cluster for as long as the run lives. nextest gives each test a process of its own.
//!
//! The first sets up the cell. The second boots the cluster in the runtime's network namespace, and passes
//! connections on from a port outside it.

use std::{
    env,
    fs::{self, File},
    net::TcpListener,
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::CommandExt,
    },
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use kube::config::Kubeconfig;
use loadproof_cluster::{
    cache::Cache,
    command::{Command, Environment},
    plan::CellPlan,
    progress, setting,
};
use loadproof_model::text;
use rustix::process::{Pid, getpid, getppid, test_kill_process};
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;

use super::parse_flags;
use crate::{
    cell,
    job::{Job, Settings},
    keeper::{Home, IN_A_TEST_PROGRAM},
    setup::{self, Choices},
};

pub(super) const SET_UP: &str = "__set-up-for-tests";
pub(super) const BOOT: &str = "__boot-for-tests";

/// The variable with the id of the process whose end ends the cluster.
const RUN_VARIABLE: &str = "LOADPROOF_TEST_RUN";
const ANSWER: &str = "cluster.json";
const POLL: Duration = Duration::from_millis(100);

/// A cluster that is up.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Booted {
    pub plan: CellPlan,
    pub name: String,
    pub nodes: Vec<String>,
    /// What a loader gets.
    pub env: Environment,
    /// It leads to the port outside the namespace.
    pub kubeconfig: PathBuf,
}

/// A test's side: starts the owner unless another test has, and waits for its answer.
pub(super) async fn join() -> Result<Booted> {
    parse_flags::<Choices>("")?;
    let (run, id) = match (setting("NEXTEST_RUN_ID"), getppid()) {
        (Some(id), Some(nextest)) => (nextest, id),
        _ => (getpid(), format!("{:x}", fastrand::u64(..))),
    };
    let home = Home(Cache::locate()?.root().join(format!("tests/{}-{id}", run.as_raw_nonzero())));
    fs::create_dir_all(&home.0).with_context(|| format!("cannot create {}", home.0.display()))?;
    let log = home.path("log");
    loop {
        if let Some(answer) = home.receive::<Result<Booted, String>>(ANSWER)? {
            return answer.map_err(|why| anyhow!(why));
        }
        let alive = File::create(home.path("alive"))?;
        if alive.try_lock().is_ok() {
            ensure!(!log.exists(), "the cluster's owner ended: {}", text::tail(&fs::read_to_string(&log)?, 20));
            progress::note(&format!("loadproof: starting a cluster, which can take minutes; see {}", log.display()));
            let command = Command::new(env::current_exe()?).arg(SET_UP).arg(&home.0).env(IN_A_TEST_PROGRAM, "1");
            let (mut process, log) =
                (command.env(RUN_VARIABLE, run.as_raw_nonzero().to_string()).to_process(), File::create(&log)?);
            // It holds the lock as its input. In a group of its own, it outlives the test that started it.
            process.stdin(alive).stdout(log.try_clone()?).stderr(log).process_group(0).spawn()?;
        }
        tokio::time::sleep(POLL).await;
    }
}

/// The first process.
pub(super) async fn set_up(home: &Path) -> Result<()> {
    let home = Home(home.to_owned());
    while_the_run_lives(&home, async {
        let choices = parse_flags::<Choices>("")?.of_the_first_cell().await;
        let prepared = setup::prepare(&choices, &[]).await?;
        let plan = prepared.only_cell().await?;
        let job = Job { plan, settings: Settings::new(&home.0)? };
        let mut process = job.command(env::current_exe()?, &home.path("job.json"))?.arg(BOOT).arg(&home.0).to_process();
        process.stdin(OwnedFd::from(TcpListener::bind("127.0.0.1:0")?));
        let status = tokio::process::Command::from(process).kill_on_drop(true).status().await?;
        Err(anyhow!("the process that held the cluster ended with {status}"))
    })
    .await?;
    Ok(fs::remove_dir_all(&home.0)?)
}

/// The second, whose input is the listening port.
pub(super) async fn boot(home: &Path) -> Result<()> {
    let home = Home(home.to_owned());
    while_the_run_lives(&home, async {
        let listener = TcpListener::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        listener.set_nonblocking(true)?;
        let cluster = cell::boot_one(Job::of_this_process()?).await?;

        let mut config = Kubeconfig::read_from(cluster.kubeconfig())?;
        config.current_context = config.contexts.first().map(|context| context.name.clone());
        let server = config.clusters.first_mut().and_then(|named| named.cluster.as_mut()?.server.as_mut());
        let inside = std::mem::replace(server.context("no server")?, format!("https://{}", listener.local_addr()?));
        // Beside the first, where only this user can read it.
        let kubeconfig = cluster.kubeconfig().with_extension("tests");
        fs::write(&kubeconfig, serde_json::to_vec(&config)?)?;
        let (name, nodes) = (cluster.name.clone(), cluster.nodes().into_iter().map(|node| node.name).collect());
        let (plan, env) = ((*cluster.plan).clone(), cluster.call_provider(Vec::new()).env);
        home.send(ANSWER, &Ok::<Booted, String>(Booted { plan, name, nodes, env, kubeconfig }))?;

        let listener = tokio::net::TcpListener::from_std(listener)?;
        loop {
            let ((mut client, _), address) = (listener.accept().await?, inside.replace("https://", ""));
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(address).await?).await
            });
        }
    })
    .await
}

/// Does the work until the run's process is gone. An error is the answer to every test until then.
async fn while_the_run_lives(home: &Home, work: impl Future<Output = Result<()>>) -> Result<()> {
    let run = Pid::from_raw(env::var(RUN_VARIABLE)?.parse()?).context("no run")?;
    let ended = async {
        while test_kill_process(run).is_ok() {
            tokio::time::sleep(POLL).await;
        }
    };
    let working = async {
        work.await.or_else(|error| home.send(ANSWER, &Err::<Booted, String>(format!("{error:#}"))))?;
        std::future::pending().await
    };
    tokio::select! {
        () = ended => Ok(()),
        failed = working => failed,
    }
}
