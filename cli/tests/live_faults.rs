//! Faults in the middle of a run. Each must end in bounded time with the right exit code, and with no false verdict.
//!
//! Cut downloads are tested beside the downloader, and an interrupted build in `lab.rs`.

mod live;
mod watched;

use std::fs;

use loadproof_cluster::command::Command;
use loadproof_harness::report::{Report, Verdict};
use loadproof_model::{cell::RuntimeKind, finding::FindingId};
use rustix::process::{Pid, Signal, kill_process};
use watched::{Host, Run};

const MERGE: &str = "--provider k3d --scenario multi-image-merge";

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn a_killed_node_gives_errors() {
    let host = Host::of(RuntimeKind::Docker).await;
    let run = host.start("killed-node", MERGE);
    let cluster = host.await_a_fixture().await;
    host.runtime().cli().args(["kill", &format!("k3d-{cluster}-agent-0")]).output().await.unwrap();
    assert_only_errors(&ends_with(run, 3).await, "agent-0");
    host.assert_no_trace_within(0).await;
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn a_load_that_hangs_on_a_killed_node_is_ended_long_before_its_deadline() {
    let host = Host::of(RuntimeKind::Docker).await;
    let loader = r#"sh -c "docker kill k3d-$0-agent-0 && sleep 600" {cluster} {images}"#;
    let flags = format!("--provider k3d --check multi-image-merge/batch --load-timeout 300 --loader '{loader}'");
    let report = ends_with(host.start("hang-on-killed-node", &flags), 3).await;
    let check = report.checks().next().unwrap();
    assert_eq!((check.verdict, check.finding_ids()), (Verdict::Error, [].into()));
    assert!(check.reason.as_ref().unwrap().contains("agent-0 went down"), "{:?}", check.reason);
    assert!(check.wall_s < 60.0, "{} s", check.wall_s);
    host.assert_no_trace_within(0).await;
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn a_stopped_runtime_gives_errors_and_the_next_run_works() {
    let host = Host::of(RuntimeKind::Docker).await;
    let run = host.start("stopped-runtime", MERGE);
    host.await_a_fixture().await;
    // The lab's engine, which this test started.
    let engine = tokio::net::UnixStream::connect(&host.runtime().socket).await.unwrap().peer_cred().unwrap().pid();
    kill_process(Pid::from_raw(engine.unwrap()).unwrap(), Signal::TERM).unwrap();
    assert_only_errors(&ends_with(run, 3).await, "");
    drop(host);

    let folder = live::folder("after-stopped-runtime");
    live::conformance(&folder, "--runtime docker --provider k3d --check multi-image-merge/batch", 0).await;
    live::loadproof(&folder, "clean", 0).await;
    assert!(live::loadproof(&folder, "clean", 0).await.contains("Nothing to clean"));
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn a_loader_that_hangs_fails_its_check_and_does_not_hold_up_the_rest() {
    let host = Host::of(RuntimeKind::Docker).await;
    let run = host.start("hang", &format!("{MERGE} --load-timeout 2 --loader 'sh -c \"sleep 600\" {{images}}'"));
    let report = ends_with(run, 1).await;
    assert_eq!(report.checks().filter(|check| check.finding_ids() == [FindingId::Hung].into()).count(), 2);
    assert!(report.checks().all(|check| check.verdict != Verdict::Pass));
    host.assert_no_trace_within(0).await;
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn a_full_output_folder_is_named_as_the_cause() {
    let (host, disk) = (Host::of(RuntimeKind::Docker).await, tempfile::tempdir().unwrap());
    Command::of(["mount", "-t", "tmpfs", "-o", "size=256k", "small"]).arg(disk.path()).output().await.unwrap();
    let run = host.start_into("full-disk", MERGE, disk.path());
    host.await_a_fixture().await;
    let is_full = fs::write(disk.path().join("filler"), vec![1; 256 << 10]).is_err();
    let said = run.log.clone();
    let (status, report) = run.end().await;
    Command::of(["umount", "-l"]).arg(disk.path()).output().await.unwrap();

    assert!(is_full);
    assert_eq!((status, report.unwrap().complete), (Some(3), false));
    assert!(fs::read_to_string(said).unwrap().contains("No space left on device"));
    host.assert_no_trace_within(0).await;
}

async fn ends_with(run: Run, expected: i32) -> Report {
    let (status, report) = run.end().await;
    assert_eq!(status, Some(expected));
    report.unwrap()
}

/// The fault came before any node status could have caught up, so nothing can have been proved.
#[track_caller]
fn assert_only_errors(report: &Report, cause: &str) {
    assert_eq!(report.checks().count(), 24);
    for check in report.checks() {
        assert_eq!(check.verdict, Verdict::Error, "{}", check.id());
        let reason = check.reason.as_deref().unwrap_or_default();
        assert!(!reason.is_empty() && reason.contains(cause), "{reason:?}");
    }
}
