//! `loadproof lab exec`: runs a command with the lab's runtime, tools and images at hand.

use std::{ffi::OsString, os::unix::process::ExitStatusExt};

use anyhow::{Context, Result};
use loadproof_cluster::{cache::Cache, command::Command};
use loadproof_harness::setup::{Choices, containerd_release, words::word};
use loadproof_lab::{ContainerdRelease, Kubernetes, RuntimeVersion, pinned_version};
use loadproof_model::{
    cell::{ImageStore, ProviderKind, RuntimeKind},
    exit::Exit,
};
use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{SignalKind, signal};

#[derive(Debug, clap::Args)]
#[command(after_help = VARIABLES)]
pub(crate) struct Exec {
    /// The lab's runtime to use
    #[arg(value_parser = word::<RuntimeKind>())]
    runtime: RuntimeKind,
    /// A provider to have at hand; may be repeated [default: kind, k3d and an installed minikube]
    #[arg(long = "provider", value_name = "PROVIDER", value_parser = word::<ProviderKind>(), value_delimiter = ',')]
    providers: Vec<ProviderKind>,
    /// Where the lab's Docker keeps images
    #[arg(long, value_name = "STORE", value_parser = word::<ImageStore>(), default_value = "classic")]
    image_store: ImageStore,
    /// The containerd of the node images [default: 2]
    #[arg(long, value_name = "VERSION", value_parser = containerd_release())]
    containerd: Option<ContainerdRelease>,
    /// The Kubernetes of the node images: a version from 1.22 to 1.34, `oldest` or `newest` [default: 1.33]
    #[arg(long, value_name = "VERSION")]
    kubernetes: Option<Kubernetes>,
    /// The runtime's version: Debian's stable one, or the newest that Debian has [default: stable]
    #[arg(long, value_name = "WHICH", value_parser = word::<RuntimeVersion>())]
    runtime_version: Option<RuntimeVersion>,
    /// Install, download and build nothing; fail if a part is missing
    #[arg(long)]
    no_setup: bool,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

const VARIABLES: &str = "\
The command gets the node images' names in LOADPROOF_KIND_NODE, LOADPROOF_K3D_NODE and LOADPROOF_MINIKUBE_NODE.

Example:
  loadproof lab exec podman -- sh -c 'kind create cluster --image \"$LOADPROOF_KIND_NODE\"'";

/// Ends with the command's own exit status.
pub(super) async fn run(exec: Exec) -> Result<Exit> {
    let Exec { providers, containerd, kubernetes, runtime_version, no_setup, .. } = exec;
    let choices = Choices { providers, containerd, kubernetes, runtime_version, no_setup, ..Choices::default() };
    choices.check()?;
    let (lab, providers) = (choices.lab(Cache::locate()?), choices.chosen_providers());
    let (running, kit) = tokio::try_join!(
        lab.runtime(exec.runtime, exec.image_store, "asked for with `lab exec`"),
        lab.kit(&providers, |kind| choices.containerd_for(kind, pinned_version(kind))),
    )?;
    let outcome = async { attend(kit.command(&running.runtime).await?, &exec.command).await }.await;
    running.release().await;
    outcome
}

/// Runs the user's command on our terminal, and stays until it has ended.
async fn attend(prefix: Command, words: &[OsString]) -> Result<Exit> {
    // The terminal sends these to the command too, and what they mean is up to the command.
    let _left_to_the_command = (signal(SignalKind::interrupt())?, signal(SignalKind::quit())?);
    let (mut terminate, mut hang_up) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let mut child = tokio::process::Command::from(prefix.to_process())
        .args(words)
        .spawn()
        .with_context(|| format!("cannot start `{prefix}`"))?;
    let status = loop {
        let passed_on = tokio::select! {
            status = child.wait() => break status?,
            _ = terminate.recv() => Signal::TERM,
            _ = hang_up.recv() => Signal::HUP,
        };
        if let Some(id) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process(id, passed_on);
        }
    };
    let code = status.code().or(status.signal().map(|number| 128 + number));
    Ok(Exit::Foreign(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(u8::MAX)))
}
