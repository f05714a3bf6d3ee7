//! One node's part in a load.

mod pins;
mod tidy;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use loadproof_cluster::{
    archive::contents::Image,
    node::Node,
    patience, progress,
    store::{
        intake::{Intake, Role, Stamp},
        parcel::{Holdings, Meter, Parcel},
    },
    witness,
};
use loadproof_model::{
    judge::{self, Evidence, Judgement, Wanted},
    witness::store::Store,
};

use crate::{NodeReport, Pinning, nodes};

/// The CRI hears of a label through an event.
const PIN_LIMIT: Duration = Duration::from_secs(10);
const PIN_PAUSE: Duration = Duration::from_millis(20);

pub(crate) struct Delivery {
    pub node: Node,
    pub intake: Box<dyn Intake>,
    /// The last look at the node.
    seen: Evidence,
    pub report: NodeReport,
    /// Whether the node may hold something for this load that has no name.
    has_unnamed: bool,
}

impl Delivery {
    pub(crate) async fn open(node: Node, focus: &[String]) -> Result<Self> {
        let looking = witness::store::evidence_without_emulators(&node, focus);
        let (intake, mut seen) = tokio::try_join!(nodes::open_store(&node), looking)?;
        if seen.holds_a_foreign_image() {
            // With no answer, the node counts as lacking the image, so that a native build can still replace it.
            seen.emulated = witness::emulation::observe(&node).await.unwrap_or_default();
        }
        let report = NodeReport { name: node.name.clone(), ..NodeReport::default() };
        Ok(Self { node, intake, seen, report, has_unnamed: false })
    }

    /// As last seen.
    pub(crate) fn store(&self) -> &Store {
        self.seen.store.as_ref().expect("every look reads the store")
    }

    /// What else is wrong on the node is no fault of this load, and is left out.
    pub(crate) fn judge(&self, wanted: &[Wanted]) -> Judgement {
        let mut judgement = judge::judge(wanted, None, std::slice::from_ref(&self.seen));
        judgement.findings.retain(|finding| wanted.iter().any(|one| finding.image.as_ref() == Some(&one.name)));
        judgement
    }

    pub(crate) fn has(&self, wanted: &[Wanted]) -> bool {
        self.judge(wanted) == Judgement::default()
    }

    /// Keeps the layers that the node has of these images, by their diff IDs, for as long as the load needs them.
    pub(crate) async fn hold(&mut self, images: &[Vec<String>]) -> Result<Holdings> {
        self.has_unnamed = true;
        self.intake.hold(images).await.with_context(|| format!("cannot read the layers of {}", self.node.name))
    }

    /// Sends what the node lacks of these images, with a bar on a terminal.
    pub(crate) async fn unpack(&mut self, images: Vec<&Image>, holdings: &Holdings) -> Result<()> {
        let parcel = Parcel::pack(images, holdings);
        let (done, total) = (AtomicU64::new(0), parcel.sent.values().sum());
        self.report.reused_layers += parcel.reused;
        (self.report.sent_layers, self.report.sent_bytes) = (parcel.sent.len(), total);
        let meter: Meter = match console::user_attended_stderr().then(|| progress::step(&self.node.name)) {
            Some(step) => Arc::new(move |more| step.show_bytes(total.min(done.fetch_add(more, Relaxed) + more), total)),
            None => Arc::new(drop),
        };
        self.intake.unpack(&parcel, &meter).await
    }

    /// Gives unpacked images their names, and marks all that were asked for.
    pub(crate) async fn commit(
        &mut self,
        images: &[&Image],
        asked_for: &[String],
        pinning: Pinning,
        stamp: &Stamp,
    ) -> Result<()> {
        let before = self.intake.entries().await?;
        let role = |name: &String| pins::role(pinning, before.get(name));
        for image in images {
            // The names that were asked for come last, so that a pod finds all the rest in place.
            let is_new = |name: &String| !self.store().names.contains(name) && !asked_for.contains(name);
            let companions =
                image.companions().into_iter().map(|name| (name.clone(), is_new(&name).then_some(Role::Companion)));
            let names = companions.chain(image.names.iter().map(|name| (name.clone(), Some(role(name)))));
            self.intake.name(image, &Vec::from_iter(names), stamp).await?;
        }
        for name in asked_for.iter().filter(|name| images.iter().all(|image| !image.names.contains(*name))) {
            self.intake.mark(name, role(name), Some(stamp)).await?;
        }
        self.has_unnamed = false;
        Ok(())
    }

    /// Looks again, until these names are pinned in the kubelet's eyes. Gives those that are there and are not.
    pub(crate) async fn look(&mut self, focus: &[String], to_be_pinned: &[String]) -> Result<Vec<String>> {
        let started = Instant::now();
        loop {
            self.seen = witness::store::evidence(&self.node, focus).await?;
            let is_loose = |name: &&String| self.store().resolve(name).is_some_and(|image| !image.pinned);
            let loose: Vec<String> = to_be_pinned.iter().filter(is_loose).cloned().collect();
            if loose.is_empty() || started.elapsed() > patience::stretch(PIN_LIMIT) {
                return Ok(loose);
            }
            tokio::time::sleep(PIN_PAUSE).await;
        }
    }

    /// Lets go of all that loads hold on the node. What this one has sent and not named is gone when it ends.
    pub(crate) async fn release(&self) -> Result<()> {
        self.intake.release(self.has_unnamed).await
    }
}
