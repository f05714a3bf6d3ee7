use rstest::rstest;

use super::*;
use crate::report::SkipKind;

/// `expected` is the start of an objection, or empty for a green gate.
#[track_caller]
fn assert_says(merged: &Report, expected: &str) {
    let said = merged.objections.as_ref().unwrap();
    let is_so = if expected.is_empty() { said.is_empty() } else { said.iter().any(|one| one.starts_with(expected)) };
    assert!(is_so, "{said:#?}");
}

fn add_skip(cell: &mut CellReport, id: &str) {
    let (scenario, check) = id.split_once('/').unwrap();
    cell.checks.push(CheckReport::new(scenario, check, Verdict::Skip));
}

#[rstest]
// Results.
#[case("", |_: &mut CellReport| {}, "")]
#[case("", |cell: &mut CellReport| fail(&mut cell.checks[2]), "new failure: s/2 in kind-podman (merged)")]
#[case("", |cell: &mut CellReport| cell.checks[2].verdict = Verdict::Error, "could not tell: s/2 in kind-podman")]
#[case("", |cell: &mut CellReport| cell.checks[2].flaky = true, "flaky check: s/2")]
#[case("", |cell: &mut CellReport| cell.checks[1].fixed_fault = Some("k#1".into()), "")]
#[case("", |cell: &mut CellReport| known(&mut cell.checks[1], "2027-01-01"), "")]
#[case("", |cell: &mut CellReport| known(&mut cell.checks[1], "2026-12-31"), "expired known fault: s/1")]
#[case("", |cell: &mut CellReport| known(&mut cell.checks[1], "soon"), "expired known fault: s/1")]
#[case("strict = true", |cell: &mut CellReport| known(&mut cell.checks[1], "2027-01-01"), "known fault: s/1")]
#[case("", |cell: &mut CellReport| { known(&mut cell.checks[1], "2027-01-01"); strike(&mut cell.checks[0]) }, "")]
#[case("allow-skips = ['s']", |cell: &mut CellReport| { known(&mut cell.checks[1], "2027-01-01"); skip(&mut cell.checks[0], "") }, "no control: s/1 in kind-podman has k#1, but s/0")]
#[case("", |cell: &mut CellReport| cell.checks.iter_mut().for_each(|check| known(check, "2027-01-01")), "nothing passed")]
#[case("", |cell: &mut CellReport| { cell.checks[1..].iter_mut().for_each(|check| known(check, "2027-01-01")); cell.checks[0].provoked = true }, "nothing passed")]
#[case("", |cell: &mut CellReport| cell.checks[..3].iter_mut().for_each(strike), "")]
#[case("", |cell: &mut CellReport| cell.checks[..4].iter_mut().for_each(strike), "too many strikes: kind-podman has 4 strikes in 12 checks")]
#[case("", |cell: &mut CellReport| cell.checks[2..6].iter_mut().for_each(|check| { fail(check); check.known_fault = Some("race".into()) }), "too many strikes")]
#[case("", |cell: &mut CellReport| cell.checks[2..6].iter_mut().for_each(|check| { known(check, "2027-01-01"); check.known_fault = Some("own".into()) }), "")]
#[case("", |cell: &mut CellReport| cell.checks[3] = cell.checks[2].clone(), "invalid report: s/2 in kind-podman is listed more than once in podman")]
#[case("", |cell: &mut CellReport| cell.checks[3] = cell.checks[2].clone(), "checks left out: s in kind-podman ran 11 of its 12")]
#[case("", |cell: &mut CellReport| { fail(&mut cell.checks[2]); cell.checks[2].verdict = Verdict::Pass }, "invalid report: s/2 in kind-podman passed, but has")]
#[case("", |cell: &mut CellReport| { fail(&mut cell.checks[2]); (cell.checks[2].verdict, cell.checks[2].provoked) = (Verdict::Pass, true) }, "")]
#[case("", |cell: &mut CellReport| { fail(&mut cell.checks[2]); skip(&mut cell.checks[2], "") }, "invalid report: s/2 in kind-podman was skipped")]
#[case("", |cell: &mut CellReport| { known(&mut cell.checks[2], "2027-01-01"); cell.checks[2].findings.clear() }, "invalid report: s/2 in kind-podman is a known")]
#[case("", |cell: &mut CellReport| cell.checks[2].rounds = vec![Verdict::Pass, Verdict::Fail], "invalid report: s/2 in kind-podman passed, but not")]
#[case("", |cell: &mut CellReport| cell.checks[2].rounds = vec![Verdict::Pass; 2], "")]
// Coverage.
#[case("", |cell: &mut CellReport| cell.label = Some("other".into()), "missing cell: no report holds kind-podman")]
#[case("", |cell: &mut CellReport| cell.checks.clear(), "missing scenario: s in kind-podman")]
#[case("", |cell: &mut CellReport| cell.checks.iter_mut().for_each(|check| check.provoked = true), "only provoked checks")]
#[case("", |cell: &mut CellReport| cell.checks.iter_mut().for_each(|check| skip(check, "why")), "skipped scenario: s in kind-podman was skipped: why")]
#[case("", |cell: &mut CellReport| { cell.checks[1..].iter_mut().for_each(|check| skip(check, "why")); cell.checks[0].provoked = true }, "skipped scenario: s in kind-podman was skipped, but for")]
#[case("", |cell: &mut CellReport| cell.scenario_sizes.clear(), "")]
#[case("", |cell: &mut CellReport| { cell.scenario_sizes.clear(); cell.left_out = 1 }, "checks left out: s in kind-podman may lack")]
#[case("", |cell: &mut CellReport| skip(&mut cell.checks[2], "why"), "skipped check: s/2 in kind-podman is not in `allow-skips`: why")]
#[case("allow-skips = ['s/2']", |cell: &mut CellReport| skip(&mut cell.checks[2], "why"), "")]
#[case("allow-skips = ['s/3']", |cell: &mut CellReport| skip(&mut cell.checks[2], "why"), "skipped check")]
#[case("cell.kind-podman.allow-skips = ['s']", |cell: &mut CellReport| skip(&mut cell.checks[2], "why"), "")]
#[case("cell.kind-docker.allow-skips = ['s']", |cell: &mut CellReport| skip(&mut cell.checks[2], "why"), "skipped check")]
#[case("profile = 'quick'", |cell: &mut CellReport| { add_skip(cell, "t/slow"); cell.scenario_sizes.clear() }, "")]
#[case("profile = 'full'", |cell: &mut CellReport| add_skip(cell, "t/slow"), "skipped check: t/slow in kind-podman")]
#[case("profile = 'full'", |_: &mut CellReport| {}, "checks left out: kind-podman lacks 1 check of the full profile, such as t/slow")]
#[case("profile = 'quick'", |cell: &mut CellReport| { cell.checks.pop(); cell.scenario_sizes.insert("s".into(), SIZE - 1); }, "")]
#[case("profile = 'quick'", |cell: &mut CellReport| { cell.checks.pop(); cell.scenario_sizes.clear() }, "checks left out: kind-podman lacks 1 check")]
#[case("", |cell: &mut CellReport| skip(&mut cell.checks[2], "it is about the provider's own loader"), "skipped check")]
#[case("cell.kind-podman.loader = 'x'", |cell: &mut CellReport| { cell.loader = Some("x".into()); skip(&mut cell.checks[2], "it is about the provider's own loader"); skip(&mut cell.checks[3], "--loader has no {images}") }, "")]
#[case("cell.kind-podman.loader = 'x'", |cell: &mut CellReport| { cell.loader = Some("x".into()); skip(&mut cell.checks[2], "why") }, "skipped check")]
#[case("", |cell: &mut CellReport| { skip(&mut cell.checks[2], "why"); cell.checks[2].skip_kind = Some(SkipKind::NothingToCheck) }, "")]
#[case("cell.kind-podman.loader = 'x'", |cell: &mut CellReport| { cell.loader = Some("x".into()); skip(&mut cell.checks[2], "--loader has no"); cell.checks[2].skip_kind = Some(SkipKind::Other) }, "skipped check")]
// Set-up.
#[case("", |cell: &mut CellReport| cell.loader = Some("x".into()), "wrong set-up: kind-podman must have the provider's loaders, but has the loader `x`")]
#[case("loader = 'x'", |cell: &mut CellReport| cell.loader = Some("x".into()), "wrong set-up: kind-docker must have the loader `x`")]
#[case("cell.kind-podman.loader = 'x --token abc'", |cell: &mut CellReport| cell.loader = Some("x --token <redacted>".into()), "")]
#[case("", |cell: &mut CellReport| (cell.runtime, cell.label) = (RuntimeKind::Docker, Some("kind-podman".into())), "wrong set-up: kind-podman must have kind on podman")]
#[case("", |cell: &mut CellReport| cell.nodes = NodeOrigin::Lab, "lab cell: kind-podman")]
#[case("", |cell: &mut CellReport| cell.lab_reasons.push("no podman".into()), "lab cell: kind-podman")]
#[case("allow-lab = true", |cell: &mut CellReport| cell.nodes = NodeOrigin::Lab, "")]
#[case("", |cell: &mut CellReport| cell.provider_sha256 = "bbbb".into(), "different candidates: kind-docker has kind 0.33.0 (SHA-256 aaaa), but")]
#[case("", |cell: &mut CellReport| (cell.provider_sha256, cell.architecture) = ("bbbb".into(), "arm64".into()), "")]
#[case("", |cell: &mut CellReport| (cell.provider_version, cell.architecture) = ("0.32.0".into(), "arm64".into()), "different candidates: kind-docker has")]
#[case("", |cell: &mut CellReport| cell.provider_version = "0.32.0".into(), "different candidates")]
#[case("", |cell: &mut CellReport| cell.node_image = "mine".into(), "")]
#[case("", |cell: &mut CellReport| (cell.nodes, cell.node_image) = (NodeOrigin::Custom, "mine".into()), "different candidates: kind-docker has")]
#[case("cell.kind-podman.node-image = 'a/b'", |cell: &mut CellReport| (cell.nodes, cell.node_image) = (NodeOrigin::Custom, "docker.io/a/b".into()), "")]
#[case("cell.kind-podman.node-image = 'a/b'", |_: &mut CellReport| {}, "wrong set-up")]
#[case("cell.kind-podman.version = 'v0.19'", |cell: &mut CellReport| cell.provider_version = "0.19.0".into(), "")]
#[case("cell.kind-podman.version = '0.19.0'", |_: &mut CellReport| {}, "wrong set-up")]
#[case("cell.kind-podman.version = '0.33.0-rc'", |_: &mut CellReport| {}, "wrong set-up")]
#[case("cell.kind-podman.version = '0.33.0'", |cell: &mut CellReport| cell.provider_version = "0.33.0-alpha".into(), "wrong set-up")]
#[case("cell.kind-podman.rootless = true", |cell: &mut CellReport| cell.rootless = true, "")]
#[case("cell.kind-podman.rootless = true", |_: &mut CellReport| {}, "wrong set-up: kind-podman must have a rootless runtime, but has a rootful")]
#[case("cell.kind-podman.architecture = 'amd64'", |_: &mut CellReport| {}, "")]
#[case("cell.kind-podman.architecture = 'arm64'", |_: &mut CellReport| {}, "wrong set-up")]
fn one_cell(#[case] setting: &str, #[case] change: Change<CellReport>, #[case] expected: &str) {
    assert_says(&gate(&format!("{POLICY}{setting}"), &with_podman(change), &[]), expected);
}

#[rstest]
#[case("deep-path-truncation/upgrade-controller", None, true)]
#[case("deep-path-truncation/upgrade-controller", Some("image"), false)]
#[case("host-setup/socket-elsewhere", None, true)]
#[case("platforms/wrong-architecture", None, true)]
fn some_skips_lie_in_a_cells_nature(#[case] id: &str, #[case] controller: Option<&str>, #[case] is_green: bool) {
    let mut required = Policy::parse(&UserFile::new("", POLICY), &catalogue()).unwrap().cells.remove(0);
    required.upgrade_controller = controller.map(str::to_owned);
    let mut cell = cell(RuntimeKind::Docker);
    add_skip(&mut cell, id);
    required.scenarios.push(cell.checks[SIZE].scenario.clone());
    let gaps = super::super::coverage::gaps(&required, &cell, &[]);
    assert_eq!(gaps.iter().all(|gap| !gap.starts_with("skipped check")), is_green);
}

fn rebuilt(cell: &mut CellReport) {
    cell.provider_sha256 = "bbbb".into();
}

const ONLY_DOCKER: &str = "cells = ['kind-docker']\nscenarios = ['s']";

#[rstest]
#[case(POLICY, with_podman(|_| {}), &["aaaa"], "")]
#[case(POLICY, with_podman(|_| {}), &["bbbb"], "other candidate: kind-docker tested kind 0.33.0 (SHA-256 aaaa)")]
#[case(POLICY, with_podman(|_| {}), &["aaaa", "bbbb"], "untested candidate: no required cell ran bin (SHA-256 bbbb)")]
#[case::a_cell_with_a_version(&format!("{POLICY}cell.kind-podman.version = '0.33.0'"), with_podman(rebuilt), &["aaaa"], "")]
#[case::an_unnamed_provider(ONLY_DOCKER, with_podman(|cell| { rebuilt(cell); cell.provider = ProviderKind::K3d }), &["aaaa"], "")]
#[case::an_unnamed_architecture(ONLY_DOCKER, with_podman(|cell| { rebuilt(cell); cell.architecture = "arm64".into() }), &["aaaa"], "")]
#[case::an_unnamed_build(ONLY_DOCKER, with_podman(rebuilt), &["aaaa"], "different candidates")]
fn candidates(#[case] policy: &str, #[case] sources: Vec<Source>, #[case] sums: &[&str], #[case] expected: &str) {
    assert_says(&gate(policy, &sources, sums), expected);
}

#[rstest]
#[case(|report: &mut Report| report.complete = false, "incomplete report: podman-2: the run did not")]
#[case(|report: &mut Report| report.errors.push("no runtime".into()), "incomplete report: podman-2: no runtime")]
#[case(|report: &mut Report| report.shard = None, "missing shard: no report holds 2/2 of kind-podman")]
#[case(|report: &mut Report| report.shard = Some(Shard { index: 2, count: 3 }), "missing shard: no report holds 2/2 of kind-podman")]
#[case(|report: &mut Report| report.loadproof = "9".into(), "different candidates: kind-podman has loadproof")]
#[case(|report: &mut Report| rebuilt(&mut report.cells[0]), "different candidates: kind-podman has kind 0.33.0 (SHA-256 aaaa)")]
#[case(|report: &mut Report| report.cells[0].node_image = "other".into(), "different candidates: kind-podman has upstream nodes")]
#[case(|report: &mut Report| report.cells[0].loader = Some("x".into()), "different candidates: kind-podman has the provider's loaders")]
#[case(|report: &mut Report| report.cells[0].architecture = "arm64".into(), "different candidates: kind-podman has the architecture amd64 in podman-1, but")]
#[case(|report: &mut Report| report.cells[0].architecture.clear(), "")]
#[case(|report: &mut Report| report.cells[0].runtime_version = "2".into(), "different candidates")]
#[case(|report: &mut Report| report.cells[0].image_store = Some(ImageStore::Containerd), "different candidates")]
#[case(|report: &mut Report| report.cells[0].containerd_version = "1.7".into(), "different candidates")]
#[case(|report: &mut Report| report.cells[0].kubernetes_version = "1.34".into(), "different candidates")]
#[case(|report: &mut Report| report.cells[0].checks.push(CheckReport::new("s", "0", Verdict::Pass)), "")]
#[case(|report: &mut Report| add_skip(&mut report.cells[0], "s/0"), "different results: s/0 in kind-podman is pass in podman-1, but skip in podman-2")]
#[case(|report: &mut Report| { add_skip(&mut report.cells[0], "s/0"); known(&mut report.cells[0].checks[SIZE / 2], "2999-01-01") }, "different results: s/0 in kind-podman is pass in podman-1, but fail (merged)")]
fn one_shard(#[case] change: Change<Report>, #[case] expected: &str) {
    let mut sources = sharded(&cell(RuntimeKind::Podman), 2, &Vec::from_iter(0..SIZE));
    change(&mut sources[1].report);
    assert_says(&gate(ONLY_PODMAN, &sources, &[]), expected);
}

#[test]
fn the_strikes_of_all_shards_count_together() {
    let sources = sharded(&podman(|cell| cell.checks[..4].iter_mut().for_each(strike)), 4, &Vec::from_iter(0..SIZE));
    assert_says(&gate(ONLY_PODMAN, &sources, &[]), "too many strikes: kind-podman has 4 strikes in 12 checks");
}

#[rstest]
fn an_expired_fault_counts_and_is_shown_wherever_its_report_lies(#[values(0, 1)] place: usize) {
    let mut sources = with_podman(|cell| known(&mut cell.checks[1], "2999-01-01"));
    sources.insert(2 * place, with_podman(|cell| known(&mut cell.checks[1], "2020-01-01"))[1].clone());
    let merged = gate(POLICY, &sources, &[]);
    assert_says(&merged, "expired known fault: s/1");
    assert_eq!(merged.cells[1].checks[1].known_fault_details.as_ref().unwrap().expires.as_deref(), Some("2020-01-01"));
}

#[test]
fn the_merged_report_holds_what_any_part_knows() {
    let whole = CellReport { notes: vec!["a".into(), "b".into()], left_out: 1, ..cell(RuntimeKind::Podman) };
    let mut sources = sharded(&whole, 2, &[1; SIZE]);
    for (source, (day, wall_s)) in sources.iter_mut().zip([("2026-12-02", 1.0), ("2026-12-01", 2.0)]) {
        (source.report.started, source.report.wall_s, source.report.profile) =
            (day.into(), wall_s, Some(Profile::Quick));
    }
    let first = &mut sources[0].report.cells[0];
    (first.notes, first.keeper, first.left_out) = (vec!["a".into()], false, 2);
    (first.architecture, first.kubernetes_version, first.containerd_version) = Default::default();
    let merged = gate(&format!("{ONLY_PODMAN}cell.kind-podman.architecture = 'amd64'"), &sources, &[]);
    assert_says(&merged, "");
    assert_eq!(merged.cells, [CellReport { keeper: false, ..whole }]);
    assert_eq!((merged.schema, merged.complete, merged.wall_s, &*merged.started), (1, true, 2.0, "2026-12-01"));
    assert_eq!((merged.profile, &*merged.loadproof), (Some(Profile::Quick), env!("CARGO_PKG_VERSION")));
}

#[test]
fn of_two_equal_results_the_first_is_shown_and_a_failure_is_told_once() {
    let mut sources = with_podman(|cell| cell.checks[2].verdict = Verdict::Fail);
    sources.push(sources[1].clone());
    sources[2].report.cells[0].checks[0].summary = "again".into();
    let merged = gate(POLICY, &sources, &[]);
    assert_eq!(merged.cells[1].checks[0].summary, "");
    assert_eq!(merged.objections.unwrap(), ["new failure: s/2 in kind-podman"]);
}
