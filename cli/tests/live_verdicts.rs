//! Candidates that must not be excused, and some that must: each is the real provider behind wrappers.

mod live;

use std::{fs, path::Path};

use loadproof_harness::report::{CheckReport, Report, Verdict};
use loadproof_model::{
    cell::ProviderKind,
    finding::FindingId::{self, FalseSuccess, Merged, Missing, Removed, Stale, Unrunnable, WrongContent},
};

/// Runs these checks behind these wrappers, which tell the checks apart by the folder that a load runs in.
async fn run(folder: &Path, wrappers: &[&str], cell: &str, checks: &[&str], status: i32) -> (Report, String) {
    let provider: ProviderKind = cell.split(' ').next().unwrap().parse().unwrap();
    let read =
        |name: &&str| fs::read_to_string(format!("{}/tests/wrappers/{name}.sh", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let script = String::from_iter(wrappers.iter().map(read));
    live::wrap(&folder.join("candidate"), provider, loadproof_lab::pinned_version(provider), &script).await;
    let checks = String::from_iter(checks.iter().map(|id| format!(" --check {id}")));
    live::conformance(folder, &format!("--{provider} ./candidate --provider {cell}{checks}"), status).await
}

fn check<'a>(report: &'a Report, id: &str) -> &'a CheckReport {
    report.checks().find(|check| check.id() == id).unwrap_or_else(|| panic!("{id} did not run"))
}

#[track_caller]
fn assert_new(report: &Report, id: &str, findings: &[FindingId], note: &str) {
    let check = check(report, id);
    assert!(check.is_new_failure(), "{id}");
    assert_eq!(check.finding_ids(), findings.iter().copied().collect(), "{id}");
    assert!(check.notes.concat().contains(note), "{id}: {:?}", check.notes);
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn a_fix_is_announced_and_a_users_date_reaches_the_gate() {
    let folder = live::folder("fixed");
    let entry = "[[fault]]\nid = 'kind#3306'\nsummary = ''\nchecks = ['multi-image-merge/reversed']\n\
                 findings = ['merged']\nexpires = 2020-01-01";
    fs::write(folder.join("faults.toml"), entry).unwrap();
    let cell = "kind --runtime podman --known-faults faults.toml";
    let (report, printed) =
        run(&folder, &["fixed-kind"], cell, &["multi-image-merge/batch", "multi-image-merge/reversed"], 0).await;
    assert_eq!(check(&report, "multi-image-merge/batch").fixed_fault.as_deref(), Some("kind#3306"));
    assert!(printed.contains("FIXED  multi-image-merge/batch"));

    fs::write(folder.join("policy.toml"), "cells = ['kind-podman']\nscenarios = ['multi-image-merge']").unwrap();
    let printed = live::loadproof(&folder, "gate out --policy policy.toml --candidate candidate", 1).await;
    assert!(printed.contains("expired known fault: multi-image-merge/reversed") && !printed.contains("candidate:"));
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn a_kind_that_is_worse_than_its_known_faults_fails() {
    let ids =
        ["digests/by-digest", "platforms/sparse-index", "multi-image-merge/shared-base", "archive-formats/gzip-layers"];
    let (report, _) = run(&live::folder("worse-kind"), &["worse-kind"], "kind --runtime podman", &ids, 1).await;
    assert_new(&report, ids[0], &[Unrunnable], "the kubelet did not say");
    assert_new(&report, ids[1], &[FindingId::LoadFailed], "its control, platforms/full-index, did not pass");
    assert_new(&report, ids[2], &[Merged, Removed], "");
    assert_new(&report, ids[3], &[WrongContent], "");
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn a_k3d_that_is_worse_than_its_races_fails() {
    let ids = ["archive-formats/same-base-name", "many-at-once/concurrent", "reload/new-content", "names/localhost"];
    let (report, _) =
        run(&live::folder("worse-k3d"), &["worse-k3d", "racing-k3d"], "k3d --runtime docker", &ids, 1).await;
    assert_new(&report, ids[0], &[Missing, FalseSuccess], "the image `d`, which that spares, did not arrive");
    assert_new(&report, ids[1], &[Missing, FalseSuccess], "0 loads brought every image");
    assert_new(&report, ids[2], &[Stale], "");
    assert_new(&report, ids[3], &[Missing, FalseSuccess], "no attempt went without it");
    assert_eq!(ids.map(|id| check(&report, id).strikes().len()), [0, 0, 0, 3]);
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test"]
async fn a_check_that_the_race_strikes_is_tried_again_and_never_passes() {
    let ids = ["deep-path-truncation/reported", "digests/pod-pins-digest", "cross-cluster-removal/both-at-once"];
    let wrappers = ["racing-k3d", "patient-k3d"];
    let (report, _) = run(&live::folder("struck"), &wrappers, "k3d --runtime docker", &ids, 0).await;
    for (id, (fault, loads)) in ids.into_iter().zip([("k3d-save-race", 1), ("kind#2394", 1), ("k3d-save-race", 2)]) {
        let check = check(&report, id);
        assert_eq!((check.verdict, check.known_fault.as_deref()), (Verdict::Fail, Some(fault)));
        assert!(check.strikes().first().unwrap().evidence[0].contains("before `ctr image import` on"));
        assert_eq!(check.loads.len(), loads * (check.strikes().len() + 1));
    }
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn a_k3d_that_silently_loses_one_load_in_four_fails() {
    let (report, _) = run(&live::folder("lossy"), &["lossy-k3d"], "k3d --runtime docker --profile quick", &[], 1).await;
    assert!(report.checks().filter(|check| check.is_new_failure()).count() >= 10);
}
