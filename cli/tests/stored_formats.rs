//! What users stored with an earlier release still opens, whole. Never edit these files to fit the code.
//!
//! The report is of a real run of that release, with the machine's folders renamed.

mod made_up;

use std::{fs, path::PathBuf};

use loadproof_harness::stored;
use loadproof_model::known_faults::KnownFaults;
use made_up::Folder;
use serde_json::Value;

fn stored(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/released/schema-1").join(name)
}

fn folder_with(name: &str) -> Folder {
    let folder = Folder::new();
    folder.write(name, fs::read_to_string(stored(name)).unwrap());
    folder
}

#[test]
fn a_report_loses_nothing() {
    let as_stored: Value = serde_json::from_slice(&fs::read(stored("report.json")).unwrap()).unwrap();
    assert_eq!(serde_json::to_value(stored::report(stored("report.json")).unwrap()).unwrap(), as_stored);
}

#[test]
fn gate_and_compare_take_a_report() {
    let folder = folder_with("report.json");
    let policy = "cells = ['kind-podman']\nscenarios = ['multi-image-merge', 'host-setup']\nallow-lab = true";
    folder.write("policy.toml", policy);
    folder.says("gate . --policy policy.toml", 0, "5 met 2 known bugs");
    folder.says("compare . .", 0, "0 broke, 0 fixed, 0 changed");
}

#[test]
fn a_policy_gives_the_same_jobs() {
    let matrix: Value =
        serde_json::from_str(&folder_with("policy.toml").run("matrix --policy policy.toml", 0)).unwrap();
    assert_eq!(matrix["include"].as_array().unwrap().len(), 27);
}

#[test]
fn a_list_of_known_faults_has_every_entry() {
    let (text, ids) = (stored::text(&stored("known-faults.toml")).unwrap(), loadproof_scenarios::suite().check_ids());
    assert_eq!(KnownFaults::parse(&text, "", &ids).unwrap().iter().count(), 24);
}
