//! The ways to get an image of the host onto three nodes.

use std::{net::TcpListener, os::unix::fs::symlink, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::try_join_all;
use loadproof_cluster::{
    command::Command,
    loader::{Input, LoadMode, Request},
    node::Node,
    provider::{self, Capability, Draft},
    store::{self, Route, cri::crictl},
};

use crate::bench::bare::Bare;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Contender {
    Ours,
    /// As from an engine in a virtual machine.
    OursBySave,
    Providers,
    ProvidersDirect,
    /// A push to a registry beside the nodes, then a pull on all of them at once.
    Registry,
}

/// A cluster with all that the ways need.
pub(super) struct Track<'a> {
    pub(super) bare: &'a Bare<'a>,
    program: &'a Path,
    nodes: Vec<Node>,
    helper: Option<String>,
    /// The registry's port on the host.
    port: u16,
}

impl<'a> Track<'a> {
    pub(super) async fn lay(bare: &'a Bare<'a>, program: &'a Path, kubectl: &Path) -> Result<Self> {
        let (plan, tool) = (bare.plan, provider::of(bare.plan.provider.kind));
        let names = Command::new(kubectl).args(["get", "nodes", "-o", "jsonpath={.items[*].metadata.name}"]);
        let names = bare.placed(&names).output().await?;
        let node = |name| Node::through_client(name, plan.provider.kind, bare.client());
        let nodes = Vec::from_iter(names.split(' ').map(node));
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();

        let mut helper = plan.nodes.tools_image.clone();
        if let Some(image) = &plan.nodes.tools_image {
            let draft = Draft { name: &format!("{}-draft", bare.name), label: "bench=draft", image };
            if let Some(copy) = tool.helper_with_socket(&plan.runtime, draft, &helpers_copy(bare)) {
                for command in &copy.commands {
                    bare.placed(command).output().await?;
                }
                helper = Some(copy.image);
            }
        }
        symlink(&plan.runtime.program, bare.folder.path().join("docker"))?;

        let image = plan.sidecars.registry.as_ref().map_err(|why| anyhow!("there is no registry: {why}"))?;
        let start = bare.client().args(["run", "--detach", "--name", &registry(bare), "--network", &bare.name]);
        start.args(["--publish", &format!("127.0.0.1:{port}:5000"), image]).output().await?;
        let address = format!("{}:5000", registry(bare));
        let trust = |node| store::of(node).route_pulls(tool.facts().registry_settings, &address, Route::PlainHttp);
        try_join_all(nodes.iter().filter_map(|node| Some(node.output(trust(node)?)))).await?;
        Ok(Self { bare, program, nodes, helper, port })
    }

    pub(super) fn ways(&self) -> Vec<Contender> {
        let has_direct = provider::of(self.bare.plan.provider.kind).has(Capability::DirectImport);
        [Contender::Ours, Contender::OursBySave, Contender::Providers]
            .into_iter()
            .chain(has_direct.then_some(Contender::ProvidersDirect))
            .collect()
    }

    pub(super) async fn load(&self, way: Contender, name: &str) -> Result<()> {
        let (bare, tool) = (self.bare, provider::of(self.bare.plan.provider.kind));
        let command = match way {
            Contender::Registry => return self.push_and_pull(name).await,
            Contender::Ours => self.ours("load").arg(name),
            Contender::OursBySave => self.ours("load").arg(name).env("LOADPROOF_NO_PUSH", "1"),
            Contender::Providers | Contender::ProvidersDirect => {
                let request = Request {
                    provider: &bare.plan.provider.program,
                    cluster: &bare.name,
                    way: LoadMode { input: Input::Images, direct: way == Contender::ProvidersDirect },
                    sources: &[name.to_owned()],
                    nodes: None,
                };
                let with_the_shim = format!("{}:{}", bare.folder.path().display(), bare.plan.search_path());
                let command = tool.command(&request).map_err(|why| anyhow!(why.0))?;
                let images =
                    loadproof_cluster::plan::Images { helper: self.helper.as_deref(), ..bare.plan.nodes.images() };
                command.envs(&tool.environment(&bare.plan.runtime, images)).env("PATH", with_the_shim)
            }
        };
        Ok(bare.placed(&command).output().await.map(drop)?)
    }

    /// A load that did not work is no measurement. A pull that exits 0 has been checked by its digest.
    pub(super) async fn verify(&self, way: Contender, name: &str) -> Result<()> {
        if way != Contender::Registry {
            self.bare.placed(&self.ours("verify").arg(name)).output().await?;
        }
        Ok(())
    }

    /// Fails unless the nodes' disk has so many MiB free.
    pub(super) async fn require_room(&self, needed: u64) -> Result<()> {
        let listed = self.nodes.first().context("no node")?.output(Command::of(["df", "-Pm", "/"])).await?;
        let free: u64 = listed.split_whitespace().nth_back(2).context("df printed no sizes")?.parse()?;
        ensure!(free >= needed, "the nodes' disk has {free} MiB free and this needs {needed}; lower --base-mib");
        Ok(())
    }

    /// So that the ways' images do not add up on the disk.
    pub(super) async fn empty_the_nodes(&self) -> Result<()> {
        Ok(self.bare.placed(&self.ours("unload").arg("--unused")).output().await.map(drop)?)
    }

    fn ours(&self, verb: &str) -> Command {
        Command::new(self.program).args([verb, "--cluster", &self.bare.name]).env("PATH", self.bare.plan.search_path())
    }

    async fn push_and_pull(&self, name: &str) -> Result<()> {
        let (bare, path) = (self.bare, name.split_once('/').context("no path")?.1);
        let on_host = format!("127.0.0.1:{}/{path}", self.port);
        let plain = bare.plan.runtime.facts().plain_http_flag;
        bare.client().args(["tag", name, &on_host]).output().await?;
        let pushed = bare.client().arg("push").args(plain).arg(&on_host).output().await;
        let pull = crictl().args(["pull", &format!("{}:5000/{path}", registry(bare))]).deadline(bare.client().deadline);
        let pulls = try_join_all(self.nodes.iter().map(|node| node.output(pull.clone())));
        let untag = bare.client().args(["rmi", &on_host]).output();
        let (pulled, untagged) = tokio::join!(pulls, untag);
        pushed.and(untagged)?;
        pulled.map(drop)
    }
}

/// Removes what [`Track::lay`] made, also if that failed half-way.
pub(super) async fn clear(bare: &Bare<'_>) -> Result<()> {
    bare.client().args(["rm", "--force", "--volumes", &registry(bare)]).run().await?;
    Ok(bare.client().args(["rmi", &helpers_copy(bare)]).run().await.map(drop)?)
}

fn registry(bare: &Bare<'_>) -> String {
    format!("{}-registry", bare.name)
}

fn helpers_copy(bare: &Bare<'_>) -> String {
    format!("localhost/loadproof/{}/helper:with-socket", bare.name)
}
