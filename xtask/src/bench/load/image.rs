//! Two builds of an image: one large base layer, and a small top layer that differs.

use anyhow::Result;
use loadproof_cluster::archive::write::{Content, Files};
use loadproof_harness::fixture::random_layer;
use loadproof_model::cell::Architecture;

use crate::bench::bare::Bare;

const TOP_MIB: u64 = 10;

/// Content that no other loader has brought, so that each starts from nodes that have none of it.
pub(super) struct Builds {
    /// What is loaded: first one build, then the other.
    pub(super) name: String,
    names: [String; 2],
}

impl Builds {
    pub(super) async fn put_on_the_host(bare: &Bare<'_>, base_mib: u64) -> Result<Self> {
        let repository = format!("example.test/{}/app-{}", bare.name, fastrand::u32(..));
        let [name, first, second] = ["dev", "first", "second"].map(|tag| format!("{repository}:{tag}"));
        let layer = |mebibytes| random_layer(fastrand::u64(..), mebibytes);
        let base = layer(base_mib);
        let build = || {
            let settings = Content::settings_for(&Architecture::HOST.to_string());
            Content::new(settings, vec![base.clone(), layer(TOP_MIB)])
        };
        let files = Files::docker([(first.as_str(), &build()), (second.as_str(), &build())]);
        bare.client().arg("load").run_fed(move |out| files.stream(out)).await?.into_stdout()?;
        Ok(Self { name, names: [first, second] })
    }

    /// Gives the name to a build, as `docker build -t` would.
    pub(super) async fn choose(&self, bare: &Bare<'_>, build: usize) -> Result<()> {
        Ok(bare.client().args(["tag", &self.names[build], &self.name]).output().await.map(drop)?)
    }

    pub(super) async fn remove(self, bare: &Bare<'_>) -> Result<()> {
        Ok(bare.client().args(["rmi", "--force", &self.name]).args(&self.names).output().await.map(drop)?)
    }
}
