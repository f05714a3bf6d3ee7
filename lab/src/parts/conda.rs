//! Packages from conda-forge, through micromamba and whatever mirror it is set to use.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::{host, versions::Kubernetes};

pub(crate) const MICROMAMBA_LINE: &str = "install micromamba and put it on PATH: the lab takes Kubernetes and other programs from \
    conda-forge (https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html)";

#[derive(Clone, Debug, Serialize)]
pub(crate) struct CondaPackages {
    pub name: &'static str,
    /// Names and versions.
    packages: Vec<(&'static str, String)>,
}

impl CondaPackages {
    pub(crate) fn kubernetes(release: Kubernetes) -> Self {
        let own = ["kubernetes-server", "kubernetes-node", "kubernetes-client"].map(|name| (name, release.to_string()));
        Self { name: "kubernetes", packages: own.into_iter().chain([("coredns", "1.8.4".to_owned())]).collect() }
    }

    pub(crate) fn build_tools() -> Self {
        let pinned = [("tilt", "0.36.3"), ("kubernetes-helm", "4.2.0"), ("ko", "0.18.1")];
        Self { name: "build-tools", packages: pinned.map(|(name, version)| (name, version.to_owned())).into() }
    }

    pub(crate) fn linters() -> Self {
        Self { name: "linters", packages: vec![("shellcheck", "0.11.0".into()), ("actionlint", "1.7.12".into())] }
    }

    pub(super) fn go() -> Self {
        Self { name: "go", packages: vec![("go-nocgo", "1.26".to_owned())] }
    }

    pub(super) async fn install(&self, folder: &Path) -> Result<()> {
        let micromamba = host::find("micromamba").ok().context(MICROMAMBA_LINE)?;
        // A root of its own, so that the user's environments and package cache stay as they are.
        let work = tempfile::tempdir_in(folder)?;
        let environment = work.path().join("environment");
        host::build_command(micromamba)
            .args(["create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
            .arg(&environment)
            .args(self.packages.iter().map(|(name, version)| format!("{name}={version}")))
            .env("MAMBA_ROOT_PREFIX", work.path().join("root"))
            .env("CONDA_PKGS_DIRS", work.path().join("packages"))
            .output()
            .await?;
        for entry in fs::read_dir(environment)? {
            let entry = entry?;
            fs::rename(entry.path(), folder.join(entry.file_name()))?;
        }
        Ok(())
    }
}
