//! Rootless podman 5 on cgroup v2, as a user who is not root.

mod live;

use std::{path::Path, time::Duration};

use loadproof_cluster::command::Command;
use loadproof_harness::{
    report::{CellReport, Verdict},
    stored,
};
use loadproof_model::cell::ProviderKind;

const RUN: &str = "loadproof conformance --runtime podman --scenario multi-image-merge --out out";
const PREPARE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../.github/actions/conformance/prepare.sh");

/// Boots the guest for one shell line, which must succeed, and gives its output.
async fn in_the_guest(out: &Path, line: &str) -> String {
    let visit = Command::of([env!("CARGO_BIN_EXE_loadproof"), "lab", "vm", "--with", PREPARE, "--out"]).arg(out);
    visit.args(["--", "sh", "-ec", line]).deadline(Duration::from_secs(3600)).output().await.unwrap()
}

fn only_cell(out: &Path) -> CellReport {
    let [cell] = stored::report(out).unwrap().cells.try_into().unwrap();
    assert!(cell.rootless && cell.keeper);
    cell
}

#[tokio::test]
#[ignore = "needs the virtual host: run cargo xtask test --long"]
async fn a_stock_host_gets_kinds_verdicts_and_the_mend_for_k3d_and_keeps_no_trace() {
    let out = live::folder("virtual-host-kind");
    let contents =
        "podman ps -aq; podman volume ls -q; podman network ls -q; podman images -q --filter reference=example.test";
    let said = in_the_guest(&out, &format!("({contents}) >before; {RUN}; ({contents}) | diff before -")).await;
    assert!(said.contains("k3d-podman is left out") && said.contains("Delegate=yes"), "{said}");

    let cell = only_cell(&out);
    let check = |name: &str| cell.checks.iter().find(|check| check.check == name).unwrap();
    assert_eq!(check("batch").known_fault.as_deref(), Some("kind#3306"));
    assert_eq!(check("one-by-one").verdict, Verdict::Pass);
}

#[tokio::test]
#[ignore = "needs the virtual host: run cargo xtask test --long"]
async fn k3d_passes_on_a_host_that_the_action_has_prepared() {
    let out = live::folder("virtual-host-k3d");
    let prepare = "INPUT_RUNTIME=podman INPUT_ROOTLESS=true GITHUB_ENV=variables ./prepare.sh";
    in_the_guest(&out, &format!("{prepare}; {RUN} --provider k3d")).await;

    let cell = only_cell(&out);
    assert_eq!(cell.provider, ProviderKind::K3d);
    assert!(cell.checks.iter().any(|check| check.verdict == Verdict::Pass));
}
