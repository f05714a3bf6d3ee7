//! `loadproof gate` on made-up reports: kind on both runtimes, in two shards each.

mod made_up;

use std::fs;

use made_up::{Folder, cell, check, report, with};
use rstest::rstest;
use serde_json::{Value, json};

const POLICY: &str = "cells = [\"kind-docker\", \"kind-podman\"]\nscenarios = [\"multi-image-merge\"]\n";
const GATE: &str = "gate reports --policy policy.toml";
const LAST: &str = "reports/kind-podman-2/report.json";

fn part(name: &str, check: Value) -> Value {
    with(cell(name, &[check]), json!({"provider_sha256": "aaaa", "scenario_sizes": {"multi-image-merge": 2}}))
}

fn shard(index: u8, cell: Value) -> Value {
    with(report(&[cell]), json!({"shard": {"index": index, "count": 2}}))
}

fn green() -> Folder {
    let folder = Folder::new();
    folder.write("policy.toml", POLICY);
    for name in ["kind-docker", "kind-podman"] {
        folder.write(&format!("reports/{name}-1/report.json"), shard(1, part(name, check("one-by-one", "pass"))));
        folder.write(&format!("reports/{name}-2/report.json"), shard(2, part(name, check("batch", "pass"))));
    }
    folder
}

/// The last shard, with another check.
fn last(check: Value) -> Value {
    shard(2, part("kind-podman", check))
}

/// The last shard, with other facts about its cell.
fn last_cell(fields: Value) -> Value {
    shard(2, with(part("kind-podman", check("batch", "pass")), fields))
}

/// The last shard, with other facts about its run.
fn last_run(fields: Value) -> Value {
    with(last(check("batch", "pass")), fields)
}

fn known(expires: &str) -> Value {
    let details = json!({"avoid": "", "expires": expires});
    with(check("batch", "fail merged"), json!({"known_fault": "kind#3306", "known_fault_details": details}))
}

#[track_caller]
fn assert_red(folder: &Folder, reason: &str) {
    let printed = folder.run(GATE, 1);
    assert!(printed.contains("The gate is red.") && printed.contains(&format!("red: {reason}")), "{printed}");
    assert!(printed.contains(&format!("\n::error title=loadproof gate::{reason}")), "{printed}");
}

#[rstest]
#[case::all_pass(check("batch", "pass"))]
#[case::a_later_finding(with(known("2999-01-01"), json!({"findings": [{"id": "later", "witnesses": ["later"]}]})))]
#[case::known_fault(known("2999-01-01"))]
#[case::fixed_fault(with(check("batch", "pass"), json!({"fixed_fault": "kind#3306"})))]
fn is_green(#[case] check: Value) {
    let folder = green();
    folder.write(LAST, last(check));
    assert!(folder.run(GATE, 0).contains("The gate is green."));
    assert!(fs::read_to_string(folder.0.path().join("step.md")).unwrap().contains("The gate is green."));
}

#[rstest]
#[case(last(check("batch", "fail missing")), "new failure: multi-image-merge/batch in kind-podman (missing)")]
#[case(last(check("batch", "error")), "could not tell: multi-image-merge/batch in kind-podman")]
#[case(last(with(check("batch", "pass"), json!({"flaky": true}))), "flaky check: multi-image-merge/batch")]
#[case(last(known("2020-01-01")), "expired known fault: multi-image-merge/batch in kind-podman has kind#3306")]
#[case(last(check("batch", "skip")), "skipped check: multi-image-merge/batch in kind-podman is not in")]
#[case(last(check("batch", "pass missing")), "invalid report: multi-image-merge/batch in kind-podman passed")]
#[case(last(with(known("2999-01-01"), json!({"findings": [{"id": "missing"}]}))), "invalid report: multi-image-merge/batch (missing) in kind-podman is put down to kind#3306")]
#[case(last(with(check("batch", "fail missing"), json!({"known_fault": "made-up"}))), "invalid report: multi-image-merge/batch (missing) in kind-podman is put down to made-up")]
#[case(last(known("soon")), "expired known fault")]
#[case(last_run(json!({"complete": false})), "incomplete report: reports/kind-podman-2/report.json")]
#[case(last_run(json!({"errors": ["no runtime"]})), "incomplete report: reports/kind-podman-2/report.json: no runtime")]
#[case(last_run(json!({"shard": {"index": 2, "count": 3}})), "missing shard: no report holds 2/2 of kind-podman")]
#[case(last_run(json!({"loadproof": "9.0.0"})), "different candidates: kind-podman has loadproof")]
#[case(last_cell(json!({"checks": []})), "checks left out: multi-image-merge in kind-podman ran 1 of its 2 checks")]
#[case(last_cell(json!({"provider_sha256": "bbbb"})), "different candidates: kind-podman has kind 0.33.0 (SHA-256 aaaa)")]
#[case(last_cell(json!({"node_image": "other"})), "different candidates: kind-podman has upstream nodes")]
#[case(last_cell(json!({"loader": "true"})), "different candidates: kind-podman has the provider's loaders")]
#[case(last_cell(json!({"lab_reasons": ["no podman"]})), "lab cell: kind-podman")]
fn one_shard_makes_it_red(#[case] shard: Value, #[case] reason: &str) {
    let folder = green();
    folder.write(LAST, shard);
    assert_red(&folder, reason);
}

/// `kind-podman` in one report.
fn with_whole_cell(cell: Value) -> Folder {
    let folder = green();
    fs::remove_dir_all(folder.0.path().join("reports/kind-podman-1")).unwrap();
    folder.write(LAST, report(&[with(json!({"provider_sha256": "aaaa"}), cell)]));
    folder
}

fn podman(fields: Value) -> Value {
    with(cell("kind-podman", &[check("batch", "pass")]), fields)
}

#[rstest]
#[case(json!({"label": "other"}), "missing cell: no report holds kind-podman")]
#[case(json!({"checks": [with(check("a", "pass"), json!({"scenario": "other"}))]}), "missing scenario")]
#[case(json!({"checks": [check("a", "skip")]}), "skipped scenario: multi-image-merge in kind-podman")]
#[case(json!({"checks": [with(check("a", "pass"), json!({"provoked": true}))]}), "only provoked checks")]
#[case(json!({"checks": [with(check("a", "pass"), json!({"provoked": true})), check("b", "skip")]}), "skipped scenario")]
#[case(json!({"left_out": 3}), "checks left out")]
#[case(json!({"nodes": "lab"}), "lab cell")]
#[case(json!({"provider_sha256": "bbbb"}), "different candidates: kind-docker has")]
#[case(json!({"provider_version": "0.32.0", "architecture": "arm64"}), "different candidates: kind-docker has")]
#[case(json!({"nodes": "custom", "node_image": "mine"}), "different candidates: kind-docker has")]
#[case(json!({"runtime": "docker", "label": "kind-podman"}), "wrong set-up: kind-podman must have kind on podman")]
fn one_cell_makes_it_red(#[case] fields: Value, #[case] reason: &str) {
    assert_red(&with_whole_cell(podman(fields)), reason);
}

#[rstest]
#[case("allow-lab = true", json!({"nodes": "lab"}), 0)]
#[case("", json!({"architecture": "arm64", "provider_sha256": "bbbb"}), 0)]
#[case("cell.kind-podman.version = 'v0.19.0'", json!({"provider_version": "0.19.0"}), 0)]
#[case("cell.kind-podman.version = '0.33.0'", json!({"provider_version": "0.33.0-alpha"}), 1)]
#[case("cell.kind-podman.node-image = 'a/b'", json!({"nodes": "custom", "node_image": "docker.io/a/b"}), 0)]
#[case("cell.kind-podman.node-image = 'a/b'", json!({}), 1)]
#[case("cell.kind-podman.rootless = true", json!({"rootless": true}), 0)]
#[case("cell.kind-podman.rootless = true", json!({}), 1)]
#[case("cell.kind-podman.architecture = 'arm64'", json!({"architecture": "amd64"}), 1)]
#[case("", json!({"loader": "true"}), 1)]
#[case("cell.kind-podman.loader = 'true'", json!({"loader": "true"}), 0)]
#[case("profile = 'full'", json!({}), 1)]
#[case("strict = true", json!({"checks": [known("2999-01-01")]}), 1)]
fn the_policy_decides(#[case] setting: &str, #[case] fields: Value, #[case] status: i32) {
    let folder = with_whole_cell(podman(fields));
    folder.write("policy.toml", format!("{POLICY}{setting}"));
    folder.run(GATE, status);
}

#[test]
fn a_shard_with_no_checks_need_not_know_the_architecture() {
    let folder = green();
    folder.write("policy.toml", format!("{POLICY}cell.kind-podman.architecture = 'arm64'"));
    let both = [check("one-by-one", "pass"), check("batch", "pass")];
    folder.write(
        "reports/kind-podman-1/report.json",
        with(last_cell(json!({"checks": []})), json!({"shard": {"index": 1, "count": 2}})),
    );
    folder.write(LAST, last_cell(json!({"architecture": "arm64", "checks": both})));
    folder.run(GATE, 0);
}

#[test]
fn a_second_try_does_not_cover_up_the_first() {
    let folder = green();
    folder.write("reports/again/report.json", last(check("batch", "pass")));
    folder.run(GATE, 0);
    folder.write(LAST, last(known("2999-01-01")));
    assert_red(&folder, "different results: multi-image-merge/batch in kind-podman is pass in reports/again");
}

#[test]
fn the_merged_report_links_to_reproducers_and_replaces_no_shard() {
    let folder = green();
    folder.write(LAST, last(with(known("2999-01-01"), json!({"reproducer": "batch/reproduce.sh"}))));
    folder.run(&format!("{GATE} --out reports/merged"), 0);
    let page = fs::read_to_string(folder.0.path().join("reports/merged/report.html")).unwrap();
    assert!(page.contains("href=\"./../kind-podman-2/batch/reproduce.sh\""));

    fs::remove_file(folder.0.path().join(LAST)).unwrap();
    assert_red(&folder, "missing shard: no report holds 2/2 of kind-podman");
}

#[test]
fn a_file_that_is_cut_short_or_absent_is_red_and_a_newer_one_is_refused() {
    let folder = green();
    assert!(
        folder.run(&format!("{GATE} absent"), 1).contains("missing report: there is no report.json of a run in absent")
    );
    folder.write(LAST, &last(check("batch", "pass")).to_string()[..100]);
    assert_red(&folder, &format!("incomplete report: {LAST} is cut short"));
    folder.write(LAST, json!({"schema": 2}));
    assert!(folder.run(GATE, 2).contains(&format!("{LAST} has schema 2")));
}

#[test]
fn a_runs_report_is_never_overwritten() {
    let folder = green();
    let run = report(&[podman(json!({"checks": [check("other", "fail missing")]}))]);
    folder.write("reports/report.json", &run);
    for _ in 0..2 {
        assert!(folder.run(&format!("{GATE} --out reports"), 1).contains("the merged one is in reports/gate"));
        assert_eq!(fs::read_to_string(folder.0.path().join("reports/report.json")).unwrap(), run.to_string());
    }
    folder.write("reports/gate/report.json", "{");
    assert!(folder.run(&format!("{GATE} --out reports"), 2).contains("choose another folder"));
}

#[test]
fn two_strikes_in_each_of_six_shards_are_too_many() {
    let folder = green();
    folder.write("policy.toml", POLICY.replace("\"kind-docker\", \"kind-podman\"", "'k3d-docker'"));
    for index in 1..=6 {
        let struck = |name: &str| with(check(name, "fail missing"), json!({"known_fault": "k3d-save-race"}));
        let checks = (0..19).map(|number| (number, format!("{index}-{number}")));
        let checks =
            Vec::from_iter(checks.map(|(number, name)| if number < 2 { struck(&name) } else { check(&name, "pass") }));
        let shard = with(report(&[cell("k3d-docker", &checks)]), json!({"shard": {"index": index, "count": 6}}));
        folder.write(&format!("reports/{index}/report.json"), shard);
    }
    assert_red(&folder, "too many strikes: k3d-docker has 12 strikes in 114 checks");
}

#[test]
fn a_candidate_is_known_by_its_sum_and_the_days_are_shown() {
    let folder = Folder::new();
    folder.write("policy.toml", POLICY.replace("\"kind-docker\", ", ""));
    let sum = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    folder.write(
        LAST,
        with(report(&[podman(json!({"provider_sha256": sum}))]), json!({"started": "2024-12-01T10:00:00Z"})),
    );
    folder.write("abc", "abc");
    assert!(folder.run(&format!("{GATE} --candidate abc"), 0).contains("1 check, run on 2024-12-01"));
    assert!(folder.run(&format!("{GATE} --candidate policy.toml"), 1).contains("red: other candidate: kind-podman"));
    assert!(folder.run(&format!("{GATE} --candidate absent"), 2).contains("--candidate absent: No such file"));
}

#[test]
fn a_provider_that_the_policy_does_not_name_needs_no_candidate() {
    let folder = Folder::new();
    folder.write("policy.toml", POLICY.replace("\"kind-docker\", ", ""));
    let sum = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let k3d = with(cell("k3d-podman", &[check("batch", "pass")]), json!({"provider_sha256": "bbbb"}));
    folder.write(LAST, report(&[podman(json!({"provider_sha256": sum})), k3d]));
    folder.write("abc", "abc");
    folder.run(&format!("{GATE} --candidate abc"), 0);
}

#[test]
fn a_baseline_that_no_run_wrote_excuses_nothing() {
    let folder = green();
    folder.write(LAST, last(check("batch", "fail missing")));
    folder.write(
        "old/report.json",
        report(&[podman(json!({"checks": [check("batch", "pass"), check("batch", "fail missing")]}))]),
    );
    assert!(folder.run(&format!("{GATE} --baseline old"), 2).contains("--baseline old: invalid report"));
}

#[test]
fn a_link_stops_a_release_only_if_it_stands_for_a_report() {
    let folder = green();
    let link = |target: &str, name: &str| std::os::unix::fs::symlink(target, folder.0.path().join(name)).unwrap();
    link("nowhere", "reports/dangling");
    link("itself", "reports/itself");
    link("..", "reports/kind-docker-1/up");
    link("kind-docker-1", "reports/latest");
    assert!(folder.run(GATE, 0).starts_with("4 reports"));
    link("nowhere", "reports/report.json");
    assert_red(&folder, "incomplete report: cannot read reports/report.json");
}

#[rstest]
fn a_node_image_that_looks_like_a_secret_keeps_its_name(
    #[values("harbor.internalregistry.test/app:v1", "vault-secret:v1.2.3", "token:stable")] image: &str,
) {
    let run = serde_json::from_value(report(&[podman(json!({"nodes": "custom", "node_image": image}))])).unwrap();
    let folder = Folder::new();
    loadproof_harness::report::write_all(&run, folder.0.path().join("reports")).unwrap();
    folder.write(
        "policy.toml",
        format!("{}cell.kind-podman.node-image = '{image}'", POLICY.replace("\"kind-docker\", ", "")),
    );
    folder.run(GATE, 0);
}

#[test]
fn a_policy_saved_on_windows_reads_the_same() {
    let folder = green();
    let plain = folder.run(GATE, 0);
    folder.write("policy.toml", format!("\u{feff}{}", POLICY.replace('\n', "\r\n")));
    assert_eq!(folder.run(GATE, 0), plain);
}

#[rstest]
#[case(format!("{POLICY}allow_lab = true"), "3: unknown key `allow_lab`; did you mean `allow-lab`?")]
#[case(POLICY.replace("image", "imag"), "2: unknown scenario `multi-imag-merge`; did you mean `multi-image-merge`?")]
#[case(POLICY.replace("podman", "podmn"), "1: unknown cell `kind-podmn`; did you mean `kind-podman`?")]
#[case(POLICY.replace("podman", "docker"), "1: the cell `kind-docker` is named twice")]
#[case(POLICY.replace("\"multi-image-merge\"", ""), "2: `scenarios` is empty")]
#[case("cells = []\nscenarios = []".into(), "1: `cells` is empty")]
#[case(format!("{POLICY}[cell.k3d-docker]"), "3: `[cell.k3d-docker]` is not in `cells`")]
#[case(format!("{POLICY}[cell.kind-docker]\nversoin = '1'"), "4: unknown key `versoin`; did you mean `version`?")]
#[case(format!("{POLICY}[cell.kind-docker]\nversion = 'latest'"), "4: `latest` is not a version")]
#[case(format!("{}[cell.mine]", POLICY.replace("kind-docker", "mine")), "1: the name `mine` does not tell the provider")]
fn a_mistake_in_the_policy_names_its_line(#[case] policy: String, #[case] message: &str) {
    let folder = green();
    folder.write("policy.toml", policy);
    let printed = folder.run(GATE, 2);
    assert!(printed.starts_with(&format!("error: policy.toml:{message}")), "{printed}");
}
