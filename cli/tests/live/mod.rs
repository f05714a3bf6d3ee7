//! Runs the binary on live clusters with lab nodes, and wraps real providers in a saboteur.

#![allow(dead_code, reason = "each test program uses a part")]

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use loadproof_cluster::{cache::Cache, command::Command};
use loadproof_harness::{report::Report, stored};
use loadproof_lab::{Lab, Setup};
use loadproof_model::cell::ProviderKind;

/// An empty folder that outlives the test, so that its reports can be read after a failure.
pub fn folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder).unwrap();
    }
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// Runs loadproof in the folder, expects its exit status, and returns its standard output.
pub async fn loadproof(folder: &Path, arguments: &str, status: i32) -> String {
    let command = Command::new(env!("CARGO_BIN_EXE_loadproof")).args(arguments.split_whitespace()).dir(folder);
    let record = command.without_env("GITHUB_ACTIONS").deadline(Duration::from_secs(3600)).run().await.unwrap();
    println!("$ loadproof {arguments}\n{}", record.stdout);
    assert_eq!(record.status, Some(status), "{}", record.stderr);
    record.stdout
}

/// The same for `conformance` on the lab's runtime and nodes. Returns its report, which is in `out`, and its output.
pub async fn conformance(folder: &Path, flags: &str, status: i32) -> (Report, String) {
    let line = format!("conformance --nodes lab --runtime-from lab --out out {flags}");
    let printed = loadproof(folder, &line, status).await;
    (stored::report(folder.join("out")).unwrap(), printed)
}

/// Writes `./sabotaged-VERSION`: the real provider, except that it loads nothing and exits 0.
pub async fn sabotage(folder: &Path, provider: ProviderKind, version: &str) {
    let path = folder.join(format!("sabotaged-{version}"));
    wrap(&path, provider, version, r#"case "$1" in load | image) exit 0 ;; esac"#).await;
}

/// Writes a script that runs lines of its own and then the real provider, which they may call as `real`.
pub async fn wrap(path: &Path, provider: ProviderKind, version: &str, lines: &str) {
    let real = Lab::new(Cache::locate().unwrap(), Setup::Allowed).provider(provider, version).await.unwrap();
    let real = Command::new(real);
    fs::write(path, format!("#!/bin/sh\nreal() {{ {real} \"$@\"; }}\n{lines}\nexec {real} \"$@\"\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}
