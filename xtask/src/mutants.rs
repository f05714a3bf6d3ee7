//! `cargo xtask mutants`: changes the rules in small ways, and expects a test to notice each change.

use anyhow::{Result, ensure};
use loadproof_model::exit::Exit;

use crate::shell::{cargo, passes};

const RULES: [&str; 5] = ["judge", "verdict", "known_faults", "runs", "gate"];

/// Run cargo-mutants over the judge, the verdict, the known faults and the gate; exit 1 if a mutant survives
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// More flags for cargo-mutants, such as --iterate or --shard 0/4
    #[arg(last = true, value_name = "FLAGS")]
    more: Vec<String>,
}

pub(crate) async fn run(args: Args) -> Result<Exit> {
    let is_installed = cargo().args(["mutants", "--version"]).run().await?.succeeded();
    ensure!(is_installed, "this needs cargo-mutants: run `cargo install --locked cargo-mutants`");
    let files = RULES.map(|folder| format!("--file=model/src/{folder}/**/*.rs"));
    let mutants = cargo().args(["mutants", "--package=loadproof-model", "--cargo-arg=--lib", "--output=target"]);
    // The property tests take most of the time, and the tables must kill each mutant without them.
    let tests = ["--", "--", "--skip=properties"];
    Ok(if passes(&mutants.args(files).args(args.more).args(tests)).await? { Exit::Success } else { Exit::Failed })
}
