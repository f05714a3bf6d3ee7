//! The promises that `live_load` tries, and the two-node cluster that they share.

pub mod endings;
mod inputs;
mod paused;
pub mod pins;
pub mod sending;
pub mod turns;
pub mod unloading;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use loadproof_cluster::{command::Command, wait};
use loadproof_model::witness::store::CriImage;

use crate::own_cluster::{Cluster, run, runtime};

const MIB: u64 = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Site {
    cluster: Cluster,
    /// In the order of their names, as they are locked and reported. Pods run on the second.
    nodes: [String; 2],
    /// Where containerd keeps its files.
    root: &'static str,
    is_kind: bool,
}

impl Site {
    pub async fn kind() -> Result<Self> {
        let cluster = Cluster::kind(1, &[]).await?;
        let nodes = ["control-plane", "worker"].map(|role| format!("{}-{role}", cluster.name));
        Ok(Self { cluster, nodes, root: "/var/lib/containerd", is_kind: true })
    }

    pub async fn k3d() -> Result<Self> {
        let cluster = Cluster::k3d_with_an_agent().await?;
        let nodes = ["agent", "server"].map(|role| format!("k3d-{}-{role}-0", cluster.name));
        Ok(Self { cluster, nodes, root: "/var/lib/rancher/k3s/agent/containerd", is_kind: false })
    }

    /// For k3d, it is the import that `k3d image import` runs, without the races of its own that the suite knows.
    async fn load_as_the_provider(&self, archive: &str) -> Result<()> {
        if self.is_kind {
            return self.cluster.load(&["image-archive", archive]).await;
        }
        for node in &self.nodes {
            let import = [&runtime(), "exec", "-i", node, "ctr", "image", "import", "--all-platforms", "-"];
            Command::of(import).stdin(archive).output().await?;
        }
        Ok(())
    }

    async fn on_each(&self, words: &str) -> Result<()> {
        for node in &self.nodes {
            on(node, words).await?;
        }
        Ok(())
    }

    /// The bytes of each node's blobs and layers, by `du`.
    async fn disk(&self) -> Result<[u64; 2]> {
        let mut sums = [0; 2];
        for (sum, node) in sums.iter_mut().zip(&self.nodes) {
            let folders = ["content.v1.content", "snapshotter.v1.overlayfs/snapshots"];
            let folders = folders.map(|folder| format!("{}/io.containerd.{folder}", self.root));
            // It fails if a file goes while it counts.
            let lines =
                wait::until("du", PATIENCE, async || on(node, &format!("du -sk {}", folders.join(" "))).await).await?;
            for line in lines.lines() {
                *sum += line.split_whitespace().next().context("no size")?.parse::<u64>()? * 1024;
            }
        }
        Ok(sums)
    }

    /// The same, once the system's pods have unpacked their images and containerd has collected what it can.
    async fn settled_disk(&self) -> Result<[u64; 2]> {
        wait::until("the system's pods", PATIENCE, async || {
            let pending =
                run(&["kubectl", "get", "pods", "-n=kube-system", "--field-selector=status.phase=Pending"]).await?;
            ensure!(pending.is_empty(), pending);
            Ok(())
        })
        .await?;
        for node in &self.nodes {
            on(node, "ctr -n k8s.io leases create --id test").await?;
            on(node, "ctr -n k8s.io leases rm --sync test").await?;
        }
        self.disk().await
    }

    /// No node has a lease of ours, nor more on its disk than `before`.
    async fn has_nothing_left_since(&self, before: [u64; 2]) -> Result<()> {
        let now = self.disk().await?;
        for (index, node) in self.nodes.iter().enumerate() {
            let leases = on(node, "ctr -n k8s.io leases ls -q").await?;
            ensure!(!leases.contains("loadproof"), "{node} has {leases}");
            ensure!(now[index] < before[index] + MIB, "{node} had {} bytes, and has {}", before[index], now[index]);
        }
        Ok(())
    }
}

async fn on(node: &str, words: &str) -> Result<String> {
    Ok(Command::of([&runtime(), "exec", node]).args(words.split(' ')).output().await?)
}

async fn names_on(node: &str) -> Result<String> {
    on(node, "ctr -n k8s.io images ls -q").await
}

/// As the kubelet sees them.
async fn images_on(node: &str) -> Result<Vec<CriImage>> {
    let mut listing: serde_json::Value = serde_json::from_str(&on(node, "crictl images -o json").await?)?;
    Ok(serde_json::from_value(listing["images"].take())?)
}
