//! No witness is spare: each sees a fault that the other two cannot.

mod live;

use rstest::rstest;

const SELFTEST: &str = "selftest --nodes lab --runtime docker --provider k3d";

#[rstest]
#[case::store("store", "platforms/wrong-architecture")]
#[case::pod("pod", "archive-formats/docker-layout")]
#[case::status("status", "malformed-status-names/cri-o-names")]
#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test"]
async fn the_selftest_fails_with_a_witness_switched_off(#[case] witness: &str, #[case] check: &str) {
    let folder = live::folder("selftest");
    let printed = live::loadproof(&folder, &format!("{SELFTEST} --check {check} --without {witness}"), 1).await;
    assert!(printed.contains(&format!("NEVER SEEN TO FAIL: {check}")));
}
