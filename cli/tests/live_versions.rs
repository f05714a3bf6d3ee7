//! The reported failures on the ends of the lab's range of nodes and runtimes.

mod live;

use loadproof_harness::report::Report;
use loadproof_model::known_faults::release_of;
use rstest::rstest;
use semver::Version;

async fn seeds(name: &str, flags: &str) -> Report {
    live::conformance(&live::folder(name), &format!("--profile seeds {flags}"), 0).await.0
}

#[rstest]
#[case("oldest", "1.22.4")]
#[case("newest", "1.34.3")]
#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn both_providers_run_the_kubernetes_that_is_asked_for(#[case] which: &str, #[case] version: &str) {
    let report = seeds(&format!("kubernetes-{which}"), &format!("--runtime docker --kubernetes {which}")).await;
    assert_eq!(Vec::from_iter(report.cells.iter().map(|cell| &cell.kubernetes_version)), [version; 2]);
}

#[rstest]
#[case("0.27.0", "2.0.2")]
#[case("0.31.0", "2.2.0")]
#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn a_release_of_kind_loads_onto_the_containerd_of_its_own_node(#[case] kind: &str, #[case] containerd: &str) {
    let report = seeds(&format!("kind-{kind}"), &format!("--runtime docker --kind {kind}")).await;
    assert_eq!(report.cells[0].containerd_version, containerd);
}

#[rstest]
#[case("docker", 28)]
#[case("podman", 5)]
#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn both_providers_run_on_debians_newest_runtime(#[case] runtime: &str, #[case] major: u64) {
    let report = seeds(&format!("newest-{runtime}"), &format!("--runtime {runtime} --runtime-version newest")).await;
    let is_new = |version: &str| release_of(version) >= Some(Version::new(major, 0, 0));
    assert_eq!(Vec::from_iter(report.cells.iter().map(|cell| is_new(&cell.runtime_version))), [true; 2]);
}
