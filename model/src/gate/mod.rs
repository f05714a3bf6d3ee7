//! Whether a release may go ahead. Each objection begins with the name of its kind.

mod coverage;
mod identity;
mod policy;
mod results;
#[cfg(test)]
mod tests;
mod waivers;

use jiff::civil::Date;
pub use policy::{Policy, RequiredCell};

pub use crate::runs::{Listed, Source};

use self::waivers::if_on_trial;
use crate::{
    known_faults::KnownFaults,
    report::{CellReport, Report},
    runs::{self, About, Runs},
    text,
};

/// A program that is to be released.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// Its file.
    pub name: String,
    /// The digits of its SHA-256.
    pub sha256: String,
}

/// What reports are held to.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    /// The policy.
    pub policy: &'a Policy,
    /// Every check of every kind of cell.
    pub catalogue: &'a [Listed],
    /// The faults that we ship, for their controls and their races.
    pub built_in: &'a KnownFaults,
    /// The faults of `--known-faults`, which the runs need not have had.
    pub users: &'a KnownFaults,
    /// The cells of `--baseline`.
    pub baseline: &'a [CellReport],
    /// The programs that the reports must be about. With none, they need only agree.
    pub candidates: &'a [Candidate],
    /// The day, in UTC.
    pub today: Date,
}

/// The merged report, with its objections. Cells that the policy does not name need not be there, but what went wrong
/// in them counts.
pub fn judge(sources: &[Source], terms: &Terms) -> Report {
    let Runs { sources, mut merged, flaws } = Runs::read(sources, terms.built_in, terms.users);
    let policy = terms.policy;
    let place = |cell: &CellReport| policy.cells.iter().position(|wanted| wanted.name == cell.name());
    merged.cells.sort_by_key(|cell| place(cell).unwrap_or(usize::MAX));
    let mut said = Vec::new();
    for flaw in flaws {
        let is_on_trial = match &flaw.about {
            About::Source(index) => waivers::is_of_cells_on_trial(&sources[*index], policy),
            About::Cell(name) => policy.is_on_trial(name),
        };
        said.extend(if_on_trial(is_on_trial, vec![flaw.to_string()]));
    }
    for required in &policy.cells {
        let gaps = match merged.cells.iter().find(|cell| cell.name() == required.name) {
            Some(cell) => coverage::gaps(required, cell, terms.catalogue),
            None => vec![format!("missing cell: no report holds {}", required.name)],
        };
        said.extend(if_on_trial(required.is_on_trial, gaps));
    }
    for cell in &merged.cells {
        let (parts, is_on_trial) = (runs::parts_of(cell, &sources), policy.is_on_trial(&cell.name()));
        let (objections, no_worse) = results::of_a_cell(cell, &parts, terms);
        said.extend(if_on_trial(is_on_trial, [identity::of_a_cell(cell, &parts, terms), objections].concat()));
        said.extend(waivers::waived("the baseline has it too", no_worse));
    }
    let counted = Vec::from_iter(merged.cells.iter().filter(|cell| !policy.is_on_trial(&cell.name())).cloned());
    said.extend(identity::across_cells(&counted, terms));
    let (mut waived, objections) =
        text::distinct(said).into_iter().partition(|one| one.starts_with(CellReport::WAIVED));
    // A report has no notes of its own, and a cell on trial may be missing.
    merged.cells.iter_mut().take(1).for_each(|first| first.notes.append(&mut waived));
    Report { objections: Some(objections), ..merged }
}
