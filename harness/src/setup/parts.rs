//! Gets the parts that an outline names: providers' programs, node images and sidecars.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use loadproof_cluster::{
    cache::Cache,
    plan::{Nodes, ProviderProgram},
    progress, provider,
    runtime::Runtime,
    setting,
};
use loadproof_lab::{Lab, LabNodes};
use loadproof_model::{
    cell::{NodeOrigin, ProviderKind},
    reference::Reference,
    text,
};

use super::{
    Choices, images,
    outline::{NodeSource, Outline},
    providers::{self, ProviderSource},
    release::{Release, Unavailable},
};
use crate::catalogue::Sidecar;

/// Where parts are kept, and whether missing ones may be fetched.
pub(super) struct Parts {
    pub choices: Choices,
    pub outline: Outline,
    pub cache: Cache,
    pub lab: Lab,
    /// The sidecars that the chosen scenarios need. No other is fetched.
    pub sidecars: Vec<Sidecar>,
}

impl Parts {
    pub(crate) async fn provider(&self, kind: ProviderKind, source: &ProviderSource) -> Result<ProviderProgram> {
        match source {
            ProviderSource::AtHand(provider) => Ok(provider.clone()),
            ProviderSource::Version(version) => providers::describe(kind, &self.program(kind, version).await?).await,
        }
    }

    /// Builds the lab's nodes, which needs neither the runtime nor the provider's program.
    pub(crate) async fn lab_nodes(&self, kind: ProviderKind, version: &str) -> Result<LabNodes> {
        self.lab.nodes(kind, self.choices.containerd_for(kind, version)).await
    }

    /// Puts a cell's node image, and the provider's other images, into its runtime.
    pub(crate) async fn nodes(
        &self,
        runtime: &Runtime,
        provider: &ProviderProgram,
        source: &NodeSource,
    ) -> Result<Nodes> {
        let (origin, image) = match source {
            NodeSource::Lab(reason) => return self.load_lab_nodes(runtime, provider, reason).await,
            NodeSource::Upstream => (NodeOrigin::Upstream, self.default_node_image(provider).await?),
            NodeSource::Custom(image) => (NodeOrigin::Custom, image.clone()),
        };
        let image = images::ensure(runtime, &image, self.choices.setup()).await?;
        let mut nodes = Nodes {
            origin,
            image,
            tools_image: None,
            pause_archive: None,
            lab_reason: None,
            stand_ins: BTreeMap::new(),
        };
        if let Some(helper) = provider::of(provider.kind).helper_image(&provider.version) {
            self.add_helper(runtime, provider, &helper, &mut nodes).await?;
        }
        nodes.pause_archive =
            images::pause_archive(runtime, provider.kind, &nodes.image, &self.cache, self.choices.setup()).await?;
        Ok(nodes)
    }

    /// Puts a sidecar's image into the runtime, and gives its name.
    pub(crate) async fn sidecar(&self, runtime: &Runtime, sidecar: Sidecar) -> Result<String> {
        let image = match sidecar {
            _ if self.outline.pulls_helpers(runtime.kind) => return self.pull_sidecar(runtime, sidecar).await,
            Sidecar::Registry => self.lab.registry().await?,
            Sidecar::Proxy => self.lab.proxy().await?,
        };
        image.load_into(runtime).await?;
        Ok(image.name)
    }

    /// Pulls a sidecar by its digest, and gives it a plain name of ours, because testcontainers wants a tag.
    async fn pull_sidecar(&self, runtime: &Runtime, sidecar: Sidecar) -> Result<String> {
        let image = images::ensure(runtime, &stock_image(sidecar), self.choices.setup()).await?;
        let reference: Reference = image.parse()?;
        let Some(digest) = &reference.digest else { return Ok(reference.lookup_name()) };
        let name = format!("localhost/loadproof/{sidecar}:{}", text::short_id(digest));
        runtime.cli().args(["tag", &reference.lookup_name(), &name]).output().await?;
        Ok(name)
    }

    async fn program(&self, kind: ProviderKind, version: &str) -> Result<PathBuf> {
        let release = Release::new(kind, version);
        if let Some(program) = release.cached(&self.cache) {
            return Ok(program);
        }
        if self.outline.tries_release() && !self.choices.no_setup {
            match release.fetch(&self.cache).await {
                Err(error) if error.is::<Unavailable>() => {
                    progress::note(&super::shown(&format!("{kind} {version} comes from the lab: {error}")));
                }
                fetched => {
                    return fetched.with_context(|| {
                        format!("cannot download {kind} {version}; try again, set LOADPROOF_RELEASES, or give --{kind} a path")
                    });
                }
            }
        }
        self.lab.provider(kind, version).await.with_context(|| format!("cannot get {kind} {version}"))
    }

    async fn default_node_image(&self, provider: &ProviderProgram) -> Result<String> {
        let ProviderProgram { kind, program, version, .. } = provider;
        let is_our_build = program.starts_with(self.cache.root().join("lab"));
        ensure!(
            !(is_our_build && provider::of(*kind).facts().gets_its_default_node_when_released),
            "{kind} {version} was built from its Go module, and so defaults to an older node than its release: pass --node-image"
        );
        if let Some(image) = provider::of(*kind).default_node_image(program).await? {
            return Ok(image);
        }
        // A wrapper does not hold the name, but any other copy of its version does.
        let advice = || format!("could not check the default node image of {}: pass --node-image", program.display());
        let twin = match providers::on_path_at(*kind, version).await {
            Some(twin) => provider::of(*kind).default_node_image(&twin.program).await?,
            None => None,
        };
        if let Some(image) = twin {
            return Ok(image);
        }
        let twin = self.program(*kind, version).await.with_context(advice)?;
        provider::of(*kind).default_node_image(&twin).await?.with_context(advice)
    }

    async fn add_helper(
        &self,
        runtime: &Runtime,
        provider: &ProviderProgram,
        tools: &str,
        nodes: &mut Nodes,
    ) -> Result<()> {
        if self.outline.pulls_helpers(runtime.kind) || images::find(runtime, tools).await.is_some() {
            nodes.tools_image = Some(images::ensure(runtime, tools, self.choices.setup()).await?);
            return Ok(());
        }
        let LabNodes { tools: Some(tools), mut stand_ins, .. } =
            self.lab_nodes(provider.kind, &provider.version).await?
        else {
            bail!("the lab has no helper image for {}", provider.kind);
        };
        tools.load_into(runtime).await?;
        stand_ins.retain(|part, _| part.contains("tools"));
        (nodes.tools_image, nodes.stand_ins) = (Some(tools.name), stand_ins);
        Ok(())
    }

    async fn load_lab_nodes(&self, runtime: &Runtime, provider: &ProviderProgram, reason: &str) -> Result<Nodes> {
        let LabNodes { node, tools, stand_ins } = self.lab_nodes(provider.kind, &provider.version).await?;
        for image in [&node].into_iter().chain(&tools) {
            image.load_into(runtime).await?;
        }
        Ok(Nodes {
            origin: NodeOrigin::Lab,
            image: node.name,
            tools_image: tools.map(|tools| tools.name),
            pause_archive: None,
            lab_reason: Some(reason.to_owned()),
            stand_ins,
        })
    }
}

fn stock_image(sidecar: Sidecar) -> String {
    let (variable, pinned) = match sidecar {
        Sidecar::Registry => (
            "LOADPROOF_REGISTRY_IMAGE",
            "docker.io/library/registry:2.8.3@sha256:a3d8aaa63ed8681a604f1dea0aa03f100d5895b6a58ace528858a7b332415373",
        ),
        Sidecar::Proxy => (
            "LOADPROOF_PROXY_IMAGE",
            "docker.io/ubuntu/squid:6.6-24.04_beta@sha256:6a097f68bae708cedbabd6188d68c7e2e7a38cedd05a176e1cc0ba29e3bbe029",
        ),
    };
    setting(variable).unwrap_or_else(|| pinned.to_owned())
}
