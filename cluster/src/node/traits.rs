//! What a node is asked once: its processor, and where its store listens.

use anyhow::{Context, Result};

use crate::{
    archive::Platform,
    command::{Command, Record},
};

/// The file in which a node tells `crictl` where its store listens.
const CLIENT_SETTINGS: &str = "/etc/crictl.yaml";

/// k3s has no such file.
const SOCKET_OF_K3S: &str = "/run/k3s/containerd/containerd.sock";

/// The stores that a node may run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StoreKind {
    /// The providers' own nodes have this one.
    #[default]
    Containerd,
    /// CRI-O.
    Crio,
    /// Docker, behind cri-dockerd or the kubelet's own shim.
    Docker,
}

/// What does not change while a node runs.
#[derive(Clone, Debug)]
pub struct Traits {
    /// That of the images which it runs with no emulator.
    pub platform: Platform,
    /// Its store.
    pub store: StoreKind,
    pub(super) socket: String,
}

impl Traits {
    /// For a node, or for a container of its image.
    pub fn question() -> Command {
        Command::of(["sh", "-ec", r#"uname -m; [ ! -e "$0" ] || cat "$0""#, CLIENT_SETTINGS])
    }

    /// Reads the answer to [`question`](Self::question).
    pub fn of(answer: Record) -> Result<Self> {
        Self::read(&answer.into_stdout()?)
    }

    fn read(answer: &str) -> Result<Self> {
        let (machine, settings) = answer.split_once('\n').context("`uname -m` printed nothing")?;
        let endpoint = settings.lines().find_map(|line| line.strip_prefix("runtime-endpoint:"));
        let socket = endpoint.and_then(|rest| rest.split([' ', '"', '\'']).find(|word| word.contains('/')));
        let socket = socket.map_or(SOCKET_OF_K3S, |address| address.trim_start_matches("unix://"));
        let (store, socket) = match socket.rsplit('/').next() {
            Some("crio.sock") => (StoreKind::Crio, socket),
            Some("cri-dockerd.sock" | "dockershim.sock") => (StoreKind::Docker, "/var/run/docker.sock"),
            _ => (StoreKind::Containerd, socket),
        };
        Ok(Self { platform: Platform::of_linux_on(machine), store, socket: socket.to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use super::{StoreKind::*, *};

    #[rstest::rstest]
    #[case("runtime-endpoint: unix:///run/crio/crio.sock\n", Crio, "/run/crio/crio.sock")]
    #[case("timeout: 0\r\nruntime-endpoint: \"unix:///var/run/crio.sock\"\r\n", Crio, "/var/run/crio.sock")]
    #[case("# runtime-endpoint: unix:///crio.sock\nruntime-endpoint: unix:///c.sock # ours", Containerd, "/c.sock")]
    #[case("runtime-endpoint: unix:///var/run/cri-dockerd.sock\n", Docker, "/var/run/docker.sock")]
    #[case("", Containerd, SOCKET_OF_K3S)]
    fn the_store_is_the_one_that_crictl_talks_to(#[case] settings: &str, #[case] store: StoreKind, #[case] at: &str) {
        let traits = Traits::read(&format!("aarch64\n{settings}")).unwrap();
        assert_eq!((traits.store, &*traits.socket, &*traits.platform.to_string()), (store, at, "linux/arm64"));
    }
}
