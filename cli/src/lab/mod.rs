//! `loadproof lab`: the lab by hand.

mod exec;
mod vm;

use anyhow::Result;
use loadproof_model::exit::Exit;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum LabCommand {
    /// Run a command with the lab's runtime, kind, k3d, kubectl and node images at hand
    Exec(exec::Exec),
    /// Run a command in a virtual machine with cgroup v2 and podman 5, as a user who is not root
    Vm(vm::Args),
}

/// Ends with the command's own exit status.
pub(crate) async fn run(command: LabCommand) -> Result<Exit> {
    match command {
        LabCommand::Exec(exec) => exec::run(exec).await,
        LabCommand::Vm(args) => vm::run(args).await,
    }
}
