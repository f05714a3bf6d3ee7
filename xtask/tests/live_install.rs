//! Both ways to install give a binary that needs no checkout. It builds what is committed, twice, in release mode.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use loadproof_cluster::command::Command;
use loadproof_harness::stored;

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn installed_binaries_find_the_merge_with_the_checkout_moved_away() {
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join("install");
    let (checkout, away) = (kept.join("checkout"), kept.join("moved-away"));
    let outside = tempfile::tempdir().unwrap();
    let outside = outside.path();
    let run = async |command: Command| {
        command.env("CARGO_TARGET_DIR", kept.join("target")).deadline(HOUR).output().await.unwrap()
    };

    // The checkout of an earlier run comes back, so that cargo builds only what has changed.
    if away.exists() {
        fs::rename(&away, &checkout).unwrap();
    }
    fs::create_dir_all(&checkout).unwrap();
    let git = || Command::new("git").dir(&checkout);
    run(git().arg("init")).await;
    run(git().arg("fetch").arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).arg("HEAD")).await;
    run(git().args(["reset", "--hard", "FETCH_HEAD"])).await;

    let dist = Command::new(env!("CARGO_BIN_EXE_xtask")).env("CARGO_MANIFEST_DIR", checkout.join("xtask"));
    let archive = PathBuf::from(run(dist.args(["dist", "--out"]).arg(outside)).await.trim());
    run(Command::of(["shasum", "-a", "256", "-c"]).arg(archive.with_added_extension("sha256")).dir(outside)).await;
    run(Command::of(["tar", "--strip-components=1", "-xzf"]).arg(&archive).dir(outside)).await;
    let install = Command::of([env!("CARGO"), "install", "--locked", "loadproof", "--git"]);
    run(install.arg(format!("file://{}", checkout.display())).arg("--root").arg(outside)).await;
    fs::rename(&checkout, &away).unwrap();

    let finds_the_merge = async |binary: &str, out: &str| {
        let flags = "conformance --runtime podman --provider kind --nodes lab --check multi-image-merge/batch --out";
        let command = Command::new(outside.join(binary)).args(flags.split(' ')).arg(out).dir(outside);
        println!("{}", run(command.without_env("CARGO_MANIFEST_DIR").without_env("GITHUB_ACTIONS")).await);
        let report = stored::report(outside.join(out)).unwrap();
        let batch = report.checks().next().unwrap();
        // Both the list of known faults and the snapshot came from inside the binary.
        assert_eq!(batch.known_fault.as_deref(), Some("kind#3306"));
        assert!(batch.expected_listing.is_some());
    };
    tokio::join!(finds_the_merge("loadproof", "from-archive"), finds_the_merge("bin/loadproof", "from-git"));
}
