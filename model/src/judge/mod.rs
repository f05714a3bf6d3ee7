//! Judging: a pure function from what was asked for, what the loader claimed and what the witnesses saw, to findings.

mod claim;
pub mod hops;
mod image;
mod names;
pub mod preloaded;
pub mod route;
pub mod status;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use claim::{Claim, Promise};
pub use names::{is_yet_to_be_tidied, malformed_names, near_names};

use crate::{
    finding::Finding,
    reference::Reference,
    witness::{Collection, ContainerFate, store::Store},
};

/// An image's identity.
#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    /// The config digest.
    pub id: String,
    /// What it prints, if it is a fixture.
    pub marker: Option<String>,
}

/// What must be true of a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Expectation {
    /// The load brings it.
    Arrives,
    /// It was proved to be there before, and is still there.
    Stays,
    /// It is not there.
    Absent,
}

/// One name that was asked for.
#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    /// The name, as a pod writes it.
    pub name: String,
    /// What it must lead to. With `None`, any whole image for the node's platform will do.
    pub content: Option<Content>,
    /// What it led to before.
    pub earlier: Vec<Content>,
    /// What must be true of it.
    pub expectation: Expectation,
    /// The nodes that this is about. With `None`, all of them.
    pub nodes: Option<Vec<String>>,
}

/// What the witnesses saw on one node. A witness that was not asked leaves its part empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// The node's name.
    pub node: String,
    /// The node's platform, as in `linux/amd64`.
    pub platform: String,
    /// The other platforms that it has an emulator for. It is asked only if it [holds](Self::holds_a_foreign_image) one.
    pub emulated: Vec<String>,
    /// The store.
    pub store: Option<Store>,
    /// What became of a container of each name.
    pub pods: BTreeMap<String, ContainerFate>,
    /// What the kubelet collected.
    pub collection: Option<Collection>,
}

/// The judge's answer. With no findings and no doubts, everything is as it was asked for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Judgement {
    /// What is wrong.
    pub findings: Vec<Finding>,
    /// What we could not check.
    pub doubts: Vec<String>,
}

/// Judges each wanted name on each node, every name in each store, and the loader's claim if there was a load.
pub fn judge(wanted: &[Wanted], claim: Option<&Claim>, nodes: &[Evidence]) -> Judgement {
    let mut judgement = Judgement::default();
    if nodes.is_empty() {
        judgement.doubts.push("no node was looked at".to_owned());
    }
    for evidence in nodes {
        for one in wanted.iter().filter(|one| one.is_about(&evidence.node)) {
            image::judge(one, wanted, evidence, &mut judgement);
        }
    }
    if let Some(claim) = claim {
        claim.judge(wanted, &mut judgement);
    }
    for evidence in nodes {
        judgement.findings.extend(evidence.store.iter().flat_map(|store| names::in_store(&evidence.node, store)));
    }
    judgement
}

/// The names and IDs that the store witness must look at closely in order to judge these.
pub fn focus(wanted: &[Wanted]) -> Vec<String> {
    let ids = wanted.iter().flat_map(|one| one.content.iter().chain(&one.earlier)).map(|content| content.id.clone());
    wanted.iter().map(Wanted::lookup_name).chain(ids).collect()
}

/// The exact name that a node looks up for a pod that writes `name`.
pub fn lookup_name(name: &str) -> String {
    name.parse::<Reference>().map_or_else(|_| name.to_owned(), |reference| reference.lookup_name())
}

impl Evidence {
    /// Whether a name that was looked at closely is for other platforms only, so that the node's emulators matter.
    pub fn holds_a_foreign_image(&self) -> bool {
        self.store.iter().flat_map(|store| store.details.values()).any(|one| image::is_foreign(one, &self.platform))
    }
}

impl Wanted {
    /// A name that must arrive on every node.
    pub fn new(name: &str, content: Option<Content>) -> Self {
        Self { name: name.to_owned(), content, earlier: Vec::new(), expectation: Expectation::Arrives, nodes: None }
    }

    /// The exact name that a node looks up.
    pub fn lookup_name(&self) -> String {
        lookup_name(&self.name)
    }

    /// Whether it says anything about this node.
    pub fn is_about(&self, node: &str) -> bool {
        self.nodes.as_ref().is_none_or(|nodes| nodes.iter().any(|own| own == node))
    }
}
