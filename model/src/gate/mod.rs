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

use self::waivers::{Tally, Waiver};
use crate::{
    known_faults::KnownFaults,
    report::{CellReport, Report},
    runs::{self, About, Runs},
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
    let (Runs { sources, mut merged, flaws }, policy) =
        (Runs::read(sources, terms.built_in, terms.users), terms.policy);
    let place = |cell: &CellReport| policy.cells.iter().position(|wanted| wanted.name == cell.name());
    merged.cells.sort_by_key(|cell| place(cell).unwrap_or(usize::MAX));
    let mut tally = Tally::default();
    for flaw in flaws {
        let is_on_trial = match &flaw.about {
            About::Source(index) => waivers::is_of_cells_on_trial(&sources[*index], policy),
            About::Cell(name) => policy.is_on_trial(name),
        };
        tally.add([flaw.to_string()], is_on_trial.then_some(Waiver::OnTrial));
    }
    for required in &policy.cells {
        let gaps = match merged.cells.iter().find(|cell| cell.name() == required.name) {
            Some(cell) => coverage::gaps(required, cell, terms.catalogue),
            None => vec![format!("missing cell: no report holds {}", required.name)],
        };
        tally.add(gaps, required.is_on_trial.then_some(Waiver::OnTrial));
    }
    for cell in &merged.cells {
        let parts = runs::parts_of(cell, &sources);
        let waiver = policy.is_on_trial(&cell.name()).then_some(Waiver::OnTrial);
        tally.add(identity::of_a_cell(cell, &parts, terms), waiver);
        let (objections, no_worse) = results::of_a_cell(cell, &parts, terms);
        tally.add(objections, waiver);
        tally.add(no_worse, Some(Waiver::Baseline));
    }
    let counted: Vec<CellReport> =
        merged.cells.iter().filter(|cell| !policy.is_on_trial(&cell.name())).cloned().collect();
    tally.add(identity::across_cells(&counted, terms), None);
    // A report has no notes of its own, and a cell on trial may be missing.
    merged.cells.iter_mut().take(1).for_each(|first| first.notes.append(&mut tally.waived));
    Report { objections: Some(tally.objections), ..merged }
}
