//! The table of images by nodes.

use loadproof_harness::{finding::Finding, judge::Evidence, text::short_id};
use serde::Serialize;

use crate::answer;

pub(super) const ABSENT: &str = "absent";
pub(super) const LISTED: &str = "listed";

#[derive(Debug, Serialize)]
pub(super) struct Table {
    pub nodes: Vec<String>,
    pub images: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub(super) struct Row {
    pub name: String,
    pub expected_id: Option<String>,
    /// Where the expected content was read: `docker`, `podman` or `archive`.
    pub source: Option<String>,
    pub nodes: Vec<Cell>,
}

#[derive(Debug, Serialize)]
pub(super) struct Cell {
    pub node: String,
    /// A finding's id, or a word for how much is known to be right.
    pub state: String,
    pub id: Option<String>,
}

impl Table {
    pub(super) fn of(evidence: &[Evidence]) -> Self {
        Self { nodes: evidence.iter().map(|evidence| evidence.node.clone()).collect(), images: Vec::new() }
    }

    pub(super) fn print(&self) {
        let has_sources = self.images.iter().any(|row| row.source.is_some());
        let line = |name: &str, expected: String, cells: Vec<String>| {
            [name.to_owned()].into_iter().chain(has_sources.then_some(expected)).chain(cells).collect()
        };
        let rows = self.images.iter().map(|row| {
            let expected = row.expected_id.as_ref().zip(row.source.as_ref());
            let expected = expected.map_or("-".to_owned(), |(id, source)| format!("{} ({source})", short_id(id)));
            line(&row.name, expected, row.nodes.iter().map(Cell::text).collect())
        });
        let heading = line("IMAGE", "EXPECTED".to_owned(), self.nodes.clone());
        answer::print_table(&[heading].into_iter().chain(rows).collect::<Vec<_>>());
    }
}

impl Row {
    /// A name with no content to compare with.
    pub(super) fn listed(name: &str, nodes: Vec<Cell>) -> Self {
        Self { name: name.to_owned(), expected_id: None, source: None, nodes }
    }
}

impl Cell {
    pub(super) fn of(evidence: &Evidence, exact_name: &str, state: &str) -> Self {
        let id = evidence.store.as_ref().and_then(|store| store.resolve(exact_name)).map(|image| image.id.clone());
        Self { node: evidence.node.clone(), state: state.to_owned(), id }
    }

    /// Takes the state from the finding about this name on this node, if there is one.
    pub(super) fn judged(mut self, name: &str, evidence: &Evidence, findings: &[Finding]) -> Self {
        let is_here = |finding: &&Finding| {
            finding.image.as_deref() == Some(name) && finding.node.as_ref().is_none_or(|node| *node == evidence.node)
        };
        if let Some(finding) = findings.iter().find(is_here) {
            self.state = finding.id.to_string();
        }
        self
    }

    fn text(&self) -> String {
        match (self.state.as_str(), &self.id) {
            (LISTED, Some(id)) => short_id(id).to_owned(),
            (ABSENT, _) => "-".to_owned(),
            (state, _) => state.to_owned(),
        }
    }
}
