//! Proves that the image loaded into a kind, k3d or minikube cluster is the image that runs.
//!
//! For your own tests, see [`testing`] and [`suite`]. The rest is the command line, which parses flags and prints.

mod answer;
mod clean;
mod compare;
mod doctor;
mod help;
mod history;
mod images;
mod inspect;
mod lab;
mod list;
mod load;
mod matrix;
mod report_bug;
mod unload;
mod verify;
mod why;

use std::{ffi::OsString, path::Path, process::ExitCode};

use anyhow::{Result, bail};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use loadproof_cluster::{
    patience::{self, Patience},
    progress,
};
pub use loadproof_harness::testing;
use loadproof_harness::{
    keeper,
    run::{self, bisect, conformance, selftest, worker},
};
pub use loadproof_model::{Error, Failure};
use loadproof_model::{exit::Exit, text};
pub use loadproof_scenarios::suite;

/// Prove that the image loaded into a kind, k3d or minikube cluster is the image that runs, on every node.
#[derive(Debug, Parser)]
#[command(name = "loadproof", bin_name = "loadproof", version)]
#[command(after_help = examples(&["conformance --runtime podman", "load app:v1", "why deploy/web"]))]
pub struct Cli {
    #[command(subcommand)]
    command: Commands,
    /// On a slow machine: let everything take this many times as long before it counts as stuck [default: 1]
    #[arg(long, global = true, value_name = "FACTOR", env = patience::VARIABLE, help_heading = "Slow machines")]
    patience: Option<Patience>,
}

#[derive(Debug, Subcommand)]
enum Commands {
    /// Put images on every node of your own cluster, send only the layers that a node lacks, and prove the result
    #[command(after_help = examples(&["load app:v1 worker:v1", "load --archive images.tar.gz --restart"]))]
    Load(load::Args),
    /// List the images on the nodes of your own cluster, with size, age, pin, use and who loaded them
    #[command(after_help = examples(&["images", "images --nodes dev-worker --json"]))]
    Images(images::Args),
    /// Take images off the nodes of your own cluster, and free their space
    #[command(after_help = examples(&["unload app:v1", "unload --unused --dry-run"]))]
    Unload(unload::Args),
    /// Check that images are on every node of your own cluster, whole and as the host has them
    #[command(after_help = examples(&["verify app:v1", "verify -f deploy.yaml --local-only"]))]
    Verify(verify::Args),
    /// Say why a pod does not get or run its image, and print the command that fixes it
    #[command(after_help = examples(&["why", "why deploy/web -n shop"]))]
    Why(why::Args),
    /// Say which names and IDs a node would get from an image archive, and what will go wrong
    #[command(after_help = examples(&["inspect images.tar --platform linux/arm64"]))]
    Inspect(inspect::Args),
    #[command(after_help = examples(&["conformance --runtime podman --profile seeds", "conformance --kind bin/kind --out report"]))]
    Conformance(Box<conformance::Args>),
    #[command(after_help = examples(&["list --scenario digests --provider k3d"]))]
    List(list::Args),
    #[command(after_help = examples(&["selftest --provider kind --runtime docker --scenario reload"]))]
    Selftest(Box<selftest::Args>),
    /// Remove what earlier runs have left, and spare those that are alive
    #[command(after_help = examples(&["clean"]))]
    Clean,
    #[command(name = run::WORKER, hide = true)]
    Cell,
    #[command(name = keeper::SUBCOMMAND, hide = true)]
    Keeper { home: std::path::PathBuf },
    /// Show what a run would use, the known faults that it would meet, and what to fix first, without starting anything
    #[command(after_help = examples(&["doctor --runtime podman --kind 0.33.0"]))]
    Doctor(Box<doctor::Args>),
    /// Use the lab by hand
    #[command(subcommand)]
    #[command(after_help = examples(&["lab exec podman -- podman ps", "lab vm -- loadproof doctor"]))]
    Lab(lab::LabCommand),
    /// Owns a runtime that a run started, and stops it when nothing needs it any more.
    #[command(name = loadproof_lab::SUPERVISE, hide = true)]
    Supervise { spec: std::path::PathBuf },
    #[command(after_help = examples(&["compare old new"]))]
    Compare(compare::Args),
    #[command(after_help = examples(&["gate reports --policy loadproof.toml --candidate bin/kind"]))]
    Gate(run::gate::Args),
    #[command(after_help = examples(&["matrix --policy loadproof.toml"]))]
    Matrix(matrix::Args),
    #[command(after_help = examples(&["bisect --provider kind --good 0.19.0 --bad 0.33.0 --scenario multi-image-merge"]))]
    Bisect(bisect::Args),
    #[command(after_help = examples(&["history reports --out history.html"]))]
    History(history::Args),
    #[command(after_help = examples(&["report-bug target/loadproof/kind-podman/multi-image-merge/batch"]))]
    ReportBug(report_bug::Args),
}

fn examples(lines: &[&str]) -> String {
    format!("Example:{}", String::from_iter(lines.iter().map(|line| format!("\n  loadproof {line}"))))
}

/// As a plugin of kubectl, the program is called through a link with this name.
const PLUGIN: &str = "kubectl-loadproof";

fn parse(arguments: &[OsString]) -> Result<Cli, clap::Error> {
    let is_plugin = arguments.first().is_some_and(|program| Path::new(program).ends_with(PLUGIN));
    let command = help::grouped(Cli::command()).bin_name(if is_plugin { "kubectl loadproof" } else { "loadproof" });
    Cli::from_arg_matches(&command.try_get_matches_from(arguments)?)
}

/// Runs a command line, whose first word is the program's name.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    run(arguments.into_iter().collect())
}

/// Not generic, or every command would be compiled again in each program that calls it, in one piece.
#[inline(never)]
fn run(arguments: Vec<OsString>) -> ExitCode {
    let is_plain = |word: &OsString| text::one_line(&word.to_string_lossy()) == word.to_string_lossy();
    match parse(&arguments) {
        Ok(Cli { command, patience }) => {
            patience.into_iter().for_each(Patience::choose);
            block_on(dispatch(command))
        }
        // clap repeats a bad argument as it is.
        Err(error) if error.use_stderr() && !arguments.iter().all(is_plain) => {
            answer::print_error(&error.to_string());
            Exit::BadInput.into()
        }
        Err(error) => error.exit(),
    }
}

/// Runs a command to its end, and turns its error into a message and an exit code.
pub fn block_on(command: impl Future<Output = Result<Exit>>) -> ExitCode {
    let outcome = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(command);
        // A read of standard input may never return.
        runtime.shutdown_background();
        match (outcome?, progress::lost_output()) {
            (Exit::Success | Exit::Failed, Some(error)) => bail!("cannot write to standard output: {error}"),
            (exit, _) => Ok(exit),
        }
    });
    let explain = |error: anyhow::Error| {
        answer::print_error(&format!("error: {error:#}"));
        Exit::of_error(&error)
    };
    outcome.unwrap_or_else(explain).into()
}

async fn dispatch(command: Commands) -> Result<Exit> {
    match command {
        Commands::Load(args) => load::run(args).await,
        Commands::Images(args) => images::run(args).await,
        Commands::Unload(args) => unload::run(args).await,
        Commands::Verify(args) => verify::run(args).await,
        Commands::Why(args) => why::run(args).await,
        Commands::Inspect(args) => inspect::run(args).await,
        Commands::Conformance(args) => Ok(conformance::run(suite(), *args).await?),
        Commands::List(args) => list::run(&args),
        Commands::Selftest(args) => Ok(selftest::run(&suite(), *args).await?),
        Commands::Clean => clean::run().await,
        Commands::Cell => Ok(worker::work(suite()).await.map(|()| Exit::Success)?),
        Commands::Keeper { home } => keeper::keep(&home).await.map(|()| Exit::Success),
        Commands::Doctor(args) => doctor::run(*args).await,
        Commands::Lab(command) => lab::run(command).await,
        Commands::Supervise { spec } => loadproof_lab::supervise(&spec).await.map(|()| Exit::Success),
        Commands::Compare(args) => compare::run(&args),
        Commands::Gate(args) => run::gate::run(&suite(), &args),
        Commands::History(args) => history::run(&args),
        Commands::ReportBug(args) => report_bug::run(&args),
        Commands::Matrix(args) => matrix::run(&args),
        Commands::Bisect(args) => Ok(bisect::run(&suite(), &args).await?),
    }
}
