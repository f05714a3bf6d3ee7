//! The virtual host: a QEMU guest with cgroup v2 and rootless podman, which this machine need not have.

mod home;
mod machine;

use std::{
    env,
    fs::{self, File},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use loadproof_cluster::{
    cache,
    command::Command,
    patience::{self, Patience},
    progress,
};
use loadproof_model::Error::BadInput;

use self::{home::Home, machine::Machine};
use crate::{
    ContainerdRelease, Lab,
    host::Need,
    parts::{GUEST, Part, disk},
    pinned_version, runtime,
};

const QEMU: Need = Need { program: "qemu-system-x86_64", package: "qemu-system-x86" };

/// How many times as long things may take in a guest that is emulated.
const PATIENCE_WHEN_EMULATED: u32 = 10;

/// Both of its own disks are sparse.
const DISK_GIBIBYTES: u64 = 32;

/// One command in the virtual host, from its boot to its end.
#[derive(Clone, Debug, Default)]
pub struct GuestCommand {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Files and folders to copy into the user's home, which is the command's working folder.
    pub luggage: Vec<PathBuf>,
    /// The folder that gets what the command leaves in `out`.
    pub out: Option<PathBuf>,
}

impl Lab {
    /// Boots the virtual host, runs the command as its user on our standard streams, and gives its exit status.
    ///
    /// The guest gets this program as `loadproof`. It ends when the future is dropped.
    pub async fn run_in_guest(&self, asked: &GuestCommand) -> Result<u8> {
        let mut home = Home::default();
        for path in &asked.luggage {
            let bad = |why: String| BadInput(format!("cannot take {} along: {why}", path.display()));
            let source = path.canonicalize().map_err(|error| bad(error.to_string()))?;
            let name = path.file_name().or(source.file_name()).ok_or_else(|| bad("it has no name".to_owned()))?;
            ensure!(home.is_free(name.as_ref()), bad("the guest's home has something of that name".to_owned()));
            home.copy(&source, name);
        }
        if let Some(out) = &asked.out {
            fs::create_dir_all(out).map_err(|error| BadInput(format!("cannot create {}: {error}", out.display())))?;
        }
        let guest = Part::Bootable(GUEST);
        let (system, command, ()) =
            tokio::try_join!(self.part(&guest), self.pack_the_lab(&mut home, &asked.command), self.require(&[QEMU]))?;

        let folder = self.cache.root().join(runtime::HOMES).join("virtual-host");
        let _one_at_a_time = cache::lock(&folder.join("lock"), "finish with the virtual host").await?;
        let machine = Machine::new(system, folder).await?;
        let own = Patience::of_this_process();
        let emulated = if machine.has_kvm { 1 } else { PATIENCE_WHEN_EMULATED };
        let patience = if own.is_slow() { own.factor() } else { emulated };
        if !machine.has_kvm {
            progress::note(&format!("KVM cannot be used, so the guest is emulated and gets --patience {patience}"));
        }

        let step = progress::step("writing the virtual host's disks");
        let packed = machine.folder.join("home.tar");
        home.write(&command.env(patience::VARIABLE, patience.to_string()), &packed).await?;
        disk::make(self, &machine.folder.join(machine::HOME_DISK), DISK_GIBIBYTES, Some(&packed)).await?;
        fs::remove_file(packed)?;
        let storage = machine.folder.join(machine::STORAGE_DISK);
        if !storage.exists() {
            disk::make(self, &storage.with_extension("part"), DISK_GIBIBYTES, None).await?;
            fs::rename(storage.with_extension("part"), storage)?;
        }
        drop(step);

        let status = machine.run(patience).await;
        fs::remove_file(machine.folder.join(machine::HOME_DISK))?;
        let (status, results) = (status?, machine.folder.join(machine::RESULTS));
        if let Some(out) = &asked.out {
            let unpacked = tar::Archive::new(File::open(&results)?).unpack(out);
            unpacked.with_context(|| format!("cannot unpack the guest's `out` into {}", out.display()))?;
        }
        fs::remove_file(results)?;
        Ok(status)
    }

    /// Adds this program and all that a run there needs of the cache. Gives the command, with variables that name them.
    async fn pack_the_lab(&self, home: &mut Home, words: &[String]) -> Result<Command> {
        let containerd = |kind| ContainerdRelease::of_node(kind, pinned_version(kind), self.kubernetes);
        let kit = async { self.kit(&Vec::from_iter(loadproof_cluster::provider::always_run()), containerd).await };
        let (kit, registry, proxy) = tokio::try_join!(kit, self.registry(), self.proxy())?;
        let mut command = Command::of(words).env("LOADPROOF_NODES", "lab");
        let (mut programs, mut archives) = (vec![&kit.kubectl], vec![&registry.archive, &proxy.archive]);
        for (kind, program, nodes) in &kit.providers {
            programs.push(program);
            archives.extend([&nodes.node].into_iter().chain(&nodes.tools).map(|image| &image.archive));
            command = command.env(&format!("LOADPROOF_{kind}_NODE").to_uppercase(), &nodes.node.name);
        }
        for archive in archives {
            home.copy(archive, PathBuf::from(home::CACHE).join(archive.strip_prefix(self.cache.root())?));
        }
        for program in programs {
            home.copy(program, PathBuf::from(home::PROGRAMS).join(program.file_name().unwrap_or_default()));
        }
        home.copy(&env::current_exe()?, PathBuf::from(home::PROGRAMS).join("loadproof"));
        Ok(command)
    }
}
