//! How each check differs between two cells.

use std::collections::BTreeMap;

use loadproof_harness::{
    finding::FindingId,
    report::{self, CellReport, CheckReport, Verdict},
};

pub(super) struct Difference {
    pub(super) change: Change,
    pub(super) check: String,
    pub(super) summary: String,
    pub(super) details: Vec<String>,
}

/// In the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change {
    Broke,
    /// One side ended in `error`.
    Unknown,
    Fixed,
    /// Other findings, or another listing.
    Changed,
    /// It ran on one side only.
    OneSided,
    /// It ran on neither.
    Skipped,
    Same,
}

pub(super) fn between(old: &CellReport, new: &CellReport) -> Vec<Difference> {
    let mut pairs: BTreeMap<String, [Option<&CheckReport>; 2]> = BTreeMap::new();
    for (side, cell) in [old, new].into_iter().enumerate() {
        cell.checks.iter().for_each(|check| pairs.entry(check.id()).or_default()[side] = Some(check));
    }
    let mut differences: Vec<Difference> = pairs.into_iter().map(|(id, [old, new])| difference(id, old, new)).collect();
    differences.sort_by_key(|difference| difference.change);
    differences
}

fn difference(check: String, old: Option<&CheckReport>, new: Option<&CheckReport>) -> Difference {
    let summary = format!("{} -> {}", result(old), result(new));
    let has_run = |check: &&CheckReport| check.verdict != Verdict::Skip;
    let (change, details) = match (old.filter(has_run), new.filter(has_run)) {
        (None, None) => (Change::Skipped, Vec::new()),
        (Some(old), Some(new)) => (change(old, new), details(old, new)),
        _ => (Change::OneSided, Vec::new()),
    };
    Difference { change, check, summary, details }
}

/// A failure that the new side knows about still broke: the user asks what changes for them.
fn change(old: &CheckReport, new: &CheckReport) -> Change {
    let is_bad = |check: &CheckReport| check.verdict == Verdict::Fail || check.flaky;
    let fails_in_a_new_way = new.is_new_failure() && !new.finding_ids().is_subset(&old.finding_ids());
    match (is_bad(old), is_bad(new)) {
        _ if old.verdict == Verdict::Error || new.verdict == Verdict::Error => Change::Unknown,
        (false, true) => Change::Broke,
        (true, false) => Change::Fixed,
        (true, true) if old.known_fault.is_some() && fails_in_a_new_way => Change::Broke,
        _ if tally(old) != tally(new) || old.flaky != new.flaky || !listing_changes(old, new).is_empty() => {
            Change::Changed
        }
        _ => Change::Same,
    }
}

fn details(old: &CheckReport, new: &CheckReport) -> Vec<String> {
    let known = old.finding_ids();
    let mut lines = Vec::new();
    for finding in new.findings.iter().filter(|finding| !known.contains(&finding.id) && !finding.message.is_empty()) {
        let line = format!("{}: {}", finding.id, finding.message);
        lines.extend((!lines.contains(&line)).then_some(line));
    }
    lines.extend([old, new].iter().filter_map(|check| check.reason.as_deref()?.lines().next()).map(str::to_owned));
    lines.extend(listing_changes(old, new));
    let avoid = new.known_fault_details.iter().filter(|fault| !fault.avoid.is_empty());
    lines.extend(avoid.map(|fault| format!("avoid it: {}", fault.avoid)));
    lines
}

fn listing_changes(old: &CheckReport, new: &CheckReport) -> Vec<String> {
    match (&old.actual_listing, &new.actual_listing) {
        (Some(old), Some(new)) => report::changed_lines(old, new),
        _ => Vec::new(),
    }
}

/// Names of nodes and images hold the run's id, so findings are compared by kind and number.
fn tally(check: &CheckReport) -> BTreeMap<FindingId, usize> {
    let number = |id| check.findings.iter().filter(|finding| finding.id == id).count();
    check.finding_ids().into_iter().map(|id| (id, number(id))).collect()
}

fn result(check: Option<&CheckReport>) -> String {
    let Some(check) = check else { return "not run".to_owned() };
    let mut remarks: Vec<String> = tally(check).iter().map(|(id, number)| format!("{number} {id}")).collect();
    remarks.extend(check.known_fault.iter().map(|fault| format!("known as {fault}")));
    remarks.extend(check.flaky.then(|| "flaky".to_owned()));
    remarks.extend(check.provoked.then(|| "provoked".to_owned()));
    if remarks.is_empty() { check.verdict.to_string() } else { format!("{} ({})", check.verdict, remarks.join(", ")) }
}
