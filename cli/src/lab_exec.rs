//! `loadproof lab exec`: runs a command with the lab's runtime, tools and images at hand.

use std::{
    env,
    ffi::OsString,
    fs,
    io::Write,
    os::unix::{fs::OpenOptionsExt, process::ExitStatusExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use loadproof_harness::{
    cache::Cache,
    command::Command,
    exit::Exit,
    plan::{ImageStore, ProviderKind, Runtime, RuntimeKind},
};
use loadproof_lab::{Containerd, Lab, LabImage, pinned_version};
use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    setup::{Choices, ContainerdVersion},
    words::word,
};

#[derive(Debug, Subcommand)]
pub(crate) enum LabCommand {
    /// Run a command with the lab's runtime, kind, k3d, kubectl and node images at hand
    #[command(after_help = VARIABLES)]
    Exec(Exec),
}

#[derive(Debug, Args)]
pub(crate) struct Exec {
    /// The lab's runtime to use
    #[arg(value_parser = word::<RuntimeKind>())]
    runtime: RuntimeKind,
    /// Where the lab's Docker keeps images
    #[arg(long, value_name = "STORE", value_parser = word::<ImageStore>(), default_value = "classic")]
    image_store: ImageStore,
    /// The containerd of the node images [default: 2]
    #[arg(long, value_name = "VERSION")]
    containerd: Option<ContainerdVersion>,
    /// Install, download and build nothing; fail if a part is missing
    #[arg(long)]
    no_setup: bool,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

const VARIABLES: &str = "\
The command gets the node images' names in LOADPROOF_KIND_NODE and LOADPROOF_K3D_NODE, as in:
  loadproof lab exec podman -- sh -c 'kind create cluster --image \"$LOADPROOF_KIND_NODE\"'";

/// What the command finds besides the runtime.
struct Kit {
    programs: [PathBuf; 3],
    kind_node: LabImage,
    k3d_node: LabImage,
    k3d_tools: LabImage,
}

/// Ends with the command's own exit status.
pub(crate) async fn run(LabCommand::Exec(exec): LabCommand) -> Result<Exit> {
    let cache = Cache::locate()?;
    let choices = Choices { containerd: exec.containerd, no_setup: exec.no_setup, ..Choices::default() };
    let lab = Lab::new(cache.clone(), choices.setup());
    let (running, kit) = tokio::try_join!(
        lab.runtime(exec.runtime, exec.image_store, "asked for with `lab exec`"),
        Kit::gather(&lab, &choices)
    )?;
    let outcome = async { attend(kit.command(&running.runtime, &cache).await?, &exec.command).await }.await;
    running.release().await;
    outcome
}

impl Kit {
    async fn gather(lab: &Lab, choices: &Choices) -> Result<Self> {
        let containerd = |kind| -> Containerd { choices.containerd_for(kind, pinned_version(kind)) };
        let provider = |kind| lab.provider(kind, pinned_version(kind));
        let (kind, k3d, kubectl, kind_nodes, k3d_nodes) = tokio::try_join!(
            provider(ProviderKind::Kind),
            provider(ProviderKind::K3d),
            lab.kubectl(),
            lab.nodes(ProviderKind::Kind, containerd(ProviderKind::Kind)),
            lab.nodes(ProviderKind::K3d, containerd(ProviderKind::K3d)),
        )?;
        let k3d_tools = k3d_nodes.tools.context("the lab has no helper image for k3d")?;
        Ok(Self { programs: [kind, k3d, kubectl], kind_node: kind_nodes.node, k3d_node: k3d_nodes.node, k3d_tools })
    }

    /// The words and variables that come before the user's command.
    async fn command(&self, runtime: &Runtime, cache: &Cache) -> Result<Command> {
        let load = |image| LabImage::load_into(image, runtime);
        tokio::try_join!(load(&self.kind_node), load(&self.k3d_node), load(&self.k3d_tools))?;

        let mut folders: Vec<PathBuf> =
            self.programs.iter().filter_map(|path| path.parent().map(Path::to_owned)).collect();
        if runtime.kind == RuntimeKind::Podman {
            folders.insert(0, docker_shim(cache).await?);
        }
        let search = runtime.env.get("PATH").cloned().flatten().or_else(|| env::var("PATH").ok());
        folders.extend(env::split_paths(&search.unwrap_or_default()));
        // The lab's clusters cannot be reached from outside its namespace, so they stay out of the user's kubeconfig.
        let own_kubeconfig = || cache.root().join(format!("lab/kubeconfig-{}", runtime.kind)).into_os_string();
        Ok(Command::of(&runtime.enter)
            .envs(&runtime.env)
            .env("PATH", env::join_paths(folders)?)
            .env("KUBECONFIG", env::var_os("KUBECONFIG").unwrap_or_else(own_kubeconfig))
            .env("K3D_IMAGE_TOOLS", told_the_socket(runtime, &self.k3d_tools.name, cache).await?)
            .env("LOADPROOF_K3D_TOOLS", &self.k3d_tools.name)
            .env("LOADPROOF_KIND_NODE", &self.kind_node.name)
            .env("LOADPROOF_K3D_NODE", &self.k3d_node.name))
    }
}

/// A folder with what the podman-docker package installs. `kind load docker-image` calls `docker` on any runtime.
async fn docker_shim(cache: &Cache) -> Result<PathBuf> {
    let write = |part: PathBuf| async move {
        let mut file = fs::File::options().write(true).create_new(true).mode(0o755).open(part.join("docker"))?;
        Ok(file.write_all(b"#!/bin/sh\nexec podman \"$@\"\n")?)
    };
    cache.entry("lab/docker-shim", write).await
}

/// k3d mounts the socket into its helper without telling it the path (k3d#1272).
async fn told_the_socket(runtime: &Runtime, tools: &str, cache: &Cache) -> Result<String> {
    let name = format!("{tools}-with-socket");
    let told = format!("DOCKER_HOST=unix://{}", runtime.engine_socket.display());
    let _one_at_a_time = loadproof_harness::cache::lock(&cache.root().join("lab/exec.lock")).await?;
    let inspect = runtime.cli().args(["image", "inspect", "--format", "{{.Config.Env}}", &name]);
    if inspect.output().await.is_ok_and(|variables| variables.contains(&told)) {
        return Ok(name);
    }
    let container = runtime.cli().args(["create", "--network", "none", tools]).output().await?;
    let commit = runtime.cli().args(["commit", "--change", &format!("ENV {told}"), container.trim(), &name]);
    let committed = commit.output().await;
    runtime.cli().args(["rm", container.trim()]).output().await?;
    committed.map(|_| name)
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
