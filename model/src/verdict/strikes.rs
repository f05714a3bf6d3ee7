//! A race is rare. A loader that fails in its way more often than that is broken.

use crate::{
    report::{CheckReport, Verdict},
    text,
};

/// How many strikes a cell may have in this many runs of checks, over all its shards and rounds.
pub(crate) fn most(runs: usize) -> usize {
    3 + runs / 25
}

/// How many times a check ran.
pub(crate) fn runs(check: &CheckReport) -> usize {
    if check.verdict == Verdict::Skip { 0 } else { check.rounds.len().max(1) }
}

/// Makes a new failure of each struck check, if the cell has more strikes than a race accounts for. Gives their ids.
pub fn bound(checks: &mut [CheckReport]) -> Vec<String> {
    let (strikes, runs) = (checks.iter().map(|check| check.strikes().len()).sum(), checks.iter().map(runs).sum());
    checks.iter_mut().filter_map(|check| withdraw_excuse(check, strikes, runs).then(|| check.id())).collect()
}

/// As [`bound`], for one check of a cell with this many strikes and runs. Gives whether the check was changed.
pub fn withdraw_excuse(check: &mut CheckReport, strikes: usize, runs: usize) -> bool {
    if strikes <= most(runs) || check.strikes().is_empty() || check.known_fault.is_none() {
        return false;
    }
    check.notes.push(format!("this is too often for a race: {}", rate(strikes, runs)));
    (check.known_fault, check.known_fault_details) = (None, None);
    true
}

/// "9 strikes in 112 checks, where at most 7 are accepted".
pub(crate) fn rate(strikes: usize, runs: usize) -> String {
    format!("{strikes} strikes in {}, where at most {} are accepted", text::count(runs, "check"), most(runs))
}
