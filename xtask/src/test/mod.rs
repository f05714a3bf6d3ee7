//! `cargo xtask test`: lint, unit tests, then the live tests.

mod cases;
mod cells;
mod outcome;
mod programs;
mod tally;

use anyhow::Result;
use loadproof_cluster::progress;
use loadproof_harness::setup::{Choices, NodesFrom, RuntimeFrom};
use loadproof_model::exit::Exit;

use self::{outcome::Outcome, programs::Programs, tally::Tally};
use crate::{
    lint,
    shell::{cargo, workspace},
};

/// The examples are written as a user's tests, which are not ignored. Only `--long` runs those after the first.
const EXAMPLES: [&str; 3] = ["own_image", "own_scenario", "every_kind_of_check"];

/// Lint, run the unit tests, then run every check and the commands on live clusters
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Run only the live cases of this scenario, and no other test; may be repeated
    #[arg(long = "scenario", value_name = "NAME")]
    scenarios: Vec<String>,
    /// Run every scenario in every cell, and every live test of the commands. Takes hours on two cores
    #[arg(long)]
    long: bool,
    #[command(flatten)]
    choices: Choices,
}

pub(crate) async fn run(mut args: Args) -> Result<Exit> {
    loadproof_scenarios::suite().validate_names(&args.scenarios, &[])?;
    // Where the lab can be had, a run is the same on every machine and leaves the contributor's own engine alone.
    if is_root() && args.choices.nodes != Some(NodesFrom::Upstream) && args.choices.node_image.is_none() {
        args.choices.nodes = Some(NodesFrom::Lab);
        args.choices.runtime_from.get_or_insert(RuntimeFrom::Lab);
    }
    let (is_whole, mut tally) = (args.scenarios.is_empty(), Tally::default());
    if is_whole {
        tally.run("shellcheck and actionlint", lint::scripts()).await;
        tally.run("rustfmt, cargo check and clippy", lint::rust()).await;
        tally.run("the unit tests", Outcome::of(&cargo().args(["test", "--workspace", "--locked"]))).await;
    }
    if !tally.has_a_failure() {
        let programs = Programs::build().await?;
        cases::run(&args, &programs, &mut tally).await;
        if is_whole {
            run_the_commands(&args, &programs, &mut tally).await?;
        }
    }
    let (lines, exit) = tally.conclude();
    lines.iter().for_each(|line| progress::say(line));
    Ok(exit)
}

async fn run_the_commands(args: &Args, programs: &Programs, tally: &mut Tally) -> Result<()> {
    for program in programs.tests().filter(|name| *name != cases::PROGRAM) {
        let mut tests = programs.live_tests(program).await?;
        tests.retain(|test| args.long || !test.is_long);
        tally.skipped.extend(tests.extract_if(.., |test| test.skipped.is_some()).filter_map(|test| test.skipped));
        if tests.is_empty() {
            continue;
        }
        let command = programs.test(program)?.args(["--test-threads=1", "--ignored", "--exact"]);
        let work = async {
            anyhow::ensure!(is_root() || tests.iter().all(|test| !test.needs_root), "the lab's runtimes need root");
            Outcome::of(&command.args(tests.iter().map(|test| &test.name))).await
        };
        tally.run(program, work).await;
    }
    for example in EXAMPLES.iter().take(if args.long { EXAMPLES.len() } else { 1 }) {
        let mut test = programs.test(example)?.arg("--test-threads=1").dir(workspace().join("examples"));
        if args.choices.runtime_from == Some(RuntimeFrom::Lab) {
            test = test.env("LOADPROOF_RUNTIME_FROM", "lab");
        }
        let has_a_cluster = tally.has_run(cases::PART);
        let work = async {
            anyhow::ensure!(has_a_cluster, "no cell could be set up");
            Outcome::of(&test).await
        };
        tally.run(&format!("the example {example}"), work).await;
    }
    Ok(())
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
