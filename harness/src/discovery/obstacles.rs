//! What keeps a runtime that is there from running clusters, each with the line that mends it.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use crate::plan::{ProviderKind, Runtime, RuntimeKind};

pub(super) const KIND_CONTROLLERS: [&str; 3] = ["cpu", "memory", "pids"];

/// Something that only the user can change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{why}\n  to mend it: {mend}")]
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
    pub limit: usize,
    /// How many are open in the processes that we may look into.
    pub used: usize,
}

/// What keeps this provider's clusters from starting on this runtime, as far as can be told beforehand.
pub fn obstacle(runtime: &Runtime, provider: ProviderKind) -> Option<Obstacle> {
    if provider == ProviderKind::K3d && runtime.kind == RuntimeKind::Podman && is_before(&runtime.version, 4) {
        return Some(Obstacle {
            why: format!("k3d needs podman 4 or later, and this is {}", runtime.version),
            mend: "install a newer podman, or pass `--provider kind`".to_owned(),
        });
    }
    // An engine in a virtual machine has a kernel of its own.
    if runtime.socket != runtime.engine_socket || !cfg!(target_os = "linux") {
        return None;
    }
    if provider == ProviderKind::K3d && runtime.rootless && lacks_delegation(&["cpuset"]) {
        return Some(Obstacle::no_delegation(runtime.kind));
    }
    Inotify::of_user(if runtime.rootless { rustix::process::geteuid().as_raw() } else { 0 })?.obstacle()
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

    pub(super) fn no_delegation(kind: RuntimeKind) -> Self {
        Self {
            why: format!("rootless {kind} needs cgroup v2 with cpu, memory and pids delegated, and cpuset for k3d"),
            mend: "on a host with cgroup v2, put `[Service]` and `Delegate=yes` into \
                   /etc/systemd/system/user@.service.d/delegate.conf, run `sudo systemctl daemon-reload` and \
                   `sudo loginctl enable-linger $USER`, and restart your session"
                .to_owned(),
        }
    }
}

impl Inotify {
    /// With fewer free, not even one cluster is sure to start. Two k3d lab nodes and their podman take 18.
    const NEEDED: usize = 24;

    /// The line that raises the limit.
    pub const MEND: &str = "sudo sysctl fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288";

    /// `None` where the kernel has no inotify.
    pub fn of_user(uid: u32) -> Option<Self> {
        let limit = fs::read_to_string("/proc/sys/fs/inotify/max_user_instances").ok()?.trim().parse().ok()?;
        let processes = fs::read_dir("/proc").ok()?.flatten();
        let own = processes.filter(|process| process.metadata().is_ok_and(|metadata| metadata.uid() == uid));
        let descriptors = own.filter_map(|process| fs::read_dir(process.path().join("fd")).ok()).flatten().flatten();
        let targets = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
        Some(Self { limit, used: targets.filter(|target| target == Path::new("anon_inode:inotify")).count() })
    }

    fn obstacle(self) -> Option<Obstacle> {
        let Self { limit, used } = self;
        (limit.saturating_sub(used) < Self::NEEDED).then(|| Obstacle {
            why: format!("{used} of {limit} inotify instances are in use, and a cluster needs about {}", Self::NEEDED),
            mend: format!("run `{}`", Self::MEND.replace("=512", &format!("={}", (limit * 2).max(512)))),
        })
    }
}

/// Whether this user's systemd manager, or our own cgroup where there is none, lacks one of these controllers.
pub(super) fn lacks_delegation(needed: &[&str]) -> bool {
    let uid = rustix::process::geteuid().as_raw();
    let controllers = |cgroup: &str| fs::read_to_string(format!("/sys/fs/cgroup{cgroup}/cgroup.controllers")).ok();
    let own = || controllers(fs::read_to_string("/proc/self/cgroup").ok()?.trim().strip_prefix("0::")?);
    let held = controllers(&format!("/user.slice/user-{uid}.slice/user@{uid}.service")).or_else(own);
    !holds_all(&held.unwrap_or_default(), needed)
}

fn holds_all(controllers: &str, needed: &[&str]) -> bool {
    needed.iter().all(|name| controllers.split_whitespace().any(|held| held == *name))
}

fn is_before(version: &str, major: u32) -> bool {
    version.split('.').next().and_then(|first| first.parse::<u32>().ok()).is_some_and(|first| first < major)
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
    fn versions_are_compared_as_numbers() {
        assert_eq!(["3.4.4", "4.0.0", "10.1.0"].map(|version| is_before(version, 4)), [true, false, false]);
    }

    #[test]
    fn only_a_nearly_spent_limit_is_an_obstacle_and_the_mend_raises_it() {
        assert_eq!(Inotify { limit: 128, used: 40 }.obstacle(), None);
        assert!(Inotify { limit: 128, used: 120 }.obstacle().unwrap().mend.contains("instances=512"));
        assert!(Inotify { limit: 512, used: 510 }.obstacle().unwrap().mend.contains("instances=1024"));
    }
}
