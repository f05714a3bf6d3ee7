//! `loadproof compare` on made-up reports.

mod made_up;

use made_up::{Folder, OWN_LIST, POLICY, batch, cell, check, control, podman, podman_with, report, with};
use rstest::rstest;
use serde_json::{Value, json};

fn folder(old: Value, new: Value) -> Folder {
    let folder = Folder::new();
    folder.write("old/report.json", old);
    folder.write("new/report.json", new);
    folder
}

fn known() -> Value {
    with(batch("fail merged"), json!({"known_fault": "kind#3306"}))
}

/// A fault of the user's own list, in any cell.
fn own(check: Value) -> Value {
    with(check, json!({"known_fault": "own", "known_fault_details": {"avoid": ""}}))
}

fn listed(listing: &str) -> Value {
    with(batch("pass"), json!({"actual_listing": listing}))
}

fn provoked() -> Value {
    with(batch("pass removed"), json!({"provoked": true}))
}

fn struck() -> Value {
    let strike = json!({"race": "own", "round": 1, "attempt": 1, "evidence": []});
    own(with(batch("fail"), json!({"findings": [{"id": "missing", "strike": strike}]})))
}

fn with_ids(digits: &str) -> String {
    digits.chars().map(|digit| format!("app  sha256:{}\n", digit.to_string().repeat(64))).collect()
}

#[rstest]
#[case::same(batch("pass"), batch("pass"), 0, "0 broke, 0 fixed, 0 changed, 1 the same")]
#[case::broke(batch("pass"), batch("fail missing"), 1, "pass -> fail (1 missing)")]
#[case::broke_as_a_known_fault(batch("pass"), known(), 1, "pass -> fail (1 merged, known as kind#3306)")]
#[case::became_flaky(batch("pass"), with(batch("pass"), json!({"flaky": true})), 1, "pass -> pass (flaky)")]
#[case::known_fault_got_worse(own(batch("fail merged")), batch("fail merged missing"), 1, "1 broke")]
#[case::known_fault_lost_its_excuse(own(batch("fail merged")), batch("fail merged"), 1, "1 broke")]
#[case::only_struck(batch("pass"), struck(), 0, "1 the same")]
#[case::other_fixtures(listed(&with_ids("aab")), listed(&with_ids("ccd")), 0, "1 the same")]
#[case::other_names_share_an_id(listed(&with_ids("aab")), listed(&with_ids("abb")), 0, "1 changed")]
#[case::only_provoked(provoked(), provoked(), 4, "No check of your tools ran on both sides.")]
#[case::fixed(own(batch("fail merged")), batch("pass"), 0, "0 broke, 1 fixed")]
#[case::other_findings(batch("fail stale"), batch("fail missing"), 0, "0 fixed, 1 changed")]
#[case::other_listing(listed("a\nb\n"), listed("a\nc\n"), 0, "- b\n           + c")]
#[case::error(batch("fail missing"), batch("error"), 3, "UNKNOWN")]
#[case::a_skip_is_no_fix(batch("fail missing"), batch("skip"), 3, "0 fixed, 0 changed, 0 the same, 1 not compared")]
fn one_check_from_docker_to_podman(#[case] old: Value, #[case] new: Value, #[case] status: i32, #[case] words: &str) {
    folder(report(&[cell("kind-docker", &[old])]), podman(&[new])).says("compare old new/report.json", status, words);
}

#[test]
fn cells_pair_by_provider_when_the_runtime_changes() {
    let old = report(&[cell("k3d-docker", &[batch("pass")]), cell("kind-docker", &[batch("fail merged")])]);
    let new = report(&[cell("kind-podman", &[known()]), cell("k3d-podman", &[batch("pass")])]);
    folder(old, new).says("compare old new", 0, "2 the same");
}

#[test]
fn an_unclear_pairing_is_left_to_the_user() {
    let two = report(&[cell("kind-docker", &[batch("pass")]), cell("kind-podman", &[known()])]);
    let folder = folder(two, report(&[cell("k3d-docker", &[batch("pass")])]));
    folder.says("compare old new", 2, "choose with --old-cell");
    folder.says("compare old new --old-cell kind-podmn", 2, "did you mean `kind-podman`");
    folder.run("compare old old --old-cell kind-docker --new-cell kind-podman", 1);
}

#[test]
fn an_incomplete_report_shows_nothing_to_be_safe() {
    folder(whole(), with(whole(), json!({"complete": false}))).says("compare old new", 3, "new is incomplete");
}

#[rstest]
#[case("pass", 0)]
#[case("fail load-failed", 1)]
#[case("error", 3)]
fn what_only_the_new_side_runs_counts(#[case] result: &str, #[case] status: i32) {
    let (docker, podman) =
        (cell("kind-docker", &[batch("pass")]), cell("kind-podman", &[batch("pass"), check("more", result)]));
    for new in [vec![podman.clone()], vec![docker.clone(), podman]] {
        folder(report(std::slice::from_ref(&docker)), report(&new)).run("compare old new", status);
    }
}

#[test]
fn a_cell_that_is_gone_is_counted_unless_another_was_chosen() {
    let cells = ["kind-docker", "kind-podman"].map(|name| cell(name, &[batch("pass")]));
    let folder = folder(report(&cells), report(&cells[..1]));
    folder.says("compare old new", 3, "kind-podman is only in the old report");
    folder.says("compare old new", 3, "1 not compared");
    folder.run("compare old new --new-cell kind-docker", 0);
}

fn whole() -> Value {
    podman(&[control(), batch("pass")])
}

#[test]
fn a_report_below_another_counts() {
    let folder = folder(whole(), whole());
    folder.write("new/more/report.json", podman(&[check("reversed", "fail missing")]));
    folder.says("compare old new", 1, "BROKE    multi-image-merge/reversed");
    folder.run("compare old new/report.json", 0);
}

#[rstest]
#[case::listed_twice(vec![podman(&[control(), batch("pass"), batch("pass")])], "is listed more than once")]
#[case::a_pass_with_findings(vec![podman(&[control(), batch("pass missing")])], "passed, but has findings")]
#[case::a_failed_round(vec![podman(&[control(), with(batch("pass"), json!({"rounds": ["fail", "pass"]}))])], "not in every round")]
#[case::a_lone_shard(vec![with(whole(), json!({"shard": {"index": 1, "count": 2}}))], "missing shard: no report holds 2/2")]
#[case::two_candidates(vec![whole(), podman_with(&[control(), batch("pass")], json!({"provider_version": "0.32.0"}))], "different candidates")]
#[case::two_results(vec![whole(), podman(&[control(), batch("skip")])], "different results")]
#[case::cut_short(vec![whole(), json!({"schema": 1})], "incomplete report")]
#[case::too_many_strikes(vec![podman(&["one-by-one", "batch", "c", "d"].map(|name| with(struck(), json!({"check": name}))))], "too many strikes")]
#[case::an_unknown_id(vec![podman(&[control(), with(known(), json!({"known_fault": "x"}))])], "no entry of that id")]
#[case::other_findings(vec![podman(&[control(), with(known(), json!({"findings": [{"id": "missing"}]}))])], "no entry of that id")]
fn what_a_gate_refuses_is_not_trusted_on_either_side(#[case] reports: Vec<Value>, #[case] words: &str) {
    let folder = Folder::new();
    folder.write("good/report.json", whole());
    folder.write("policy.toml", POLICY);
    for (number, report) in reports.iter().enumerate() {
        folder.write(&format!("bad/{number}/report.json"), report);
    }
    folder.says("gate bad --policy policy.toml --out merged", 1, words);
    for sides in ["bad good", "bad bad", "merged merged"] {
        folder.says(&format!("compare {sides}"), 3, words);
    }
    let answer: Value = serde_json::from_str(&folder.run("compare bad good --json", 3)).unwrap();
    assert!(answer["incomplete"] == json!(["bad"]) && answer["flaws"][0].as_str().unwrap().contains(words), "{answer}");
}

#[test]
fn a_flaw_of_another_cell_than_the_chosen_one_does_not_count() {
    let both = report(&[cell("kind-podman", &[batch("pass")]), cell("kind-docker", &[batch("pass missing")])]);
    let folder = folder(podman(&[batch("pass")]), both);
    folder.run("compare old new", 3);
    folder.run("compare old new --new-cell kind-podman", 0);
}

#[test]
fn a_list_explains_a_fault_on_both_sides() {
    let run = podman(&[control(), with(known(), json!({"known_fault": "x"}))]);
    let folder = folder(run.clone(), run);
    folder.write("own.toml", OWN_LIST);
    folder.says("compare old new --known-faults own.toml", 0, "2 the same");
}

#[rstest]
#[case::absent("multi-image-merge/reversed", None, 3)]
#[case::skipped("multi-image-merge/reversed", Some("skip"), 3)]
#[case::of_another_release("a/b", None, 3)]
#[case::that_only_podman_has("host-setup/no-docker-program", None, 0)]
#[case::skipped_by_its_nature("platforms/wrong-architecture", Some("skip"), 0)]
#[case::not_even_tried("platforms/wrong-architecture", None, 3)]
fn a_check_that_the_new_side_lacks(#[case] id: &str, #[case] now: Option<&str>, #[case] status: i32) {
    let (scenario, name) = id.split_once('/').unwrap();
    let checks = |result: Option<&str>| {
        let own = result.map(|result| with(check(name, result), json!({"scenario": scenario})));
        Vec::from_iter([batch("pass")].into_iter().chain(own))
    };
    let folder = folder(podman(&checks(Some("pass"))), report(&[cell("kind-docker", &checks(now))]));
    let printed = folder.run("compare old new", status);
    assert_eq!(printed.contains(&format!("LACKING  {id}")), status == 3, "{printed}");
    folder.run("compare new old", 0);
}
