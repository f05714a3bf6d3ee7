//! The words that say what a cell is made of.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray, VariantNames};

/// Defines an enum whose names are the same in flags, files and output.
#[macro_export]
macro_rules! word {
    ($(#[$meta:meta])* pub enum $name:ident { $($body:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema, Display, EnumString, VariantArray, VariantNames)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        pub enum $name { $($body)* }
    };
}

word! {
    /// The host's container engine.
    pub enum RuntimeKind {
        /// Docker.
        Docker,
        /// podman.
        Podman,
    }
}

word! {
    /// The tool that makes clusters.
    pub enum ProviderKind {
        /// kind.
        Kind,
        /// k3d.
        #[strum(serialize = "k3d")]
        K3d,
        /// minikube.
        Minikube,
    }
}

word! {
    /// Where a cell's node image comes from.
    pub enum NodeOrigin {
        /// The provider's own default.
        Upstream,
        /// `--node-image`.
        Custom,
        /// Put together from packages by the lab.
        Lab,
    }
}

word! {
    /// Where the runtime keeps images, which decides what its `save` writes.
    pub enum ImageStore {
        /// Docker's graph drivers, or podman's storage.
        Classic,
        /// Docker's containerd image store.
        Containerd,
    }
}

word! {
    /// How podman's client works, which decides what its `save` writes. Docker's always counts as local.
    pub enum Client {
        /// On the storage itself.
        Local,
        /// Through a service, as on a Mac or with `CONTAINER_HOST`.
        Remote,
    }
}

word! {
    /// A processor that fixtures can be made for.
    pub enum Architecture {
        /// x86-64.
        #[strum(serialize = "amd64")]
        Amd64,
        /// 64-bit Arm.
        #[strum(serialize = "arm64")]
        Arm64,
    }
}

impl Architecture {
    /// The one that this program runs on.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

    /// The architecture that is not this one.
    pub fn other(self) -> Self {
        match self {
            Self::Amd64 => Self::Arm64,
            Self::Arm64 => Self::Amd64,
        }
    }
}
