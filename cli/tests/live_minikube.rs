//! minikube as a user has it: started by hand, loaded through its cache, or with Docker in its nodes.

mod live;
mod own_cluster;

use std::time::Duration;

use anyhow::{Result, ensure};
use loadproof_cluster::command::Command;
use loadproof_harness::fixture::{Architecture, Fixture, Image, Shape};
use own_cluster::*;

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn a_minikube_that_was_started_by_hand_needs_no_flag() {
    in_lab(&["docker", "--provider=minikube"], "a_minikube_that_was_started_by_hand_needs_no_flag", async {
        let (_images, _cluster, app) = (HostImages, Cluster::minikube().await?, image("app", "app"));
        put_on_host(std::slice::from_ref(&app)).await?;
        run(&["kubectl", "run", "app", "--image", &app.name, "--image-pull-policy=Never"]).await?;
        let waits = "--for=jsonpath={.status.containerStatuses[0].state.waiting.reason}=ErrImageNeverPull";
        run(&["kubectl", "wait", "pod/app", waits, "--timeout=120s"]).await?;
        let why = answer(&["why", "app"], 1).await?;
        ensure!(each(&why["causes"], "cause") == ["never-loaded"], "{why}");

        answer(&["load", &app.name], 0).await?;
        let verified = loadproof(&["verify", "--run", &app.name]).await?;
        ensure!(verified.succeeded() && verified.stdout.contains("verified on 2 nodes"), "{}", verified.last_words(20));
        Ok(())
    });
}

#[tokio::test]
#[ignore = "needs root: run cargo xtask test"]
async fn a_run_finds_that_cache_add_keeps_the_first_build_and_leaves_the_users_files_alone() {
    let folder = live::folder("cache-add");
    let flags = "--provider minikube --runtime docker --nodes lab --runtime-from lab --check reload/new-content";
    let run = Command::of([LOADPROOF, "conformance", "--loader", "minikube -p {cluster} cache add {images}"]);
    let run = run.args(flags.split(' ')).args(["--out", "out"]).dir(&folder).without_env("GITHUB_ACTIONS");
    let run = run.env("MINIKUBE_HOME", folder.join("users-own")).env("KUBECONFIG", folder.join("users-own/config"));
    let said = run.deadline(Duration::from_secs(1200)).output().await.unwrap();
    assert!(said.contains("minikube-cache-add (1 check)"), "{said}");
    assert!(!folder.join("users-own").exists());
}

/// No engine may run in a container here, and the lab has no cri-dockerd. So the node is a stand-in with no kubelet:
/// a container of podman's, whose Docker is the lab's real one, through its socket.
#[test]
#[ignore = "needs root: run cargo xtask test"]
fn a_node_with_docker_gets_only_the_layers_that_it_lacks() {
    const TEST: &str = "a_node_with_docker_gets_only_the_layers_that_it_lacks";
    let both = r#"NODES_SOCKET=${DOCKER_HOST#unix://} NODES_DOCKER=$(command -v docker) "$@""#;
    let inner = [LOADPROOF, "lab", "exec", "podman", "--provider=kind"];
    in_lab(&[&["docker", "--provider=kind", "--", "sh", "-c", both, "-"][..], &inner].concat(), TEST, async {
        let (_images, node) = (HostImages, Cluster::with_docker_in_its_node().await?);
        let name = format!("{}:v1", unique("app"));
        let outcome = load_two_builds(&node.name, &name).await;
        let ids = builds(&name).map(|build| build.fixture.id().to_owned());
        on_node(&node.name, &["docker", "rmi", "--force", &ids[0], &ids[1]]).await.ok();
        outcome
    });
}

fn builds(name: &str) -> [Image; 2] {
    let build = |marker| Fixture::new(&unique(marker), Shape::SharedBase, Architecture::HOST);
    ["old", "new"].map(|marker| build(marker).named(format!("docker.io/library/{name}")))
}

async fn load_two_builds(node: &str, name: &str) -> Result<()> {
    for (build, (finding, summary)) in
        builds(name).into_iter().zip([("missing", "verified on 1 node"), ("stale", "reused 1")])
    {
        run(&["podman", "rmi", "--force", &build.name]).await.ok();
        put_on_host(std::slice::from_ref(&build)).await?;
        let before = answer(&["verify", name], 1).await?;
        ensure!(each(&before["findings"], "id") == [finding], "{before}");
        ensure!(lines_of(&before).concat().contains(" load "), "{before}");

        let loaded = run(&[LOADPROOF, "load", name]).await?;
        ensure!(loaded.contains(summary), "{loaded}");
        answer(&["verify", name], 0).await?;
        let printed = on_node(node, &["docker", "run", "--rm", "--network=none", "--pull=never", name]).await?;
        ensure!(printed.trim() == build.fixture.marker(), "{printed}");
    }
    Ok(())
}
