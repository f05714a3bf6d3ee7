//! The files of a release that lead to its archives: the installer, and the manifest for krew.

use std::{env, fs, path::Path};

use anyhow::{Result, ensure};
use serde_json::json;

use super::VERSION;

const PLATFORMS: [(&str, &str); 4] = [("linux", "amd64"), ("linux", "arm64"), ("darwin", "amd64"), ("darwin", "arm64")];

/// On GitHub Actions the one that is being built, so that a fork's release leads to its own archives.
pub(super) fn repository() -> String {
    match (env::var("GITHUB_SERVER_URL"), env::var("GITHUB_REPOSITORY")) {
        (Ok(server), Ok(name)) => format!("{server}/{name}"),
        _ => env!("CARGO_PKG_REPOSITORY").to_owned(),
    }
}

/// For every archive whose checksum is in `out`.
pub(super) fn write(out: &Path, repository: &str) -> Result<()> {
    let platform = |(os, arch): (&str, &str)| {
        let name = format!("loadproof-{VERSION}-{os}-{arch}");
        let sum = fs::read_to_string(out.join(format!("{name}.tar.gz.sha256"))).ok()?;
        Some(json!({
            "selector": {"matchLabels": {"os": os, "arch": arch}},
            "uri": format!("{repository}/releases/download/v{VERSION}/{name}.tar.gz"),
            "sha256": sum.split(' ').next(),
            "files": [{"from": format!("{name}/loadproof"), "to": "."}, {"from": format!("{name}/LICENSE"), "to": "."}],
            "bin": "loadproof",
        }))
    };
    let platforms = Vec::from_iter(PLATFORMS.into_iter().filter_map(platform));
    ensure!(!platforms.is_empty(), "there is no archive of version {VERSION} in {}", out.display());
    let spec = json!({
        "version": format!("v{VERSION}"),
        "homepage": repository,
        "shortDescription": "Load and verify images in kind, k3d and minikube",
        "description": "Loads images into a kind, k3d or minikube cluster, proves that they are on every node, and says why a pod does not get its image.",
        "platforms": platforms,
    });
    let manifest = json!({
        "apiVersion": "krew.googlecontainertools.github.com/v1alpha2",
        "kind": "Plugin",
        "metadata": {"name": "loadproof"},
        "spec": spec,
    });
    fs::write(out.join("loadproof.yaml"), serde_saphyr::to_string(&manifest)?)?;
    let installer = include_str!("install.sh").replace("@VERSION@", VERSION).replace("@REPOSITORY@", repository);
    Ok(fs::write(out.join("install.sh"), installer)?)
}
