//! Brings images into containerd.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use jiff::Timestamp;
use loadproof_model::{known_faults::release_of, witness::store::rows};

use super::{Containerd, PIN_LABEL, ctr, images, layers, read::filters, tables};
use crate::{
    archive::Platform,
    command::Command,
    node::Node,
    runtime::images::linux_platform,
    store::{
        NodeStore,
        cri::crictl,
        crio,
        intake::{Disk, Entries, Holdings, Intake, Role, Stamp},
    },
    wait,
};

/// A layer that is collected while we ask for the sizes ends the answer, so we ask again.
const SIZES_LIMIT: Duration = Duration::from_secs(10);

const COLLECTION_LIMIT: Duration = Duration::from_secs(600);

pub(super) struct ContainerdIntake {
    node: Node,
    platform: Platform,
    version: String,
    snapshotter: String,
    blob_folder: String,
}

impl ContainerdIntake {
    pub(super) async fn open(node: &Node) -> anyhow::Result<Self> {
        let asked =
            [Command::of(["uname", "-m"]), ctr().arg("--version"), crictl().args(["imagefsinfo", "-o", "json"])];
        let [machine, version, file_system] = node.run_all(asked).await?.map(|record| record.into_stdout());
        let folder = layers::mount_point(&file_system?).context("could not check which snapshotter it uses")?;
        // `load` does not spend an exec on asking which store a node runs. CRI-O's folders are all named so.
        ensure!(!folder.ends_with("-images"), crio::cannot_load(node));
        let root = folder.rsplit_once('/').map_or("", |(root, _)| root);
        Ok(Self {
            node: node.clone(),
            platform: linux_platform(machine?.trim()).parse()?,
            version: version?.split_whitespace().last().unwrap_or_default().to_owned(),
            snapshotter: layers::snapshotter_in(&folder),
            blob_folder: format!("{root}/io.containerd.content.v1.content/blobs"),
        })
    }

    /// Without `--local`, containerd 2 wants every blob. Older ones work that way, and 1.6 lacks the flag.
    fn import(&self) -> Command {
        let is_old = release_of(&self.version).is_some_and(|release| release.major < 2);
        images(["import", "--platform", &self.platform.to_string()]).args((!is_old).then_some("--local"))
    }

    fn snapshots(&self) -> Command {
        ctr().args(["snapshots", "--snapshotter", &self.snapshotter])
    }

    async fn read_disk(&self) -> anyhow::Result<Disk> {
        let [blobs, snapshots] = self.node.run_all([ctr().args(["content", "ls"]), self.snapshots().arg("ls")]).await?;
        let blobs = tables::blobs(&blobs.into_stdout()?, &self.snapshotter);
        let mut snapshots = tables::committed_snapshots(&snapshots.into_stdout()?);
        // With no key, it would also walk through the files of every container.
        if !snapshots.is_empty() {
            let sizes = self.node.output(self.snapshots().args(["usage", "-b"]).args(snapshots.keys())).await?;
            tables::add_sizes(&mut snapshots, &sizes);
        }
        Ok(Disk { blobs, snapshots })
    }
}

#[async_trait]
impl Intake for ContainerdIntake {
    fn platform(&self) -> &Platform {
        &self.platform
    }

    fn honours_pins(&self) -> bool {
        Containerd.honours_pins(&self.version)
    }

    async fn entries(&self) -> Result<Entries> {
        Ok(tables::entries(&self.node.output(images(["ls"])).await?))
    }

    async fn pinned_entries_and(&self, names: &[String]) -> Result<Entries> {
        let list = images(["ls", &format!("labels.{PIN_LABEL:?}==pinned")]).args(filters(names));
        Ok(tables::entries(&self.node.output(list).await?))
    }

    /// `ctr` tells ages only roughly. A blob that goes meanwhile makes `find` fail, and the others are still listed.
    async fn arrivals(&self) -> Result<HashMap<String, Timestamp>> {
        let find = Command::of(["find", &self.blob_folder, "-type", "f", "-exec", "stat", "-c", "%Y %n", "{}", "+"]);
        Ok(tables::arrivals(&self.node.run(find).await?.stdout))
    }

    async fn disk(&self) -> Result<Disk> {
        Ok(wait::until("the sizes of the layers", SIZES_LIMIT, || self.read_disk()).await?)
    }

    async fn holdings(&self) -> Result<Holdings> {
        let snapshots = self.snapshots().arg("ls");
        let [blobs, snapshots] = self.node.run_all([ctr().args(["content", "ls", "-q"]), snapshots]).await?;
        Ok(Holdings {
            blobs: blobs.into_stdout()?.lines().map(str::to_owned).collect(),
            unpacked: rows(&snapshots.into_stdout()?).filter_map(|row| Some((*row.first()?).to_owned())).collect(),
        })
    }

    fn unpack(&self) -> Command {
        self.import().args(["--snapshotter", &self.snapshotter, "-"])
    }

    /// `images tag --force` would delete the name and make it again.
    fn name(&self) -> Command {
        self.import().args(["--no-unpack", "-"])
    }

    fn mark(&self, name: &str, role: Role, stamp: Option<&Stamp>) -> Command {
        images(["label", name]).args(tables::labels(role, stamp))
    }

    fn remove(&self, names: &[String]) -> Command {
        images(["rm"]).args(names)
    }

    /// `images rm --sync` collects only if its last name was still there.
    fn collect(&self) -> Command {
        let (leases, id) = (ctr().arg("leases"), format!("loadproof-{}", Timestamp::now().as_nanosecond()));
        let create = leases.clone().args(["create", "--id", &id, "--expires", "10m"]);
        Command::all(&[create, leases.args(["rm", "--sync", &id])]).deadline(COLLECTION_LIMIT)
    }
}
