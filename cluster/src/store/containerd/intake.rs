//! Brings images into containerd.

use std::collections::HashMap;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use loadproof_model::{Result, known_faults::release_of, witness::store::rows};

use super::{Containerd, PIN_LABEL, ctr, images, layers};
use crate::{
    archive::Platform,
    command::Command,
    node::Node,
    runtime::images::linux_platform,
    store::{
        NodeStore,
        cri::crictl,
        crio,
        intake::{Holdings, Intake, Role},
    },
};

const ROLE_LABEL: &str = "dev.loadproof.role";

pub(super) struct ContainerdIntake {
    node: Node,
    platform: Platform,
    version: String,
    snapshotter: String,
    roles: HashMap<String, Role>,
}

impl ContainerdIntake {
    pub(super) async fn open(node: &Node) -> anyhow::Result<Self> {
        let ours = images(["ls", &format!("labels.\"{ROLE_LABEL}\"")]);
        let asked =
            [Command::of(["uname", "-m"]), ctr().arg("--version"), crictl().args(["imagefsinfo", "-o", "json"]), ours];
        let [machine, version, file_system, ours] = node.run_all(asked).await?.map(|record| record.into_stdout());
        let folder = layers::mount_point(&file_system?).context("cannot tell which snapshotter it uses")?;
        // `load` does not spend an exec on asking which store a node runs. CRI-O's folders are all named so.
        ensure!(!folder.ends_with("-images"), crio::cannot_load(node));
        Ok(Self {
            node: node.clone(),
            platform: linux_platform(machine?.trim()).parse()?,
            version: version?.split_whitespace().last().unwrap_or_default().to_owned(),
            snapshotter: layers::snapshotter_in(&folder),
            roles: roles_in(&ours?),
        })
    }

    /// Without `--local`, containerd 2 wants every blob. Older ones work that way, and 1.6 lacks the flag.
    fn import(&self) -> Command {
        let is_old = release_of(&self.version).is_some_and(|release| release.major < 2);
        images(["import", "--platform", &self.platform.to_string()]).args((!is_old).then_some("--local"))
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

    fn role(&self, name: &str) -> Option<Role> {
        self.roles.get(name).copied()
    }

    async fn holdings(&self) -> Result<Holdings> {
        let snapshots = ctr().args(["snapshots", "--snapshotter", &self.snapshotter, "ls"]);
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

    fn mark(&self, name: &str, role: Role) -> Command {
        // An empty value removes a label.
        let pin = format!("{PIN_LABEL}={}", if role == Role::Pinned { "pinned" } else { "" });
        images(["label", name, &format!("{ROLE_LABEL}={role}"), &pin])
    }

    fn remove(&self, names: &[String]) -> Command {
        images(["rm"]).args(names)
    }
}

fn roles_in(table: &str) -> HashMap<String, Role> {
    let of_row = |row: Vec<&str>| {
        let has =
            |role: &Role| row.last().is_some_and(|all| all.split(',').any(|one| one == format!("{ROLE_LABEL}={role}")));
        Some(((*row.first()?).to_owned(), [Role::Pinned, Role::Unpinned, Role::Companion].into_iter().find(has)?))
    };
    rows(table).filter_map(of_row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_is_read_from_among_the_labels() {
        let table = "REF TYPE DIGEST SIZE PLATFORMS LABELS\n\
            a:v1 t sha256:1 1.0 KiB linux/amd64 dev.loadproof.role=unpinned,io.cri-containerd.image=managed \n\
            b:v1 t sha256:2 1.0 KiB linux/amd64 dev.loadproof.role=of-a-later-release\n";
        assert_eq!(roles_in(table), [("a:v1".to_owned(), Role::Unpinned)].into());
    }
}
