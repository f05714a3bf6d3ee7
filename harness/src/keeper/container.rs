//! Starts a keeper as a container that borrows the host's programs.

use std::{
    collections::BTreeSet,
    env, fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use bollard::Docker;
use loadproof_cluster::{
    api,
    patience::{self, Patience},
    provider,
};
use loadproof_model::text::short_id;
use rustix::process::{getgid, getuid};
use testcontainers::{
    GenericImage, ImageExt,
    core::{AccessMode, Mount},
    runners::AsyncRunner,
};

use super::{IN_A_TEST_PROGRAM, SUBCOMMAND, home::Home};
use crate::{
    fixture::{Architecture, Archive, Fixture, Shape},
    job::CellState,
    keeper::sweep::KEEPER_LABEL,
};

const IMAGE: &str = "localhost/loadproof/keeper";
const PROGRAM: &str = "/loadproof";
/// With Nix, programs and their libraries are in its store, behind the links of the running system.
const SYSTEM_FOLDERS: [&str; 8] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/nix", "/run/current-system"];

pub(super) fn name(cluster: &str) -> String {
    format!("{cluster}-keeper")
}

pub(super) async fn is_running(api: &Docker, name: &str) -> bool {
    let found = api.inspect_container(name, None).await;
    found.is_ok_and(|found| found.state.is_some_and(|state| state.running == Some(true)))
}

pub(super) async fn start(cell: &CellState, cluster: &str, home: &Home) -> Result<()> {
    anyhow::ensure!(cfg!(target_os = "linux"), "this host's programs cannot run in a Linux container");
    let runtime = &cell.plan.runtime;
    let is_ours = runtime.shares_our_kernel() && !runtime.is_desktop;
    anyhow::ensure!(is_ours, "the engine runs in a virtual machine, whose /usr is not this host's");
    let (uid, gid) = if runtime.rootless { (0, 0) } else { (getuid().as_raw(), getgid().as_raw()) };
    let socket_group =
        (!runtime.rootless).then(|| fs::metadata(&runtime.socket)).transpose()?.map(|socket| socket.gid().to_string());
    fs::write(home.path("passwd"), format!("keeper:x:{uid}:{gid}::{}:/bin/sh\n", home.0.display()))?;

    let mut request = GenericImage::new(IMAGE, &ensure_image(cell, home).await?)
        .with_entrypoint(PROGRAM)
        .with_cmd([SUBCOMMAND.to_owned(), text(&home.0)])
        .with_container_name(name(cluster))
        .with_label(KEEPER_LABEL, cluster)
        .with_user(format!("{uid}:{gid}"))
        // Under SELinux it could read no borrowed folder and no socket, and `:z` would relabel the user's own.
        .with_security_opt("label=disable")
        .with_env_var("HOME", text(&home.0))
        .with_env_var("TMPDIR", text(&home.0))
        .with_env_var(patience::VARIABLE, Patience::of_this_process().factor().to_string())
        .with_env_var("PATH", cell.plan.search_path())
        .with_mount(read_only(&cell.settings.keeper_program, Path::new(PROGRAM)))
        .with_mount(read_only(&home.path("passwd"), Path::new("/etc/passwd")))
        .with_host_config_modifier(move |host| {
            host.network_mode = Some("host".to_owned());
            host.publish_all_ports = Some(false);
            host.auto_remove = Some(true);
            host.group_add = socket_group.clone().map(|group| vec![group]);
        });
    // The folder above its home, so that it can remove its home too.
    for path in [home.0.parent().context("no folder above the keeper's")?, &runtime.socket] {
        request = request.with_mount(Mount::bind_mount(text(path), text(path)));
    }
    for path in borrowed(cell) {
        request = request.with_mount(read_only(&path, &path));
    }
    for &name in
        provider::of(cell.plan.provider.kind).facts().variables.iter().chain(&["DOCKER_HOST", IN_A_TEST_PROGRAM])
    {
        if let Some(value) = runtime.env.get(name).cloned().unwrap_or_else(|| env::var(name).ok()) {
            request = request.with_env_var(name, value);
        }
    }
    if let Some(variable) = runtime.facts().service_variable {
        // This makes podman a remote client: no engine ever runs in a container.
        request = request.with_env_var(variable, format!("unix://{}", runtime.socket.display()));
    }
    // Dropping the handle would remove the keeper by force and orphan its cluster. It removes itself when it is done.
    std::mem::forget(request.start().await?);
    Ok(())
}

/// The image holds nothing that a keeper uses: a runtime just cannot start a container without one.
async fn ensure_image(cell: &CellState, home: &Home) -> Result<String> {
    let fixture = Fixture::new("keeper", Shape::OneLayer, Architecture::HOST);
    let tag = short_id(fixture.id()).to_owned();
    let image = fixture.named(format!("{IMAGE}:{tag}"));
    if api::runtime(&cell.plan.runtime)?.inspect_image(&image.name).await.is_err() {
        let archive = home.path("keeper.tar");
        Archive::docker(&[image]).write(&archive)?;
        cell.plan.runtime.cli().args(["load", "-i"]).arg(&archive).output().await?;
    }
    Ok(tag)
}

fn borrowed(cell: &CellState) -> Vec<PathBuf> {
    let programs = [&cell.plan.provider.program, &cell.plan.runtime.program];
    let programs =
        programs.into_iter().flat_map(|program| [Some(program.clone()), program.canonicalize().ok()]).flatten();
    let folders: BTreeSet<PathBuf> = programs
        .filter_map(|program| Some(program.parent()?.to_owned()))
        .chain(SYSTEM_FOLDERS.map(PathBuf::from))
        .chain([cell.cache.root().to_owned()])
        .filter(|folder| folder.exists() && folder.parent().is_some())
        .collect();
    let is_outermost = |folder: &&PathBuf| !folders.iter().any(|other| other != *folder && folder.starts_with(other));
    folders.iter().filter(is_outermost).cloned().collect()
}

fn read_only(source: &Path, target: &Path) -> Mount {
    Mount::bind_mount(text(source), text(target)).with_access_mode(AccessMode::ReadOnly)
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
