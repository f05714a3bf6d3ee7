//! The library as a user's tests call it, and `--image` and `--archive`.

mod live;
mod watched;

use std::{
    io::{BufRead, BufReader},
    panic::{AssertUnwindSafe, catch_unwind},
    process::{Command, Stdio},
};

use loadproof::testing::{TestCluster, cluster};
use loadproof_harness::fixture::Archive;
use loadproof_model::{cell::RuntimeKind, finding::FindingId, report::Verdict};
use rstest::rstest;
use watched::Host;

const FLAGS: &str = "--nodes lab --runtime-from lab --runtime docker";

#[rstest]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
fn a_users_test(cluster: &TestCluster, #[values("first", "second")] role: &str) {
    let (name, folder) = (format!("example.test/{}/{role}:v1", cluster.name()), live::folder(role));
    Archive::docker(&[watched::fixture(role).named(&name)]).write(&folder.join("app.tar")).unwrap();
    let mut client = cluster.command(cluster.runtime().to_string());
    assert!(client.args(["load", "-i"]).arg(folder.join("app.tar")).status().unwrap().success());

    let failure = catch_unwind(AssertUnwindSafe(|| cluster.assert_on_every_node(&name))).unwrap_err();
    let failure = failure.downcast_ref::<String>().unwrap();
    assert!(cluster.nodes().iter().all(|node| failure.contains(&format!("missing on {node}"))), "{failure}");
    cluster.load(&name).unwrap();
    cluster.assert_on_every_node(&name);
    println!("\nproved in {}", cluster.name());
    if std::env::var_os("STAY_TO_BE_KILLED").is_some() {
        std::thread::sleep(std::time::Duration::from_secs(120));
    }
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test"]
async fn tests_find_a_missing_image_in_one_cluster_that_goes_after_sigkill() {
    let host = Host::of(RuntimeKind::Docker).await;
    let mut tests = Command::new(std::env::current_exe().unwrap());
    tests.args(["--ignored", "--nocapture", "--test-threads=2", "a_users_test"]);
    tests.env("LOADPROOF_FLAGS", FLAGS).env("STAY_TO_BE_KILLED", "1");
    let mut tests = tests.stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(tests.stdout.take().unwrap()).lines().map_while(Result::ok);
    let proved: Vec<String> = lines.filter(|line| line.starts_with("proved in")).take(2).collect();
    tests.kill().unwrap();
    tests.wait().unwrap();

    assert!(matches!(&proved[..], [first, second] if first == second), "{proved:?}");
    host.assert_no_trace_within(60).await;
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn a_users_image_and_archive_go_through_every_loader() {
    let (host, folder) = (Host::of(RuntimeKind::Docker).await, live::folder("own-images"));
    let (client, name) = (host.runtime().cli(), "own-images-test:v1");
    Archive::docker(&[watched::fixture("mine").named(name)]).write(&folder.join("app.tar")).unwrap();
    live::loadproof(&folder, &format!("conformance {FLAGS} --provider kind --image {name} --out out"), 2).await;
    client.clone().args(["load", "-i"]).arg(folder.join("app.tar")).output().await.unwrap();

    let own = format!("--runtime docker --image {name} --archive app.tar");
    let (report, _) = live::conformance(&folder, &format!("{own} --provider k3d"), 0).await;
    assert_eq!(report.checks().filter(|check| check.verdict == Verdict::Pass || check.is_only_struck()).count(), 4 + 2);

    live::sabotage(&folder, loadproof_model::cell::ProviderKind::Kind, "0.33.0").await;
    let (report, _) = live::conformance(&folder, &format!("{own} --kind ./sabotaged-0.33.0"), 1).await;
    assert_eq!(report.checks().filter(|check| check.finding_ids().contains(&FindingId::Missing)).count(), 2 + 1);

    client.args(["rmi", name]).output().await.unwrap();
    host.assert_no_trace_within(0).await;
}
