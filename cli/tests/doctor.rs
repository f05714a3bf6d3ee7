//! `doctor` says which known faults a set-up has, with no cluster, runtime or network.

use std::process::{Command, Output};

use rstest::rstest;
use serde_json::Value;

fn doctor(flags: &str) -> Output {
    let cache = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_loadproof"));
    command.args(["doctor", "--runtime-from", "lab"]).args(flags.split(' ')).env("LOADPROOF_CACHE", cache.path());
    let output = command.env("LOADPROOF_NODES", "lab").env("LOADPROOF_REGISTRY_PROBE", "http://127.0.0.1:0").output();
    assert_eq!(cache.path().read_dir().unwrap().count(), 0, "it fetched something");
    output.unwrap()
}

fn faults(flags: &str) -> Vec<Value> {
    let answer: Value = serde_json::from_slice(&doctor(&format!("--json {flags}")).stdout).unwrap();
    answer["cells"][0]["known_faults"].as_array().unwrap().clone()
}

#[rstest]
#[case("--kind 0.33.0 --runtime podman", "kind#3306", true)]
#[case("--kind 0.33.0 --runtime docker", "kind#3306", false)]
#[case("--kind 0.33.0 --runtime podman --scenario digests --repeat 2", "kind#3306", false)]
#[case("--kind 0.23.0 --runtime docker", "kind#2881", true)]
#[case("--kind 0.24.0 --runtime docker", "kind#2881", false)]
#[case("--k3d 5.9.0 --runtime docker --containerd 1.7", "failed-load-takes-the-tag", true)]
#[case("--k3d 5.9.0 --runtime docker", "failed-load-takes-the-tag", false)]
#[case("--k3d 5.9.0 --runtime docker", "k3d-save-race", true)]
fn a_fault_is_named_where_it_holds(#[case] flags: &str, #[case] id: &str, #[case] holds: bool) {
    assert_eq!(faults(flags).iter().any(|fault| fault["id"] == id && fault["avoid"] != ""), holds);
}

#[test]
fn a_fault_of_some_containerds_says_so_where_the_nodes_are_unknown() {
    let faults = faults("--kind 0.33.0 --runtime podman --node-image example.test/node:v1");
    let fault = faults.iter().find(|fault| fault["id"] == "failed-load-takes-the-tag").unwrap();
    assert_eq!(fault["only_with_containerd"], "<2");
}

#[test]
fn the_text_gives_the_way_round_and_a_mistake_is_refused_as_in_a_run() {
    let printed = String::from_utf8(doctor("--kind 0.33.0 --runtime podman").stdout).unwrap();
    assert!(printed.contains("  kind#3306: "), "{printed}");
    assert!(printed.contains("to avoid it: load one image at a time"), "{printed}");
    assert!(printed.starts_with("This machine can"), "{printed}");
    assert_eq!(doctor("--scenario digest").status.code(), Some(2));
}
