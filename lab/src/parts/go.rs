//! Programs built, unmodified, from Go modules.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use loadproof_cluster::command::Command;
use serde::Serialize;

use super::{CondaPackages, Part};
use crate::{Lab, host, versions::ContainerdRelease};

pub(crate) const GO_LINE: &str = "install Go 1.26 or later, or micromamba, with which the lab fetches Go itself";

/// The minor version of Go that containerd's module asks for.
const OLDEST_GO: u32 = 26;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct GoModule {
    pub name: String,
    pub version: String,
    pub path: String,
    /// The programs' folders inside the module.
    pub packages: &'static [&'static str],
    pub linker_flags: String,
}

impl GoModule {
    pub(crate) fn containerd(ContainerdRelease(version): ContainerdRelease) -> Self {
        let packages = &["/cmd/containerd", "/cmd/ctr", "/cmd/containerd-shim-runc-v2"];
        Self::new("containerd", "github.com/containerd/containerd/v2", version, packages)
    }

    /// Its program is called `server`.
    pub(crate) fn etcd(version: &str) -> Self {
        Self::new("etcd", "go.etcd.io/etcd/server/v3", version, &[""])
    }

    pub(crate) fn crictl() -> Self {
        Self::new("crictl", "sigs.k8s.io/cri-tools", "1.34.0", &["/cmd/crictl"])
    }

    pub(super) async fn build(&self, lab: &Lab, folder: &Path) -> Result<()> {
        /// One build fills the machine, and the next one reuses its packages. Downloads go on meanwhile.
        static COMPILING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

        let program = toolchain(lab).await?;
        let work = tempfile::tempdir_in(folder)?;
        let go = || {
            let command = host::build_command(&program).dir(work.path()).without_env("GOOS").without_env("GOARCH");
            command.env("GOWORK", "off").env("CGO_ENABLED", "0").env("GOBIN", folder).env("GOTMPDIR", work.path())
        };
        go().args(["mod", "init", "pinned"]).output().await?;
        // `go install MODULE@VERSION` also needs the module's list of versions, which a proxy may not have.
        for package in self.packages {
            go().args(["get", "-tool", &format!("{}{package}@v{}", self.path, self.version)]).output().await?;
        }
        let _turn = COMPILING.lock().await;
        let linker_flags = format!("-s -w {}", self.linker_flags);
        // The linker drops debug information, so the compiler need not spend time on it.
        let install = go().args(["install", "-tags", "no_btrfs", "-gcflags=all=-dwarf=false"]);
        install.args(["-ldflags", &linker_flags, "tool"]).output().await?;
        Ok(())
    }

    pub(crate) fn new(name: &str, path: &str, version: &str, packages: &'static [&'static str]) -> Self {
        Self { name: name.into(), version: version.into(), path: path.into(), packages, linker_flags: String::new() }
    }
}

/// The machine's Go if it is new enough, else conda-forge's, else an old one, which may fetch a newer by itself.
pub(crate) async fn toolchain(lab: &Lab) -> Result<PathBuf> {
    let own = host::find("go");
    if let Ok(go) = &own {
        let version = Command::new(go).args(["env", "GOVERSION"]).dir("/").output().await.unwrap_or_default();
        if minor_version(&version).is_some_and(|minor| minor >= OLDEST_GO) {
            return own;
        }
    }
    if host::find("micromamba").is_ok() {
        return Ok(lab.part(&Part::Conda(CondaPackages::go())).await?.join("bin/go"));
    }
    own.ok().context(GO_LINE)
}

fn minor_version(version: &str) -> Option<u32> {
    version.split_once("go1.")?.1.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("go1.26.8\n", Some(26))]
    #[case("go1.27rc1", Some(27))]
    #[case("", None)]
    fn go_versions_are_read(#[case] text: &str, #[case] minor: Option<u32>) {
        assert_eq!(minor_version(text), minor);
    }
}
