//! `bisect` and `compare` on real releases of kind.

mod live;

use live::loadproof;
use loadproof_model::cell::ProviderKind;

const WHAT: &str = "--runtime docker --nodes lab --check multi-image-merge/one-by-one";

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn the_first_sabotaged_release_is_found_and_two_real_ones_compare_alike() {
    let folder = &live::folder("live-bisect");
    for version in ["0.32.0", "0.33.0"] {
        live::sabotage(folder, ProviderKind::Kind, version).await;
    }
    let releases = "./never-built,0.21.0,0.30.0,./sabotaged-0.32.0,./sabotaged-0.33.0";
    let printed =
        loadproof(folder, &format!("bisect --provider kind --releases {releases} {WHAT} --out runs"), 0).await;
    assert!(printed.contains("stepped over  kind ./never-built"));
    assert!(printed.contains("The first bad release is kind ./sabotaged-0.32.0. The last good one is kind 0.30.0."));

    let printed = loadproof(folder, "compare runs/03-0.30.0 runs/04-sabotaged-0.32.0", 1).await;
    assert!(printed.contains("BROKE    multi-image-merge/one-by-one"));

    loadproof(folder, &format!("bisect --step --kind 0.33.0 {WHAT} --out step"), 0).await;
    let printed = loadproof(folder, "compare runs/03-0.30.0 step", 0).await;
    assert!(printed.contains("old: kind 0.30.0") && printed.contains("new: kind 0.33.0"));
    assert!(printed.contains("0 broke, 0 fixed, 0 changed, 1 the same"));

    // The same folder again: the good report in it must not be taken for this commit's.
    loadproof(folder, &format!("bisect --step --kind ./never-built {WHAT} --out step"), 125).await;
}
