//! Fills containerd's root folder ahead of time, so that a kind node holds its images as `kindest/node` does.

use std::{fs, path::Path, process::Stdio, time::Duration};

use anyhow::{Context, Result, bail};
use loadproof_cluster::{cache::Cache, store::containerd};
use loadproof_model::text;
use rustix::process::{getegid, geteuid};
use serde_json::json;

use super::{NODE_PROGRAMS, Part};
use crate::{host, parts::image::Recipe};

/// containerd 2 reads the database of 1.7, so one folder serves both kinds of node.
pub(super) const CONTAINERD: Part = Part::DebianFiles(NODE_PROGRAMS);

/// Runs a containerd that can only store images, which needs no root, and imports them pinned and not unpacked.
pub(super) async fn fill(images: &[Recipe], cache: &Cache, folder: &Path) -> Result<()> {
    let programs = CONTAINERD.folder(cache).join("usr/bin");
    // Not in the cache, whose path may be too long for a socket.
    let state = tempfile::tempdir_in("/tmp")?;
    let [socket, config, log] = ["sock", "config.toml", "log"].map(|name| state.path().join(name));
    fs::write(&config, configuration(folder, state.path(), &socket))?;

    let mut process = host::build_command(programs.join("containerd")).arg("--config").arg(config).to_process();
    process.stdin(Stdio::null()).stdout(Stdio::null()).stderr(fs::File::create(&log)?);
    let mut daemon = tokio::process::Command::from(process).kill_on_drop(true).spawn()?;

    let import = async {
        while !socket.exists() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let work = tempfile::tempdir_in(folder)?;
        let archive = work.path().join("image.tar");
        for image in images {
            image.write(cache, &archive).await?;
            for command in containerd::preload(&programs, &socket, &archive, &image.name()) {
                host::build_command(&command.words[0]).args(&command.words[1..]).output().await?;
            }
        }
        anyhow::Ok(())
    };
    tokio::select! {
        imported = tokio::time::timeout(Duration::from_mins(30), import) => {
            imported.context("containerd did not import the images within 30 minutes")??;
        }
        _ = daemon.wait() => bail!("containerd ended\n{}", text::tail(&fs::read_to_string(log)?, 10)),
    }
    // Each import was committed to the database before it returned.
    Ok(daemon.kill().await?)
}

fn configuration(root: &Path, state: &Path, socket: &Path) -> String {
    let unneeded = ["aufs", "blockfile", "btrfs", "devmapper", "overlayfs", "zfs"]
        .map(|name| format!("io.containerd.snapshotter.v1.{name}"))
        .into_iter()
        .chain(["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"].map(str::to_owned));
    // JSON's strings and lists are TOML's too.
    format!(
        "version = 2\nroot = {}\nstate = {}\ndisabled_plugins = {}\n[grpc]\naddress = {}\nuid = {}\ngid = {}\n",
        json!(root),
        json!(state),
        json!(unneeded.collect::<Vec<_>>()),
        json!(socket),
        geteuid().as_raw(),
        getegid().as_raw(),
    )
}
