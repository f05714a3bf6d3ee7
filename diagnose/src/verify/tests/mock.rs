//! A mock of Docker's client and of two kind nodes' programs, which answers from files.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use loadproof_cluster::{
    archive::write::{Compression, Content, Files},
    cluster::Cluster,
    find::Found,
    node::{Node, connection::Connection},
    runtime::Runtime,
};
use loadproof_model::{
    Result,
    cell::{ProviderKind, RuntimeKind},
    judge::lookup_name,
};
use tempfile::TempDir;

use super::mock_store::MockStore;
use crate::verify::{Question, Verified, verify};

const NODES: [&str; 2] = ["one", "two"];

const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/verify/tests/mock.sh");

/// Images differ by their processor, which also stands for a build.
pub(super) struct Mock {
    folder: TempDir,
    /// Node, name as it is stored, and processor.
    stored: Vec<(&'static str, String, &'static str)>,
    /// The ID of the build that the nodes pulled.
    pulled: String,
}

impl Default for Mock {
    fn default() -> Self {
        let folder = TempDir::new().unwrap();
        for program in ["docker", "uname", "ctr"] {
            symlink(PROGRAM, folder.path().join(program)).unwrap();
        }
        fs::write(folder.path().join("host"), "").unwrap();
        Self { folder, stored: Vec::new(), pulled: String::new() }
    }
}

fn content(build: &str) -> Content {
    Content::new(Content::settings_for(build), Vec::new())
}

impl Mock {
    /// The host has one image at most, which is also the file of [`Self::archive`].
    pub(super) fn on_host(self, name: &str, build: &str) -> Self {
        Files::docker([(name, &content(build))]).write(&self.archive(), Compression::None).unwrap();
        self.write("host", &format!("{} {name}\n", content(build).config.digest()));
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
        self.pulled = content(build).config.digest().to_string();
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
        let runtime = Runtime::of_client(RuntimeKind::Docker, self.folder.path().join("docker"));
        let nodes = NODES.map(|name| {
            let mut store = MockStore::default();
            for (_, stored, build) in self.stored.iter().filter(|(own, ..)| *own == name) {
                let id = content(build).config.digest().to_string();
                store.add(stored, &id, if *build == "s390x" { build } else { "amd64" }, id == self.pulled);
            }
            Node::through_client(name, ProviderKind::Kind, runtime.cli()).connected_by(Connection::to(store))
        });
        let cluster = Cluster::new("dev", ProviderKind::Kind, &runtime).with_nodes(nodes);
        verify(question, async { Ok(Found::of(cluster, Default::default())) }, std::future::pending()).await
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::write(&path, text).unwrap();
        path
    }
}
