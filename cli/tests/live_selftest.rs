//! The selftest passes, and no witness is spare: each sees a fault that the other two cannot.

mod live;

use rstest::rstest;

const SELFTEST: &str = "selftest --nodes lab --runtime docker --provider k3d";

#[rstest]
#[case::store("store", "platforms/wrong-architecture")]
#[case::pod("pod", "archive-formats/docker-layout")]
#[case::status("status", "malformed-status-names/cri-o-names")]
#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn the_selftest_fails_with_a_witness_switched_off(#[case] witness: &str, #[case] check: &str) {
    let folder = live::folder("selftest");
    let printed = live::loadproof(&folder, &format!("{SELFTEST} --check {check} --without {witness}"), 1).await;
    assert!(printed.contains(&format!("NEVER SEEN TO FAIL: {check}")));
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test"]
async fn every_saboteur_of_a_slice_is_caught_where_a_known_fault_masks_one() {
    let checks = [
        "multi-image-merge/batch",
        "multi-image-merge/one-by-one",
        "archive-formats/docker-layout",
        "archive-formats/gzip-layers",
        "exit-status/junk",
        "platforms/wrong-architecture",
    ];
    let checks = String::from_iter(checks.map(|id| format!(" --check {id}")));
    let flags = format!("selftest --nodes lab --runtime-from lab --runtime podman --provider kind{checks}");
    let printed = live::loadproof(&live::folder("selftest"), &flags, 0).await;
    assert!(printed.contains("merged, taken for kind#3306") && printed.contains("6 of 6 checks seen to fail"));
}
