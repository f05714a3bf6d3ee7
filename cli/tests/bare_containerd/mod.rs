//! A containerd that only imports and unpacks: no CRI, no network, no container, and all its files in a temporary folder.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result};
use loadproof_cluster::{command::Command, wait};
use rustix::process::geteuid;
use serde_json::json;
use tempfile::TempDir;
use tokio::process::Child;

pub struct BareContainerd {
    daemon: Child,
    programs: PathBuf,
    folder: TempDir,
}

impl BareContainerd {
    pub async fn start(programs: PathBuf) -> Result<Self> {
        // The path of a socket must be short.
        let folder = tempfile::tempdir_in("/tmp")?;
        let [root, state, socket, config, log] =
            ["root", "state", "sock", "config.toml", "log"].map(|name| folder.path().join(name));
        let snapshotters =
            ["aufs", "blockfile", "btrfs", "devmapper", "erofs", "zfs"].map(|name| format!("snapshotter.v1.{name}"));
        let others =
            ["grpc.v1.cri", "cri.v1.images", "cri.v1.runtime", "internal.v1.opt", "nri.v1.nri"].map(str::to_owned);
        let unneeded: Vec<String> =
            snapshotters.iter().chain(&others).map(|name| format!("io.containerd.{name}")).collect();
        // JSON's strings and lists are TOML's too.
        let [root, state, unneeded, socket] = [json!(root), json!(state), json!(unneeded), json!(socket)];
        let settings = format!(
            "version = 2\nroot = {root}\nstate = {state}\ndisabled_plugins = {unneeded}\n[grpc]\naddress = {socket}\n"
        );
        fs::write(&config, settings)?;

        let alone =
            Command::of(["unshare", "--mount", "--net"]).args((!geteuid().is_root()).then_some("--map-root-user"));
        let mut process = alone.arg(programs.join("containerd")).arg("--config").arg(config).to_process();
        process.env("TMPDIR", folder.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        let daemon = tokio::process::Command::from(process).kill_on_drop(true).spawn()?;
        let started = Self { daemon, programs, folder };
        let answers = wait::until("containerd", Duration::from_secs(60), async || {
            Ok(started.ctr("default").arg("version").output().await?)
        });
        answers.await.with_context(|| fs::read_to_string(log).unwrap_or_default())?;
        Ok(started)
    }

    /// A namespace shares no blob and no snapshot with another, so each is a fresh node.
    pub fn ctr(&self, namespace: &str) -> Command {
        let client = Command::new(self.programs.join("ctr")).arg("--address").arg(self.folder.path().join("sock"));
        client.args(["--namespace", namespace])
    }

    /// What `kind load` runs on a node.
    pub fn import(&self, namespace: &str, archive: &Path) -> Command {
        let flags = ["--all-platforms", "--digests", "--snapshotter=overlayfs"];
        self.ctr(namespace).args(["images", "import"]).args(flags).arg("-").stdin(archive)
    }

    pub async fn stop(mut self) -> Result<()> {
        Ok(self.daemon.kill().await?)
    }
}
