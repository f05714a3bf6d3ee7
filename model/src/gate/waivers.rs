//! Objections that are shown and stop no release.

use std::path::Path;

use super::{Policy, Source};
use crate::{
    compare,
    report::{CellReport, CheckReport},
};

/// The objections as they are, or waived if their cell is on trial.
pub(super) fn if_on_trial(is_on_trial: bool, objections: Vec<String>) -> Vec<String> {
    if is_on_trial { waived("its cell is on trial", objections) } else { objections }
}

pub(super) fn waived(why: &str, objections: Vec<String>) -> Vec<String> {
    objections.iter().map(|objection| format!("{}{why}: {objection}", CellReport::WAIVED)).collect()
}

/// A run that could not set its cell up names none. Only the folder of the matrix's artifact then tells which it was.
pub(super) fn is_of_cells_on_trial(source: &Source, policy: &Policy) -> bool {
    let folder = Path::new(&source.name).parent().and_then(Path::file_name).and_then(|folder| folder.to_str());
    let by_folder = folder.and_then(|folder| folder.strip_prefix("report-")).and_then(|name| {
        let without_shard = || name.rsplit_once('-').filter(|(_, shard)| shard.parse::<u8>().is_ok());
        policy.cell(name).or_else(|| policy.cell(without_shard()?.0))
    });
    match &source.report.cells[..] {
        [] => by_folder.is_some_and(|cell| cell.is_on_trial),
        cells => cells.iter().all(|cell| policy.is_on_trial(&cell.name())),
    }
}

/// Whether the same kind of cell of the baseline failed this check at least as badly.
pub(super) fn is_in_the_baseline(check: &CheckReport, cell: &CellReport, baseline: &[CellReport]) -> bool {
    let kind = |cell: &CellReport| (cell.name(), cell.provider, cell.runtime, cell.loader.clone());
    let mut earlier = baseline.iter().filter(|old| kind(old) == kind(cell)).flat_map(|old| &old.checks);
    earlier.any(|old| old.id() == check.id() && compare::fails_no_worse(old, check))
}
