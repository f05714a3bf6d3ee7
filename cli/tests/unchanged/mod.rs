//! Proves that fixes changed nothing but what they were for.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use loadproof_model::reference::{is_image_id, is_import_name};

use crate::own_cluster::{run, runtime};

/// A line for each name on the host and on the nodes, and for each object of the cluster.
pub struct Everything(BTreeSet<String>);

impl Everything {
    pub async fn now(cluster: &str) -> Result<Self> {
        let runtime = runtime();
        let on_host = run(&[&runtime, "images", "--format", "host {{.Repository}}:{{.Tag}} {{.ID}}"]).await?;
        let mut lines: BTreeSet<String> =
            on_host.lines().filter(|line| !line.contains("<none>")).map(str::to_owned).collect();
        for node in run(&["kind", "get", "nodes", "--name", cluster]).await?.lines() {
            for row in run(&[&runtime, "exec", node, "ctr", "-n", "k8s.io", "images", "ls"]).await?.lines() {
                // These two come and go with the names that lead to them.
                if let [name, _, target, ..] = row.split_whitespace().collect::<Vec<_>>()[..]
                    && !is_image_id(name)
                    && !is_import_name(name)
                {
                    lines.insert(format!("{node} {name} {target}"));
                }
            }
        }
        let each =
            r#"jsonpath={range .items[*]}{.kind} {.metadata.name} {.metadata.uid} {.metadata.generation}{"\n"}{end}"#;
        let objects = run(&["kubectl", "get", "pod,deploy,sts,ds,job,cronjob,secret", "-A", "-o", each]).await?;
        lines.extend(objects.lines().map(str::to_owned));
        Ok(Self(lines))
    }

    /// Fails if anything has come, gone or changed whose name holds none of these words.
    pub async fn is_as_it_was(&self, cluster: &str, but_for: &[String]) -> Result<()> {
        let now = Self::now(cluster).await?;
        let is_foreign = |line: &&String| {
            let name = line.split(' ').nth(1).unwrap_or_default();
            !but_for.iter().any(|own| name.contains(own))
        };
        let changes: Vec<&String> = self.0.symmetric_difference(&now.0).filter(is_foreign).collect();
        ensure!(changes.is_empty(), "the fixes also changed {changes:#?}");
        Ok(())
    }
}
