//! How each provider and its nodes are put together. Layers run from the least changed to the most, to be shared.

mod k3d;
mod kind;
mod minikube;

use loadproof_model::{Error::BadInput, cell::ProviderKind};
use semver::Version;

use crate::{
    parts::{
        Part,
        image::recipe::{Naming, Recipe},
    },
    versions::{ContainerdRelease, Kubernetes, NodeVersions},
};

pub(crate) struct Packaging {
    /// The part that has the program, and its folder in it.
    program: fn(&Version) -> (Part, &'static str),
    node: fn(Naming, NodeVersions) -> Recipe,
    pub helper: Option<fn() -> Recipe>,
    /// Parts that are not the real thing, each with what it is instead.
    pub stand_ins: [(&'static str, &'static str); 2],
    /// The containerd 2 in its own node image from each version on, oldest first. Earlier versions get 1.7.
    containerd_since: &'static [(Version, ContainerdRelease)],
}

pub(crate) fn of(provider: ProviderKind) -> Packaging {
    match provider {
        ProviderKind::Kind => kind::PACKAGING,
        ProviderKind::K3d => k3d::PACKAGING,
        ProviderKind::Minikube => minikube::PACKAGING,
    }
}

pub(crate) fn program(provider: ProviderKind, version: &str) -> loadproof_model::Result<(Part, &'static str)> {
    let version = Version::parse(version.trim_start_matches('v')).map_err(|_| {
        BadInput(format!("`{version}` is not a version of {provider}, such as {}", crate::pinned_version(provider)))
    })?;
    Ok((of(provider).program)(&version))
}

/// Each set of versions has a name of its own, so that building one does not drop another as superseded.
pub(crate) fn node(provider: ProviderKind, versions: NodeVersions) -> Recipe {
    let NodeVersions { kubernetes, containerd } = versions;
    let release = if kubernetes == Kubernetes::default() { String::new() } else { format!("-{kubernetes}") };
    let store = match containerd {
        _ if containerd.is_debians() => "1",
        _ if containerd == ContainerdRelease::NEWEST => "2",
        ContainerdRelease(version) => version,
    };
    let naming = Naming::hashed(format!("{provider}-node{release}-containerd{store}"), format!("v{kubernetes}"));
    (of(provider).node)(naming, versions)
}

impl ContainerdRelease {
    /// The one in the node image of this version of the provider, as far as this Kubernetes can run on it.
    pub fn of_node(provider: ProviderKind, version: &str, kubernetes: Kubernetes) -> Self {
        let version = Version::parse(version.trim_start_matches('v'));
        let mut shipped = of(provider).containerd_since.iter().rev();
        let own = shipped.find(|(first, _)| !version.as_ref().is_ok_and(|version| version < first));
        own.map(|(_, own)| *own).filter(|own| kubernetes.runs_on(*own)).unwrap_or(ContainerdRelease::DEBIANS)
    }
}

#[cfg(test)]
mod tests {
    use ProviderKind::{K3d, Kind};
    use rstest::rstest;

    use super::*;

    #[rstest]
    fn what_is_no_version_is_bad_input(#[values("", "latest", "0.19", "../0.19.0", "0.19.0 -x")] version: &str) {
        assert!(program(ProviderKind::Kind, version).unwrap_err().to_string().contains("is not a version of kind"));
    }

    #[test]
    fn a_node_needs_only_its_own_parts() {
        let keys = |provider, containerd| {
            let versions = NodeVersions { kubernetes: Kubernetes::default(), containerd };
            Part::Image(node(provider, versions)).inputs().iter().map(Part::key).collect::<Vec<_>>().join(" ")
        };
        let (old_k3d, new_kind) =
            (keys(ProviderKind::K3d, ContainerdRelease::DEBIANS), keys(ProviderKind::Kind, ContainerdRelease::NEWEST));
        for part in ["go/containerd", "debian/node-system", "images/store"] {
            assert!(new_kind.contains(part) && !old_k3d.contains(part), "{part}");
        }
    }

    #[test]
    fn nodes_of_other_versions_are_not_builds_of_one_image() {
        let name = |kubernetes: &str, containerd| {
            let versions =
                NodeVersions { kubernetes: kubernetes.parse().unwrap(), containerd: ContainerdRelease(containerd) };
            node(Kind, versions).short_name().to_owned()
        };
        assert_eq!(
            [name("1.33", "2.3.4"), name("1.33", "2.0.2"), name("1.22", "1.7")],
            ["kind-node-containerd2", "kind-node-containerd2.0.2", "kind-node-1.22.4-containerd1"]
        );
    }

    #[rstest]
    #[case(Kind, "0.19.0", "1.33", "1.7")]
    #[case(Kind, "0.26.0", "1.33", "1.7")]
    #[case(Kind, "v0.27.0", "1.33", "2.0.2")]
    #[case(Kind, "0.30.0", "1.33", "2.1.3")]
    #[case(Kind, "0.31.0", "1.23", "2.2.0")]
    #[case(Kind, "0.32.0-alpha+abc", "1.33", "2.2.0")]
    #[case(Kind, "0.33.0", "1.33", "2.3.4")]
    #[case(Kind, "0.34.0-alpha", "1.33", "2.3.4")]
    #[case(Kind, "0.33.0", "1.22", "1.7")]
    #[case(K3d, "5.4.0", "1.33", "2.3.4")]
    #[case(K3d, "5.9.0", "1.22", "1.7")]
    fn a_release_gets_the_containerd_of_its_own_node(
        #[case] provider: ProviderKind,
        #[case] version: &str,
        #[case] kubernetes: Kubernetes,
        #[case] containerd: &str,
    ) {
        assert_eq!(ContainerdRelease::of_node(provider, version, kubernetes).to_string(), containerd);
    }
}
