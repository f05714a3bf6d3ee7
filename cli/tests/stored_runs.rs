//! `history`, `report-bug`, `list`, and the folders and lists that `compare` and `gate` take, on made-up reports.

mod made_up;

use made_up::{Folder, OWN_LIST, POLICY, batch, cell, control, podman, podman_with, report, with};
use rstest::rstest;
use serde_json::{Value, json};

fn run(version: &str, result: &str) -> Value {
    let run = podman_with(&[control(), batch(result)], json!({"provider_version": version}));
    with(run, json!({"started": format!("day {version}")}))
}

#[test]
fn history_says_where_a_fault_began_and_ended() {
    let folder = Folder::new();
    for (version, batch) in [("0.9.0", "pass"), ("0.10.0", "fail merged"), ("0.11.0", "pass")] {
        folder.write(&format!("all/{version}/report.json"), run(version, batch));
    }
    let story = "merged (1 check): began in 0.10.0, after 0.9.0; ended in 0.11.0, after 0.10.0";
    folder.says("history all --out site/index.html", 0, story);
    assert!(folder.read("site/index.html").contains("in 0.11.0, after 0.10.0"));
    folder.says("history all site", 2, "no report.json of a run in site");
    folder.says("history all --out all/0.9.0/report.json", 2, "--out names a report");
}

#[test]
fn compare_takes_the_shards_of_a_matrix_and_prints_json() {
    let folder = Folder::new();
    for (side, result) in [("old", "pass"), ("new", "fail merged")] {
        folder.write(&format!("{side}/1/report.json"), podman(&[control()]));
        folder.write(&format!("{side}/2/report.json"), podman(&[batch(result)]));
    }
    let answer: Value = serde_json::from_str(&folder.run("compare old new --json", 1)).unwrap();
    let checks = &answer["cells"][0]["checks"];
    assert_eq!(
        json!([answer["exit"], checks[0]["check"], checks[0]["change"], checks[1]["change"]]),
        json!([1, "multi-image-merge/batch", "broke", "same"])
    );

    folder.write("old/lost/report.json", with(report(&[]), json!({"complete": false})));
    folder.says("compare old old", 3, "old is incomplete");
}

#[test]
fn a_gate_takes_a_baseline_or_a_list_and_never_a_run_as_its_own_baseline() {
    let (folder, gate) = (Folder::new(), "gate new --policy policy.toml");
    folder.write("policy.toml", POLICY);
    folder.write("own.toml", OWN_LIST);
    for (place, version) in [("old", "0.9.0"), ("new", "0.10.0"), ("copy", "0.10.0")] {
        folder.write(&format!("{place}/report.json"), run(version, "fail merged"));
    }
    folder.run(gate, 1);
    folder.says(&format!("{gate} --baseline old"), 0, "as the baseline has it too: new failure");
    folder.says(&format!("{gate} --baseline copy"), 2, "is to be gated itself");
    folder.says(&format!("{gate} --known-faults own.toml"), 0, "1 met 1 known bug");
}

fn failed(cell_name: &str, result: &str) -> Folder {
    let folder = Folder::new();
    let load = json!({"command": "k3d load a b", "status": 0, "output": "```\n::error::x http://me:hunter2@proxy"});
    let check = with(batch(result), json!({"claim": "each runs", "reproducer": "c/s/b/reproduce.sh", "loads": [load]}));
    folder.write("out/report.json", report(&[cell(cell_name, &[check])]));
    folder.write("out/c/s/b/reproduce.sh", "run \"$runtime\" load -i a.tar\nload loads 300 \"$provider\" load a b\n");
    folder
}

#[rstest]
#[case("kind-podman", &["**What happened**:", "podman load -i a.tar\nkind load a b\n", "kind version: 0.33.0", "kubernetes-sigs/kind/issues/new"])]
#[case("k3d-docker", &["[BUG] `k3d load a`: two images become one (batch, on docker)", "## What did you expect to happen?\n\nThat each runs.", "k3d-io/k3d/issues/new"])]
fn a_bug_is_told_in_its_projects_form(#[case] cell_name: &str, #[case] parts: &[&str]) {
    let printed = failed(cell_name, "fail merged").run("report-bug out/c/s/b", 0);
    assert!(parts.iter().all(|part| printed.contains(part)), "{printed}");
    assert!(printed.contains("````text"), "{printed}");
    assert!(!printed.contains("hunter2") && !printed.contains("\n::error"), "{printed}");
}

#[rstest]
#[case("pass", "out/c/s/b", "its verdict is `pass`")]
#[case("error", "out/c/s/b", "its verdict is `error`")]
#[case("fail merged", "out/c", "is no check's folder")]
#[case("fail merged", "absent", "cannot be opened")]
fn only_a_failure_is_a_bug(#[case] result: &str, #[case] place: &str, #[case] words: &str) {
    failed("kind-podman", result).says(&format!("report-bug {place}"), 2, words);
}

#[test]
fn the_list_is_filtered_by_scenario_and_provider() {
    let printed = Folder::new().run("list --scenario host-setup --provider k3d", 0);
    assert!(printed.contains("socket-elsewhere"), "{printed}");
    assert!(!printed.contains("no-docker-program") && !printed.contains("digests"), "{printed}");
    Folder::new().says("list --scenario digest", 2, "did you mean `digests`?");
}
