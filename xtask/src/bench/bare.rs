//! A cluster made with the provider and kubectl alone, as a user makes it.

use std::{path::Path, time::Duration};

use anyhow::Result;
use loadproof_cluster::{
    command::Command,
    plan::CellPlan,
    provider::{self, KUBECONFIG},
};
use tempfile::TempDir;

pub(super) struct Bare<'a> {
    pub(super) plan: &'a CellPlan,
    pub(super) name: String,
    pub(super) folder: TempDir,
}

impl<'a> Bare<'a> {
    /// Runs `work` with the cluster's network in place, and removes that afterwards.
    pub(super) async fn on_a_network<T>(plan: &'a CellPlan, work: impl AsyncFnOnce(&Self) -> Result<T>) -> Result<T> {
        let bare = Self { plan, name: format!("bench-{}", std::process::id()), folder: tempfile::tempdir()? };
        bare.client().args(["network", "create", &bare.name]).output().await?;
        let outcome = work(&bare).await;
        let removed = bare.client().args(["network", "rm", &bare.name]).output().await;
        outcome.and_then(|value| Ok(removed.map(|_| value)?))
    }

    /// Creates it, runs `work` once its nodes are Ready, and deletes it.
    pub(super) async fn while_up<T>(
        &self,
        workers: usize,
        kubectl: &Path,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let tool = provider::of(self.plan.provider.kind);
        let outcome = async {
            let recipe = tool.create_plain(self.plan, &self.name, workers);
            recipe.write_files(self.folder.path(), str::to_owned)?;
            let ready =
                Command::new(kubectl).args(["wait", "--for=condition=Ready", "nodes", "--all", "--timeout=300s"]);
            for command in recipe.commands.iter().chain([&ready]) {
                self.placed(command).output().await?;
            }
            work.await
        };
        let outcome = outcome.await;
        let deleted =
            self.placed(&Command::new(&self.plan.provider.program).args(tool.delete(&self.name))).output().await;
        outcome.and_then(|value| Ok(deleted.map(|_| value)?))
    }

    pub(super) fn client(&self) -> Command {
        self.placed(&self.plan.runtime.cli())
    }

    /// The command, where it reaches this runtime and this cluster.
    pub(super) fn placed(&self, command: &Command) -> Command {
        let (runtime, folder) = (&self.plan.runtime, self.folder.path());
        let inside = Command::of(&runtime.enter).args(&command.words).envs(&runtime.env).envs(&command.env);
        let inside = inside.envs(&provider::of(self.plan.provider.kind).at_home(folder));
        inside.dir(folder).env("KUBECONFIG", folder.join(KUBECONFIG)).deadline(Duration::from_secs(900))
    }
}
