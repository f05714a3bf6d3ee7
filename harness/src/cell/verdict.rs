//! From what happened in a check to its verdict: provoked findings, known faults and snapshots.

use std::{
    fs,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering},
};

use super::{Mode, Shared};
use crate::{
    catalogue::Case,
    finding::{Finding, FindingId},
    known_faults::KnownFaults,
    report::{CellReport, CheckReport, Span, Verdict},
    text,
    trial::{NOT_ASKED_FOR, Outcome, Stop, Trial},
};

/// A check that passed keeps its reproducer, as a control, unless its archives are larger than this.
const LARGEST_KEPT_BYTES: u64 = 16 << 20;

/// A race is rare. A loader that fails in its words more often than this in one cell is broken.
const MOST_STRIKES: usize = 2;

/// What checks are compared with.
pub struct Expectations {
    /// The faults that we ship, whose wrong listings have snapshots.
    pub known_faults: KnownFaults,
    /// The faults of `--known-faults`, which are recognised by their findings alone.
    pub users_faults: KnownFaults,
    /// The body of a snapshot, by scenario and name.
    pub snapshot: fn(&str, &str) -> Option<&'static str>,
}

/// A check that has ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ran {
    /// Its verdict and all that goes with it.
    pub report: CheckReport,
    /// The name of the snapshot that its listing was compared with, if it was.
    pub snapshot: Option<String>,
}

impl Expectations {
    fn count_strike(&self, strikes: &AtomicUsize, report: &mut CheckReport) {
        let mut faults = self.known_faults.iter().chain(self.users_faults.iter());
        let race = faults.find(|fault| fault.strikes_anywhere() && report.known_fault.as_ref() == Some(&fault.id));
        if let Some(race) = race
            && strikes.fetch_add(1, Ordering::Relaxed) >= MOST_STRIKES
        {
            report.notes.push(format!("it looks like {}, but happens too often in this cell to be a race", race.id));
            (report.known_fault, report.known_fault_details) = (None, None);
        }
    }

    pub(super) fn expects_a_hang(&self, cell: &CellReport, case: &Case) -> bool {
        let expected = [&self.known_faults, &self.users_faults].map(|list| list.expected(cell, &case.id()));
        expected.concat().iter().any(|fault| fault.findings == [FindingId::Hung].into())
    }
}

impl Ran {
    pub(super) fn unstarted(case: &Case, verdict: Verdict, reason: String) -> Self {
        Self {
            report: CheckReport { reason: Some(text::without_secrets(&reason)), ..blank(case, verdict) },
            snapshot: None,
        }
    }
}

pub(super) async fn reach(
    shared: &Shared,
    expectations: &Expectations,
    (case, mode): (&Case, Mode),
    trial: &Trial,
    outcome: Outcome,
    work: Span,
) -> Ran {
    let mut report = blank(case, Verdict::Pass);
    (report.summary, report.start_s, report.wall_s) = (trial.coverage(), work.start_s, work.wall_s);
    let judgements = {
        let log = trial.log();
        (report.findings, report.notes, report.loads, report.spans) =
            (log.findings.clone(), log.notes.clone(), log.loads.clone(), log.spans.clone());
        log.judgements
    };
    let is_whole = matches!(outcome, Ok(()) | Err(Stop::Found));
    (report.verdict, report.reason) = decide(case, &report, outcome, judgements);

    let mut snapshot = None;
    if mode == Mode::Honest && is_whole {
        report.actual_listing = trial.listing().filter(|_| shared.settings.without.is_none());
        snapshot = compare(expectations, &shared.report(), &mut report);
        expectations.count_strike(&shared.strikes, &mut report);
        if report.finding_ids().contains(&FindingId::ListingChanged) {
            trial.beyond_the_reproducer("compares listings");
        }
    }
    if mode == Mode::Honest
        && report.verdict != Verdict::Skip
        && (report.verdict != Verdict::Pass || size_of(trial.folder()) < LARGEST_KEPT_BYTES)
    {
        let relative =
            |file: &Path| file.strip_prefix(&shared.settings.out).unwrap_or(file).to_string_lossy().into_owned();
        match trial.write_reproducer() {
            Ok(file) => report.reproducer = Some(relative(&file)),
            Err(error) => report.notes.push(format!("no reproducer: {error:#}")),
        }
        if report.verdict != Verdict::Pass {
            report.evidence = trial.save_evidence().await.iter().map(|file| relative(file)).collect();
        }
    } else {
        let _ = fs::remove_dir_all(trial.folder());
    }
    Ran { report, snapshot }
}

fn blank(case: &Case, verdict: Verdict) -> CheckReport {
    let report = CheckReport::new(case.scenario, &case.name, verdict);
    CheckReport { provoked: case.check.is_provoked(), claim: case.check.claim.to_owned(), ..report }
}

fn decide(case: &Case, report: &CheckReport, outcome: Outcome, judgements: usize) -> (Verdict, Option<String>) {
    let (found, provoked) = (report.finding_ids(), &case.check.provokes);
    let list = |ids: &std::collections::BTreeSet<FindingId>| match ids.len() {
        0 => "nothing".to_owned(),
        _ => ids.iter().map(ToString::to_string).collect::<Vec<String>>().join(", "),
    };
    match outcome {
        Err(Stop::Skip(reason)) if found.is_empty() => (Verdict::Skip, Some(reason)),
        // With findings too: a node that died in the middle of a check would otherwise pose as a fault of the loader.
        Err(Stop::Error(error)) => (Verdict::Error, Some(text::without_secrets(&format!("{error:#}")))),
        _ if judgements == 0 => (Verdict::Error, Some("the check asked no witness".to_owned())),
        _ if found == *provoked => (Verdict::Pass, None),
        _ if provoked.is_empty() => (Verdict::Fail, None),
        _ => (Verdict::Fail, Some(format!("we provoked {}, but the judge found {}", list(provoked), list(&found)))),
    }
}

/// Recognises a known fault and compares the listing with its snapshot, whose name it gives.
fn compare(expectations: &Expectations, cell: &CellReport, report: &mut CheckReport) -> Option<String> {
    let snapshot_of = |name: &str| (expectations.snapshot)(&report.scenario, name);
    let healthy = snapshot_of(&report.check);
    expectations.known_faults.apply(cell, report);
    let ours = expectations
        .known_faults
        .expected(cell, &report.id())
        .into_iter()
        .find(|fault| Some(&fault.id) == report.known_fault.as_ref());
    if ours.is_none() {
        expectations.users_faults.apply(cell, report);
    }
    let actual = report.actual_listing.clone()?;
    report.expected_listing = healthy.map(str::to_owned);
    let name = match (report.verdict, ours) {
        (Verdict::Pass, _) => report.check.clone(),
        // Nobody has seen the listing of a fault that was never run, and that of a race is not always the same.
        (_, Some(fault)) if !fault.unverified && !fault.intermittent => {
            format!("{}.{}", report.check, fault.id.replace('#', "-"))
        }
        _ => return None,
    };
    let file = format!("snapshots/{}/{name}.snap", report.scenario);
    match (expectations.snapshot)(&report.scenario, &name) {
        Some(pinned) if agrees(pinned, &actual, report.fixed_fault.is_some()) => return Some(name),
        Some(pinned) => {
            let only = |a: &str, b: &str, sign: char| {
                Vec::from_iter(
                    a.lines()
                        .filter(|line| !b.lines().any(|own| own == *line))
                        .map(|line| format!("{sign} {}", line.trim())),
                )
            };
            let mut finding = Finding::new(FindingId::ListingChanged, format!("the listing differs from {file}"));
            finding.evidence = [only(pinned, &actual, '-'), only(&actual, pinned, '+')].concat();
            report.findings.push(finding);
            (report.verdict, report.expected_listing) = (Verdict::Fail, Some(pinned.to_owned()));
        }
        None => {
            (report.verdict, report.reason) =
                (Verdict::Error, Some(format!("there is no {file} to compare the listing with")))
        }
    }
    (report.known_fault, report.known_fault_details, report.fixed_fault) = (None, None, None);
    Some(name)
}

/// Nobody knows which other names an upstream fix will give an image, and they must not stop its release.
fn agrees(pinned: &str, actual: &str, is_a_fix: bool) -> bool {
    let counts = |line: &&str| !(is_a_fix && line.ends_with(NOT_ASKED_FOR));
    pinned.trim().lines().filter(counts).eq(actual.trim().lines().filter(counts))
}

fn size_of(folder: &Path) -> u64 {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.metadata().ok())
        .map(|file| file.len())
        .sum()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::report::{LoadReport, samples};

    #[test]
    fn a_race_that_can_strike_anywhere_does_not_excuse_a_loader_that_always_fails() {
        let entry = "[[fault]]\nid = 'race'\nsummary = ''\nchecks = ['*']\nfindings = ['missing']\n\
                     intermittent = true\nloader-says = 'too early'";
        let known_faults = KnownFaults::parse(entry, "faults.toml", &[]).unwrap();
        let expectations = Expectations { known_faults, users_faults: KnownFaults::default(), snapshot: |_, _| None };
        let strikes = AtomicUsize::new(0);
        let is_known = |output: &str| {
            let mut report = CheckReport::new("any", "check", Verdict::Fail);
            report.findings.push(Finding::new(FindingId::Missing, ""));
            report.loads.push(LoadReport { command: String::new(), status: Some(0), output: output.to_owned() });
            compare(&expectations, &samples::minimal().cells[0], &mut report);
            expectations.count_strike(&strikes, &mut report);
            report.known_fault.is_some()
        };
        assert_eq!(["done", "too early", "too early", "too early"].map(is_known), [false, true, true, false]);
    }

    #[rstest]
    #[case::the_same("app  sha256:1\n", false, true)]
    #[case::another_name("app  sha256:1\nold  not asked for", false, false)]
    #[case::another_name_from_a_fix("app  sha256:1\nold  not asked for", true, true)]
    #[case::another_id_from_a_fix("app  sha256:2", true, false)]
    fn only_a_fix_may_add_names(#[case] actual: &str, #[case] is_a_fix: bool, #[case] expected: bool) {
        assert_eq!(agrees("app  sha256:1", actual, is_a_fix), expected);
    }
}
