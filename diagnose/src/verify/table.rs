//! The table of images by nodes.

use std::collections::BTreeMap;

use loadproof_model::{finding::Finding, judge::Evidence, text::short_id};
use serde::Serialize;

pub(super) const ABSENT: &str = "absent";
pub(super) const LISTED: &str = "listed";

/// Images by nodes.
#[derive(Debug, Serialize)]
pub struct Table {
    /// The nodes' names.
    pub nodes: Vec<String>,
    /// One for each name.
    pub images: Vec<Row>,
}

/// One name.
#[derive(Debug, Default, Serialize)]
pub struct Row {
    /// As it was asked for.
    pub(super) name: String,
    /// The config digest that it should have.
    pub(super) expected_id: Option<String>,
    /// Where the expected content was read: `docker`, `podman` or `archive`.
    pub(super) source: Option<String>,
    pub(super) nodes: Vec<Cell>,
}

/// One name on one node.
#[derive(Debug, Serialize)]
pub(super) struct Cell {
    node: String,
    /// A finding's id, or a word for how much is known to be right.
    pub state: String,
    /// The config digest that the name leads to.
    pub id: Option<String>,
}

impl Table {
    pub(super) fn of(evidence: &[Evidence]) -> Self {
        Self { nodes: evidence.iter().map(|evidence| evidence.node.clone()).collect(), images: Vec::new() }
    }

    /// Gives each cell the state of the finding about its name on its node, if there is one.
    pub(super) fn mark(&mut self, findings: &[Finding]) {
        let findings = by_image(findings);
        for row in &mut self.images {
            let Some(findings) = findings.get(&*row.name) else { continue };
            for cell in &mut row.nodes {
                if let Some(found) = findings.iter().find(|one| one.node.as_ref().is_none_or(|on| *on == cell.node)) {
                    cell.state = found.id.to_string();
                }
            }
        }
    }

    /// As text: a heading, then a row for each image.
    pub fn rows(&self) -> Vec<Vec<String>> {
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
        [heading].into_iter().chain(rows).collect()
    }
}

impl Cell {
    pub(super) fn of(evidence: &Evidence, exact_name: &str, state: &str) -> Self {
        let id = evidence.store.as_ref().and_then(|store| store.resolve(exact_name)).map(|image| image.id.clone());
        Self { node: evidence.node.clone(), state: state.to_owned(), id }
    }

    fn text(&self) -> String {
        match (self.state.as_str(), &self.id) {
            (LISTED, Some(id)) => short_id(id).to_owned(),
            (ABSENT, _) => "-".to_owned(),
            (state, _) => state.to_owned(),
        }
    }
}

/// The findings about each image.
pub(super) fn by_image(findings: &[Finding]) -> BTreeMap<&str, Vec<&Finding>> {
    let mut groups: BTreeMap<&str, Vec<&Finding>> = BTreeMap::new();
    for (image, finding) in findings.iter().filter_map(|finding| Some((finding.image.as_deref()?, finding))) {
        groups.entry(image).or_default().push(finding);
    }
    groups
}
