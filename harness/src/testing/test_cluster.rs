//! What a test can do with the cluster that it shares.

use std::{ffi::OsStr, path::Path, time::Duration};

use anyhow::anyhow;
use futures::future::try_join_all;
use kube::config::Kubeconfig;
use loadproof_cluster::{
    cluster::{Cluster, State},
    find::Found,
    witness,
};
use loadproof_diagnose::{
    answer::Answer,
    verify::{Question, verify},
};
use loadproof_loader::{Order, judge_what_is_left, load};
use loadproof_model::{
    Result,
    cell::RuntimeKind,
    exit::Exit,
    finding::Finding,
    judge::{self, Wanted},
    text,
};

use super::{
    block_on,
    owner::{self, Booted},
};
use crate::trial::listing;

const LONG_COMMAND: Duration = Duration::from_secs(3600);

/// A running cluster. Its methods block, and may be called from an async test too.
#[derive(Debug)]
pub struct TestCluster(Booted);

impl TestCluster {
    pub(super) fn join() -> Result<Self> {
        block_on(async || Ok(Self(owner::join().await?)))
    }

    /// The provider's name for it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The runtime that holds its nodes, and that builds images.
    pub fn runtime(&self) -> RuntimeKind {
        self.0.plan.runtime.kind
    }

    /// Its nodes' names, the control plane first.
    pub fn nodes(&self) -> &[String] {
        &self.0.nodes
    }

    /// A kubeconfig for any client. Your own is never touched.
    pub fn kubeconfig(&self) -> &Path {
        &self.0.kubeconfig
    }

    /// A program that reaches this cluster: it has the runtime and the provider on `PATH`, and `KUBECONFIG`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> std::process::Command {
        self.0.plan.runtime.command_inside(program).envs(&self.0.env).to_process()
    }

    /// Builds an image with the cluster's runtime, from a folder with a `Dockerfile`.
    pub fn build(&self, name: &str, context: impl AsRef<Path>) -> Result<()> {
        let build = self.0.plan.runtime.cli().args(["build", "--tag", name]).arg(context.as_ref());
        block_on(async || Ok(build.deadline(LONG_COMMAND).output().await.map(drop)?))
    }

    /// Puts the runtime's image on every node, under the name that a pod which writes `name` looks up.
    pub fn load(&self, name: &str) -> Result<()> {
        self.deliver(Order { images: vec![name.to_owned()], ..Order::default() }).map(drop)
    }

    /// Puts an archive's images on every node, and gives their names.
    pub fn load_archive(&self, path: impl AsRef<Path>) -> Result<Vec<String>> {
        self.deliver(Order { archives: vec![path.as_ref().to_owned()], ..Order::default() })
    }

    /// What `loadproof verify` finds.
    pub fn verify(&self, question: &Question) -> Result<Answer> {
        let found = async || {
            let kubeconfig = Kubeconfig::read_from(self.kubeconfig()).map_err(|_| anyhow!("the cluster is gone"))?;
            Ok(Found::of(self.reach()?, kubeconfig))
        };
        block_on(async || Ok(verify(question, found(), std::future::pending()).await?.answer))
    }

    /// Panics with the findings unless every node has the runtime's build of this image, whole, and makes a container of it.
    #[track_caller]
    pub fn assert_on_every_node(&self, name: &str) {
        let answer = self.verify(&Question { images: vec![name.to_owned()], run: true, ..Question::default() });
        let answer =
            answer.unwrap_or_else(|error| panic!("could not check whether {name} is on every node: {error:?}"));
        let lines = faults(&answer.findings, &answer.doubts);
        assert!(answer.exit() == Exit::Success, "{name} is not proved to be on every node{}", text::inert(&lines));
    }

    /// What the nodes have under these names, for a snapshot. IDs are numbered, as a build's ID changes.
    pub fn listing(&self, names: &[&str]) -> Result<String> {
        let wanted: Vec<Wanted> = names.iter().map(|name| Wanted::new(name, None)).collect();
        let stores = block_on(async || {
            let (nodes, focus) = (self.reach()?.nodes(), judge::focus(&wanted));
            Ok(try_join_all(nodes.iter().map(|node| witness::store::observe(node, &focus))).await?)
        })?;
        let (mut text, mut count) = (listing::of_stores(&wanted, stores.iter().map(Some)), 0);
        for image in wanted.iter().flat_map(|one| stores.iter().filter_map(|store| store.resolve(&one.lookup_name()))) {
            count += usize::from(text.contains(&image.id));
            text = text.replace(&image.id, &format!("<id {count}>"));
        }
        Ok(text)
    }

    /// With `loadproof load`. The providers' loaders can lose an image when two tests call them at once.
    fn deliver(&self, order: Order) -> Result<Vec<String>> {
        let hosts = std::slice::from_ref(&self.0.plan.runtime);
        let loaded = block_on(async || {
            let cluster = self.reach()?;
            let mut loaded = load(&order, &cluster, hosts, std::future::pending()).await?;
            judge_what_is_left(&order, &[], (&cluster, hosts), &mut loaded).await?;
            Ok(loaded)
        })?;
        match faults(&loaded.findings, &loaded.doubts) {
            lines if lines.is_empty() => Ok(loaded.images.into_iter().flat_map(|image| image.names).collect()),
            lines => Err(anyhow!("the load failed{lines}").into()),
        }
    }

    /// Anew for each call, as connections do not outlive its runtime.
    fn reach(&self) -> Result<Cluster> {
        let cluster = Cluster::new(self.name(), self.0.plan.provider.kind, &self.0.plan.runtime);
        for node in self.nodes() {
            cluster.set_node(node, State::Running)?;
        }
        Ok(cluster)
    }
}

/// Each on a new line.
fn faults(findings: &[Finding], doubts: &[String]) -> String {
    let findings = findings.iter().map(|finding| {
        let node = finding.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        format!("\n{}{node}: {} ({})", finding.id, finding.message, finding.evidence.join("; "))
    });
    findings.chain(doubts.iter().map(|doubt| format!("\ncould not check: {doubt}"))).collect()
}
