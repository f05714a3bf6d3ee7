//! `on-trial`, `--baseline`, `--known-faults` and `"*"`: what each lets through, and what it does not.

use rstest::rstest;

use super::*;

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
#[case::fails(vec![source("b", podman(once))], "", 1)]
#[case::is_missing(vec![], "", 1)]
#[case::tests_another_build(vec![source("b", podman(|cell| cell.provider_sha256 = "b".into()))], "", 0)]
#[case::never_started(vec![broken_off("report-kind-podman")], "", 2)]
#[case::a_shard_never_started(vec![broken_off("report-kind-podman-2")], "", 2)]
#[case::another_cell_never_started(vec![broken_off("report-kind-docker-2")], "incomplete report", 1)]
#[case::nobody_knows_which(vec![broken_off("report-kind-podman-old")], "incomplete report", 1)]
fn a_cell_on_trial_stops_no_release(#[case] sources: Vec<Source>, #[case] kinds: &str, #[case] waived: usize) {
    let report = gate(&format!("{POLICY}cell.kind-podman.on-trial = true"), &beside_docker(sources), &[]);
    assert_eq!(outcome(&report), (kinds.to_owned(), waived));
}

#[test]
fn a_cell_on_trial_covers_for_no_other() {
    let report = gate(&format!("{POLICY}cell.kind-docker.on-trial = true"), &with_podman(once), &[]);
    assert_eq!(outcome(&report), ("new failure".to_owned(), 0));
}

fn once(cell: &mut CellReport) {
    fail(&mut cell.checks[1]);
}

fn twice(cell: &mut CellReport) {
    once(cell);
    once(cell);
}

#[rstest]
#[case::the_same(podman(once), podman(once), ("", 1))]
#[case::fewer(podman(twice), podman(once), ("", 1))]
#[case::more(podman(once), podman(twice), ("new failure", 0))]
#[case::passed_before(podman(|_| ()), podman(once), ("new failure", 0))]
#[case::not_run_before(podman(|c| drop(c.checks.remove(1))), podman(once), ("new failure", 0))]
#[case::no_longer_known(podman(|c| known(&mut c.checks[1], "2999-01-01")), podman(once), ("new failure", 0))]
#[case::expired(podman(|c| known(&mut c.checks[1], "2020-01-01")), podman(|c| known(&mut c.checks[1], "2020-01-01")), ("expired known fault", 0))]
#[case::errors(podman(|c| c.checks[1].verdict = Verdict::Error), podman(|c| c.checks[1].verdict = Verdict::Error), ("could not tell", 0))]
#[case::flaky(podman(twice), podman(|c| { once(c); c.checks[1].flaky = true }), ("flaky check", 0))]
#[case::another_finding(podman(twice), podman(|c| { once(c); c.checks[1].findings[0].id = FindingId::Missing }), ("new failure", 0))]
#[case::on_another_runtime(CellReport { runtime: RuntimeKind::Docker, ..podman(once) }, podman(once), ("new failure", 0))]
#[case::with_another_loader(CellReport { loader: Some("own {images}".into()), ..podman(once) }, podman(once), ("new failure", 0))]
fn a_baseline_waives_what_is_no_worse(#[case] old: CellReport, #[case] new: CellReport, #[case] said: (&str, usize)) {
    let (kinds, waived) = outcome(&gate_with(ONLY_PODMAN, &[source("", new)], &[], "", &[old]));
    assert_eq!((kinds.as_str(), waived), said);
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
    let sources = sharded(&podman(once), 2, &Vec::from_iter(0..SIZE));
    let list = format!("[[fault]]\nsummary = ''\nchecks = ['s/1']\n{entry}");
    assert_eq!(outcome(&gate_with(ONLY_PODMAN, &sources, &[], &list, &[])).0, kinds);
}

#[rstest]
#[case("2020-01-01", "2999-01-01", "")]
#[case("2999-01-01", "2020-01-01", "expired known fault")]
fn a_list_given_to_the_gate_moves_a_last_day(#[case] stored: &str, #[case] listed: &str, #[case] kinds: &str) {
    let sources = with_podman(|cell| known(&mut cell.checks[1], stored));
    let list =
        format!("[[fault]]\nid = 'k#1'\nsummary = ''\nchecks = ['s/1']\nfindings = ['merged']\nexpires = {listed}");
    assert_eq!(outcome(&gate_with(POLICY, &sources, &[], &list, &[])).0, kinds);
}

#[rstest]
#[case("", "checks left out, checks left out")]
#[case("profile = 'quick'", "")]
fn a_star_asks_for_every_check_of_the_profile(#[case] more: &str, #[case] kinds: &str) {
    let policy = POLICY.replace("'s'", "'*'") + more;
    assert_eq!(outcome(&gate(&policy, &with_podman(|_| ()), &[])).0, kinds);
}
