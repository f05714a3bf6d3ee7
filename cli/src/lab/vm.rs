//! `loadproof lab vm`: runs a command in the virtual host.

use std::path::PathBuf;

use anyhow::Result;
use loadproof_cluster::cache::Cache;
use loadproof_lab::{GuestCommand, Lab, Setup};
use loadproof_model::exit::Exit;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Args {
    /// A file or folder to copy into the command's working folder; may be repeated
    #[arg(long, value_name = "PATH")]
    with: Vec<PathBuf>,
    /// Copy what the command leaves in its folder `out` to this one
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Install, download and build nothing; fail if a part is missing
    #[arg(long)]
    no_setup: bool,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

const EXAMPLE: &str = "\
The command finds loadproof, kind, k3d, kubectl and podman on PATH. The guest has no network card.

Example:
  loadproof lab vm --out reports -- loadproof conformance --scenario multi-image-merge --out out";

pub(super) async fn run(args: Args) -> Result<Exit> {
    let lab = Lab::new(Cache::locate()?, if args.no_setup { Setup::Forbidden } else { Setup::Allowed });
    let guest = GuestCommand { command: args.command, luggage: args.with, out: args.out };
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(Exit::Foreign(tokio::select! {
        status = lab.run_in_guest(&guest) => status?,
        _ = interrupt.recv() => 130,
        _ = terminate.recv() => 143,
    }))
}
