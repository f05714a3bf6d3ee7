//! Sends the witnesses to every node and hands what they saw to the judge.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use futures::future::try_join_all;
use loadproof_cluster::{
    node::Node,
    witness::{collection, pod::Probe, store},
};
use loadproof_model::{
    finding::{Finding, FindingId, Witness},
    judge::{self, Claim, Evidence, Expectation, Wanted},
    witness::{ContainerFate, store::Store},
};

use super::{Outcome, Trial, Witnesses, lost_log, reproduce::Step};
use crate::fixture::Image;

/// Which witnesses to send.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    Store,
    StoreAndPod,
}

impl Witnesses<'_> {
    /// As [`Trial::confirm`], with these expectations in place of earlier ones about the same names.
    pub async fn expect(&self, new: Vec<Wanted>) -> Outcome {
        let wanted = self.ledger_with(new);
        self.examine(wanted, None, Depth::StoreAndPod).await
    }

    /// As [`expect`](Self::expect), by the store alone.
    pub async fn expect_in_store(&self, new: Vec<Wanted>) -> Outcome {
        let wanted = self.ledger_with(new);
        self.examine(wanted, None, Depth::Store).await
    }

    /// Stops expecting anything of a name, and leaves it out of the listing.
    pub fn forget(&self, name: &str) {
        self.ledger().wanted.retain(|one| one.name != name);
    }

    /// A pod of these images on this node, for a check that needs other settings than the usual witness has.
    pub fn probe(&self, node: &Node, images: &[Image]) -> Probe {
        self.probe_of(&node.name, images.iter().map(|image| image.name.as_str()))
    }

    /// Judges the outcomes of a pod that the check started itself, of images that it has loaded.
    pub async fn judge_pod(
        &self,
        probe: &Probe,
        images: &[Image],
        outcomes: BTreeMap<String, ContainerFate>,
    ) -> Outcome {
        let wanted: Vec<Wanted> =
            images.iter().map(|image| Wanted { expectation: Expectation::Stays, ..image.into() }).collect();
        let mut nodes = self.cluster().nodes().into_iter();
        let node = nodes.find(|node| node.name == probe.node).ok_or_else(|| anyhow!("no node {}", probe.node))?;
        for one in &wanted {
            self.record(Step::Expect {
                probe: Probe { images: vec![one.name.clone()], ..probe.clone() },
                wanted: one.clone(),
            });
        }
        let outcomes = lost_log::recover(probe, outcomes, &self.cluster().pods()).await?;
        let mut evidence = self.evidence(&node, self.look_at_store(&node, &wanted).await?);
        evidence.pods = if self.may_ask(Witness::Pod) { outcomes } else { BTreeMap::new() };
        self.accept(judge::judge(&wanted, None, &[evidence]))
    }

    /// Whether any of the findings that the check is meant to provoke has been found so far.
    pub fn has_a_provoked_finding(&self) -> bool {
        self.log().findings.iter().any(|finding| self.state.check.provokes.contains(&finding.id))
    }

    /// Whether this witness may be asked. Only `selftest --without` switches one off.
    pub fn may_ask(&self, witness: Witness) -> bool {
        self.state.shared.settings.without != Some(witness)
    }

    /// Says that the reproducer cannot repeat what follows, as in `reads the proxy's record`.
    pub fn beyond_the_reproducer(&self, what: &str) {
        self.record(Step::Unscripted(what.to_owned()));
    }
}

impl Trial {
    /// Proves that all that the check has loaded so far is still listed and still runs, on every node.
    pub async fn confirm(&self) -> Outcome {
        self.witnesses().expect(Vec::new()).await
    }

    /// kind skips or re-tags an ID that a node already has, which would hide a merge and pass a loader that does nothing.
    pub(crate) async fn prove_absent(&self, images: &[Wanted]) -> Result<()> {
        let known = judge::focus(&self.ledger().wanted);
        let marks = judge::focus(images).into_iter();
        let new: Vec<String> = marks.filter(|mark| !known.contains(mark)).collect();
        if new.is_empty() {
            return Ok(());
        }
        let nodes = self.cluster().nodes();
        let listings = self.timed("store", try_join_all(nodes.iter().map(store::names))).await?;
        for (node, names) in nodes.iter().zip(listings) {
            let early = new.iter().find(|mark| names.contains(*mark));
            ensure!(early.is_none(), "{} was on {} before it was loaded", early.map_or("", String::as_str), node.name);
        }
        Ok(())
    }

    /// Judges `wanted`, which then becomes what must stay true.
    pub(super) async fn examine(&self, wanted: Vec<Wanted>, claim: Option<&Claim>, depth: Depth) -> Outcome {
        let judgement = self.look(&wanted, claim, depth).await?;
        let mut ledger = self.ledger();
        ledger.unclaimed.retain(|old| wanted.iter().all(|one| one.name != old.name));
        ledger.wanted = wanted;
        ledger
            .wanted
            .iter_mut()
            .filter(|one| one.expectation == Expectation::Arrives)
            .for_each(|one| one.expectation = Expectation::Stays);
        drop(ledger);
        self.accept(judgement)
    }

    /// Sends the witnesses, keeps what they saw, and gives the judge's answer.
    pub(super) async fn look(
        &self,
        wanted: &[Wanted],
        claim: Option<&Claim>,
        depth: Depth,
    ) -> Result<judge::Judgement> {
        let nodes = self.cluster().nodes();
        let stores =
            self.timed("store", try_join_all(nodes.iter().map(|node| self.look_at_store(node, wanted)))).await?;
        let mut seen: Vec<Evidence> =
            nodes.iter().zip(stores).map(|(node, store)| self.evidence(node, store)).collect();

        // Only now: a pod that came before the CRI list had caught up would find no image.
        if (depth == Depth::StoreAndPod || !self.witnesses().may_ask(Witness::Store))
            && self.witnesses().may_ask(Witness::Pod)
        {
            let pods = self.cluster().pods();
            let probes: Vec<Probe> = seen.iter().map(|evidence| self.usual_probe(wanted, claim, evidence)).collect();
            let runs =
                probes.iter().map(|probe| async { lost_log::recover(probe, probe.observe(&pods).await?, &pods).await });
            let outcomes = self.timed("pod", try_join_all(runs)).await?;
            seen.iter_mut().zip(outcomes).for_each(|(evidence, outcomes)| evidence.pods = outcomes);
        }
        let mut judgement = judge::judge(wanted, claim, &seen);
        let is_gone = |finding: &Finding| matches!(finding.id, FindingId::Missing | FindingId::Removed);
        if judgement.findings.iter().any(is_gone) {
            for (node, evidence) in nodes.iter().zip(&mut seen) {
                evidence.collection = Some(collection::observe(node, &self.cluster().client).await?);
            }
            judgement = judge::judge(wanted, claim, &seen);
        }

        let is_owed = |one: &&Wanted| {
            one.expectation != Expectation::Arrives
                || claim.is_none_or(|claim| claim.promise != judge::Promise::MustRefuse)
        };
        for node in &nodes {
            for one in wanted.iter().filter(is_owed).filter(|one| one.is_about(&node.name)) {
                self.record(Step::Expect {
                    probe: Probe::new(&self.fixtures().object_name(), &node.name, [&one.name]),
                    wanted: one.clone(),
                });
            }
        }
        let mut ledger = self.ledger();
        // With no claim, as a loader that owns up to a failure is spared the findings about its images.
        ledger.faulty = judge::judge(wanted, None, &seen).findings.into_iter().filter_map(|one| one.image).collect();
        ledger.stores = seen.into_iter().filter_map(|evidence| Some((evidence.node, evidence.store?))).collect();
        Ok(judgement)
    }

    fn ledger_with(&self, new: Vec<Wanted>) -> Vec<Wanted> {
        let mut wanted = self.ledger().wanted.clone();
        wanted.retain(|old| new.iter().all(|one| one.name != old.name));
        wanted.extend(new);
        wanted
    }

    async fn look_at_store(&self, node: &Node, wanted: &[Wanted]) -> Result<Option<Store>> {
        // Read even when it is switched off, since pods must wait for the CRI list.
        let store = store::observe(node, &judge::focus(wanted)).await?;
        Ok(self.witnesses().may_ask(Witness::Store).then_some(store))
    }

    fn evidence(&self, node: &Node, store: Option<Store>) -> Evidence {
        Evidence {
            node: node.name.clone(),
            platform: format!("linux/{}", self.cluster().architecture),
            store,
            ..Evidence::default()
        }
    }

    fn usual_probe(&self, wanted: &[Wanted], claim: Option<&Claim>, evidence: &Evidence) -> Probe {
        // When the loader says that it failed and the store agrees, a pod has nothing to add.
        let was_refused = |one: &Wanted| {
            let is_unlisted = evidence.store.as_ref().is_some_and(|store| !store.names.contains(&one.lookup_name()));
            one.expectation == Expectation::Arrives && claim.is_some_and(|claim| claim.status != Some(0)) && is_unlisted
        };
        let names =
            wanted.iter().filter(|one| one.is_about(&evidence.node) && !was_refused(one)).map(|one| one.name.as_str());
        let probe = self.probe_of(&evidence.node, names);
        // Only a fixture's program is ours to run.
        let is_a_users = |one: &Wanted| one.content.as_ref().is_some_and(|content| content.marker.is_none());
        if wanted.iter().any(is_a_users) { probe.running_nothing() } else { probe }
    }

    fn probe_of<'a>(&self, node: &str, names: impl Iterator<Item = &'a str>) -> Probe {
        Probe { millicores: self.cluster().pod_millicores, ..Probe::new(&self.fixtures().object_name(), node, names) }
    }

    pub(super) fn accept(&self, judgement: judge::Judgement) -> Outcome {
        // The reproducer has the pod and the exit status, but not the store.
        let is_by_store_alone = judgement.findings.iter().all(|finding| finding.witnesses == [Witness::Store]);
        let outcome =
            if is_by_store_alone { self.conclude(judgement.findings) } else { self.tally(judgement.findings) };
        // A known fault's findings must not cover for a witness that saw nothing.
        if judgement.doubts.is_empty() { outcome } else { Err(anyhow!(judgement.doubts.join("\n")).into()) }
    }
}
