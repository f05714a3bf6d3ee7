//! A mock of Docker's client and of two kind nodes, which answers from files.

use std::{collections::BTreeMap, fs, os::unix::fs::symlink, path::PathBuf};

use loadproof_cluster::{
    archive::write::{Compression, Content, Files},
    cluster::{Cluster, State},
    find::Found,
    runtime::Runtime,
};
use loadproof_model::{
    Result,
    cell::{ProviderKind, RuntimeKind},
    judge::lookup_name,
};
use serde_json::json;
use tempfile::TempDir;

use crate::verify::{Question, Verified, verify};

const NODES: [&str; 2] = ["one", "two"];

const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/verify/tests/mock.sh");

/// Images differ by their processor, which also stands for a build.
pub(super) struct Mock {
    folder: TempDir,
    host: String,
    /// Node, name as it is stored, and processor.
    stored: Vec<(&'static str, String, &'static str)>,
    /// The table of each node's blobs.
    contents: String,
}

impl Default for Mock {
    fn default() -> Self {
        let folder = TempDir::new().unwrap();
        for program in ["docker", "uname", "ctr", "crictl"] {
            symlink(PROGRAM, folder.path().join(program)).unwrap();
        }
        Self { folder, host: String::new(), stored: Vec::new(), contents: "DIGEST\n".to_owned() }
    }
}

fn content(build: &str) -> Content {
    Content::new(Content::settings_for(build), Vec::new())
}

impl Mock {
    /// The host has one image at most, which is also the file of [`Self::archive`].
    pub(super) fn on_host(mut self, name: &str, build: &str) -> Self {
        Files::docker([(name, &content(build))]).write(&self.archive(), Compression::None).unwrap();
        self.host = format!("{} {name}\n", content(build).config.digest());
        self
    }

    pub(super) fn on(mut self, node: &'static str, stored: &str, build: &'static str) -> Self {
        self.stored.push((node, stored.to_owned(), build));
        self
    }

    pub(super) fn on_both(self, name: &str, build: &'static str) -> Self {
        NODES.into_iter().fold(self, |mock, node| mock.on(node, &lookup_name(name), build))
    }

    /// A registry serves every name, and the nodes that have this build of `example.test/app` pulled it.
    pub(super) fn in_a_registry(mut self, build: &str) -> Self {
        self.contents +=
            &format!("{} containerd.io/distribution.source.example.test=app\n", content(build).config.digest());
        self.write("served", "");
        self
    }

    pub(super) fn archive(&self) -> PathBuf {
        self.folder.path().join("saved.tar")
    }

    pub(super) fn pod(&self, containers: &str) -> Vec<PathBuf> {
        vec![self.write("pod.yaml", &format!("kind: Pod\nspec:\n  containers: {containers}\n"))]
    }

    pub(super) async fn verify(&self, question: &Question) -> Result<Verified> {
        self.write("host", &self.host);
        let runtime = Runtime::of_client(RuntimeKind::Docker, self.folder.path().join("docker"));
        let cluster = Cluster::new("dev", ProviderKind::Kind, &runtime);
        for node in NODES {
            self.write_store(node);
            cluster.set_node(node, State::Running)?;
        }
        verify(question, async { Ok(Found::of(cluster, Default::default())) }, std::future::pending()).await
    }

    fn write_store(&self, node: &str) {
        let (mut names, mut table, mut checks) = (String::new(), "REF\n".to_owned(), "REF\n".to_owned());
        let mut tags: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (_, stored, build) in self.stored.iter().filter(|(own, ..)| *own == node) {
            let id = content(build).config.digest().to_string();
            let platform = if *build == "s390x" { "linux/s390x" } else { "linux/amd64" };
            for name in [stored, &id] {
                names += &format!("{name}\n");
                table += &format!("{name} type {id} 1 KiB {platform} -\n");
                checks += &format!("{name} type {id} complete (1/1) 1 KiB true\n");
            }
            tags.entry(id).or_default().extend([lookup_name(stored), stored.clone()]);
        }
        let images = Vec::from_iter(tags.iter().map(|(id, tags)| json!({"id": id, "repoTags": tags})));
        self.write(&format!("{node}.names"), &names);
        self.write(&format!("{node}.table"), &table);
        self.write(&format!("{node}.checks"), &checks);
        self.write(&format!("{node}.json"), &json!({"images": images}).to_string());
        self.write(&format!("{node}.contents"), &self.contents);
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, text).unwrap();
        path
    }
}
