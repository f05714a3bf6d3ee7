//! Times a bare cluster of the same shape as ours, made with the provider and kubectl alone.

use std::{
    fmt, fs,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;
use loadproof_harness::{
    command::Command,
    plan::{CellPlan, ProviderKind},
    progress,
};

const TWO_NODES: &str =
    "{kind: Cluster, apiVersion: kind.x-k8s.io/v1alpha4, nodes: [{role: control-plane}, {role: worker}]}";

/// The times of bare clusters. One alone says little: kubeadm's search for RSA keys takes a random time.
#[derive(Default)]
pub(super) struct Floor {
    sorted_s: Vec<f64>,
}

impl Floor {
    pub(super) async fn sample(&mut self, plan: &CellPlan, kubectl: &Path) -> Result<()> {
        self.add(measure(plan, kubectl).await?.as_secs_f64());
        Ok(())
    }

    /// Of an even number it is the lower one, which does not flatter us.
    pub(super) fn median_s(&self) -> f64 {
        self.sorted_s[(self.sorted_s.len() - 1) / 2]
    }

    fn add(&mut self, seconds: f64) {
        self.sorted_s.push(seconds);
        self.sorted_s.sort_by(f64::total_cmp);
    }
}

impl fmt::Display for Floor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all: Vec<String> = self.sorted_s.iter().map(|seconds| format!("{seconds:.1}")).collect();
        write!(formatter, "{:.1} s, the median of {}", self.median_s(), all.join(", "))
    }
}

async fn measure(plan: &CellPlan, kubectl: &Path) -> Result<Duration> {
    let _step = progress::step("a bare cluster");
    let (folder, name) = (tempfile::tempdir()?, format!("bench-{}", std::process::id()));
    fs::write(folder.path().join("kind.yaml"), TWO_NODES)?;
    let placed = |command: Command| {
        let command = command.dir(folder.path()).env("KUBECONFIG", folder.path().join("kubeconfig"));
        let command =
            command.env("KIND_EXPERIMENTAL_DOCKER_NETWORK", &name).env("KIND_EXPERIMENTAL_PODMAN_NETWORK", &name);
        command
            .env("K3D_IMAGE_TOOLS", plan.nodes.tools_image.as_deref().unwrap_or_default())
            .deadline(Duration::from_secs(600))
    };
    let provider = placed(plan.runtime.command_inside(&plan.provider.program));
    let client = plan.runtime.command_inside(&plan.runtime.program);
    let (create, delete) = match plan.provider.kind {
        ProviderKind::Kind => (
            provider.clone().args(["create", "cluster", "--name", &name, "--config", "kind.yaml"]),
            provider.args(["delete", "cluster", "--name", &name]),
        ),
        ProviderKind::K3d => (
            provider.clone().args([
                "cluster",
                "create",
                &name,
                "--agents=1",
                "--no-lb",
                "--network",
                &name,
                "--api-port=127.0.0.1:16443",
            ]),
            provider.args(["cluster", "delete", &name]),
        ),
    };

    client.clone().args(["network", "create", &name]).output().await?;
    let started = Instant::now();
    let created = async {
        create.args(["--image", &plan.nodes.image]).output().await?;
        placed(plan.runtime.command_inside(kubectl))
            .args(["wait", "--for=condition=Ready", "nodes", "--all", "--timeout=300s"])
            .output()
            .await
    };
    let created = created.await;
    let deleted = delete.output().await;
    let elapsed = started.elapsed();
    client.args(["network", "rm", &name]).output().await?;
    created.and(deleted).map(|_| elapsed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_boot_does_not_raise_the_floor() {
        let mut floor = Floor::default();
        [31.0, 58.0, 27.0].into_iter().for_each(|seconds| floor.add(seconds));
        assert_eq!(floor.to_string(), "31.0 s, the median of 27.0, 31.0, 58.0");
        floor.add(30.0);
        assert_eq!(floor.median_s(), 30.0);
    }
}
