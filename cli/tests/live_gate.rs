//! A real matrix, gated.

mod live;

use std::fs;

use live::loadproof;
use loadproof_model::cell::ProviderKind;

const RUN: &str = "conformance --provider kind --nodes lab --scenario multi-image-merge";
const GATE: &str = "gate reports --policy policy.toml";

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn two_cells_in_two_shards_are_green_until_something_is_wrong() {
    let folder = &live::folder("live-gate");
    let version = loadproof_lab::pinned_version(ProviderKind::Kind);
    let policy = "cells = ['kind-docker', 'kind-podman']\nscenarios = ['multi-image-merge']\n";
    let run = |runtime: &str, shard: u8, kind: &str| {
        format!("{RUN} --runtime {runtime} --kind {kind} --shard {shard}/2 --out reports/{runtime}-{shard}")
    };
    for shard in [1, 2] {
        let (docker, podman) = (run("docker", shard, version), run("podman", shard, version));
        tokio::join!(loadproof(folder, &docker, 0), loadproof(folder, &podman, 0));
    }

    fs::write(folder.join("policy.toml"), policy).unwrap();
    assert!(loadproof(folder, GATE, 1).await.contains("lab cell: kind-docker"));
    fs::write(folder.join("policy.toml"), format!("{policy}allow-lab = true\n")).unwrap();
    assert!(loadproof(folder, &format!("{GATE} --out merged"), 0).await.contains("The gate is green."));

    let report = folder.join("reports/docker-2/report.json");
    let whole = fs::read(&report).unwrap();
    fs::remove_file(&report).unwrap();
    assert!(loadproof(folder, GATE, 1).await.contains("missing shard: no report holds 2/2 of kind-docker"));

    fs::write(&report, &whole[..whole.len() / 2]).unwrap();
    assert!(loadproof(folder, GATE, 1).await.contains("reports/docker-2/report.json is cut short"));

    live::sabotage(folder, ProviderKind::Kind, version).await;
    loadproof(folder, &run("docker", 2, &format!("./sabotaged-{version}")), 1).await;
    let printed = loadproof(folder, GATE, 1).await;
    assert!(printed.contains("new failure: multi-image-merge/") && printed.contains("(missing, false-success"));
    assert!(printed.contains("different candidates: kind-docker"));
}
