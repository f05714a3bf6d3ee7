//! Packages from Debian, through mmdebstrap and the mirror that this machine already uses.

use std::{fs::File, path::Path};

use anyhow::Result;
use loadproof_cluster::command::Command;
use serde::Serialize;

use crate::{
    Lab,
    host::{self, Need},
};

/// Where the packages have their libraries, and the program there that loads them.
pub(crate) const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
pub(crate) const LOADER: &str = "ld-linux-x86-64.so.2";

/// What a kind node boots: nothing that `kindest/node` lacks.
pub(crate) const NODE_SYSTEM: DebianPackages = DebianPackages::stable(
    "node-system",
    "systemd,systemd-sysv,runc,iptables,iproute2,conntrack,ethtool,procps,mount,kmod",
);

/// What a minikube node boots. It has no `modprobe`, which minikube would call.
pub(crate) const MINIKUBE_SYSTEM: DebianPackages = DebianPackages::stable(
    "minikube-system",
    "systemd,systemd-sysv,runc,iptables,iproute2,conntrack,ethtool,procps,mount,openssh-server,openssl,sudo",
);

/// Single programs for nodes and for the images on them.
pub(crate) const NODE_PROGRAMS: DebianPackages = DebianPackages::stable(
    "node-programs",
    "containerd,runc,etcd-server,containernetworking-plugins,iptables,busybox-static,catatonit,curl",
);

/// For `flock`, which the busybox of `rancher/k3s` has and Debian's lacks.
pub(crate) const UTIL_LINUX: DebianPackages = DebianPackages::stable("util-linux", "util-linux");

/// Debian 12's own Docker cannot start a privileged container on a host that lacks a capability.
pub(crate) const DOCKER: DebianPackages =
    DebianPackages::stable("docker", "docker.io,docker-cli,containerd,catatonit,busybox-static");

pub(crate) const NEWEST_DOCKER: DebianPackages = DebianPackages {
    name: "docker-newest",
    packages: "docker.io,docker-cli,containerd,runc,catatonit",
    suite: Suite::Testing,
};

pub(crate) const NEWEST_PODMAN: DebianPackages = DebianPackages {
    name: "podman-newest",
    packages: "podman,conmon,runc,netavark,aardvark-dns,catatonit",
    suite: Suite::Testing,
};

pub(crate) const SIDECARS: DebianPackages = DebianPackages::stable("sidecars", "docker-registry,squid,busybox-static");

/// A workstation with rootless podman, as `apt-get install podman` leaves it.
pub(crate) const GUEST: DebianPackages = DebianPackages::stable(
    "virtual-host",
    "linux-image-cloud-amd64,initramfs-tools,kmod,udev,systemd,systemd-sysv,dbus,dbus-user-session,libpam-systemd,\
     login,sudo,procps,iproute2,podman,crun,uidmap,passt,netavark,aardvark-dns,nftables,catatonit",
);

pub(crate) const MMDEBSTRAP: [Need; 1] = [Need::named("mmdebstrap")];

#[derive(Clone, Debug, Serialize)]
pub(crate) struct DebianPackages {
    pub name: &'static str,
    packages: &'static str,
    #[serde(skip_serializing_if = "Suite::is_stable")]
    pub suite: Suite,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) enum Suite {
    Stable,
    Testing,
}

impl Suite {
    pub(crate) fn title(self) -> &'static str {
        if self.is_stable() { "Debian 13" } else { "Debian testing" }
    }

    fn is_stable(&self) -> bool {
        *self == Self::Stable
    }
}

impl DebianPackages {
    pub(super) const fn stable(name: &'static str, packages: &'static str) -> Self {
        Self { name, packages, suite: Suite::Stable }
    }

    /// Writes a tar file of a system with these packages installed.
    pub(super) async fn install(&self, lab: &Lab, archive: &Path) -> Result<()> {
        if !host::is_root() {
            lab.require(&[Need { program: "newuidmap", package: "uidmap" }]).await?;
        }
        self.bootstrap(lab, "essential", archive).await
    }

    /// Unpacks the packages' files as the calling user.
    pub(super) async fn unpack(&self, lab: &Lab, folder: &Path) -> Result<()> {
        let work = tempfile::tempdir_in(folder)?;
        let archive = work.path().join("files.tar");
        self.bootstrap(lab, "extract", &archive).await?;
        let folder = folder.to_owned();
        Ok(tokio::task::spawn_blocking(move || tar::Archive::new(File::open(archive)?).unpack(folder)).await??)
    }

    async fn bootstrap(&self, lab: &Lab, variant: &str, archive: &Path) -> Result<()> {
        lab.require(&MMDEBSTRAP).await?;
        let work = tempfile::tempdir_in(archive.parent().unwrap_or(archive))?;
        let mmdebstrap = if host::is_root() {
            // It mounts the host's /dev and /sys in its tree. In namespaces of its own, no mount or process
            // outlives an interrupted build, whose folder the next run removes.
            let isolated = ["--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "mmdebstrap"];
            host::build_command("unshare").args(isolated).env("TMPDIR", work.path())
        } else if variant == "extract" {
            // Unpacking runs no package's scripts, so it needs no user namespace either.
            host::build_command("mmdebstrap").arg("--mode=chrootless").env("TMPDIR", work.path())
        } else {
            host::build_command("mmdebstrap")
        };
        let unread = ["doc", "man", "locale"].map(|folder| format!("--dpkgopt=path-exclude=/usr/share/{folder}/*"));
        let suite = if self.suite.is_stable() { "trixie" } else { "forky" };
        mmdebstrap
            .env("PATH", host::search_path())
            .args(["--format=tar", "--skip=output/dev", &format!("--variant={variant}")])
            .arg(format!("--include={}", self.packages))
            // A mirror that is a snapshot serves release files that have expired. Their signatures are still checked.
            .arg(r#"--aptopt=Acquire::Check-Valid-Until "false""#)
            .args(unread)
            .arg(suite)
            .arg(archive)
            .args(mirror().await.map(|mirror| format!("deb {mirror} {suite} main")))
            .output()
            .await?;
        Ok(())
    }
}

/// The Debian mirror in apt's settings. Without one, mmdebstrap uses its own default.
async fn mirror() -> Option<String> {
    let targets = Command::of(["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]);
    targets.output().await.ok()?.lines().min().map(str::to_owned)
}
