//! `cargo xtask test`: lint, unit tests, then the live tests.

mod cases;
mod programs;

use std::time::Instant;

use anyhow::Result;
use loadproof::setup::Choices;
use loadproof_harness::{exit::Exit, progress};

use self::programs::Programs;
use crate::{
    lint,
    shell::{cargo, passes},
};

/// The live tests of commands that fit CI's time, by test program. `--long` runs all of every program.
const SHORT_COMMAND_TESTS: [(&str, &str); 3] =
    [("live_conformance", "sigkill"), ("live_conformance", "broken_loader"), ("why", "")];

/// Lint, run the unit tests, then replay the reported failures on live clusters in all four cells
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

pub(crate) async fn run(args: Args) -> Result<Exit> {
    let is_whole = args.scenarios.is_empty();
    loadproof_scenarios::validate_names(&args.scenarios, &[])?;
    if is_whole
        && (lint::run().await? != Exit::Success || !passes(&cargo().args(["test", "--workspace", "--locked"])).await?)
    {
        return Ok(Exit::Failed);
    }
    let programs = Programs::build().await?;
    let mut results = cases::run(&args, &programs).await?;

    let everything = programs.tests().filter(|name| *name != cases::PROGRAM).map(|name| (name, ""));
    let command_tests: Vec<(&str, &str)> = if args.long { everything.collect() } else { SHORT_COMMAND_TESTS.into() };
    for (program, filter) in command_tests.into_iter().filter(|_| is_whole) {
        let started = Instant::now();
        let passed = passes(&programs.test(program)?.args(["--ignored", "--test-threads=1", filter])).await?;
        results.push(Part {
            name: format!("{program} {filter}"),
            passed,
            seconds: started.elapsed().as_secs(),
            skipped: Vec::new(),
        });
    }

    for Part { name, passed, seconds, skipped } in &results {
        progress::say(&format!("{:6} {name} ({seconds} s)", if *passed { "ok" } else { "FAILED" }));
        skipped.iter().for_each(|why| progress::say(&format!("         skipped, not passed: {why}")));
    }
    if is_whole && !args.long {
        progress::say(
            "Left out: the other scenarios, and most live tests of the commands. `cargo xtask test --long` runs them.",
        );
    }
    Ok(if !results.is_empty() && results.iter().all(|part| part.passed) { Exit::Success } else { Exit::Failed })
}

/// One live run of a test program.
struct Part {
    name: String,
    passed: bool,
    seconds: u64,
    skipped: Vec<String>,
}
