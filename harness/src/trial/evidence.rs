//! Saves the nodes' logs, events and listings beside a check that did not pass.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::Result;
use k8s_openapi::api::core::v1::Event;
use kube::{Api, api::ListParams};
use loadproof_cluster::{
    node::Node,
    patience,
    store::{self, cri::crictl},
    witness::{logs, status},
};
use loadproof_model::text;

use super::Trial;

const MOST_LINES: usize = 2000;
const LIMIT: Duration = Duration::from_secs(45);

impl Trial {
    /// Writes what can be had, and gives the files. What cannot be had is a file that says why.
    pub(crate) async fn save_evidence(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        let mut save = |name: String, content: Result<String>| {
            let content = content.unwrap_or_else(|error| format!("not available: {error:#}"));
            let file = self.host().folder().join(name);
            if fs::write(&file, text::without_secrets(&text::tail(&content, MOST_LINES)) + "\n").is_ok() {
                files.push(file);
            }
        };
        let saving = async {
            for node in self.cluster().nodes() {
                save(format!("{}.{}.log", node.name, store::of(&node).daemon()), logs::of_the_store(&node).await);
                save(format!("{}.kubelet.log", node.name), logs::of_the_kubelet(&node).await);
                save(format!("{}.listings.txt", node.name), self.listings(&node).await);
            }
            save("events.txt".to_owned(), self.events().await);
        };
        let _ = patience::timeout(LIMIT, saving).await;
        files
    }

    async fn listings(&self, node: &Node) -> Result<String> {
        let mut text = String::new();
        for command in [store::of(node).list_names(), crictl().args(["images", "--digests", "--no-trunc"])] {
            let record = node.run(command).await?;
            text += &format!("$ {}\n{}\n", record.command, record.stdout);
        }
        text += "node.status.images\n";
        for image in status::observe(&self.cluster().client, &node.name).await?.images {
            text += &format!("{} ({} bytes)\n", image.names.join(" "), image.size);
        }
        Ok(text)
    }

    async fn events(&self) -> Result<String> {
        let events = Api::<Event>::all(self.cluster().client.clone())
            .list(&ListParams::default().fields("type=Warning"))
            .await?;
        let line = |event: Event| {
            let when = event.last_timestamp.map(|time| time.0.to_string());
            [when, event.involved_object.name, event.reason, event.message].map(Option::unwrap_or_default).join("  ")
                + "\n"
        };
        Ok(events.into_iter().map(line).collect())
    }
}
