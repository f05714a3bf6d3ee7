//! One node's part in a load.

mod parcel;
mod pins;
mod tidy;

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use loadproof_cluster::{
    archive::{contents::Image, write::Files},
    command::{Command, Record},
    node::Node,
    patience,
    store::intake::{Holdings, Intake, Role, Stamp},
    witness,
};
use loadproof_model::{
    judge::{self, Evidence, Judgement, Wanted},
    witness::store::Store,
};

pub(crate) use self::parcel::Parcel;
use crate::{NodeReport, Pinning, nodes::Holder};

/// Long enough for any image, as a loader that gives up on a slow disk helps nobody.
const UNPACK_LIMIT: Duration = Duration::from_secs(3600);

/// The CRI hears of a label through an event.
const PIN_LIMIT: Duration = Duration::from_secs(10);

/// A script is one argument, and Linux takes none of more than 128 KiB.
const COMMANDS_OF_A_SCRIPT: usize = 100;

pub(crate) struct Delivery {
    pub node: Node,
    pub intake: Box<dyn Intake>,
    /// As last seen.
    pub store: Store,
    /// Empty until a foreign image is seen there.
    emulated: Vec<String>,
    pub report: NodeReport,
    /// The names that this load may have made, and must not leave.
    arriving: BTreeSet<String>,
}

impl Delivery {
    pub(crate) async fn open(node: Node, holder: &Holder) -> Result<Self> {
        let (node, intake) = holder.enter(node).await?;
        let report = NodeReport { name: node.name.clone(), ..NodeReport::default() };
        Ok(Self { node, intake, store: Store::default(), emulated: Vec::new(), report, arriving: BTreeSet::new() })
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
    pub(crate) async fn unpack(&mut self, parcel: Parcel) -> Result<Record> {
        self.arriving.extend(parcel.names.clone());
        self.node.feed(self.intake.unpack().deadline(UNPACK_LIMIT), parcel.into_feed(&self.node.name)).await
    }

    /// Gives unpacked images their names, marks all that were asked for, and drops the names that they came under.
    pub(crate) async fn commit(
        &mut self,
        images: &[&Image],
        asked_for: &[String],
        pinning: Pinning,
        stamp: &Stamp,
    ) -> Result<()> {
        let pinned = self.intake.pinned_entries_and(&[]).await?;
        let companions = images.iter().flat_map(|image| image.companions());
        let companions = companions.filter(|name| !self.store.names.contains(name) && !asked_for.contains(name));
        let mark = |name: &String| self.intake.mark(name, pins::role(pinning, pinned.get(name)), Some(stamp));
        let mut commands = Vec::from_iter((!images.is_empty()).then(|| self.intake.name()));
        commands.extend(asked_for.iter().map(mark));
        commands.extend(companions.map(|name| self.intake.mark(&name, Role::Companion, Some(stamp))));
        let arriving = Vec::from_iter(self.arriving.iter().cloned());
        commands.extend((!arriving.is_empty()).then(|| self.intake.remove(&arriving)));

        let named: Vec<(String, &Image)> = images
            .iter()
            .flat_map(|image| image.names.iter().cloned().chain(image.companions()).map(|name| (name, *image)))
            .collect();
        let mut names = Files::default();
        names.name(named.iter().map(|(name, image)| (name.as_str(), image.target.clone())).collect());
        // One script, so that it goes on to its end even if we are killed.
        let (first, rest) =
            commands.split_at(if images.is_empty() { 0 } else { commands.len().min(COMMANDS_OF_A_SCRIPT) });
        if !first.is_empty() {
            self.node.feed(Command::all(first), move |out| names.stream(out)).await?.into_stdout()?;
        }
        self.run_in_turn(rest).await?;
        self.arriving.clear();
        Ok(())
    }

    /// The names that are not pinned in the kubelet's eyes although they should be.
    pub(crate) async fn await_pins(
        &mut self,
        names: &[String],
        focus: &[String],
        stamp: &Stamp,
    ) -> Result<Vec<String>> {
        let started = Instant::now();
        loop {
            let is_loose = |name: &&String| !self.store.resolve(name).is_some_and(|image| image.pinned);
            let loose: Vec<String> = names.iter().filter(is_loose).cloned().collect();
            if loose.is_empty() || started.elapsed() > patience::stretch(PIN_LIMIT) {
                return Ok(loose);
            }
            // containerd 1.7 can write a new name's labels back as it read them before ours came.
            let pinned = self.intake.pinned_entries_and(&[]).await?;
            let mark = |name| self.intake.mark(name, pins::role(Pinning::Pin, pinned.get(name)), Some(stamp));
            self.run_in_turn(&Vec::from_iter(loose.iter().map(String::as_str).map(mark))).await?;
            self.look(focus).await?;
        }
    }

    async fn run_in_turn(&self, commands: &[Command]) -> Result<()> {
        for script in commands.chunks(COMMANDS_OF_A_SCRIPT).map(Command::all) {
            self.node.output(script).await?;
        }
        Ok(())
    }
}
