//! Builds the test programs, so that they can run inside a lab runtime's namespace, where Cargo has no network.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use loadproof_cluster::{command::Command, setting};

use crate::shell::{cargo, executables, workspace};

pub(super) struct Programs {
    /// The product.
    pub(super) loadproof: PathBuf,
    tests: BTreeMap<String, PathBuf>,
}

pub(super) struct LiveTest {
    pub name: String,
    /// Whether only `--long` runs it.
    pub is_long: bool,
    pub needs_root: bool,
    /// Why it is skipped, if it needs a variable that is not set.
    pub skipped: Option<String>,
}

impl LiveTest {
    fn of(name: &str, label: &str) -> Option<Self> {
        let (need, flags) = label.split_once(": run cargo xtask test")?;
        let lacks_a_variable = need.split_once('$').is_some_and(|(_, variable)| setting(variable).is_none());
        let (is_long, skipped) = (flags == " --long", lacks_a_variable.then(|| format!("{name}: it {need}")));
        let test = Self { name: name.to_owned(), is_long, needs_root: !need.contains("or root"), skipped };
        (test.is_long || flags.is_empty()).then_some(test)
    }
}

impl Programs {
    pub(super) async fn build() -> Result<Self> {
        let _step = loadproof_cluster::progress::step("building the tests");
        let build = cargo().args(["test", "--workspace", "--all-features", "--no-run"]);
        let build = build.arg("--message-format=json-render-diagnostics");
        let messages = build.deadline(Duration::from_secs(3600)).output().await?;
        let (mut loadproof, mut tests) = (None, BTreeMap::new());
        for (program, artifact) in executables(messages.as_bytes()) {
            match (artifact.profile.test, artifact.target.is_bin()) {
                (true, false) => drop(tests.insert(artifact.target.name, program)),
                (false, true) if artifact.target.name == "loadproof" => loadproof = Some(program),
                _ => {}
            }
        }
        Ok(Self { loadproof: loadproof.context("Cargo did not build loadproof")?, tests })
    }

    pub(super) fn tests(&self) -> impl Iterator<Item = &str> {
        self.tests.keys().map(String::as_str)
    }

    /// A program's ignored tests. Each one's label says which command runs it, and so decides that.
    pub(super) async fn live_tests(&self, name: &str) -> Result<Vec<LiveTest>> {
        let listed = self.test(name)?.args(["--ignored", "--list"]).output().await?;
        let names = Vec::from_iter(listed.lines().filter_map(|line| line.strip_suffix(": test")));
        if names.is_empty() {
            return Ok(Vec::new());
        }
        // Only a run prints the labels, and this one runs nothing.
        let passed_over = self.test(name)?.args(["--exact", "--color=never"]).args(&names).output().await?;
        let of = |test: &str| {
            let start = format!("test {test} ... ignored, ");
            let label = passed_over.lines().find_map(|line| line.strip_prefix(&start)).unwrap_or_default();
            LiveTest::of(test, label)
                .with_context(|| format!("the label of {test} in {name} names no command that runs it"))
        };
        names.into_iter().map(of).collect()
    }

    pub(super) fn test(&self, name: &str) -> Result<Command> {
        let program = self.tests.get(name).with_context(|| format!("there is no test program {name}"))?;
        Ok(Command::new(program).dir(workspace()).env("INSTA_WORKSPACE_ROOT", workspace()))
    }
}
