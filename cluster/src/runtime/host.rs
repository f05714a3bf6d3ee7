//! The machine that an engine runs on, which is a virtual one on a Mac.

use std::fmt;

use anyhow::{Context, Result};
use bollard::models::{SystemInfo, SystemInfoCgroupVersionEnum};

use super::{Runtime, engine_at};

/// What an engine says of its machine.
#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub(crate) system: String,
    /// The kernel's release.
    pub(crate) kernel: String,
    /// Whether it has cgroup v1, which Kubernetes 1.35 and later refuse unless told otherwise.
    pub has_cgroup_v1: bool,
    /// Its memory in MiB, or 0 if the engine does not say.
    pub(crate) mebibytes: u64,
    /// How many processors it has, or 0 if the engine does not say.
    pub processors: u64,
}

impl Host {
    /// Asks the engine.
    pub async fn of(runtime: &Runtime) -> Result<Self> {
        let info = async { engine_at(&runtime.socket)?.info().await }.await;
        Ok(info.with_context(|| format!("{} does not describe its machine", runtime.kind))?.into())
    }

    /// This machine, for an engine that will run on it and has not started yet.
    #[cfg(target_os = "linux")]
    pub fn this_machine() -> Option<Self> {
        let (names, memory) = (rustix::system::uname(), rustix::system::sysinfo());
        Some(Self {
            system: "Linux".to_owned(),
            kernel: names.release().to_string_lossy().into_owned(),
            has_cgroup_v1: !std::path::Path::new("/sys/fs/cgroup/cgroup.controllers").exists(),
            mebibytes: (memory.totalram * u64::from(memory.mem_unit)) >> 20,
            processors: std::thread::available_parallelism().map_or(0, |count| count.get() as u64),
        })
    }

    /// No engine runs on this machine itself.
    #[cfg(not(target_os = "linux"))]
    pub fn this_machine() -> Option<Self> {
        None
    }
}

impl From<SystemInfo> for Host {
    fn from(info: SystemInfo) -> Self {
        let number = |value: Option<i64>| value.and_then(|value| u64::try_from(value).ok()).unwrap_or(0);
        Self {
            system: info.operating_system.unwrap_or_default(),
            kernel: info.kernel_version.unwrap_or_default(),
            has_cgroup_v1: info.cgroup_version == Some(SystemInfoCgroupVersionEnum::_1),
            mebibytes: number(info.mem_total) >> 20,
            processors: number(info.ncpu),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { system, kernel, mebibytes, processors, .. } = self;
        let (cgroup, gibibytes) = (if self.has_cgroup_v1 { 1 } else { 2 }, *mebibytes as f64 / 1024.0);
        let size = format!("{gibibytes:.1} GiB of memory, {processors} CPUs");
        write!(formatter, "{system}, kernel {kernel}, cgroup v{cgroup}, {size}")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_engines_answer_is_put_in_one_line() {
        let info = json!({"OperatingSystem": "fedora", "KernelVersion": "6.11.3", "CgroupVersion": "2", "MemTotal": 2_040_000_000, "NCPU": 4});
        let host = Host::from(serde_json::from_value::<SystemInfo>(info).unwrap());
        assert_eq!(host.to_string(), "fedora, kernel 6.11.3, cgroup v2, 1.9 GiB of memory, 4 CPUs");
        let old = serde_json::from_value::<SystemInfo>(json!({"CgroupVersion": "1"})).unwrap();
        assert!(Host::from(old).has_cgroup_v1);
    }
}
