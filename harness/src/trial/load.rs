//! One run of a loader, and the judgement of it.

use std::{ffi::OsStr, future::IntoFuture, slice, sync::atomic::Ordering, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use futures::{
    FutureExt,
    future::{LocalBoxFuture, try_join_all},
};

use super::{Outcome, Stop, Trial, observe::Depth, reproduce::Step};
use crate::{
    cell::Mode,
    command::{Command, Environment, Record},
    fixture::{Archive, Image},
    judge::{Claim, Expectation, Promise, Wanted},
    loader::Input,
    node::Node,
    plan::{ProviderKind, RuntimeKind},
    report::LoadReport,
    saboteur::{Saboteur, Scene},
    text,
};

/// After this many loads have hung, the rest of the cell is not made to wait for the same deadline.
const MOST_HANGS: usize = 2;

/// Enough to see a known hang. A fixed loader that needs longer is still shown as the known fault, and never as new.
const KNOWN_HANG_LIMIT: Duration = Duration::from_secs(30);

/// A load that is not yet run. Awaiting it proves the images absent, runs the loader on the host as a user would,
/// and has the witnesses look at these images and all that the check loaded before.
#[must_use = "a load does nothing until it is awaited"]
pub struct Load {
    trial: Trial,
    images: Vec<Image>,
    sources: Option<Vec<String>>,
    promise: Promise,
    nodes: Option<Vec<String>>,
    env: Environment,
    stdin: Option<String>,
    is_set_up: bool,
    is_bare: bool,
}

impl Trial {
    /// The load that the check is about.
    pub fn load(&self, images: &[Image]) -> Load {
        Load {
            trial: self.clone(),
            images: images.to_vec(),
            sources: None,
            promise: Promise::Loads,
            nodes: None,
            env: Environment::new(),
            stdin: None,
            is_set_up: false,
            is_bare: false,
        }
    }

    /// A load that only sets the scene: it is judged by the store, and no saboteur touches it.
    pub fn prepare(&self, images: &[Image]) -> Load {
        Load { is_set_up: true, ..self.load(images) }
    }

    /// Runs loads of this trial's cluster at the same moment, then judges each.
    pub async fn load_at_once(&self, mut loads: Vec<Load>) -> Outcome {
        let mut commands = Vec::new();
        for load in &mut loads {
            commands.push(load.get_ready().await?);
        }
        let turn = self.turn_to_load().await?;
        self.record(Step::AtOnce(commands.clone()));
        let records = try_join_all(loads.iter().zip(commands).map(|(load, command)| load.execute(command))).await?;
        drop(turn);
        // Each is judged even if one before it failed, as it is chance which one does.
        let mut outcome = Ok(());
        for (load, record) in loads.iter().zip(records) {
            match load.judge(record).await {
                Err(Stop::Found) => outcome = Err(Stop::Found),
                other => other?,
            }
        }
        outcome
    }

    async fn turn_to_load(&self) -> Outcome<impl Sized> {
        Ok((self.cluster().turn_to_load().await?, self.state.shared.reading_host_images().await))
    }
}

impl Load {
    /// Gives the loader exactly these names or files, and stages nothing.
    pub fn from(self, sources: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { sources: Some(sources.into_iter().map(Into::into).collect()), ..self }
    }

    /// Accepts a truthful refusal, for input that the tool never promised to take.
    pub fn may_refuse(self) -> Self {
        Self { promise: Promise::MayRefuse, ..self }
    }

    /// Requires a non-zero exit, for a load that cannot work.
    pub fn must_refuse(self) -> Self {
        Self { promise: Promise::MustRefuse, ..self }
    }

    /// Loads onto these nodes. The others must not get the images.
    pub fn onto(self, nodes: &[Node]) -> Self {
        Self { nodes: Some(nodes.iter().map(|node| node.name.clone()).collect()), ..self }
    }

    /// Sets a variable for the loader.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.to_owned(), Some(value.as_ref().to_string_lossy().into_owned()));
        self
    }

    /// Gives the loader a file of the check's folder as standard input.
    pub fn stdin(self, file: &str) -> Self {
        Self { stdin: Some(file.to_owned()), ..self }
    }

    /// Leaves out what we otherwise add to make a loader work: the `docker` shim, and a k3d helper that knows the socket.
    pub fn bare(self) -> Self {
        Self { is_bare: true, ..self }
    }

    async fn run(mut self) -> Outcome {
        let command = self.get_ready().await?;
        let turn = self.trial.turn_to_load().await?;
        self.trial.record(Step::Load(command.clone(), self.promise));
        let record = self.execute(command).await?;
        drop(turn);
        self.judge(record).await
    }

    async fn get_ready(&mut self) -> Outcome<Command> {
        let trial = &self.trial;
        // Skips before any work if the loader cannot take this load.
        let _ = self.command(&[])?;
        trial.prove_absent(&self.images).await?;
        let sources = match (self.sources.take(), trial.state.case.loader.input) {
            (Some(sources), _) => sources,
            (None, Input::Images) => {
                trial.stage(&self.images).await?;
                self.images.iter().map(|image| image.name.clone()).collect()
            }
            (None, Input::Archives) => {
                vec![trial.write(&trial.new_file_name("images"), Archive::docker(&self.images)).await?]
            }
        };
        let command = self.command(&sources)?;
        Ok(match self.saboteur() {
            Some(saboteur) => saboteur.command(command),
            None => command,
        })
    }

    fn command(&self, sources: &[String]) -> Outcome<Command> {
        let (trial, cluster, loader) = (&self.trial, self.trial.cluster(), self.trial.state.case.loader);
        let (plan, settings) = (&cluster.plan, &trial.state.shared.settings);
        let nodes = self.nodes.as_deref().filter(|_| self.saboteur() != Some(Saboteur::EveryNode));
        let mut command = match &settings.loader {
            Some(_) if nodes.is_some() || self.is_bare => {
                return Err(Stop::Skip("it is about the provider's own loader".to_owned()));
            }
            Some(custom) => cluster.on_host(custom.words(cluster.name(), loader.input, sources).map_err(Stop::Skip)?),
            None => cluster
                .provider(cluster.dialect().load(cluster.name(), loader, nodes).map_err(Stop::Skip)?)
                .args(sources),
        };
        // `kind load docker-image` calls a program named `docker` on any runtime. podman-docker installs such a shim.
        let calls_docker =
            plan.provider.kind == ProviderKind::Kind && loader.input == Input::Images && settings.loader.is_none();
        if calls_docker && plan.runtime.kind == RuntimeKind::Podman && !self.is_bare {
            command = command.env("PATH", format!("{}:{}", trial.shim("docker")?.display(), plan.search_path()));
        }
        if let Some(helper) = plan.nodes.tools_image.as_ref().filter(|_| self.is_bare) {
            command = command.env("K3D_IMAGE_TOOLS", helper);
        }
        command.stdin = self.stdin.as_ref().map(|file| trial.folder().join(file));
        let most = if trial.state.expects_a_hang { KNOWN_HANG_LIMIT } else { Duration::MAX };
        Ok(command.envs(&self.env).dir(trial.folder()).deadline(settings.load_timeout.min(most)))
    }

    async fn execute(&self, mut command: Command) -> Outcome<Record> {
        let hangs = &self.trial.state.shared.hangs;
        if hangs.load(Ordering::Relaxed) >= MOST_HANGS {
            return Err(anyhow!("not run: the loader has already hung {MOST_HANGS} times in this cell").into());
        }
        // A loader that we kill cannot remove its temporary files, so they go into a folder of ours.
        let temporary = tempfile::Builder::new().prefix("loadproof-").tempdir()?;
        command.env.entry("TMPDIR".to_owned()).or_insert_with(|| Some(temporary.path().display().to_string()));
        let record = self.trial.timed("load", self.run_while_the_nodes_are_up(command)).await?;
        if record.status.is_none() && self.saboteur().is_none() && !self.trial.state.expects_a_hang {
            hangs.fetch_add(1, Ordering::Relaxed);
        }
        let report = LoadReport {
            command: record.command.to_string(),
            status: record.status,
            output: text::without_secrets(&record.last_words(12)),
        };
        self.trial.log().loads.push(report);
        Ok(record)
    }

    /// k3d's direct import waits for ever on a node that has died, and no verdict could follow anyway.
    async fn run_while_the_nodes_are_up(&self, command: Command) -> Result<Record> {
        let words = command.to_string();
        tokio::select! {
            record = command.run() => record,
            node = self.trial.cluster().await_a_lost_node() => bail!("{} went down, so the load was ended: {words}", node.name),
        }
    }

    async fn judge(&self, record: Record) -> Outcome {
        let trial = &self.trial;
        let before = trial.ledger().wanted.clone();
        let wanted = self.wanted(&before);
        let nodes = trial.cluster().nodes();
        let scene = Scene { nodes: &nodes, images: &self.images, wanted: &wanted, folder: trial.folder() };
        if let Some(saboteur) = self.saboteur() {
            saboteur.strike(&scene).await.with_context(|| format!("the saboteur {saboteur} could not strike"))?;
        }
        // How much of a failed load arrives is the loader's own affair, so later steps and the listing leave it out.
        let has_failed = !record.succeeded() || self.promise == Promise::MustRefuse;
        if record.status.is_some_and(|status| status != 0) && self.promise == Promise::MayRefuse {
            trial.note(format!("the loader refused: {}", text::without_secrets(&text::tail(&record.last_words(1), 1))));
        }
        let claim = Claim { record, promise: self.promise };
        let outcome = trial
            .examine(wanted.clone(), Some(&claim), if self.is_set_up { Depth::Store } else { Depth::StoreAndPod })
            .await;
        if has_failed {
            trial.ledger().wanted = before;
        }
        outcome?;
        if let Some(saboteur) = self.saboteur() {
            saboteur.strike_later(&scene).await?;
        }
        Ok(())
    }

    /// What must be true after this load, given what had to be true before it.
    fn wanted(&self, before: &[Wanted]) -> Vec<Wanted> {
        let is_reloaded = |one: &Wanted| self.images.iter().any(|image| image.name == one.name);
        let mut wanted: Vec<Wanted> = before.iter().filter(|one| !is_reloaded(one)).cloned().collect();
        for image in &self.images {
            let mut one = Wanted { nodes: self.nodes.clone(), ..image.into() };
            let old =
                before.iter().filter(|old| old.name == one.name).flat_map(|old| old.earlier.iter().chain(&old.content));
            one.earlier = old.filter(|old| Some(*old) != one.content.as_ref()).cloned().collect();
            if let Some(chosen) = &self.nodes {
                let others = self
                    .trial
                    .cluster()
                    .nodes()
                    .into_iter()
                    .map(|node| node.name)
                    .filter(|name| !chosen.contains(name));
                wanted.push(Wanted { expectation: Expectation::Absent, nodes: Some(others.collect()), ..one.clone() });
            }
            wanted.extend_from_slice(slice::from_ref(&one));
        }
        wanted
    }

    fn saboteur(&self) -> Option<Saboteur> {
        match self.trial.state.mode {
            Mode::Sabotaged(saboteur) if !self.is_set_up => Some(saboteur),
            _ => None,
        }
    }
}

impl IntoFuture for Load {
    type Output = Outcome;
    type IntoFuture = LocalBoxFuture<'static, Outcome>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed_local()
    }
}
