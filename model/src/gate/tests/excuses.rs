//! A report's `known_fault` stands only if an entry explains it.

use rstest::rstest;

use super::*;
use crate::verdict::own_entry;

const OWN: &str = "[[fault]]\nid = 'own'\nsummary = ''\nchecks = ['s/2']\nfindings = ['merged']\n";
const OWN_RACE: &str = "[[fault]]\nid = 'own'\nsummary = ''\nchecks = ['*']\nfindings = ['merged']\nintermittent = true\nloader-says = 'a'";

fn known_as(check: &mut CheckReport, id: &str) {
    known(check, "2999-01-01");
    check.known_fault = Some(id.into());
}

/// As a run with a list of its own writes it.
fn noted(check: &mut CheckReport, id: &str) {
    known_as(check, id);
    check.notes.push(own_entry(id, &cell(RuntimeKind::Podman), check));
}

fn add(check: &mut CheckReport, id: FindingId) {
    check.findings.push(Finding::new(id, ""));
}

/// Whether a gate believes this check of a report of this release. If not, it must call the report invalid.
fn is_believed(runtime: RuntimeKind, place: usize, change: Change<CheckReport>, release: &str, users: &str) -> bool {
    let mut cell = cell(runtime);
    change(&mut cell.checks[place]);
    let mut source = source("file", cell);
    source.report.loadproof = release.into();
    let merged = gate_with(&format!("cells = ['kind-{runtime}']\nscenarios = ['s']"), &[source], &[], users, &[]);
    let said = merged.objections.as_ref().unwrap();
    assert!(said.is_empty() || said[0].starts_with(&format!("invalid report: s/{place} ")), "{said:#?}");
    said.is_empty()
}

#[rstest]
#[case::as_listed(1, |c: &mut _| known_as(c, "k#1"), true)]
#[case::another_check(2, |c: &mut _| known_as(c, "k#1"), false)]
#[case::a_further_finding(1, |c: &mut _| { known_as(c, "k#1"); add(c, FindingId::Stale) }, false)]
#[case::another_finding(1, |c: &mut CheckReport| { known_as(c, "k#1"); c.findings[0].id = FindingId::Stale }, false)]
#[case::a_later_releases_finding(1, |c: &mut _| { known_as(c, "k#1"); add(c, FindingId::Other) }, true)]
#[case::which_hides_no_other(1, |c: &mut _| { known_as(c, "k#1"); add(c, FindingId::Other); add(c, FindingId::Stale) }, false)]
#[case::provoked(1, |c: &mut CheckReport| { known_as(c, "k#1"); c.provoked = true }, false)]
#[case::after_a_strike(1, |c: &mut _| { known_as(c, "k#1"); strike(c) }, true)]
#[case::a_race(2, strike, true)]
#[case::a_race_with_no_attempts_kept(2, |c: &mut CheckReport| { strike(c); c.findings[0].strike = None }, true)]
#[case::not_that_races_harm(2, |c: &mut _| known_as(c, "race"), false)]
#[case::more_than_that_races_harm(2, |c: &mut CheckReport| { strike(c); strike(c); c.findings[1].id = FindingId::Stale }, false)]
#[case::a_race_beside_the_checks_own_fault(1, |c: &mut CheckReport| { strike(c); strike(c); c.findings[1].id = FindingId::Merged }, true)]
#[case::a_failure_after_the_strike(2, |c: &mut _| { strike(c); add(c, FindingId::Missing) }, false)]
#[case::a_race_in_a_provoked_check(2, |c: &mut CheckReport| { strike(c); add(c, FindingId::Stale); c.provoked = true }, true)]
#[case::a_pass(1, |c: &mut CheckReport| c.known_fault = Some("k#1".into()), false)]
#[case::widened_by_the_runs_list(2, |c: &mut _| noted(c, "k#1"), true)]
fn a_built_in_id_is_judged_by_its_entry(
    #[case] place: usize,
    #[case] change: Change<CheckReport>,
    #[case] expected: bool,
) {
    assert_eq!(is_believed(RuntimeKind::Podman, place, change, "0.1.0", ""), expected);
}

#[test]
fn a_built_in_id_holds_only_in_its_cells() {
    assert!(!is_believed(RuntimeKind::Docker, 1, |check| known_as(check, "k#1"), "0.1.0", ""));
}

#[rstest]
#[case::in_the_report(|c: &mut _| noted(c, "own"), "0.2.0", "", true)]
#[case::in_the_report_for_other_findings(|c: &mut _| { noted(c, "own"); add(c, FindingId::Stale) }, "0.1.0", "", false)]
#[case::in_the_report_for_another_id(|c: &mut CheckReport| { noted(c, "own"); c.known_fault = Some("x".into()) }, "0.1.0", "", false)]
#[case::nowhere(|c: &mut _| known_as(c, "own"), "0.2.0", "", false)]
#[case::as_the_first_release_kept_it(|c: &mut _| known_as(c, "own"), "0.1.0", "", true)]
#[case::not_even_so(|c: &mut CheckReport| { known_as(c, "own"); c.known_fault_details = None }, "0.1.0", "", false)]
#[case::in_the_gates_list(|c: &mut _| known_as(c, "own"), "0.2.0", OWN, true)]
#[case::a_race_in_the_gates_list(|c: &mut _| known_as(c, "own"), "0.2.0", OWN_RACE, true)]
#[case::against_the_gates_list(|c: &mut _| { known_as(c, "own"); add(c, FindingId::Stale) }, "0.1.0", OWN, false)]
fn another_id_needs_an_entry_in_the_report_or_a_list(
    #[case] change: Change<CheckReport>,
    #[case] release: &str,
    #[case] users: &str,
    #[case] expected: bool,
) {
    assert_eq!(is_believed(RuntimeKind::Podman, 2, change, release, users), expected);
}

#[test]
fn what_a_list_has_excused_stays_excused_without_it() {
    let failed = source("", podman(|cell| fail(&mut cell.checks[2])));
    let excused = gate_with(ONLY_PODMAN, &[failed], &[], OWN, &[]).cells.remove(0);
    assert_eq!(excused.checks[2].notes, ["--known-faults lists own for s/2 with kind on podman (merged)"]);
    let mut again = source("", excused);
    again.report.loadproof = "0.2.0".into();
    assert_eq!(gate(ONLY_PODMAN, &[again], &[]).objections, Some(Vec::new()));
}
