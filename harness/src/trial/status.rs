//! The end of every check: the node status must come to agree with the store, and the images must still be there.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use loadproof_cluster::{
    node::Node,
    witness::{status, store},
};
use loadproof_model::{
    finding::{Finding, Witness},
    judge::{self, Wanted},
    witness::status::Status,
    witness::store::Store,
};

use super::{Outcome, Trial, observe::Depth};
use crate::fixture::{Archive, Shape};

/// Twice the kubelet's refresh of its image list, and its period of reporting.
const REFRESH_LIMIT: Duration = Duration::from_secs(75);

impl Trial {
    /// Waits for each node's status to catch up, and judges it once.
    pub(crate) async fn settle_status(&self) -> Outcome {
        let (nodes, ledger) = (self.cluster().nodes(), self.ledger().clone());
        if ledger.wanted.is_empty() || !self.witnesses().may_ask(Witness::Status) {
            return Ok(());
        }
        // Others may have restarted containerd since a check was alone, and it then reports other sizes.
        let store_of = |node: &Node| ledger.stores.get(&node.name).filter(|_| !self.state.check.is_alone).cloned();
        let settled = nodes.iter().map(|node| self.settle(node, &ledger.wanted, store_of(node)));
        let findings = self.timed("status", try_join_all(settled)).await?;
        self.conclude(findings.into_iter().flatten())
    }

    /// Judges the store again where any of the check's names has come, gone or moved since it was last judged.
    pub(crate) async fn notice_late_changes(&self) -> Outcome {
        let (nodes, ledger) = (self.cluster().nodes(), self.ledger().clone());
        let watched = [ledger.wanted.clone(), ledger.unclaimed].concat();
        if watched.is_empty() || !self.witnesses().may_ask(Witness::Store) {
            return Ok(());
        }
        let targets = try_join_all(nodes.iter().map(loadproof_cluster::witness::store::targets)).await?;
        let mut changed: Vec<(&str, &str)> = Vec::new();
        for (node, now) in nodes.iter().zip(&targets) {
            let has_changed = |one: &&Wanted| {
                let (name, before) = (one.lookup_name(), ledger.stores.get(&node.name));
                before.is_none_or(|store| store.details.get(&name).map(|details| &details.target) != now.get(&name))
            };
            changed.extend(watched.iter().filter(has_changed).map(|one| (node.name.as_str(), one.name.as_str())));
        }
        if changed.is_empty() {
            return Ok(());
        }
        let mut judgement = self.look(&watched, None, Depth::Store).await?;
        let known = self.log().findings.clone();
        // An image that never came has been reported as such, and has not been removed since.
        judgement.findings.retain(|new| {
            let is_watched = watched.iter().any(|one| new.image.as_ref() == Some(&one.name));
            let place = new.node.as_deref().zip(new.image.as_deref());
            (!is_watched || place.is_some_and(|place| changed.contains(&place)))
                && !known.iter().any(|old| (old.id, &old.node, &old.image) == (new.id, &new.node, &new.image))
        });
        self.accept(judgement)
    }

    async fn settle(&self, node: &Node, wanted: &[Wanted], store: Option<Store>) -> Result<Vec<Finding>> {
        let (client, cap) = (&self.cluster().client, self.cluster().most_status_images());
        let names: Vec<String> = wanted.iter().map(Wanted::lookup_name).collect();
        let mut store = match store {
            Some(store) => store,
            None => store::observe(node, &judge::focus(wanted)).await?,
        };
        let agrees =
            |status: &Status| names.iter().all(|name| judge::status::disagreement(name, &store, status, cap).is_none());
        let status = match status::caught_up(client, &node.name, REFRESH_LIMIT, agrees).await {
            Some(status) => status,
            None => {
                let status = self.status_after_a_sentinel(node).await?;
                store = store::observe(node, &judge::focus(wanted)).await?;
                status
            }
        };
        let findings = judge::status::judge(&node.name, &names, &store, &status, cap);
        self.ledger().statuses.insert(node.name.clone(), status);
        Ok(findings)
    }

    /// Tells a status that is wrong from one that is late: once it shows an image put there now, it has caught up.
    async fn status_after_a_sentinel(&self, node: &Node) -> Result<Status> {
        // Large, as a capped status lists the largest images.
        let sentinel = self.fixtures().shaped_image("sentinel", Shape::Mebibytes(1));
        let archive = self.host().folder().join(self.new_file_name("sentinel"));
        Archive::docker(std::slice::from_ref(&sentinel)).write(&archive)?;
        node.output(loadproof_cluster::store::of(node).import().stdin(archive)).await?;
        let status = status::caught_up(&self.cluster().client, &node.name, REFRESH_LIMIT, |status| {
            status.find(&sentinel.name).is_some()
        });
        status.await.with_context(|| {
            format!(
                "waited {} s for the status of {} to show a new image, and it never did",
                REFRESH_LIMIT.as_secs(),
                node.name
            )
        })
    }
}
