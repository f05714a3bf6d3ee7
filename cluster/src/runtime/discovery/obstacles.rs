//! What keeps a runtime that is there from running clusters, each with the line that fixes it.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use loadproof_model::cell::RuntimeKind;

pub(super) const KIND_CONTROLLERS: [&str; 3] = ["cpu", "memory", "pids"];

const DELEGATE: &str = "sudo mkdir -p /etc/systemd/system/user@.service.d && printf '[Service]\\nDelegate=yes\\n' | \
    sudo tee /etc/systemd/system/user@.service.d/delegate.conf && sudo systemctl daemon-reload";

/// Something that only the user can change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{why}\n  to fix it: {mend}")]
pub struct Obstacle {
    /// What is wrong.
    pub why: String,
    /// What the user can do about it.
    pub mend: String,
}

/// The inotify instances of the user that nodes run as. Each node's systemd, containerd and kubelet take several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inotify {
    /// `fs.inotify.max_user_instances`.
    pub(crate) limit: usize,
    /// How many are open in the processes that we may look into.
    pub(crate) used: usize,
}

impl Obstacle {
    pub(super) fn remote(kind: RuntimeKind, address: &str) -> Self {
        Self {
            why: format!(
                "{kind} is set to the remote engine {address}, but API servers are published on the engine's loopback only"
            ),
            mend: "run loadproof on that machine, or point the client at a `unix://` socket on this one".to_owned(),
        }
    }

    pub(crate) fn no_delegation(kind: RuntimeKind) -> Self {
        Self {
            why: format!("rootless {kind} needs cgroup v2 with cpu, memory and pids delegated, and cpuset for k3d"),
            mend: format!("on a host with cgroup v2, run `{DELEGATE}`, then log out and in again"),
        }
    }

    /// A snap has a `/tmp` of its own, and of the user's files sees those in their home that are not hidden.
    pub(super) fn out_of_a_snaps_reach(home: &Path, folders: &[PathBuf]) -> Option<Self> {
        let is_in_reach = |folder: &&PathBuf| {
            folder.strip_prefix(home).is_ok_and(|inside| !inside.as_os_str().as_encoded_bytes().starts_with(b"."))
        };
        folders.iter().find(|folder| !is_in_reach(folder)).map(|folder| Self {
            why: format!("Docker is a snap, which cannot read {}", folder.display()),
            mend: "work in a folder of your home, after `mkdir -p ~/loadproof/tmp && export TMPDIR=~/loadproof/tmp \
                   LOADPROOF_CACHE=~/loadproof/cache`"
                .to_owned(),
        })
    }
}

impl Inotify {
    /// With fewer free, not even one cluster is sure to start. Two k3d lab nodes and their podman take 18.
    const NEEDED: usize = 24;

    /// The line that raises the limit.
    pub(crate) const MEND: &str = "sudo sysctl fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288";

    /// `None` where the kernel has no inotify.
    pub(crate) fn of_user(uid: u32) -> Option<Self> {
        let limit = fs::read_to_string("/proc/sys/fs/inotify/max_user_instances").ok()?.trim().parse().ok()?;
        let processes = fs::read_dir("/proc").ok()?.flatten();
        let own = processes.filter(|process| process.metadata().is_ok_and(|metadata| metadata.uid() == uid));
        let descriptors = own.filter_map(|process| fs::read_dir(process.path().join("fd")).ok()).flatten().flatten();
        let targets = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
        Some(Self { limit, used: targets.filter(|target| target == Path::new("anon_inode:inotify")).count() })
    }

    pub(crate) fn obstacle(self) -> Option<Obstacle> {
        let Self { limit, used } = self;
        (limit.saturating_sub(used) < Self::NEEDED).then(|| Obstacle {
            why: format!("{used} of {limit} inotify instances are in use, and a cluster needs about {}", Self::NEEDED),
            mend: format!("run `{}`", Self::MEND.replace("=512", &format!("={}", (limit * 2).max(512)))),
        })
    }
}

/// Whether this user's systemd manager, or our own cgroup where there is none, lacks one of these controllers.
pub(crate) fn lacks_delegation(needed: &[&str]) -> bool {
    let uid = rustix::process::geteuid().as_raw();
    let controllers = |cgroup: &str| fs::read_to_string(format!("/sys/fs/cgroup{cgroup}/cgroup.controllers")).ok();
    let own = || controllers(fs::read_to_string("/proc/self/cgroup").ok()?.trim().strip_prefix("0::")?);
    let held = controllers(&format!("/user.slice/user-{uid}.slice/user@{uid}.service")).or_else(own);
    !holds_all(&held.unwrap_or_default(), needed)
}

fn holds_all(controllers: &str, needed: &[&str]) -> bool {
    needed.iter().all(|name| controllers.split_whitespace().any(|held| held == *name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpuset_is_not_cpu() {
        assert!(!holds_all("cpuset memory pids\n", &KIND_CONTROLLERS));
        assert!(holds_all("cpuset cpu io memory pids\n", &KIND_CONTROLLERS));
    }

    #[test]
    fn only_a_nearly_spent_limit_is_an_obstacle_and_the_mend_raises_it() {
        assert_eq!(Inotify { limit: 128, used: 40 }.obstacle(), None);
        assert!(Inotify { limit: 128, used: 120 }.obstacle().unwrap().mend.contains("instances=512"));
        assert!(Inotify { limit: 512, used: 510 }.obstacle().unwrap().mend.contains("instances=1024"));
    }

    #[test]
    fn a_snap_reaches_only_the_plain_folders_of_a_home() {
        let is_blocked =
            |folder: &str| Obstacle::out_of_a_snaps_reach(Path::new("/home/me"), &[folder.into()]).is_some();
        let folders = ["/tmp", "/home/me/.cache/loadproof", "/home/me/loadproof/tmp", "/home/me/work/.hidden"];
        assert_eq!(folders.map(is_blocked), [true, true, false, false]);
    }
}
