//! The `loadproof` command line: parses, then dispatches to one module for each command.

mod answer;
mod bisect;
mod clean;
mod compare;
mod conformance;
mod doctor;
mod gate;
mod inspect;
mod lab_exec;
mod list;
mod matrix;
mod own_cluster;
mod scope;
mod selftest;
pub mod setup;
mod signals;
mod verify;
mod why;
mod words;
mod worker;

use std::{ffi::OsString, process::ExitCode};

use anyhow::Result;
use clap::{Parser, Subcommand};
use loadproof_harness::{exit::Exit, keeper, progress, text};

/// Proves that the image loaded into a kind or k3d cluster is the image that runs, on every node.
#[derive(Debug, Parser)]
#[command(name = "loadproof", bin_name = "loadproof", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Commands,
}

#[derive(Debug, Subcommand)]
enum Commands {
    /// Check that images are on every node of your own cluster, whole and as the host has them
    Verify(verify::Args),
    /// Say why a pod does not get its image, and print the command that mends it
    Why(why::Args),
    /// Say which names and IDs a node would get from an image archive, and what will go wrong
    Inspect(inspect::Args),
    Conformance(Box<conformance::Args>),
    List(list::Args),
    Selftest(Box<selftest::Args>),
    /// Remove what earlier runs have left, and spare those that are alive
    Clean,
    #[command(name = worker::SUBCOMMAND, hide = true)]
    Cell {
        orders: std::path::PathBuf,
    },
    #[command(name = keeper::SUBCOMMAND, hide = true)]
    Keeper {
        home: std::path::PathBuf,
    },
    /// Show what was found, what a run would use and why, and how to mend what is missing
    Doctor(setup::Choices),
    /// Use the lab by hand
    #[command(subcommand)]
    Lab(lab_exec::LabCommand),
    /// Owns a runtime that a run started, and stops it when nothing needs it any more.
    #[command(name = "__supervise", hide = true)]
    Supervise {
        spec: std::path::PathBuf,
    },
    Compare(compare::Args),
    Gate(gate::Args),
    Matrix(matrix::Args),
    Bisect(bisect::Args),
}

/// Runs a command line, whose first word is the program's name.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let command = Cli::parse_from(arguments).command;
    block_on(dispatch(command))
}

/// Runs a command to its end, and turns its error into a message and an exit code.
pub fn block_on(command: impl Future<Output = Result<Exit>>) -> ExitCode {
    let outcome = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(command);
        // A read of standard input may never return.
        runtime.shutdown_background();
        outcome
    });
    let explain = |error: anyhow::Error| {
        progress::note(&text::printable(&text::without_secrets(&format!("error: {error:#}"))));
        Exit::of_error(&error)
    };
    outcome.unwrap_or_else(explain).into()
}

async fn dispatch(command: Commands) -> Result<Exit> {
    match command {
        Commands::Verify(args) => verify::run(args).await,
        Commands::Why(args) => why::run(args).await,
        Commands::Inspect(args) => inspect::run(args).await,
        Commands::Conformance(args) => conformance::run(*args).await,
        Commands::List(args) => Ok(list::run(&args)),
        Commands::Selftest(args) => selftest::run(*args).await,
        Commands::Clean => clean::run().await,
        Commands::Cell { orders } => worker::work(&orders).await,
        Commands::Keeper { home } => keeper::keep(&home).await.map(|()| Exit::Success),
        Commands::Doctor(choices) => doctor::run(&choices).await,
        Commands::Lab(command) => lab_exec::run(command).await,
        Commands::Supervise { spec } => loadproof_lab::supervise(&spec).await.map(|()| Exit::Success),
        Commands::Compare(args) => compare::run(&args),
        Commands::Gate(args) => gate::run(&args),
        Commands::Matrix(args) => matrix::run(&args),
        Commands::Bisect(args) => bisect::run(&args).await,
    }
}
