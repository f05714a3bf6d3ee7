//! Builds the test programs, so that they can run inside a lab runtime's namespace, where Cargo has no network.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use loadproof_harness::command::Command;
use serde_json::Value;

use crate::shell::{cargo, workspace};

pub(super) struct Programs {
    /// The product.
    pub(super) loadproof: PathBuf,
    tests: BTreeMap<String, PathBuf>,
}

impl Programs {
    pub(super) async fn build() -> Result<Self> {
        let _step = loadproof_harness::progress::step("building the tests");
        let build = cargo().args(["test", "--workspace", "--no-run", "--message-format=json-render-diagnostics"]);
        let (mut loadproof, mut tests) = (None, BTreeMap::new());
        for line in build.deadline(Duration::from_secs(3600)).output().await?.lines() {
            let message: Value = serde_json::from_str(line)?;
            let (Some(name), Some(path)) = (message["target"]["name"].as_str(), message["executable"].as_str()) else {
                continue;
            };
            match (message["profile"]["test"] == true, message["target"]["kind"][0] == "bin") {
                (true, false) => drop(tests.insert(name.to_owned(), path.into())),
                (false, true) if name == "loadproof" => loadproof = Some(path.into()),
                _ => {}
            }
        }
        Ok(Self { loadproof: loadproof.context("Cargo did not build loadproof")?, tests })
    }

    pub(super) fn tests(&self) -> impl Iterator<Item = &str> {
        self.tests.keys().map(String::as_str)
    }

    pub(super) fn test(&self, name: &str) -> Result<Command> {
        let program = self.tests.get(name).with_context(|| format!("there is no test program {name}"))?;
        Ok(Command::new(program).dir(workspace()).env("INSTA_WORKSPACE_ROOT", workspace()))
    }
}
