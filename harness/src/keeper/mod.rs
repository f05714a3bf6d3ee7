//! A cluster belongs to a keeper, which creates it and removes it when the harness lets go, even by SIGKILL.

pub mod clean;
mod container;
mod home;
mod process;
pub mod sweep;

use std::{
    fs::{self, DirBuilder, File},
    os::unix::{fs::DirBuilderExt, process::CommandExt},
    path::PathBuf,
    process::Stdio,
    sync::Mutex,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use bollard::Docker;

use self::sweep::Kind;

pub(crate) use self::home::Home;
use self::home::{ALIVE, CREATE, CREATED, FAREWELL, LEASE, ORDERS, Orders, READY};
pub use self::process::keep;
use loadproof_cluster::{
    api,
    cache::{self, Cache},
    command::{Command, Environment},
    provider::{self, KUBECONFIG, Recipe},
    runtime::PROXY_VARIABLES,
    unpoisoned, wait,
};

use crate::job::CellState;

/// The hidden subcommand that must call [`keep`] with its one argument.
pub const SUBCOMMAND: &str = "__keeper";

/// Set for every process that a test starts. Its program has no `main` of ours, and must know its subcommands otherwise.
pub(crate) const IN_A_TEST_PROGRAM: &str = "LOADPROOF_IN_A_TEST_PROGRAM";

const CREATE_LIMIT: Duration = Duration::from_secs(420);

/// The harness's hold on a keeper.
pub(crate) struct Keeper {
    pub(crate) home: Home,
    cluster: String,
    keep: bool,
    /// What keeps the provider out of the user's own files.
    variables: Environment,
    api: Docker,
    lease: Mutex<Option<File>>,
}

/// The folder that holds the keepers' homes.
pub(crate) fn homes(cache: &Cache) -> PathBuf {
    cache.root().join("runs")
}

impl Keeper {
    /// Makes a keeper's home and takes its lease.
    pub(crate) async fn new(cell: &CellState, cluster: &str) -> Result<Self> {
        let home = Home(homes(&cell.cache).join(cluster));
        fs::create_dir_all(homes(&cell.cache))?;
        // The kubeconfig will be here.
        DirBuilder::new().mode(0o700).create(&home.0).with_context(|| format!("cannot create {}", home.0.display()))?;
        let lease = Mutex::new(Some(cache::lock(&home.path(LEASE), "let go of this cluster").await?));
        let (runtime, provider) = (&cell.plan.runtime, &cell.plan.provider);
        let mut variables = provider::of(provider.kind).at_home(&home.0);
        variables.insert("KUBECONFIG".to_owned(), Some(home.path(KUBECONFIG).display().to_string()));
        let probe = |program| Command::new(program).arg("version").envs(&variables);
        let probes = vec![probe(&provider.program), probe(&runtime.program)];
        home.send(
            ORDERS,
            &Orders { cluster: cluster.to_owned(), socket: runtime.socket.clone(), probes, keep: cell.settings.keep },
        )?;

        Ok(Self {
            home,
            cluster: cluster.to_owned(),
            keep: cell.settings.keep,
            variables,
            api: api::runtime(runtime)?,
            lease,
        })
    }

    /// Starts the keeper, which then watches the lease. If it had to start on the host, says why.
    pub(crate) async fn start(&self, cell: &CellState) -> Result<Option<String>> {
        let Err(why) = self.start_in_a_container(cell).await else { return Ok(None) };
        self.start_on_the_host(cell).await?;
        Ok(Some(format!("{why:#}")))
    }

    /// Has the keeper create the cluster, and waits for it.
    pub(crate) async fn create(&self, recipe: &Recipe) -> Result<()> {
        recipe.write_files(&self.home.0, str::to_owned)?;
        let placed = |command: &Command| command.clone().envs(&self.variables).dir(&self.home.0).deadline(CREATE_LIMIT);
        self.home.send(CREATE, &recipe.commands.iter().map(placed).collect::<Vec<Command>>())?;
        self.answer(CREATED, "the cluster to be created", CREATE_LIMIT + Duration::from_secs(30), || async {
            self.home.is_locked(ALIVE)
        })
        .await
    }

    /// Frees the lease and waits until the keeper, and all that it owned, is gone. False if that was done before.
    pub(crate) async fn let_go(&self) -> Result<bool> {
        let _ = self.home.send(FAREWELL, &());
        if unpoisoned(&self.lease).take().is_none() && !self.home.is_in_use() {
            return Ok(false);
        }
        wait::until("the keeper to finish", Duration::from_secs(180), || async {
            ensure!(!self.home.is_locked(ALIVE), "it is still at work");
            Ok(())
        })
        .await?;
        // A keeper that did its work has removed its home.
        if !self.keep && self.home.0.exists() {
            sweep::cluster(&self.api, &self.cluster, &self.home.literal_images()).await?;
            fs::remove_dir_all(&self.home.0)?;
        }
        // It removes itself, unless it never got to start. A removal that is under way may answer with a conflict.
        let name = container::name(&self.cluster);
        wait::until("the keeper's container to go", Duration::from_secs(30), || {
            sweep::remove(&self.api, Kind::Keeper, &name)
        })
        .await?;
        Ok(true)
    }

    async fn start_in_a_container(&self, cell: &CellState) -> Result<()> {
        container::start(cell, &self.cluster, &self.home).await?;
        let name = container::name(&self.cluster);
        let is_running = || container::is_running(&self.api, &name);
        self.answer(READY, "the keeper to start", Duration::from_secs(120), is_running).await
    }

    async fn start_on_the_host(&self, cell: &CellState) -> Result<()> {
        let _ = sweep::remove(&self.api, Kind::Keeper, &container::name(&self.cluster)).await;
        let _ = fs::remove_file(self.home.path(READY));
        let command = cell.plan.runtime.command(&cell.settings.keeper_program).arg(SUBCOMMAND).arg(&self.home.0);
        let command = command.env("PATH", cell.plan.search_path());
        let mut process = PROXY_VARIABLES.iter().fold(command, |command, name| command.without_env(name)).to_process();
        // Its own process group, so that Ctrl-C does not reach it.
        process.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let child =
            Mutex::new(tokio::process::Command::from(process).spawn().context("cannot start a keeper on the host")?);
        let is_running = || async { matches!(unpoisoned(&child).try_wait(), Ok(None)) };
        self.answer(READY, "the keeper to start", Duration::from_secs(120), is_running).await
    }

    async fn answer<F: Future<Output = bool>>(
        &self,
        file: &str,
        what: &str,
        limit: Duration,
        is_running: impl Fn() -> F,
    ) -> Result<()> {
        let answer = wait::until(what, limit, || async {
            let is_running = is_running().await;
            let silence = (!is_running).then(|| Err(format!("the keeper ended while we waited for {what}")));
            let answer = self.home.receive(file).unwrap_or_else(|error| Some(Err::<(), String>(format!("{error:#}"))));
            answer.or(silence).context("no answer yet")
        });
        answer.await?.map_err(|words| anyhow!(words))
    }
}
