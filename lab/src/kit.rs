//! All that a command needs in order to use a lab runtime by hand.

use std::{
    env, fs,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use futures::future::try_join_all;
use loadproof_cluster::{
    cache::{self, Cache},
    command::Command,
    plan::Images,
    provider::{self, Draft, Provider},
    runtime::Runtime,
};
use loadproof_model::cell::ProviderKind;

use crate::{ContainerdRelease, Lab, LabNodes, pinned_version};

/// kubectl, and providers with their images.
pub struct Kit {
    cache: Cache,
    pub(crate) kubectl: PathBuf,
    pub(crate) providers: Vec<(ProviderKind, PathBuf, LabNodes)>,
}

impl Lab {
    /// Builds what a kit of these providers lacks, with this containerd on each one's nodes.
    pub async fn kit(
        &self,
        providers: &[ProviderKind],
        containerd: impl Fn(ProviderKind) -> ContainerdRelease,
    ) -> Result<Kit> {
        let providers = try_join_all(providers.iter().map(async |&kind| {
            let both = tokio::try_join!(self.provider(kind, pinned_version(kind)), self.nodes(kind, containerd(kind)));
            both.map(|(program, nodes)| (kind, program, nodes))
        }));
        let (kubectl, providers) = tokio::try_join!(self.kubectl(), providers)?;
        Ok(Kit { cache: self.cache.clone(), kubectl, providers })
    }
}

impl Kit {
    /// Loads the images, and gives the words and variables that come before the user's command.
    pub async fn command(&self, runtime: &Runtime) -> Result<Command> {
        let (mut command, mut folders) = (Command::of(&runtime.enter).envs(&runtime.env), Vec::new());
        if !runtime.facts().answers_to_docker {
            folders.push(docker_shim(&self.cache).await?);
        }
        for (kind, program, LabNodes { node, tools, .. }) in &self.providers {
            let (prefix, provider) = (format!("LOADPROOF_{kind}").to_uppercase(), provider::of(*kind));
            folders.extend(program.parent().map(Path::to_owned));
            node.load_into(runtime).await?;
            command = command.env(&format!("{prefix}_NODE"), &node.name);
            let mut helper = None;
            if let Some(tools) = tools {
                tools.load_into(runtime).await?;
                helper = Some(self.helper_with_socket(provider, runtime, &tools.name).await?);
                command = command.env(&format!("{prefix}_TOOLS"), &tools.name);
            }
            let images = Images { helper: helper.as_deref(), lab_node: Some(&node.name) };
            let mut variables = provider.environment(runtime, images);
            // Like its kubeconfig, the lab's clusters stay out of the user's own files.
            variables.extend(provider.at_home(&self.cache.root().join(format!("lab/home-{}", runtime.kind))));
            variables.retain(|name, _| !["LOG_COLORS", "TMPDIR"].contains(&name.as_str()));
            command = command.envs(&variables);
        }
        folders.extend(self.kubectl.parent().map(Path::to_owned));
        let search = runtime.env.get("PATH").cloned().flatten().or_else(|| env::var("PATH").ok());
        folders.extend(env::split_paths(&search.unwrap_or_default()));
        // The lab's clusters cannot be reached from outside its namespace, so they stay out of the user's kubeconfig.
        let own_kubeconfig = || self.cache.root().join(format!("lab/kubeconfig-{}", runtime.kind)).into_os_string();
        let command = command.env("KUBECONFIG", env::var_os("KUBECONFIG").unwrap_or_else(own_kubeconfig));
        Ok(command.env("PATH", env::join_paths(folders)?))
    }

    async fn helper_with_socket(&self, provider: &dyn Provider, runtime: &Runtime, helper: &str) -> Result<String> {
        let (image, name) = (format!("{helper}-with-socket"), format!("loadproof-draft-{}", std::process::id()));
        let draft = Draft { name: &name, label: "dev.loadproof.draft=", image: helper };
        let Some(copy) = provider.helper_with_socket(runtime, draft, &image) else { return Ok(helper.to_owned()) };
        let _one_at_a_time =
            cache::lock(&self.cache.root().join("lab/exec.lock"), "finish preparing a helper image").await?;
        let variables = runtime.cli().args(["image", "inspect", "--format", "{{.Config.Env}}", &image]).output().await;
        if !variables.is_ok_and(|variables| variables.contains(&*runtime.engine_socket.to_string_lossy())) {
            // The last removes the draft, so it runs whatever came before.
            let mut outcome = Ok(());
            for command in copy.commands {
                outcome = outcome.and(command.output().await.map(drop));
            }
            outcome?;
        }
        Ok(image)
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
