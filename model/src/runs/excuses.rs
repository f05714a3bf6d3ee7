//! A report's `known_fault` is a claim. It stands only if an entry explains the failure.

use semver::Version;

use super::{About, Flaw, FlawKind, Source, words};
use crate::{
    finding::FindingId,
    known_faults::{KnownFault, KnownFaults, release_of},
    report::{CheckReport, Verdict},
    verdict::{self, Control, Rules},
};

/// Its reports keep nothing of a user's entry but `known_fault_details`.
const LAST_WITHOUT_OWN_ENTRIES: Version = Version::new(0, 1, 0);

/// Withdraws each excuse that nothing explains, and then applies the user's lists as a run would.
pub(super) fn judge_again(sources: &mut [Source], built_in: &KnownFaults, users: &KnownFaults) -> Vec<Flaw> {
    let mut flaws = Vec::new();
    for whole in super::merged(sources).cells {
        // A control may be in another shard than its fault.
        let control = |id: &str| if whole.has_passed(id) { Control::Passed } else { Control::NotPassed };
        for Source { name: file, report } in &mut *sources {
            let is_early = release_of(&report.loadproof).is_none_or(|release| release <= LAST_WITHOUT_OWN_ENTRIES);
            for part in report.cells.iter_mut().filter(|part| part.name() == whole.name()) {
                let mut checks = std::mem::take(&mut part.checks);
                let rules = Rules { cell: part, built_in, users, snapshot: |_, _| None };
                for check in &mut checks {
                    let withdrawn = withdraw_if_unexplained(check, &rules, is_early);
                    verdict::reconsider(check, &rules, &control);
                    if let Some(id) = withdrawn.filter(|_| check.known_fault.is_none()) {
                        let (name, failure) = (whole.name(), format!("{}{}", check.id(), words::findings(check)));
                        let detail = format!(
                            "{failure} in {name} is put down to {id} in {file}, but no entry of that id explains it; \
                             if the run had a list of your own, give it with --known-faults"
                        );
                        flaws.push(Flaw { kind: FlawKind::Invalid, about: About::Cell(name), detail });
                    }
                }
                part.checks = checks;
            }
        }
    }
    flaws
}

fn withdraw_if_unexplained(check: &mut CheckReport, rules: &Rules, is_early: bool) -> Option<String> {
    let id = check.known_fault.as_ref().filter(|_| check.verdict == Verdict::Fail)?;
    let [built_in, users] = [rules.built_in, rules.users].map(|list| list.expected(rules.cell, &check.id()));
    let expected = [&built_in[..], &users].concat();
    // The user's other entries are applied afterwards, by all of a run's rules.
    let mut entries = built_in.iter().chain(users.iter().filter(|own| own.strikes_anywhere()));
    let is_listed = rules.built_in.iter().chain(rules.users.iter()).any(|fault| fault.id == *id);
    let is_explained = match check.notes.iter().rfind(|note| note.starts_with(verdict::OWN_ENTRY)) {
        Some(note) if *note == verdict::own_entry(id, rules.cell, check) => true,
        None if is_early && !is_listed => check.known_fault_details.is_some(),
        _ => entries.any(|fault| fault.id == *id && has_its_findings(check, fault, &expected)),
    };
    if is_explained {
        return None;
    }
    check.known_fault_details = None;
    check.known_fault.take()
}

fn has_its_findings(check: &CheckReport, fault: &KnownFault, expected: &[&KnownFault]) -> bool {
    if fault.strikes_anywhere() {
        return is_its_harm(check, fault, expected);
    }
    let mut found = check.unstruck_ids();
    // Only the later release that wrote a finding can judge it.
    let is_partly_unknown = found.remove(&FindingId::Other);
    let may_be_fewer = is_partly_unknown || (fault.intermittent && !found.is_empty());
    !check.provoked && (found == fault.findings || (may_be_fewer && found.is_subset(&fault.findings)))
}

/// A struck attempt also has what the check provokes, and what its other known faults do.
fn is_its_harm(check: &CheckReport, race: &KnownFault, expected: &[&KnownFault]) -> bool {
    let is_expected = |id: FindingId| {
        matches!(id, FindingId::ListingChanged | FindingId::Other)
            || expected.iter().any(|fault| fault.findings.contains(&id))
    };
    let found = || check.findings.iter().map(|finding| finding.id);
    found().any(|id| race.findings.contains(&id)) && (check.provoked || found().all(is_expected))
}
