//! Runtimes, tools and node images put together from packages, for machines with no container registry.
//!
//! Every method may run at the same time as any other, in one process or in several. Calling them together lets
//! downloads overlap with builds.

mod host;
mod kit;
mod parts;
mod provider;
mod runtime;
mod survey;
mod versions;
mod vm;

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, ensure};
use futures::future::OptionFuture;
use loadproof_cluster::cache::Cache;
use loadproof_model::cell::ProviderKind;

use serde::Serialize;
use sha2::{Digest, Sha256};

pub use crate::{
    kit::Kit,
    parts::image::LabImage,
    runtime::{RunningRuntime, RunningService, podman_service, supervise},
    survey::SurveyLine,
    versions::{ContainerdRelease, Kubernetes, RuntimeVersion},
    vm::GuestCommand,
};
use crate::{
    parts::{
        CondaPackages, Part,
        image::{Recipe, nodes, sidecars},
    },
    versions::NodeVersions,
};

/// The hidden subcommand that must call [`supervise`] with its one argument.
pub const SUPERVISE: &str = "__supervise";

/// The lab in one cache.
#[derive(Clone, Debug)]
pub struct Lab {
    cache: Cache,
    setup: Setup,
    supervisor: Option<PathBuf>,
    kubernetes: Kubernetes,
    runtime_version: RuntimeVersion,
}

/// Whether the lab may fetch, build and install what it lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setup {
    /// It may.
    Allowed,
    /// `--no-setup`: what is missing is an error.
    Forbidden,
}

/// The images that a provider's lab clusters are made from.
#[derive(Clone, Debug)]
pub struct LabNodes {
    /// The node image.
    pub node: LabImage,
    /// k3d's helper image.
    pub tools: Option<LabImage>,
    /// Parts that are not the real thing, each with what it is instead.
    pub stand_ins: BTreeMap<String, String>,
}

/// The version of a provider that is used when the user has none and names none.
pub fn pinned_version(provider: ProviderKind) -> &'static str {
    loadproof_cluster::provider::of(provider).facts().pinned_version
}

impl Lab {
    /// A lab that keeps everything in this cache. Creates nothing.
    pub fn new(cache: Cache, setup: Setup) -> Self {
        Self {
            cache,
            setup,
            supervisor: None,
            kubernetes: Kubernetes::default(),
            runtime_version: RuntimeVersion::Stable,
        }
    }

    /// The same lab, whose nodes and `kubectl` have this version.
    #[must_use]
    pub fn with_kubernetes(self, kubernetes: Kubernetes) -> Self {
        Self { kubernetes, ..self }
    }

    /// The same lab, whose Docker and podman have this version.
    #[must_use]
    pub fn with_runtime_version(self, runtime_version: RuntimeVersion) -> Self {
        Self { runtime_version, ..self }
    }

    /// Names the program that answers to `__supervise`, for a test binary, which does not itself.
    #[must_use]
    pub fn supervised_by(self, program: impl Into<PathBuf>) -> Self {
        Self { supervisor: Some(program.into()), ..self }
    }

    /// A provider's program: built unmodified from its Go module, or conda-forge's build.
    pub async fn provider(&self, provider: ProviderKind, version: &str) -> Result<PathBuf> {
        let (part, folder) = provider::program(provider, version)?;
        Ok(self.part(&part).await?.join(folder).join(provider.to_string()))
    }

    /// The `kubectl` of the nodes' Kubernetes version.
    pub async fn kubectl(&self) -> Result<PathBuf> {
        Ok(self.part(&Part::Conda(CondaPackages::kubernetes(self.kubernetes))).await?.join("bin/kubectl"))
    }

    /// The folder with shellcheck and actionlint.
    pub async fn linters(&self) -> Result<PathBuf> {
        Ok(self.part(&Part::Conda(CondaPackages::linters())).await?.join("bin"))
    }

    /// The folders with Tilt, Helm and ko, and with the Go that ko calls.
    pub async fn build_tools(&self) -> Result<Vec<PathBuf>> {
        let tools = self.part(&Part::Conda(CondaPackages::build_tools())).await?;
        Ok(vec![tools.join("bin"), parts::toolchain(self).await?.with_file_name("")])
    }

    /// The folder with the nodes' `containerd` and `ctr`.
    pub async fn containerd(&self, containerd: ContainerdRelease) -> Result<PathBuf> {
        let (part, folder) = nodes::containerd_source(containerd);
        Ok(self.part(&part).await?.join(folder))
    }

    /// The node image, and for k3d the helper image.
    pub async fn nodes(&self, provider: ProviderKind, containerd: ContainerdRelease) -> Result<LabNodes> {
        let packaging = provider::of(provider);
        let tools = async { OptionFuture::from(packaging.helper.map(|recipe| self.image(recipe()))).await.transpose() };
        let (node, tools) = tokio::try_join!(self.image(self.node_recipe(provider, containerd)), tools)?;
        let stand_ins = packaging.stand_ins.into_iter().chain([("pause", "catatonit")]);
        Ok(LabNodes {
            node,
            tools,
            stand_ins: stand_ins.map(|(part, instead)| (part.into(), instead.into())).collect(),
        })
    }

    /// Debian's Distribution registry, which listens on port 5000 when started with no arguments.
    pub async fn registry(&self) -> Result<LabImage> {
        self.image(sidecars::registry()).await
    }

    /// Debian's squid, with `/bin/sh` and the user `proxy`.
    pub async fn proxy(&self) -> Result<LabImage> {
        self.image(sidecars::proxy()).await
    }

    fn node_recipe(&self, provider: ProviderKind, containerd: ContainerdRelease) -> Recipe {
        provider::node(provider, NodeVersions { kubernetes: self.kubernetes, containerd })
    }

    fn may_set_up(&self, missing: &str) -> Result<()> {
        ensure!(
            self.setup == Setup::Allowed,
            "the lab lacks {missing}, and --no-setup forbids setting it up; run once without --no-setup"
        );
        Ok(())
    }
}

/// Twelve hex digits that change whenever the value does.
fn fingerprint(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("plain data");
    hex::encode(&Sha256::digest(json)[..6])
}

#[cfg(test)]
mod tests {

    use super::*;

    #[tokio::test]
    async fn forbidden_setup_says_what_is_missing_and_writes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let lab = Lab::new(Cache::at(folder.path()), Setup::Forbidden);
        let error = lab.provider(ProviderKind::Kind, "v0.19.0").await.unwrap_err().to_string();
        assert!(error.contains("kind 0.19.0") && error.contains("--no-setup"), "{error}");
        assert!(lab.nodes(ProviderKind::K3d, ContainerdRelease::DEBIANS).await.is_err());
        assert!(lab.proxy().await.is_err());
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }

    #[tokio::test]
    async fn a_built_image_needs_none_of_its_parts() {
        let folder = tempfile::tempdir().unwrap();
        let lab = Lab::new(Cache::at(folder.path()), Setup::Forbidden);
        let entry =
            folder.path().join(Part::Image(lab.node_recipe(ProviderKind::Kind, ContainerdRelease::NEWEST)).key());
        std::fs::create_dir_all(&entry).unwrap();
        assert!(
            lab.nodes(ProviderKind::Kind, ContainerdRelease::NEWEST).await.unwrap().node.archive.starts_with(entry)
        );
    }
}
