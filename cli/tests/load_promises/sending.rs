//! What a load sends, and what it restarts.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use loadproof_cluster::{store::parcel::chain_ids, wait};
use serde_json::{Value, json};

use super::{
    MIB, PATIENCE, Site,
    inputs::{build, deployment, scaled_down},
    names_on, on,
};
use crate::own_cluster::{answer, each, image, loadproof, objects::manifest, put_on_host, run, runtime, unique};

pub async fn only_what_changed_is_sent(Site { nodes, .. }: &Site) -> Result<()> {
    let name = format!("{}:v1", unique("layered"));
    let load = async |what: &str| {
        let started = Instant::now();
        let loaded = answer(&["load", &name], 0).await?;
        println!("{what}: {:.1?}, read by {}, {}", started.elapsed(), loaded["images"][0]["read_by"], loaded["nodes"]);
        ensure!(loaded["warnings"] == json!([]), "{loaded:#}");
        anyhow::Ok(loaded)
    };
    let sent = |loaded: &Value| [0, 1].map(|node| loaded["nodes"][node]["sent_layers"].as_u64().unwrap_or(9));
    let first = build(&name, &[(1, 48), (2, 1)]).await?;
    ensure!(sent(&load("first").await?) == [2, 2]);
    let unchanged = load("unchanged").await?;
    ensure!(sent(&unchanged) == [0, 0] && unchanged["images"][0]["read_by"] == "not-read", "{unchanged:#}");

    // A node of kind keeps no blob of a layer that it has pulled.
    let blobs = on(&nodes[1], "ctr -n k8s.io content ls").await?;
    let base = blobs.lines().find(|line| line.contains("50.3")).and_then(|line| line.split_whitespace().next());
    on(&nodes[1], &format!("ctr -n k8s.io content rm {}", base.context("no blob of 48 MiB")?)).await?;
    let second = build(&name, &[(1, 48), (3, 1)]).await?;
    let changed = load("top layer changed").await?;
    ensure!(sent(&changed) == [1, 1] && changed["images"][0]["read_by"] == "push", "{changed:#}");
    ensure!(changed["nodes"][0]["sent_bytes"].as_u64() < Some(2 * MIB), "{changed:#}");
    ensure!(changed["images"][0]["id"] == second, "{changed:#}");
    for node in nodes {
        let names = names_on(node).await?;
        ensure!(names.contains(&second) && !names.contains(&first), "{names}");
    }
    ensure!(!run(&[&runtime(), "images", "--digests"]).await?.contains("loadproof-load-"), "the push left a name");
    answer(&["verify", &name, "--run"], 0).await.map(drop)
}

pub async fn a_lost_layer_is_sent_again(Site { nodes, .. }: &Site) -> Result<()> {
    let broken = image("broken", "whole again");
    put_on_host(std::slice::from_ref(&broken)).await?;
    answer(&["load", &broken.name], 0).await?;
    let config: Value =
        serde_json::from_str(&on(&nodes[1], &format!("ctr -n k8s.io content get {}", broken.fixture.id())).await?)?;
    let diff_ids =
        Vec::from_iter(config["rootfs"]["diff_ids"].as_array().into_iter().flatten().filter_map(Value::as_str));
    let (blob, snapshot) = diff_ids.last().zip(chain_ids(diff_ids.iter().copied()).pop()).context("no layer")?;
    on(&nodes[1], &format!("ctr -n k8s.io content rm {blob}")).await?;
    on(&nodes[1], &format!("ctr -n k8s.io snapshots rm {snapshot}")).await?;
    let verified = answer(&["verify", &broken.name], 1).await?;
    ensure!(each(&verified["findings"], "id") == ["incomplete"], "{verified:#}");

    let loaded = answer(&["load", &broken.name], 0).await?;
    ensure!(loaded["nodes"][0]["sent_layers"] == 0 && loaded["nodes"][1]["sent_layers"] == 1, "{loaded:#}");
    answer(&["verify", &broken.name, "--run"], 0).await.map(drop)
}

pub async fn only_older_builds_are_restarted(site: &Site) -> Result<()> {
    let node = &site.nodes[1];
    let (old, other) = (image("web", "old"), image("other", "other"));
    put_on_host(&[old.clone(), other.clone()]).await?;
    let mut pulled = scaled_down(deployment("pulled", &image("absent", ""), node));
    pulled["spec"]["template"]["spec"]["containers"][0]["imagePullPolicy"] = "IfNotPresent".into();
    let manifests = [deployment("web", &old, node), deployment("other", &other, node), pulled];
    let path = manifest(&manifests)?;
    let printed = loadproof(&["load", "-f", &path]).await?.into_stdout()?;
    println!("{printed}");
    ensure!(printed.contains("not on the host"), printed);
    ensure!(printed.contains("2 images verified on 2 nodes: sent 2 layers"), printed);
    run(&["kubectl", "apply", "-f", &path]).await?;
    run(&["kubectl", "wait", "--for=condition=Available", "--timeout=200s", "deploy/web", "deploy/other"]).await?;

    run(&[&runtime(), "rmi", &old.name]).await?;
    put_on_host(&[image("web", "new")]).await?;
    let loaded = answer(&["load", "--restart", &old.name, &other.name], 0).await?;
    ensure!(loaded["restarted"] == json!(["default/deployment/web"]), "{loaded:#}");
    let removed = [0, 1].map(|node| loaded["nodes"][node]["removed"].clone());
    ensure!(removed == [json!([old.fixture.id()]), json!([])], "only the build in use stays: {loaded:#}");
    wait::until("the new build to run", PATIENCE, || async {
        let printed = run(&["kubectl", "logs", "-l", "app=web"]).await?;
        ensure!(printed.trim() == "new", printed);
        Ok(())
    })
    .await
}
