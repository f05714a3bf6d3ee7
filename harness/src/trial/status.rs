//! The end of every check: the node status must come to agree with the store, and the images must still be there.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::try_join_all;

use super::{Outcome, Trial, observe::Depth};
use crate::{
    finding::{Finding, Witness},
    fixture::{Archive, Shape},
    judge::{self, Wanted},
    node::Node,
    witness::{
        status::{self, Status},
        store::{self, Store},
    },
};

/// Twice the kubelet's refresh of its image list, and its period of reporting.
const REFRESH_LIMIT: Duration = Duration::from_secs(75);

impl Trial {
    /// Waits for each node's status to catch up, and judges it once.
    pub(crate) async fn settle_status(&self) -> Outcome {
        let (nodes, ledger) = (self.cluster().nodes(), self.ledger().clone());
        if ledger.wanted.is_empty() || !self.may_ask(Witness::Status) {
            return Ok(());
        }
        // Others may have restarted containerd since a check was alone, and it then reports other sizes.
        let store_of = |node: &Node| ledger.stores.get(&node.name).filter(|_| !self.state.case.check.is_alone).cloned();
        let settled = nodes.iter().map(|node| self.settle(node, &ledger.wanted, store_of(node)));
        let findings = self.timed("status", try_join_all(settled)).await?;
        self.conclude(findings.into_iter().flatten())
    }

    /// Judges the store again if any of the check's names has come, gone or moved since it was last judged.
    pub(crate) async fn notice_late_changes(&self) -> Outcome {
        let (nodes, ledger) = (self.cluster().nodes(), self.ledger().clone());
        if ledger.wanted.is_empty() || !self.may_ask(Witness::Store) {
            return Ok(());
        }
        let names: Vec<String> = ledger.wanted.iter().map(Wanted::lookup_name).collect();
        let targets = try_join_all(nodes.iter().map(|node| self.cluster().targets(node, &names))).await?;
        let is_unchanged = nodes.iter().zip(targets).all(|(node, now)| {
            let Some(before) = ledger.stores.get(&node.name) else { return false };
            names.iter().all(|name| before.details.get(name).map(|details| &details.target) == now.get(name))
        });
        if is_unchanged { Ok(()) } else { self.examine(ledger.wanted, None, Depth::Store).await }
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
        let sentinel = self.shaped_image("sentinel", Shape::Mebibytes(1));
        let archive = self.folder().join(self.new_file_name("sentinel"));
        Archive::docker(std::slice::from_ref(&sentinel)).write(&archive)?;
        node.output(Node::import(&archive).arg("-")).await?;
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
