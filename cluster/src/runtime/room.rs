//! How many nodes fit on an engine's machine at once.

use super::{Runtime, discovery::Inotify, host::Host};

/// Of a control-plane node with its pods, and of all that runs beside the nodes.
const MEBIBYTES_OF_A_NODE: u64 = 600;

/// Of a kind node: its systemd, containerd, kubelet and control plane, and a watch for each of our pods.
const INOTIFY_OF_A_NODE: usize = 20;

/// What root is taken to have in use on a desktop, as no other user can count them.
const INOTIFY_OF_ROOT: usize = 32;

/// What there is too little of for more nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scarce {
    /// The machine's memory.
    Memory,
    /// `fs.inotify.max_user_instances`.
    Inotify,
}

/// The most nodes that can be up at once, and what limits them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    /// How many.
    pub nodes: usize,
    /// Why no more.
    pub scarce: Scarce,
}

impl Room {
    /// `None` if neither the memory nor the inotify limit is known. Call it before the first node starts.
    pub fn on(runtime: &Runtime, host: &Host) -> Option<Self> {
        Self::given(host.mebibytes, runtime.inotify())
    }

    fn given(mebibytes: u64, inotify: Option<Inotify>) -> Option<Self> {
        let nodes = usize::try_from(mebibytes / MEBIBYTES_OF_A_NODE).ok().filter(|_| mebibytes > 0);
        let by_memory = nodes.map(|nodes| Self { nodes, scarce: Scarce::Memory });
        let by_inotify = inotify.map(|Inotify { limit, used }| Self {
            nodes: limit.saturating_sub(used) / INOTIFY_OF_A_NODE,
            scarce: Scarce::Inotify,
        });
        by_memory.into_iter().chain(by_inotify).min_by_key(|room| room.nodes)
    }
}

impl Scarce {
    /// What to do for more.
    pub fn mend(self) -> String {
        match self {
            Self::Memory => "give the engine's machine 4 GiB (`podman machine set --memory 4096`, or Docker Desktop's \
                             settings)"
                .to_owned(),
            Self::Inotify => format!("run `{}`", Inotify::MEND),
        }
    }
}

impl Runtime {
    /// The inotify instances of the user that its nodes run as. `None` for an engine in a virtual machine.
    pub(crate) fn inotify(&self) -> Option<Inotify> {
        let own = rustix::process::geteuid();
        let seen =
            Inotify::of_user(if self.rootless { own.as_raw() } else { 0 }).filter(|_| self.shares_our_kernel())?;
        Some(if self.rootless || own.is_root() { seen } else { Inotify { used: INOTIFY_OF_ROOT, ..seen } })
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::a_macs_engine(1945, None, Some((3, Scarce::Memory)))]
    #[case::a_busy_desktop(32_000, Some(Inotify { limit: 128, used: 60 }), Some((3, Scarce::Inotify)))]
    #[case::a_runner(16_000, Some(Inotify { limit: 1024, used: 9 }), Some((26, Scarce::Memory)))]
    #[case::an_engine_that_does_not_say(0, None, None)]
    fn the_scarcer_decides(
        #[case] mebibytes: u64,
        #[case] inotify: Option<Inotify>,
        #[case] room: Option<(usize, Scarce)>,
    ) {
        assert_eq!(Room::given(mebibytes, inotify).map(|room| (room.nodes, room.scarce)), room);
    }
}
