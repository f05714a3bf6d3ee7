//! One node's part in a load.

mod parcel;
mod prune;

use std::{
    collections::BTreeSet,
    fs::File,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use loadproof_cluster::{
    archive::{contents::Image, write::Files},
    cache::{self, Cache},
    command::{Command, Record},
    node::Node,
    patience,
    store::{
        self,
        intake::{Holdings, Intake, Role},
    },
    witness,
};
use loadproof_model::{
    judge::{self, Evidence, Judgement, Wanted},
    witness::store::Store,
};

pub(crate) use self::parcel::Parcel;
use crate::NodeReport;

/// Long enough for any image, as a loader that gives up on a slow disk helps nobody.
const UNPACK_LIMIT: Duration = Duration::from_secs(3600);

/// The CRI hears of a label through an event.
const PIN_LIMIT: Duration = Duration::from_secs(10);

/// A script is one argument, and Linux takes none of more than 128 KiB.
const COMMANDS_OF_A_SCRIPT: usize = 200;

pub(crate) struct Delivery {
    pub node: Node,
    pub intake: Box<dyn Intake>,
    /// As last seen.
    pub store: Store,
    /// Empty until a foreign image is seen there.
    emulated: Vec<String>,
    pub report: NodeReport,
    /// The digest names that this load made.
    companions: BTreeSet<String>,
}

impl Delivery {
    pub(crate) async fn open(node: Node) -> Result<Self> {
        let intake =
            store::of(&node).intake(&node).await.with_context(|| format!("cannot read the store of {}", node.name))?;
        let report = NodeReport { name: node.name.clone(), ..NodeReport::default() };
        Ok(Self { node, intake, store: Store::default(), emulated: Vec::new(), report, companions: BTreeSet::new() })
    }

    pub(crate) async fn look(&mut self, focus: &[String]) -> Result<()> {
        let seen = witness::store::observe(&self.node, focus).await;
        self.store = seen.with_context(|| format!("cannot read the store of {}", self.node.name))?;
        if self.emulated.is_empty() && self.evidence().holds_a_foreign_image() {
            // A foreign image that this load replaces must not stop it. One that it brings was asked about already.
            self.emulated = witness::emulation::observe(&self.node).await.unwrap_or_default();
        }
        Ok(())
    }

    fn evidence(&self) -> Evidence {
        let (node, platform) = (self.node.name.clone(), self.intake.platform().to_string());
        Evidence {
            node,
            platform,
            emulated: self.emulated.clone(),
            store: Some(self.store.clone()),
            ..Evidence::default()
        }
    }

    /// What else is wrong on the node is no fault of this load, and is left out.
    pub(crate) fn judge(&self, wanted: &[Wanted]) -> Judgement {
        let mut judgement = judge::judge(wanted, None, &[self.evidence()]);
        judgement.findings.retain(|finding| wanted.iter().any(|one| finding.image.as_ref() == Some(&one.name)));
        judgement
    }

    pub(crate) fn has(&self, wanted: &[Wanted]) -> bool {
        self.judge(wanted) == Judgement::default()
    }

    pub(crate) async fn holdings(&self) -> Result<Holdings> {
        self.intake.holdings().await.with_context(|| format!("cannot read the layers of {}", self.node.name))
    }

    /// Unpacks images under the parcel's own names.
    pub(crate) async fn unpack(&self, parcel: Parcel) -> Result<Record> {
        let _turn = self.turn().await;
        self.node.feed(self.intake.unpack().deadline(UNPACK_LIMIT), parcel.into_feed(&self.node.name)).await
    }

    /// Gives unpacked images their names, marks all that were asked for, and drops the names that they came under.
    pub(crate) async fn commit(
        &mut self,
        images: &[&Image],
        asked_for: &[String],
        role: Role,
        arriving: &[String],
    ) -> Result<()> {
        let is_new = |name: &String| !self.store.names.contains(name);
        self.companions = images
            .iter()
            .flat_map(|image| image.companions())
            .filter(is_new)
            .filter(|name| !asked_for.contains(name))
            .collect();
        let unmarked =
            asked_for.iter().filter(|name| self.intake.role(name) != Some(role) || !self.shows_the_pin(name, role));
        let marks = unmarked.map(|name| (name, role)).chain(self.companions.iter().map(|name| (name, Role::Companion)));
        let mut commands = Vec::from_iter((!images.is_empty()).then(|| self.intake.name()));
        commands.extend(marks.map(|(name, role)| self.intake.mark(name, role)));
        commands.extend((!arriving.is_empty()).then(|| self.intake.remove(arriving)));

        let named: Vec<(String, &Image)> = images
            .iter()
            .flat_map(|image| image.names.iter().cloned().chain(image.companions()).map(|name| (name, *image)))
            .collect();
        let mut names = Files::default();
        names.name(named.iter().map(|(name, image)| (name.as_str(), image.target.clone())).collect());
        // One script, so that it goes on to its end even if we are killed.
        let mut scripts = commands.chunks(COMMANDS_OF_A_SCRIPT).map(Command::all);
        if let Some(first) = scripts.by_ref().take(usize::from(!images.is_empty())).next() {
            let _turn = self.turn().await;
            self.node.feed(first, move |out| names.stream(out)).await?.into_stdout()?;
        }
        for script in scripts {
            self.node.output(script).await?;
        }
        Ok(())
    }

    /// Takes back what a load that failed has unpacked.
    pub(crate) async fn abandon(&self, arriving: &[String], ids: &[String]) {
        let new_ids = ids.iter().filter(|id| !self.store.names.contains(*id)).cloned();
        // What is left is removed by a later load.
        let _ = self.node.run(self.intake.remove(&[arriving.to_vec(), new_ids.collect()].concat())).await;
    }

    /// The names that are not pinned in the kubelet's eyes although they should be.
    pub(crate) async fn await_pins(&mut self, names: &[String], focus: &[String], role: Role) -> Result<Vec<String>> {
        let started = Instant::now();
        loop {
            let lacking: Vec<String> = names.iter().filter(|name| !self.shows_the_pin(name, role)).cloned().collect();
            if lacking.is_empty() || started.elapsed() > patience::stretch(PIN_LIMIT) {
                return Ok(lacking);
            }
            // containerd 1.7 can write a new name's labels back as it read them before ours came.
            let marks: Vec<Command> = lacking.iter().map(|name| self.intake.mark(name, role)).collect();
            for script in marks.chunks(COMMANDS_OF_A_SCRIPT).map(Command::all) {
                self.node.output(script).await?;
            }
            self.look(focus).await?;
        }
    }

    /// containerd files the parts of an import under their paths, which all archives share, so imports take turns.
    async fn turn(&self) -> Option<File> {
        cache::lock(&Cache::locate().ok()?.root().join(format!("locks/node-{}.lock", self.node.name))).await.ok()
    }

    fn shows_the_pin(&self, name: &str, role: Role) -> bool {
        role != Role::Pinned
            || !self.intake.honours_pins()
            || self.store.resolve(name).is_some_and(|image| image.pinned)
    }
}
