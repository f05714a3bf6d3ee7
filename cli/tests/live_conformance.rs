//! `conformance` as a user runs it: broken loaders, clusters that cannot start, reproducers, and leaving no trace.

mod live;
mod watched;

use std::{fs, os::unix::fs::PermissionsExt, time::Duration};

use loadproof_harness::{fixture::Archive, report::Verdict};
use loadproof_model::{
    cell::{ProviderKind, RuntimeKind},
    finding::FindingId::{FalseSuccess, Missing},
};
use rstest::rstest;
use rustix::process::Signal;
use watched::Host;

const BATCHES: &str = "--check multi-image-merge/batch --check multi-image-merge/batch-archive";

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test"]
async fn a_broken_loader_is_caught_and_the_node_that_it_missed_is_named() {
    let folder = live::folder("broken-loader");
    // `load docker-image` does nothing, and `load image-archive --name CLUSTER` reaches the first node only.
    let cases = r#"case "$1 ${2:-}" in "load docker-image") exit 0 ;; "load image-archive") set -- "$@" --nodes "$4-control-plane" ;; esac"#;
    let version = loadproof_lab::pinned_version(ProviderKind::Kind);
    live::wrap(&folder.join("kind"), ProviderKind::Kind, version, cases).await;
    let (report, _) = live::conformance(&folder, &format!("--runtime docker --kind ./kind {BATCHES}"), 1).await;

    let cell = &report.cells[0];
    assert!(cell.keeper);
    for (check, roles) in cell.checks.iter().zip([&["plane", "plane", "worker", "worker"][..], &["worker", "worker"]]) {
        assert_eq!(check.finding_ids(), [Missing, FalseSuccess].into());
        let nodes: Vec<&str> =
            check.findings.iter().filter_map(|finding| finding.node.as_ref()?.rsplit('-').next()).collect();
        assert_eq!(nodes, roles);
    }
    assert_eq!(cell.checks.len(), 2);
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn a_cluster_that_cannot_start_is_no_verdict_on_the_loader() {
    let folder = live::folder("cannot-start");
    fs::write(folder.join("kind.yaml"), "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\nnodes: [{role: worker}]\n")
        .unwrap();
    let flags = "--runtime podman --provider kind --cluster-config kind.yaml --scenario multi-image-merge";
    let (report, output) = live::conformance(&folder, flags, 3).await;
    assert!(output.contains("must have at least one control-plane node"));
    assert_eq!(Vec::from_iter(report.checks().map(|check| check.verdict)), [Verdict::Error; 12]);
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn the_reproducer_fails_while_the_fault_exists_and_that_of_its_control_does_not() {
    let folder = live::folder("reproducer");
    let checks = "--check multi-image-merge/batch --check multi-image-merge/one-by-one";
    let flags = format!("--runtime podman --provider kind {checks} --strict");
    let (_, output) = live::conformance(&folder, &flags, 1).await;
    assert!(output.contains("KNOWN") && output.contains("kind#3306"));

    fs::rename(folder.join("out/kind-podman/multi-image-merge"), folder.join("moved")).unwrap();
    // As an artifact's download does.
    for file in walkdir::WalkDir::new(folder.join("moved")).into_iter().flatten().filter(|one| one.path().is_file()) {
        fs::set_permissions(file.path(), fs::Permissions::from_mode(0o644)).unwrap();
    }
    let host = Host::of(RuntimeKind::Podman).await;
    for (check, status) in [("batch", 1), ("one-by-one", 0)] {
        let script = host.runtime().command_inside("sh").arg(folder.join("moved").join(check).join("reproduce.sh"));
        let record = script.deadline(Duration::from_secs(600)).run().await.unwrap();
        assert_eq!(record.status, Some(status), "{}", record.last_words(40));
        assert_eq!(record.stderr.matches("FAULT").count(), 2 * status as usize);
    }
    host.assert_no_trace_within(0).await;
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn a_users_loader_runs_on_a_users_nodes_in_every_round() {
    let (host, config) = (Host::of(RuntimeKind::Docker).await, live::folder("own-config").join("k3d.yaml"));
    fs::write(&config, "apiVersion: k3d.io/v1alpha5\nkind: Simple\nagents: 2\n").unwrap();
    let loader = "--loader 'k3d image import -c {cluster} --mode direct {archive}'";
    let flags = format!("--provider k3d --cluster-config '{}' {loader} {BATCHES} --repeat 2", config.display());
    let (status, report) = host.start("own-loader", &flags).end().await;

    assert_eq!(status, Some(0));
    let [of_images, of_archives] = &report.unwrap().cells[0].checks.clone()[..] else { panic!("not two checks") };
    assert_eq!(of_images.reason.as_deref(), Some("--loader has no {images}"));
    assert_eq!((&of_archives.rounds[..], &of_archives.summary[..]), (&[Verdict::Pass; 2][..], "2 images, 3 nodes"));
    host.assert_no_trace_within(0).await;
}

#[rstest]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
#[case::ctrl_c(RuntimeKind::Docker, Signal::INT, Some(130), 0)]
#[ignore = "needs a live cluster: run cargo xtask test"]
#[case::sigkill(RuntimeKind::Podman, Signal::KILL, None, 60)]
#[tokio::test]
async fn a_stopped_run_leaves_no_trace(
    #[case] kind: RuntimeKind,
    #[case] signal: Signal,
    #[case] status: Option<i32>,
    #[case] seconds: u64,
) {
    let host = Host::of(kind).await;
    let run = host.start("stopped", "--provider k3d --scenario multi-image-merge");
    host.await_a_fixture().await;
    run.signal(signal).await;
    let (ended, report) = run.end().await;
    assert_eq!((ended, report.unwrap().complete), (status, false));
    host.assert_no_trace_within(seconds).await;
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn two_runs_and_a_clean_disturb_neither_each_other_nor_the_users_things() {
    let host = Host::of(RuntimeKind::Docker).await;
    let (folder, client) = (live::folder("users-things"), || host.runtime().cli());
    // The user's image has a fixture's name and content, and their container a provider's label.
    let (theirs, archive) = ("example.test/multi-image-merge/batch/app:v1", folder.join("theirs.tar"));
    Archive::docker(&[watched::fixture("multi-image-merge/batch/app").named(theirs)]).write(&archive).unwrap();
    client().args(["load", "-i"]).arg(archive).output().await.unwrap();
    let node = ["run", "-d", "--name", "k3d-theirs-server-0", "--label", "k3d.cluster=theirs", theirs, "stay"];
    client().args(node).output().await.unwrap();

    let flags = "--provider k3d --check multi-image-merge/batch";
    let (kept, plain) = (host.start("kept", &format!("{flags} --keep")), host.start("plain", flags));
    host.await_a_fixture().await;
    let cleaned = live::loadproof(&folder, "clean", 0).await;
    assert!(cleaned.contains("spared") && !cleaned.contains("removed"));
    for run in [kept, plain] {
        let (status, report) = run.end().await;
        let cell = report.unwrap().cells.remove(0);
        assert_eq!((status, cell.keeper), (Some(0), true));
        if let Some((_, kubeconfig)) = cell.notes.iter().find_map(|note| note.split_once("KUBECONFIG=")) {
            let get_nodes = format!("lab exec docker -- kubectl --kubeconfig {kubeconfig} get nodes");
            assert_eq!(live::loadproof(&folder, &get_nodes, 0).await.matches(" Ready").count(), 2);
        }
    }
    assert_eq!(live::loadproof(&folder, "clean", 0).await.matches("removed").count(), 1);

    let is_running = client().args(["inspect", "-f", "{{.State.Running}}", "k3d-theirs-server-0"]);
    assert_eq!(is_running.output().await.unwrap().trim(), "true");
    client().args(["rm", "-f", "k3d-theirs-server-0"]).output().await.unwrap();
    client().args(["rmi", theirs]).output().await.unwrap();
    host.assert_no_trace_within(0).await;
}
