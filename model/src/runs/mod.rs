//! The one reader of stored reports, for `gate` and `compare`: what a set of runs shows, and why it may not be trusted.

mod excuses;
mod flaws;
pub(crate) mod words;

pub use flaws::{About, Flaw, FlawKind};

use crate::{
    cell::{ProviderKind, RuntimeKind},
    known_faults::KnownFaults,
    report::{CellReport, Profile, Report},
};

/// A run's report, and what to call it.
#[derive(Clone, Debug)]
pub struct Source {
    /// Its file.
    pub name: String,
    /// Its contents.
    pub report: Report,
}

/// A check of the catalogue, in one kind of cell.
#[derive(Clone, Debug)]
pub struct Listed {
    /// `scenario/check`.
    pub id: String,
    /// Its scenario.
    pub scenario: String,
    /// The kind of cell.
    pub cell: (ProviderKind, RuntimeKind),
    /// The profiles that take it.
    pub profiles: Vec<Profile>,
}

impl Listed {
    pub(crate) fn is_in(&self, cell: &CellReport) -> bool {
        self.cell == (cell.provider, cell.runtime)
    }
}

/// Reports that have been read together.
#[derive(Clone, Debug)]
pub struct Runs {
    /// Each report, with only the known faults that an entry explains.
    pub(crate) sources: Vec<Source>,
    /// All of them as one.
    pub merged: Report,
    /// What is lacking in them, or cannot be true.
    pub flaws: Vec<Flaw>,
}

/// One report's share of a cell.
pub(crate) type Part<'a> = (&'a Source, &'a CellReport);

impl Runs {
    /// `users` holds the faults of `--known-faults`, which the runs need not have had.
    pub fn read(stored: &[Source], built_in: &KnownFaults, users: &KnownFaults) -> Self {
        let mut sources = stored.to_vec();
        let unexplained = excuses::judge_again(&mut sources, built_in, users);
        let merged = merged(&sources);
        let mut flaws = Vec::from_iter(sources.iter().enumerate().flat_map(flaws::of_a_source));
        for cell in &merged.cells {
            flaws.extend(flaws::of_a_cell(cell, &parts_of(cell, stored), built_in));
        }
        flaws.extend(unexplained);
        Self { sources, merged, flaws }
    }
}

pub(crate) fn parts_of<'a>(cell: &CellReport, sources: &'a [Source]) -> Vec<Part<'a>> {
    let parts = sources.iter().flat_map(|source| source.report.cells.iter().map(move |part| (source, part)));
    parts.filter(|(_, part)| part.name() == cell.name()).collect()
}

/// The reports as one, with their known faults as they are stored.
pub fn merged(sources: &[Source]) -> Report {
    Report::merged(&Vec::from_iter(sources.iter().map(|source| &source.report)))
}
