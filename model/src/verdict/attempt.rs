//! The verdict of one attempt that no race struck: provoked findings, known faults with their controls, and snapshots.

use std::collections::BTreeSet;

use super::{Attempt, CheckRecord, Control, Controls, Decision, Ending, Rules, listing};
use crate::{
    finding::FindingId,
    known_faults::KnownFault,
    report::{CheckReport, Verdict},
    text,
};

pub(super) fn decide(record: &CheckRecord, attempt: &Attempt, rules: &Rules, control: Controls) -> Decision {
    let mut report = by_findings(record, attempt);
    if attempt.ending != Ending::Whole || report.verdict == Verdict::Error {
        return Decision { report, snapshot: None };
    }
    // A provoked check tests our diagnosis, so its failure is not upstream's.
    let is_about_it = |fault: &&KnownFault| !fault.strikes_anywhere() && record.provokes.is_empty();
    let [built_in, users] =
        rules.expected(&record.id()).map(|list| Vec::from_iter(list.into_iter().filter(is_about_it)));

    let ours = recognised(&built_in, &mut report, control);
    let is_fixed = |fault: &&&KnownFault| !fault.intermittent;
    let snapshot = match (report.verdict, ours) {
        (Verdict::Pass, _) if built_in.iter().any(|fault| is_fixed(&fault)) => listing::after_a_fix(&mut report, rules),
        (Verdict::Pass, _) => listing::healthy(&mut report, rules),
        (_, fault) => listing::of_a_failure(&mut report, rules, fault),
    };
    let ours = ours.filter(|fault| report.verdict == Verdict::Fail && fault.resembles(&report));
    if let Some(fault) = recognised(&users, &mut report, control).or(ours) {
        rules.excuse(&mut report, fault);
    } else if report.verdict == Verdict::Pass {
        report.fixed_fault = built_in.iter().chain(&users).rfind(is_fixed).map(|fault| fault.id.clone());
    }
    Decision { report, snapshot }
}

/// Holds a stored failure to the user's list, as its run would have.
pub(crate) fn reconsider(report: &mut CheckReport, rules: &Rules, control: Controls) {
    let [built_in, mut users] = rules.expected(&report.id());
    let is_amended = rules.users.expected(rules.cell, &report.id()).iter().any(|own| is_named(own, report));
    // A race is told from a loss by another attempt, which only a run can make.
    users.retain(|fault| !fault.strikes_anywhere() && !report.provoked);
    let ours = built_in.into_iter().rfind(|fault| is_amended && is_named(fault, report));
    if let Some(fault) = recognised(&users, report, control).or(ours) {
        rules.excuse(report, fault);
    }
}

fn is_named(fault: &KnownFault, report: &CheckReport) -> bool {
    report.known_fault.as_ref() == Some(&fault.id)
}

/// The attempt's report, with no fault or snapshot taken into account.
pub(super) fn by_findings(record: &CheckRecord, attempt: &Attempt) -> CheckReport {
    let (found, provoked) = (BTreeSet::from_iter(attempt.findings.iter().map(|finding| finding.id)), &record.provokes);
    let list = |ids: &BTreeSet<FindingId>| if ids.is_empty() { "nothing".to_owned() } else { text::joined(ids) };
    let (verdict, reason) = match &attempt.ending {
        Ending::Skipped(reason) if found.is_empty() => (Verdict::Skip, Some(reason.clone())),
        // With findings too: a node that died in the middle of a check would otherwise pose as a fault of the loader.
        Ending::Error(reason) => (Verdict::Error, Some(reason.clone())),
        _ if attempt.judgements == 0 => (Verdict::Error, Some("the check asked no witness".to_owned())),
        _ if found == *provoked => (Verdict::Pass, None),
        _ if provoked.is_empty() => (Verdict::Fail, None),
        _ => (Verdict::Fail, Some(format!("we provoked {}, but the judge found {}", list(provoked), list(&found)))),
    };
    let attempt = attempt.clone();
    CheckReport {
        provoked: !provoked.is_empty(),
        claim: record.claim.clone(),
        reason,
        skip_kind: attempt.skip_kind.filter(|_| verdict == Verdict::Skip),
        findings: attempt.findings,
        summary: attempt.summary,
        notes: attempt.notes,
        start_s: attempt.start_s,
        wall_s: attempt.wall_s,
        spans: attempt.spans,
        loads: attempt.loads.into_iter().map(|load| load.report).collect(),
        actual_listing: attempt.listing,
        reproducer: attempt.reproducer,
        evidence: attempt.evidence,
        ..CheckReport::new(&record.scenario, &record.check, verdict)
    }
}

/// The last entry that explains a failure. Of one that only resembles it, the report says why that is not enough.
fn recognised<'a>(faults: &[&'a KnownFault], report: &mut CheckReport, control: Controls) -> Option<&'a KnownFault> {
    let alike = faults.iter().rev().filter(|fault| report.verdict == Verdict::Fail && fault.resembles(report));
    for fault in Vec::from_iter(alike) {
        let looks = |but: &str| format!("it looks like {}, but {but}", fault.id);
        match (fault.shortfall(report), fault.control.as_deref().map(|id| (id, control(id)))) {
            (Some(shortfall), _) => report.notes.push(looks(&shortfall)),
            (None, None | Some((_, Control::Passed))) => return Some(fault),
            (None, Some((id, Control::NotPassed))) => {
                report.notes.push(looks(&format!("its control, {id}, did not pass")));
            }
            (None, Some((id, Control::CouldNotTell))) => {
                report.verdict = Verdict::Error;
                report.reason = Some(looks(&format!("its control, {id}, ended in an error")));
                return None;
            }
        }
    }
    None
}
