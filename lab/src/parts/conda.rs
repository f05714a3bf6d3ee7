//! Packages from conda-forge, through micromamba and whatever mirror it is set to use.

use std::{fs, ops::Not, path::Path};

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
    /// Whether the packages that they depend on are left out.
    #[serde(skip_serializing_if = "Not::not")]
    is_alone: bool,
}

impl CondaPackages {
    fn new<'a>(name: &'static str, packages: impl IntoIterator<Item = (&'static str, &'a str)>) -> Self {
        let packages = packages.into_iter().map(|(name, version)| (name, version.to_owned())).collect();
        Self { name, packages, is_alone: false }
    }

    /// One program that needs no other package.
    pub(crate) fn alone(name: &'static str, version: &str) -> Self {
        Self { is_alone: true, ..Self::new(name, [(name, version)]) }
    }

    pub(crate) fn kubernetes(release: Kubernetes) -> Self {
        let version = release.to_string();
        let own = ["kubernetes-server", "kubernetes-node", "kubernetes-client"].map(|name| (name, &*version));
        Self::new("kubernetes", own.into_iter().chain([("coredns", "1.8.4")]))
    }

    pub(crate) fn build_tools() -> Self {
        Self::new("build-tools", [("tilt", "0.36.3"), ("kubernetes-helm", "4.2.0"), ("ko", "0.18.1")])
    }

    pub(crate) fn linters() -> Self {
        Self::new("linters", [("shellcheck", "0.11.0"), ("actionlint", "1.7.12")])
    }

    pub(super) fn go() -> Self {
        Self::new("go", [("go-nocgo", "1.26")])
    }

    pub(super) async fn install(&self, folder: &Path) -> Result<()> {
        let micromamba = host::find("micromamba").ok().context(MICROMAMBA_LINE)?;
        // A root of its own, so that the user's environments and package cache stay as they are.
        let work = tempfile::tempdir_in(folder)?;
        let environment = work.path().join("environment");
        host::build_command(micromamba)
            .args(["create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
            .arg(&environment)
            .args(self.is_alone.then_some("--no-deps"))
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
