//! `loadproof load` on nodes with CRI-O, which no package registry that the lab uses has.

mod live;

#[tokio::test]
#[ignore = "needs a kind node image with CRI-O and skopeo in $LOADPROOF_TEST_CRIO_NODE: run cargo xtask test"]
async fn our_loader_is_conformant_on_crio() {
    let image = std::env::var("LOADPROOF_TEST_CRIO_NODE").expect("the node image");
    let checks = "--scenario multi-image-merge --check reload/new-content --loader builtin --strict";
    let flags = format!("--provider kind --runtime docker --node-image {image} {checks} --out out");
    assert!(live::loadproof(&live::folder("crio"), &format!("conformance {flags}"), 0).await.contains("CRI-O"));
}
