//! One run of a loader, and the judgement of it.

use std::{ffi::OsStr, rc::Rc, sync::atomic::Ordering, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use futures::{
    FutureExt,
    future::{LocalBoxFuture, join_all, try_join_all},
};
use loadproof_cluster::{
    api,
    command::{Command, Environment, Record},
    loader::{CustomLoader, Input, Request},
    node::Node,
    witness::{execs::Watch, store},
};
use loadproof_model::{
    judge::{Claim, Expectation, Promise, Wanted},
    report::{LoadReport, SkipKind},
    text,
    verdict::LoadRecord,
};

use super::{Outcome, Stop, Trial, bulk::Bulk, observe::Depth, reproduce::Step};
use crate::{
    fixture::{Archive, Image},
    job::CellState,
    saboteur::Saboteur,
};

/// After this many loads have hung, the rest of the cell is not made to wait for the same deadline.
const MOST_HANGS: usize = 2;

/// Enough to see a known hang. A fixed loader that needs longer is still shown as the known fault, and never as new.
const KNOWN_HANG_LIMIT: Duration = Duration::from_secs(30);

/// Of a loader's output. k3d's error on a node is followed by that node's log, the other nodes' and its farewell.
const KEPT_LINES: usize = 24;

/// A load that is not yet run. Awaiting it proves the images absent, runs the loader on the host as a user would,
/// and has the witnesses look at these images and all that the check loaded before.
#[must_use = "a load does nothing until it is awaited"]
pub struct Load {
    trial: Trial,
    images: Vec<Image>,
    /// What it is to bring: those images, or a user's.
    brings: Vec<Wanted>,
    sources: Option<Vec<String>>,
    promise: Promise,
    nodes: Option<Vec<String>>,
    env: Environment,
    stdin: Option<String>,
    is_set_up: bool,
    is_bare: bool,
    leniency: Option<Leniency>,
}

/// What a provoked check needs of `loadproof load`, which by itself prevents the fault.
#[derive(Clone, Copy, PartialEq)]
enum Leniency {
    NoPin,
    StandAside,
}

impl Trial {
    /// The load that the check is about.
    pub fn load(&self, images: &[Image]) -> Load {
        Load {
            trial: self.clone(),
            images: images.to_vec(),
            brings: images.iter().map(Wanted::from).collect(),
            sources: None,
            promise: Promise::Loads,
            nodes: None,
            env: Environment::new(),
            stdin: None,
            is_set_up: false,
            is_bare: false,
            leniency: None,
        }
    }

    /// A load that only sets the scene: it is judged by the store, and no saboteur touches it.
    pub fn prepare(&self, images: &[Image]) -> Load {
        Load { is_set_up: true, ..self.load(images) }
    }

    /// A load of images that are no fixtures, from these names or files.
    pub(crate) fn load_own(&self, brings: Vec<Wanted>, sources: Vec<String>) -> Load {
        Load { brings, ..self.load(&[]).from(sources) }
    }

    /// Runs loads of this trial's cluster at the same moment, then judges each.
    pub async fn load_at_once(&self, mut loads: Vec<Load>) -> Outcome {
        let mut commands = Vec::new();
        for load in &mut loads {
            commands.push(load.get_ready().await?);
        }
        let (turn, listing) = self.turn_to_load().await?;
        self.record(Step::AtOnce(commands.clone()));
        let runs = loads.iter().zip(commands).zip(vec![listing; loads.len()]).map(|((load, command), listing)| {
            // The engine's events do not tell two loaders in one cluster apart.
            let is_alone = loads.iter().filter(|other| other.trial.cluster == load.trial.cluster).count() == 1;
            load.execute(command, listing, load.trial.watch_the_engine().filter(|_| is_alone))
        });
        let runs = try_join_all(runs).await?;
        drop(turn);
        // Each is judged even if one before it failed, as it is chance which one does, and none answers for another's loss.
        let (mut outcome, mut lost) = (Ok(()), Vec::new());
        for (load, run) in loads.iter().zip(runs) {
            match load.judge_and_record(run).await {
                Err(Stop::Found) => outcome = Err(Stop::Found),
                other => other?,
            }
            let ledger = &mut *self.ledger();
            lost.extend(ledger.wanted.extract_if(.., |one| ledger.faulty.contains(&one.name)));
        }
        self.ledger().wanted.append(&mut lost);
        outcome
    }

    /// Only Docker answers before a command has started, and podman 4.3's stream of events breaks under our execs.
    fn watch_the_engine(&self) -> Option<Watch> {
        let (cluster, steps) = (self.cluster(), self.cluster().tool().facts().load_steps);
        let is_told = !steps.is_empty() && cluster.runtime.facts().tells_of_unawaited_commands;
        let api = api::runtime(&cluster.runtime).ok().filter(|_| is_told)?;
        Some(Watch::new(&api, cluster.name(), cluster.tool().helper_container(cluster.name()), steps))
    }

    async fn turn_to_load(&self) -> Outcome<(impl Sized, impl Clone)> {
        Ok((self.cluster().turn_to_load().await?, Rc::new(self.state.shared.listing_host_images().await)))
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

    /// Leaves its images out of the listing, which must be one and the same whether the loader takes them or refuses.
    pub fn unlisted(self) -> Self {
        self.trial.ledger().unlisted.extend(self.brings.iter().map(|image| image.name.clone()));
        self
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

    /// Has `loadproof load` leave the images unpinned, as other loaders do.
    pub fn unpinned(self) -> Self {
        Self { leniency: Some(Leniency::NoPin), ..self }
    }

    /// Uses the provider's loader in place of `loadproof load`, for input that ours is known to refuse.
    pub fn past_our_loader(self) -> Self {
        Self { leniency: Some(Leniency::StandAside), ..self }
    }

    async fn run(mut self) -> Outcome {
        let command = self.get_ready().await?;
        let (turn, listing) = self.trial.turn_to_load().await?;
        self.trial.record(Step::Load(command.clone(), self.promise));
        let run = self.execute(command, listing, self.trial.watch_the_engine()).await?;
        drop(turn);
        self.judge_and_record(run).await
    }

    async fn judge_and_record(&self, (record, watch): (Record, Option<Watch>)) -> Outcome {
        let (mut on_record, status) = (self.on_record(&record), record.status);
        let outcome = self.judge(record).await;
        if let Some(watch) = watch.filter(|_| outcome.is_err() || status != Some(0)) {
            on_record.unawaited = watch.unawaited(&on_record.report).await;
        }
        self.trial.log().loads.push(on_record);
        outcome
    }

    fn on_record(&self, record: &Record) -> LoadRecord {
        let output = text::without_secrets(&record.last_words(KEPT_LINES));
        LoadRecord {
            report: LoadReport { command: record.command.to_string(), status: record.status, output },
            images: self.brings.iter().map(|image| image.name.clone()).collect(),
            unawaited: Vec::new(),
        }
    }

    async fn get_ready(&mut self) -> Outcome<Command> {
        let trial = &self.trial;
        // Skips before any work if the loader cannot take this load.
        let _ = self.command(&[Request::ANY_SOURCE.to_owned()])?;
        trial.prove_absent(&self.brings).await?;
        if let Some(node) = trial.cluster().nodes().first() {
            self.bulk(self.sources.as_deref().unwrap_or_default()).require_room(node).await?;
        }
        let sources = match (self.sources.take(), trial.state.check.way.input) {
            (Some(sources), _) => sources,
            (None, Input::Images) => {
                trial.host().stage(&self.images).await?;
                self.images.iter().map(|image| image.name.clone()).collect()
            }
            (None, Input::Archives) => {
                vec![trial.host().write(&trial.new_file_name("images"), Archive::docker(&self.images)).await?]
            }
        };
        let command = self.command(&sources)?;
        Ok(match self.saboteur() {
            Some(saboteur) => saboteur.command(command),
            None => command,
        })
    }

    fn command(&self, sources: &[String]) -> Outcome<Command> {
        let (trial, cluster, way) = (&self.trial, self.trial.cluster(), self.trial.state.check.way);
        let (plan, CellState { settings, loader, .. }) = (&cluster.plan, &*trial.state.shared);
        let nodes = self.nodes.as_deref().filter(|_| self.saboteur() != Some(Saboteur::EveryNode));
        let is_builtin = settings.loader.as_ref().is_some_and(CustomLoader::is_builtin);
        let leniency = self.leniency.filter(|_| is_builtin);
        let loader = loader.as_deref().filter(|_| leniency != Some(Leniency::StandAside));
        if loader.is_some() && !is_builtin && (nodes.is_some() || self.is_bare) {
            return Err(Stop::SkipAs(SkipKind::NotForThisLoader, "it is about the provider's own loader".to_owned()));
        }
        let request = Request { provider: &plan.provider.program, cluster: cluster.name(), way, sources, nodes };
        let command = loader
            .unwrap_or(cluster.tool())
            .command(&request)
            .map_err(|why| Stop::SkipAs(request.skip_kind(&why), why.0))?;
        let mut command = cluster.on_host(command.args((leniency == Some(Leniency::NoPin)).then_some("--no-pin")));
        if self.is_bare {
            command = command.envs(&cluster.tool().environment(&plan.runtime, plan.nodes.images()));
        } else if loader.is_none() && cluster.tool().calls_docker(way) && !plan.runtime.facts().answers_to_docker {
            // podman-docker installs such a shim.
            command = command.env("PATH", format!("{}:{}", trial.host().shim("docker")?.display(), plan.search_path()));
        }
        command.stdin = self.stdin.as_ref().map(|file| trial.host().folder().join(file)).or(command.stdin);
        let most = if trial.state.check.expects_a_hang { KNOWN_HANG_LIMIT } else { Duration::MAX };
        let deadline = self.bulk(sources).deadline(settings.load_timeout).min(most);
        Ok(command.envs(&self.env).dir(trial.host().folder()).deadline(deadline))
    }

    /// The fixtures' size, or that of the files if they are a user's.
    fn bulk(&self, sources: &[String]) -> Bulk {
        let files = sources.iter().filter_map(|source| self.trial.host().folder().join(source).metadata().ok());
        let in_files: u64 = files.map(|file| file.len()).sum();
        let in_fixtures: u64 = self.images.iter().map(|image| image.fixture.filler_bytes()).sum();
        Bulk::new(in_files.max(in_fixtures), self.trial.cluster().nodes().len())
    }

    async fn execute(
        &self,
        mut command: Command,
        listing: impl Sized,
        mut watch: Option<Watch>,
    ) -> Outcome<(Record, Option<Watch>)> {
        let hangs = &self.trial.state.shared.hangs;
        if hangs.load(Ordering::Relaxed) >= MOST_HANGS {
            return Err(anyhow!("not run: the loader has already hung {MOST_HANGS} times in this cell").into());
        }
        // A loader that we kill cannot remove its temporary files, so they go into a folder of ours.
        let temporary = self.trial.cluster().scratch_folder()?;
        command.env.entry("TMPDIR".to_owned()).or_insert_with(|| Some(temporary.path().display().to_string()));
        let running = self.trial.timed("load", self.run_while_the_nodes_are_up(command, listing));
        let record = match &mut watch {
            Some(watch) => watch.during(running).await?,
            None => running.await?,
        };
        if record.status.is_some_and(|status| status != 0) {
            join_all(self.trial.cluster().nodes().iter().map(store::await_imports)).await;
        }
        if record.status.is_none() && self.saboteur().is_none() && !self.trial.state.check.expects_a_hang {
            hangs.fetch_add(1, Ordering::Relaxed);
        }
        Ok((record, watch))
    }

    /// k3d's direct import waits for ever on a node that has died, and no verdict could follow anyway.
    async fn run_while_the_nodes_are_up(&self, command: Command, listing: impl Sized) -> Result<Record> {
        let words = command.to_string();
        tokio::select! {
            record = command.run_holding(listing, self.trial.cluster().tool().says_after_listing()) => Ok(record?),
            node = self.trial.cluster().await_a_lost_node() => bail!("{} went down, so the load was ended: {words}", node.name),
        }
    }

    async fn judge(&self, record: Record) -> Outcome {
        let trial = &self.trial;
        let before = trial.ledger().wanted.clone();
        let wanted = self.wanted(&before);
        let nodes = trial.cluster().nodes();
        let scene = trial.scene(&nodes, &self.images, &wanted);
        let sabotage = match self.saboteur() {
            Some(saboteur) => {
                saboteur.sabotage(&scene).await.with_context(|| format!("the saboteur {saboteur} could not strike"))
            }
            None => Ok(()),
        };
        // How much of a failed load arrives is the loader's own affair, so later steps and the listing leave it out.
        let has_failed = !record.succeeded() || self.promise == Promise::MustRefuse;
        if record.status.is_some_and(|status| status != 0) && self.promise == Promise::MayRefuse {
            trial.note(format!("the loader refused: {}", text::without_secrets(&text::tail(&record.last_words(1), 1))));
        }
        let claim = Claim { status: record.status, ending: record.ending(), promise: self.promise };
        let outcome = trial
            .examine(wanted.clone(), Some(&claim), if self.is_set_up { Depth::Store } else { Depth::StoreAndPod })
            .await;
        if has_failed {
            let ledger = &mut *trial.ledger();
            let has_arrived =
                |one: &Wanted| !ledger.faulty.contains(&one.name) && before.iter().all(|old| old.name != one.name);
            let arrived: Vec<Wanted> = std::mem::take(&mut ledger.wanted).into_iter().filter(has_arrived).collect();
            // A node that was stopped has not been seen to get them.
            let seen_on: Vec<String> = nodes.iter().map(|node| node.name.clone()).collect();
            let on_seen_nodes = |one: Wanted| Wanted { nodes: one.nodes.or(Some(seen_on.clone())), ..one };
            ledger.unclaimed.extend(arrived.into_iter().map(on_seen_nodes));
            ledger.wanted = before;
        }
        // If the real loader left it nothing to strike, the findings say so.
        if outcome.is_ok() {
            sabotage?;
        }
        if let (Some(saboteur), Ok(()) | Err(Stop::Found)) = (self.saboteur(), &outcome) {
            saboteur.sabotage_later(&scene).await?;
        }
        outcome
    }

    /// What must be true after this load, given what had to be true before it.
    fn wanted(&self, before: &[Wanted]) -> Vec<Wanted> {
        let is_reloaded = |one: &Wanted| self.brings.iter().any(|image| image.name == one.name);
        let mut wanted: Vec<Wanted> = before.iter().filter(|one| !is_reloaded(one)).cloned().collect();
        for image in &self.brings {
            let mut one = Wanted { nodes: self.nodes.clone(), ..image.clone() };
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
            wanted.push(one);
        }
        wanted
    }

    fn saboteur(&self) -> Option<Saboteur> {
        self.trial.saboteur().filter(|_| !self.is_set_up)
    }
}

impl IntoFuture for Load {
    type Output = Outcome;
    type IntoFuture = LocalBoxFuture<'static, Outcome>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed_local()
    }
}
