//! How each check differs between two cells.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use regex::{Captures, Regex};
use serde::Serialize;

use crate::{
    finding::FindingId,
    report::{CellReport, CheckReport, SkipKind, Verdict},
    runs::Listed,
    text,
};

/// How one check differs.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    /// In which way.
    pub change: Change,
    /// `scenario/check`.
    pub check: String,
    /// Both results, as in `pass -> fail (1 missing)`.
    pub summary: String,
    /// New findings, reasons and changed lines of the listing.
    pub details: Vec<String>,
    /// Whether it is about our diagnosis, and not the user's tools.
    #[serde(rename = "provoked")]
    pub(crate) is_provoked: bool,
    /// Whether the old side ran it, and the new side could have and did not.
    #[serde(rename = "lacking")]
    pub is_lacking: bool,
}

/// In the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    /// It fails on the new side, and did not in this way on the old.
    Broke,
    /// One side ended in `error`.
    Unknown,
    /// It failed, and passes.
    Fixed,
    /// Other findings, or another listing.
    Changed,
    /// It ran on one side only.
    OneSided,
    /// It ran on neither.
    Skipped,
    /// Nothing differs.
    Same,
}

pub(super) fn between(old: Option<&CellReport>, new: &CellReport, catalogue: &[Listed]) -> Vec<Difference> {
    let ids = BTreeSet::from_iter(old.into_iter().chain([new]).flat_map(|cell| &cell.checks).map(CheckReport::id));
    let of_one = |id: &String| {
        let has_it = |cell: &CellReport| catalogue.iter().any(|one| one.is_in(cell) && one.id == *id);
        difference(id, old.and_then(|old| old.check(id)), new.check(id), old.is_some_and(has_it) && !has_it(new))
    };
    let mut differences = Vec::from_iter(ids.iter().map(of_one));
    differences.sort_by_key(|difference| difference.change);
    differences
}

/// `cannot_run` says that the new kind of cell has no such check.
fn difference(id: &str, old: Option<&CheckReport>, new: Option<&CheckReport>, cannot_run: bool) -> Difference {
    let summary = format!("{} -> {}", result(old), result(new));
    let has_run = |check: &&CheckReport| check.verdict != Verdict::Skip;
    let (change, details) = match (old.filter(has_run), new.filter(has_run)) {
        (None, None) => (Change::Skipped, Vec::new()),
        (Some(old), Some(new)) => (change(old, new), details(Some(old), new)),
        (None, Some(new)) if new.verdict == Verdict::Error => (Change::Unknown, details(None, new)),
        (None, Some(new)) if is_bad(new) => (Change::Broke, details(None, new)),
        _ => (Change::OneSided, Vec::new()),
    };
    let is_natural = new.map_or(cannot_run, |new| new.kind_of_skip() == SkipKind::NothingToCheck);
    let is_lacking = change == Change::OneSided && old.filter(has_run).is_some() && !is_natural;
    let is_provoked = old.iter().chain(&new).any(|check| check.provoked);
    Difference { change, check: id.to_owned(), summary, details, is_provoked, is_lacking }
}

/// A failure that the new side knows about still broke: the user asks what changes for them.
fn change(old: &CheckReport, new: &CheckReport) -> Change {
    // With the same findings too: a failure that is no longer taken for the fault is worse than its entry.
    let is_no_longer_known = old.known_fault.is_some() && new.is_new_failure();
    match (is_bad(old), is_bad(new)) {
        _ if old.verdict == Verdict::Error || new.verdict == Verdict::Error => Change::Unknown,
        (false, true) => Change::Broke,
        (true, false) => Change::Fixed,
        (true, true) if is_no_longer_known => Change::Broke,
        _ if tally(old) != tally(new) || old.flaky != new.flaky => Change::Changed,
        _ if !listing_changes(old, new).is_empty() => Change::Changed,
        _ => Change::Same,
    }
}

/// Whether both fail, and `new` in the same way or with only a part of the findings.
pub(crate) fn fails_no_worse(old: &CheckReport, new: &CheckReport) -> bool {
    let (before, now) = (tally(old), tally(new));
    let has_fewer = before != now && now.iter().all(|(id, number)| before.get(id).is_some_and(|most| number <= most));
    let both_fail = [old, new].iter().all(|check| check.settled().0 == Verdict::Fail && !check.flaky);
    both_fail && (change(old, new) == Change::Same || (change(old, new) == Change::Changed && has_fewer))
}

fn is_bad(check: &CheckReport) -> bool {
    check.settled().0 == Verdict::Fail || check.flaky
}

fn details(old: Option<&CheckReport>, new: &CheckReport) -> Vec<String> {
    let known = old.map(CheckReport::finding_ids).unwrap_or_default();
    let fresh = new.findings.iter().filter(|finding| !known.contains(&finding.id) && !finding.message.is_empty());
    let mut lines = text::distinct(fresh.map(|finding| format!("{}: {}", finding.id, finding.message)));
    let reasons = old.into_iter().chain([new]).filter_map(|check| check.reason.as_deref()?.lines().next());
    lines.extend(reasons.map(str::to_owned));
    lines.extend(old.into_iter().flat_map(|old| listing_changes(old, new)));
    let avoid = new.known_fault_details.iter().filter(|fault| !fault.avoid.is_empty());
    lines.extend(avoid.map(|fault| format!("avoid it: {}", fault.avoid)));
    lines
}

fn listing_changes(old: &CheckReport, new: &CheckReport) -> Vec<String> {
    match (&old.actual_listing, &new.actual_listing) {
        (Some(old), Some(new)) if with_numbered_ids(old) != with_numbered_ids(new) => text::changed_lines(old, new),
        _ => Vec::new(),
    }
}

/// Fixtures have other IDs in other releases of loadproof, so only which names share one is compared.
fn with_numbered_ids(listing: &str) -> String {
    static ID: LazyLock<Regex> = LazyLock::new(|| Regex::new("sha256:[0-9a-f]{64}").expect("a valid pattern"));
    let ids: Vec<&str> = ID.find_iter(listing).map(|id| id.as_str()).collect();
    ID.replace_all(listing, |id: &Captures| format!("{:?}", ids.iter().position(|own| *own == &id[0]))).into_owned()
}

/// Names of nodes and images hold the run's id, so findings are compared by kind and number.
fn tally(check: &CheckReport) -> BTreeMap<FindingId, usize> {
    let number = |id| check.findings.iter().filter(|finding| finding.id == id && finding.strike.is_none()).count();
    check.settled().1.into_iter().map(|id| (id, number(id))).collect()
}

fn result(check: Option<&CheckReport>) -> String {
    let Some(check) = check else { return "not run".to_owned() };
    let mut remarks: Vec<String> = tally(check).iter().map(|(id, number)| format!("{number} {id}")).collect();
    remarks.extend(check.known_fault.iter().map(|fault| format!("known as {fault}")));
    remarks.extend(check.flaky.then(|| "flaky".to_owned()));
    remarks.extend(check.provoked.then(|| "provoked".to_owned()));
    if remarks.is_empty() { check.verdict.to_string() } else { format!("{} ({})", check.verdict, remarks.join(", ")) }
}
