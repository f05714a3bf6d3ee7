//! Platforms, and which of them a node runs.

use std::{fmt, str::FromStr};

use loadproof_model::Error::BadInput;
use serde::{Serialize, Serializer};

/// An operating system and a processor, as in `linux/arm/v7`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Platform {
    os: String,
    architecture: String,
    variant: String,
}

impl Platform {
    /// That of nodes on this machine.
    pub fn of_this_machine() -> Self {
        Self::of_linux_on(std::env::consts::ARCH)
    }

    /// For a processor as `uname -m` or Rust names it.
    pub(crate) fn of_linux_on(machine: &str) -> Self {
        Self::new("linux", machine, "").normalized()
    }

    pub(crate) fn new(os: &str, architecture: &str, variant: &str) -> Self {
        Self { os: os.to_owned(), architecture: architecture.to_owned(), variant: variant.to_owned() }
    }

    /// How well a node of this platform likes content for another: lowest is best, and `None` does not run.
    pub(super) fn rank(&self, content: &Self) -> Option<(bool, u32)> {
        let (node, content) = (self.normalized(), content.normalized());
        let newest = match (node.architecture.as_str(), content.architecture.as_str()) {
            _ if node.os != content.os => return None,
            _ if node == content => return Some((false, 0)),
            ("amd64", "amd64") | ("arm", "arm") | ("arm64", "arm64") => node.level()?,
            ("amd64", "386") => 10,
            ("arm64", "arm") => 80,
            _ => return None,
        };
        Some((node.architecture != content.architecture, newest.checked_sub(content.level()?)?))
    }

    pub(super) fn has_system_of(&self, other: &Self) -> bool {
        self.normalized().os == other.normalized().os
    }

    /// The variant in tenths: 82 for `v8.2`.
    fn level(&self) -> Option<u32> {
        if self.variant.is_empty() {
            return Some(if self.architecture == "arm64" { 80 } else { 10 });
        }
        let number = self.variant.strip_prefix('v')?;
        let (major, minor) = number.split_once('.').unwrap_or((number, "0"));
        Some(u32::from(major.parse::<u8>().ok()?) * 10 + u32::from(minor.parse::<u8>().ok()?))
    }

    /// With containerd's one spelling for each processor.
    pub(crate) fn normalized(&self) -> Self {
        let [os, architecture, variant] = [&self.os, &self.architecture, &self.variant].map(|part| part.to_lowercase());
        let (architecture, variant) = match (architecture.as_str(), variant.as_str()) {
            ("i386", _) => ("386", ""),
            ("amd64" | "x86_64" | "x86-64", "" | "v1") => ("amd64", ""),
            ("x86_64" | "x86-64", variant) => ("amd64", variant),
            ("arm64" | "aarch64", "" | "8" | "v8" | "v8.0") => ("arm64", ""),
            ("aarch64", variant) => ("arm64", variant),
            ("armhf", _) | ("arm", "" | "7") => ("arm", "v7"),
            ("armel", _) | ("arm", "6") => ("arm", "v6"),
            other => other,
        };
        Self::new(if os.is_empty() { "linux" } else { &os }, architecture, variant)
    }
}

impl FromStr for Platform {
    type Err = loadproof_model::Error;

    fn from_str(text: &str) -> loadproof_model::Result<Self> {
        let is_whole = text.split('/').all(|part| !part.is_empty());
        match text.split('/').collect::<Vec<_>>()[..] {
            [os, architecture] if is_whole => Ok(Self::new(os, architecture, "")),
            [os, architecture, variant] if is_whole => Ok(Self::new(os, architecture, variant)),
            _ => Err(BadInput("write a platform as in linux/amd64 or linux/arm/v7".to_owned())),
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [os, architecture] =
            [&self.os, &self.architecture].map(|part| if part.is_empty() { "unknown" } else { part });
        write!(formatter, "{os}/{architecture}{}{}", if self.variant.is_empty() { "" } else { "/" }, self.variant)
    }
}

impl Serialize for Platform {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("linux/amd64", "linux/x86_64 linux/386", "linux/amd64/v2 linux/arm64 windows/amd64")]
    #[case("linux/amd64/v3", "linux/amd64/v3 linux/amd64/v2 linux/amd64 linux/i386", "linux/amd64/v4")]
    #[case("linux/aarch64", "linux/arm64/v8 linux/arm linux/arm/v6", "linux/arm64/v8.2 linux/amd64")]
    #[case("linux/arm/v6", "linux/armel linux/arm/v5", "linux/arm linux/arm64")]
    #[case("linux/s390x", "linux/s390x", "linux/ppc64le")]
    fn a_node_prefers_the_nearest_platform(#[case] node: Platform, #[case] best_first: &str, #[case] never: &str) {
        let rank = |content: &str| node.rank(&content.parse().unwrap());
        assert!(best_first.split(' ').map(|content| rank(content).unwrap()).is_sorted_by(|one, next| one < next));
        assert!(never.split(' ').all(|content| rank(content).is_none()));
    }
}
