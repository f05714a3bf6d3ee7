//! The versions of Kubernetes, containerd and the runtimes that the lab can put together.

use std::{fmt, str::FromStr};

use strum::{Display, EnumString, VariantArray, VariantNames};

/// A release of Kubernetes that conda-forge has, with the image names that its kubeadm expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kubernetes {
    pub(crate) minor: u64,
    patch: u64,
    pub(crate) etcd_tag: &'static str,
    pub(crate) coredns_tag: &'static str,
}

/// A release of containerd on a lab node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContainerdRelease(pub(crate) &'static str);

/// The versions on a lab node.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NodeVersions {
    pub kubernetes: Kubernetes,
    pub containerd: ContainerdRelease,
}

/// Which Docker and podman the lab's runtimes are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantArray, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum RuntimeVersion {
    /// Debian 13's Docker, and the podman of the machine's own packages.
    #[default]
    Stable,
    /// Those of Debian's testing suite.
    Newest,
}

impl Kubernetes {
    /// Oldest first.
    pub(crate) const ALL: [Self; 10] = [
        Self::new(22, 4, "3.5.0-0", "v1.8.4"),
        Self::new(23, 6, "3.5.1-0", "v1.8.6"),
        Self::new(24, 3, "3.5.3-0", "v1.8.6"),
        Self::new(25, 3, "3.5.4-0", "v1.9.3"),
        Self::new(29, 4, "3.5.12-0", "v1.11.1"),
        Self::new(30, 3, "3.5.12-0", "v1.11.1"),
        Self::new(31, 4, "3.5.15-0", "v1.11.3"),
        Self::new(32, 3, "3.5.16-0", "v1.11.3"),
        Self::USUAL,
        Self::new(34, 3, "3.6.5-0", "v1.12.1"),
    ];

    /// The newest that takes Debian's etcd, and so needs no build of another.
    const USUAL: Self = Self::new(33, 4, "3.5.21-0", "v1.12.0");

    const fn new(minor: u64, patch: u64, etcd_tag: &'static str, coredns_tag: &'static str) -> Self {
        Self { minor, patch, etcd_tag, coredns_tag }
    }

    /// Before 1.23 a kubelet speaks only a version of the CRI that containerd 2 has dropped.
    pub fn runs_on(self, containerd: ContainerdRelease) -> bool {
        self.minor >= 23 || containerd.is_debians()
    }

    pub(crate) fn registry(self) -> &'static str {
        if self.minor < 25 { "k8s.gcr.io" } else { "registry.k8s.io" }
    }
}

impl Default for Kubernetes {
    fn default() -> Self {
        Self::USUAL
    }
}

impl fmt::Display for Kubernetes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "1.{}.{}", self.minor, self.patch)
    }
}

impl FromStr for Kubernetes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = match text.trim().trim_start_matches('v') {
            "oldest" => Self::ALL.first(),
            "newest" => Self::ALL.last(),
            asked => Self::ALL.iter().find(|it| asked == it.to_string() || asked == format!("1.{}", it.minor)),
        };
        let offered = Self::ALL.map(|release| release.to_string()).join(", ");
        found.copied().ok_or_else(|| format!("the lab has {offered}; give one of them, `oldest` or `newest`"))
    }
}

impl ContainerdRelease {
    /// Debian's.
    pub const DEBIANS: Self = Self("1.7");
    /// The one in kind's newest node image.
    pub const NEWEST: Self = Self("2.3.4");

    /// Whether it is Debian's 1.7, and not a build of the Go module.
    pub(crate) fn is_debians(self) -> bool {
        self == ContainerdRelease::DEBIANS
    }
}

impl fmt::Display for ContainerdRelease {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("1.22", "1.22.4")]
    #[case(" v1.30.3\r", "1.30.3")]
    #[case("oldest", "1.22.4")]
    #[case("newest", "1.34.3")]
    fn a_release_is_named_by_its_minor_or_whole_version(#[case] text: &str, #[case] release: &str) {
        assert_eq!(text.parse::<Kubernetes>().unwrap().to_string(), release);
    }

    #[rstest]
    fn no_other_release_stands_in_for_the_one_asked_for(#[values("", "1", "1.3", "1.27", "1.33.1")] text: &str) {
        assert!(text.parse::<Kubernetes>().unwrap_err().contains("1.22.4, 1.23.6"));
    }
}
