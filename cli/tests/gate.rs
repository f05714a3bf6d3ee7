//! What `loadproof gate` reads, prints and writes, on two made-up shards of one cell. `model` tests its rules.

mod made_up;

use std::fs;

use made_up::{Folder, POLICY, batch, check, control, podman, podman_with, with};
use rstest::rstest;
use serde_json::{Value, json};

const GATE: &str = "gate reports --policy policy.toml";
const LAST: &str = "reports/kind-podman-2/report.json";
const SHA256_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

fn shard(index: u8, check: Value) -> Value {
    let run = podman_with(&[check], json!({"provider_sha256": SHA256_OF_ABC}));
    with(run, json!({"shard": {"index": index, "count": 2}, "started": "2024-12-01T10:00:00Z"}))
}

/// The last shard has this check.
fn folder(check: Value) -> Folder {
    let folder = Folder::new();
    folder.write("policy.toml", POLICY);
    folder.write("reports/kind-podman-1/report.json", shard(1, control()));
    folder.write(LAST, shard(2, check));
    folder
}

fn known(expires: &str) -> Value {
    let details = json!({"avoid": "", "expires": expires});
    with(batch("fail merged"), json!({"known_fault": "kind#3306", "known_fault_details": details}))
}

#[track_caller]
fn assert_red(folder: &Folder, reason: &str) {
    let printed = folder.run(GATE, 1);
    assert!(printed.contains("The gate is red.") && printed.contains(&format!("red: {reason}")), "{printed}");
    assert!(printed.contains(&format!("\n::error title=loadproof gate::{reason}")), "{printed}");
}

#[rstest]
#[case::all_pass(batch("pass"))]
#[case::a_later_finding(with(known("2999-01-01"), json!({"findings": [{"id": "later", "witnesses": ["later"]}]})))]
#[case::known_fault(known("2999-01-01"))]
fn is_green(#[case] check: Value) {
    let folder = folder(check);
    folder.says(GATE, 0, "The gate is green.");
    assert!(folder.read("step.md").contains("The gate is green."));
}

#[rstest]
#[case(batch("fail missing"), "new failure: multi-image-merge/batch in kind-podman (missing)")]
#[case(known("2020-01-01"), "expired known fault: multi-image-merge/batch in kind-podman has kind#3306")]
#[case(with(known("2999-01-01"), json!({"findings": [{"id": "missing"}]})), "invalid report: multi-image-merge/batch (missing) in kind-podman is put down to kind#3306")]
#[case(with(batch("fail missing"), json!({"known_fault": "made-up"})), "invalid report: multi-image-merge/batch (missing) in kind-podman is put down to made-up")]
fn is_red(#[case] check: Value, #[case] reason: &str) {
    assert_red(&folder(check), reason);
}

#[test]
fn the_merged_report_links_to_reproducers_and_replaces_no_shard() {
    let folder = folder(with(known("2999-01-01"), json!({"reproducer": "batch/reproduce.sh"})));
    folder.run(&format!("{GATE} --out reports/merged"), 0);
    assert!(folder.read("reports/merged/report.html").contains("href=\"./../kind-podman-2/batch/reproduce.sh\""));

    fs::remove_file(folder.path(LAST)).unwrap();
    assert_red(&folder, "missing shard: no report holds 2/2 of kind-podman");
}

#[test]
fn a_report_that_is_absent_unfinished_or_cut_short_is_red_and_a_newer_one_is_refused() {
    let folder = folder(batch("pass"));
    folder.says(&format!("{GATE} absent"), 1, "missing report: there is no report.json of a run in absent");
    folder.write(LAST, with(shard(2, batch("pass")), json!({"errors": ["no runtime"]})));
    assert_red(&folder, &format!("incomplete report: {LAST}: no runtime"));
    folder.write(LAST, &folder.read(LAST)[..100]);
    assert_red(&folder, &format!("incomplete report: {LAST} is cut short"));
    folder.write(LAST, json!({"schema": 2}));
    folder.says(GATE, 2, &format!("{LAST} has schema 2"));
}

#[test]
fn a_runs_report_is_never_overwritten() {
    let (folder, run) = (folder(batch("pass")), podman(&[check("other", "fail missing")]));
    folder.write("reports/report.json", &run);
    for _ in 0..2 {
        folder.says(&format!("{GATE} --out reports"), 1, "the merged one is in reports/gate");
        assert_eq!(folder.read("reports/report.json"), run.to_string());
    }
    folder.write("reports/gate/report.json", "{");
    folder.says(&format!("{GATE} --out reports"), 2, "choose another folder");
}

#[test]
fn a_candidate_is_known_by_its_sum_and_the_days_are_shown() {
    let folder = folder(batch("pass"));
    folder.write("abc", "abc");
    folder.says(&format!("{GATE} --candidate abc"), 0, "2 checks, run on 2024-12-01\n");
    folder.says(&format!("{GATE} --candidate policy.toml"), 1, "red: other candidate: kind-podman");
    folder.says(&format!("{GATE} --candidate absent"), 2, "--candidate absent: No such file");
}

#[test]
fn a_baseline_that_no_run_wrote_excuses_nothing() {
    let folder = folder(batch("fail missing"));
    folder.write("old/report.json", podman(&[batch("pass"), batch("fail missing")]));
    folder.says(&format!("{GATE} --baseline old"), 2, "--baseline old: invalid report");
}

#[test]
fn a_link_stops_a_release_only_if_it_stands_for_a_report() {
    let folder = folder(batch("pass"));
    let link = |target: &str, name: &str| std::os::unix::fs::symlink(target, folder.path(name)).unwrap();
    link("nowhere", "reports/dangling");
    link("itself", "reports/itself");
    link("..", "reports/kind-podman-1/up");
    link("kind-podman-1", "reports/latest");
    assert!(folder.run(GATE, 0).starts_with("2 reports"));
    link("nowhere", "reports/report.json");
    assert_red(&folder, "incomplete report: cannot read reports/report.json");
}

#[rstest]
fn a_node_image_that_looks_like_a_secret_keeps_its_name(
    #[values("harbor.internalregistry.test/app:v1", "vault-secret:v1.2.3", "token:stable")] image: &str,
) {
    let (folder, run) = (Folder::new(), podman_with(&[control()], json!({"nodes": "custom", "node_image": image})));
    loadproof_harness::report::write_all(&serde_json::from_value(run).unwrap(), folder.path("reports")).unwrap();
    folder.write("policy.toml", format!("{POLICY}cell.kind-podman.node-image = '{image}'"));
    folder.run(GATE, 0);
}

#[test]
fn a_policy_is_read_as_windows_saves_it_and_held_to_our_catalogue() {
    let folder = folder(batch("pass"));
    let plain = folder.run(GATE, 0);
    folder.write("policy.toml", format!("\u{feff}{}", POLICY.replace('\n', "\r\n")));
    assert_eq!(folder.run(GATE, 0), plain);
    folder.write("policy.toml", format!("{POLICY}profile = 'full'"));
    assert_red(&folder, "checks left out: kind-podman lacks");
    folder.write("policy.toml", POLICY.replace("image", "imag"));
    let mistake = "error: policy.toml:2: unknown scenario `multi-imag-merge`; did you mean `multi-image-merge`?";
    assert!(folder.run(GATE, 2).starts_with(mistake));
}
