//! `on-trial`, `--baseline`, `--known-faults` and `"*"`: what each lets through, and what it does not.

use rstest::rstest;

use super::*;

type Change = fn(&mut Vec<CheckReport>);

fn podman(change: Change) -> CellReport {
    let mut cell = cell(RuntimeKind::Podman);
    change(&mut cell.checks);
    cell
}

fn beside_docker(podman: CellReport) -> Vec<Source> {
    vec![source("a", cell(RuntimeKind::Docker)), source("b", podman)]
}

/// The kinds of the objections, and how many were waived.
fn outcome(report: &Report) -> (String, usize) {
    let kinds = report.objections.iter().flatten().filter_map(|objection| objection.split(':').next());
    let waived = report.cells.iter().flat_map(|cell| &cell.notes).filter(|note| note.starts_with(CellReport::WAIVED));
    (Vec::from_iter(kinds).join(", "), waived.count())
}

fn broken_off(folder: &str) -> Source {
    Source { name: format!("reports/{folder}/report.json"), report: Report::default() }
}

#[rstest]
#[case::fails(vec![source("b", podman(|checks| fail(&mut checks[3])))], "", 1)]
#[case::is_missing(vec![], "", 1)]
#[case::tests_another_build(vec![source("b", CellReport { provider_sha256: "b".into(), ..podman(|_| ()) })], "", 0)]
#[case::never_started(vec![broken_off("report-kind-podman")], "", 2)]
#[case::a_shard_never_started(vec![broken_off("report-kind-podman-2")], "", 2)]
#[case::another_cell_never_started(vec![broken_off("report-kind-docker-2")], "incomplete report", 1)]
#[case::nobody_knows_which(vec![broken_off("report-kind-podman-old")], "incomplete report", 1)]
fn a_cell_on_trial_stops_no_release(#[case] mut sources: Vec<Source>, #[case] kinds: &str, #[case] waived: usize) {
    sources.push(source("a", cell(RuntimeKind::Docker)));
    let report = gate(&format!("{POLICY}cell.kind-podman.on-trial = true"), &sources, &[]);
    assert_eq!(outcome(&report), (kinds.to_owned(), waived));
}

#[test]
fn a_cell_on_trial_covers_for_no_other() {
    let sources = beside_docker(podman(|checks| fail(&mut checks[3])));
    let report = gate(&format!("{POLICY}cell.kind-docker.on-trial = true"), &sources, &[]);
    assert_eq!(outcome(&report), ("new failure".to_owned(), 0));
}

fn once(checks: &mut [CheckReport]) {
    fail(&mut checks[1]);
}

fn twice(checks: &mut [CheckReport]) {
    once(checks);
    once(checks);
}

#[rstest]
#[case::the_same(|c: &mut Vec<_>| once(c), |c: &mut Vec<_>| once(c), "", 1)]
#[case::fewer(|c: &mut Vec<_>| twice(c), |c: &mut Vec<_>| once(c), "", 1)]
#[case::more(|c: &mut Vec<_>| once(c), |c: &mut Vec<_>| twice(c), "new failure", 0)]
#[case::passed_before(|_: &mut Vec<_>| (), |c: &mut Vec<_>| once(c), "new failure", 0)]
#[case::not_run_before(|c: &mut Vec<_>| drop(c.remove(1)), |c: &mut Vec<_>| once(c), "new failure", 0)]
#[case::no_longer_known(|c: &mut Vec<_>| known(&mut c[1], "2999-01-01"), |c: &mut Vec<_>| once(c), "new failure", 0)]
#[case::expired(|c: &mut Vec<_>| known(&mut c[1], "2020-01-01"), |c: &mut Vec<_>| known(&mut c[1], "2020-01-01"), "expired known fault", 0)]
#[case::errors(|c: &mut Vec<CheckReport>| c[1].verdict = Verdict::Error, |c: &mut Vec<CheckReport>| c[1].verdict = Verdict::Error, "could not tell", 0)]
#[case::flaky(|c: &mut Vec<_>| twice(c), |c: &mut Vec<CheckReport>| { once(c); c[1].flaky = true }, "flaky check", 0)]
#[case::another_finding(|c: &mut Vec<_>| twice(c), |c: &mut Vec<CheckReport>| { once(c); c[1].findings[0].id = FindingId::Missing }, "new failure", 0)]
fn a_baseline_waives_only_what_is_no_worse(
    #[case] before: Change,
    #[case] now: Change,
    #[case] kinds: &str,
    #[case] waived: usize,
) {
    let report = gate_with(POLICY, &beside_docker(podman(now)), &[], "", &[podman(before)]);
    assert_eq!(outcome(&report), (kinds.to_owned(), waived));
}

#[test]
fn another_cells_failure_is_no_baseline() {
    let failing = podman(|checks| once(checks));
    let others = [
        CellReport { runtime: RuntimeKind::Docker, ..failing.clone() },
        CellReport { loader: Some("own {images}".into()), ..failing.clone() },
    ];
    assert_eq!(outcome(&gate_with(POLICY, &beside_docker(failing), &[], "", &others)).0, "new failure");
}

#[rstest]
#[case::accepted("id = 'own'\nfindings = ['merged']", "")]
#[case::its_control_is_in_another_shard("id = 'own'\nfindings = ['merged']\ncontrol = 's/2'", "")]
#[case::its_control_did_not_run("id = 'own'\nfindings = ['merged']\ncontrol = 't/slow'", "new failure")]
#[case::other_findings("id = 'own'\nfindings = ['missing']", "new failure")]
#[case::other_words("id = 'own'\nfindings = ['merged']\nloader-says = 'x'", "new failure")]
#[case::another_runtime("id = 'own'\nfindings = ['merged']\nruntime = 'docker'", "new failure")]
#[case::expired("id = 'own'\nfindings = ['merged']\nexpires = 2020-01-01", "expired known fault")]
#[case::only_amends_ours("id = 'k#1'\nfindings = ['merged']", "new failure")]
fn a_list_given_to_the_gate_holds_as_in_a_run(#[case] entry: &str, #[case] kinds: &str) {
    let mut sources = sharded(&podman(|checks| once(checks)), 2, &Vec::from_iter(0..SIZE));
    sources.push(source("a", cell(RuntimeKind::Docker)));
    let list = format!("[[fault]]\nsummary = ''\nchecks = ['s/1']\n{entry}");
    assert_eq!(outcome(&gate_with(POLICY, &sources, &[], &list, &[])).0, kinds);
}

#[rstest]
#[case("2020-01-01", "2999-01-01", "")]
#[case("2999-01-01", "2020-01-01", "expired known fault")]
fn a_list_given_to_the_gate_moves_a_last_day(#[case] stored: &str, #[case] listed: &str, #[case] kinds: &str) {
    let mut cell = cell(RuntimeKind::Podman);
    known(&mut cell.checks[1], stored);
    let list =
        format!("[[fault]]\nid = 'k#1'\nsummary = ''\nchecks = ['s/1']\nfindings = ['merged']\nexpires = {listed}");
    assert_eq!(outcome(&gate_with(POLICY, &beside_docker(cell), &[], &list, &[])).0, kinds);
}

#[rstest]
#[case("", "checks left out, checks left out")]
#[case("profile = 'quick'", "")]
fn a_star_asks_for_every_check_of_the_profile(#[case] more: &str, #[case] kinds: &str) {
    let policy = POLICY.replace("'s'", "'*'") + more;
    assert_eq!(outcome(&gate(&policy, &beside_docker(podman(|_| ())), &[])).0, kinds);
}
