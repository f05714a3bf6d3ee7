//! What a cell's process is told, and what its checks share.

mod state;

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use loadproof_cluster::{
    command::Command,
    loader::CustomLoader,
    patience::{self, Patience},
    plan::CellPlan,
};
use loadproof_model::{cell::Client, finding::Witness};
use serde::{Deserialize, Serialize};

use crate::report::CellReport;

pub(crate) use self::state::CellState;

/// The variable that names the file with a process's [`Job`].
pub(crate) const JOB_VARIABLE: &str = "LOADPROOF_JOB";

/// A cell, and how to run checks in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// The cell.
    pub plan: CellPlan,
    /// How to run checks.
    pub settings: Settings,
}

/// How to run checks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// The run's folder, as an absolute path.
    pub out: PathBuf,
    /// A program that has the keeper's subcommand.
    pub keeper_program: PathBuf,
    /// When the run began.
    pub(crate) started: SystemTime,
    /// How many checks may work at once.
    pub(crate) jobs: usize,
    /// How long a loader may take.
    pub(crate) load_timeout: Duration,
    /// Whether clusters are left running.
    pub(crate) keep: bool,
    /// The cell's name, in place of `provider-runtime`.
    pub(crate) label: Option<String>,
    /// A loader to test in place of the provider's.
    pub(crate) loader: Option<CustomLoader>,
    /// The name of a loader that is written in Rust, and takes the provider's place.
    pub(crate) loader_name: Option<String>,
    /// The text of the user's configuration for the shared cluster.
    pub(crate) cluster_config: Option<String>,
    /// The image of a real system-upgrade-controller.
    pub(crate) upgrade_controller: Option<String>,
    /// A witness to switch off, for `selftest`.
    pub(crate) without: Option<Witness>,
}

/// On a slow machine more would starve the API server.
fn default_jobs(patience: Patience) -> usize {
    if patience.is_slow() { 1 } else { Settings::DEFAULT_JOBS }
}

impl Settings {
    /// How many checks work at once by default. Most of a check's time is spent waiting for a node.
    pub(crate) const DEFAULT_JOBS: usize = 4;

    /// How many seconds a loader may take by default.
    pub(crate) const DEFAULT_LOAD_TIMEOUT_S: u64 = 300;

    /// The defaults, for a run that begins now, with this program as its keeper.
    pub fn new(out: &Path) -> Result<Self> {
        Ok(Self {
            out: std::path::absolute(out)?,
            keeper_program: std::env::current_exe()?,
            started: SystemTime::now(),
            jobs: default_jobs(Patience::of_this_process()),
            load_timeout: Duration::from_secs(Self::DEFAULT_LOAD_TIMEOUT_S),
            keep: false,
            label: None,
            loader: None,
            loader_name: None,
            cluster_config: None,
            upgrade_controller: None,
            without: None,
        })
    }
}

impl Job {
    /// A command whose process can call [`Job::of_this_process`], and reaches this cell's runtime and no other.
    ///
    /// The job is written to `file`, which must last as long as that process.
    pub fn command(&self, program: impl AsRef<OsStr>, file: &Path) -> Result<Command> {
        fs::write(file, serde_json::to_vec(self)?).with_context(|| format!("cannot write {}", file.display()))?;
        let command = self.plan.runtime.command_inside(program).env(JOB_VARIABLE, file);
        Ok(command.env(patience::VARIABLE, Patience::of_this_process().factor().to_string()))
    }

    /// The job that this process was started with.
    pub fn of_this_process() -> Result<Self> {
        let file = std::env::var_os(JOB_VARIABLE).context("this needs a live cell: run `cargo xtask test`")?;
        Ok(serde_json::from_slice(&fs::read(file).context("cannot read the job")?)?)
    }

    /// What is known of the cell before any cluster has started.
    pub(crate) fn blank_report(&self) -> CellReport {
        let CellPlan { runtime, provider, nodes, .. } = &self.plan;
        let mut lab_reasons: Vec<String> = runtime.lab_reason.iter().chain(&nodes.lab_reason).cloned().collect();
        lab_reasons.dedup();
        CellReport {
            provider: provider.kind,
            provider_version: provider.version.clone(),
            provider_sha256: provider.sha256.clone(),
            runtime: runtime.kind,
            runtime_version: runtime.version.clone(),
            rootless: runtime.rootless,
            image_store: Some(runtime.image_store),
            nodes: nodes.origin,
            node_image: nodes.image.clone(),
            stand_ins: nodes.stand_ins.clone(),
            lab_reasons,
            label: self.settings.label.clone(),
            loader: self.settings.loader.as_ref().map(ToString::to_string).or(self.settings.loader_name.clone()),
            keeper: true,
            architecture: String::new(),
            kubernetes_version: String::new(),
            containerd_version: String::new(),
            notes: Vec::from_iter((runtime.client() == Client::Remote).then(|| CellReport::REMOTE_CLIENT.to_owned())),
            left_out: 0,
            scenario_sizes: Default::default(),
            spans: Vec::new(),
            checks: Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_machine_runs_one_check_at_a_time() {
        assert_eq!(["1", "2", "10"].map(|factor| default_jobs(factor.parse().unwrap())), [4, 1, 1]);
    }
}
