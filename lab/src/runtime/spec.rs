//! What a supervisor is told, and the files through which it and its users agree.

use std::{
    env,
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use loadproof_cluster::{cache::Cache, command::Command};
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

use crate::{fingerprint, host};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Spec {
    /// What people call it.
    pub name: String,
    /// Storage, configuration, locks and the log: in the cache, and kept between runs.
    pub home: PathBuf,
    /// Sockets and what else ends with the engine. Its path is short, whatever the cache's.
    pub run: PathBuf,
    /// The file that holds a lab runtime's network namespace. `None` for the user's own podman.
    pub namespace: Option<PathBuf>,
    /// Started in this order, and stopped in the reverse.
    pub daemons: Vec<Command>,
}

/// The lock files. The kernel frees a lock however its holder ends.
#[derive(Clone, Copy, Debug)]
pub(super) enum Lock {
    /// Held by a user while it joins, and by the supervisor while it decides to stop and stops.
    Gate,
    /// Shared by all users.
    Users,
    /// Held by the supervisor for its life.
    Supervisor,
    /// Held by the supervisor while it vouches for the engine.
    Ready,
}

impl Spec {
    /// Creates the home folder.
    pub(super) fn new(cache: &Cache, name: &str) -> Result<Self> {
        let home = cache.root().join(super::HOMES).join(name);
        let home = fs::create_dir_all(&home)
            .and_then(|()| home.canonicalize())
            .with_context(|| format!("cannot create {}", home.display()))?;
        let run = run_root().join(format!("loadproof-{}", fingerprint(&home.to_string_lossy())));
        Ok(Self { name: name.to_owned(), home, run, namespace: None, daemons: Vec::new() })
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.run.join("api.sock")
    }

    pub(super) fn address(&self) -> String {
        format!("unix://{}", self.socket().display())
    }

    pub(super) fn log(&self) -> PathBuf {
        self.home.join("log")
    }

    pub(super) fn lock_path(&self, lock: Lock) -> PathBuf {
        self.home.join(format!("{lock:?}.lock").to_lowercase())
    }

    pub(super) fn open(&self, lock: Lock) -> Result<File> {
        let path = self.lock_path(lock);
        File::options().create(true).append(true).open(&path).with_context(|| format!("cannot open {}", path.display()))
    }

    /// The lock, exclusively, if nobody holds it.
    pub(super) fn try_lock(&self, lock: Lock) -> Result<Option<File>> {
        let file = self.open(lock)?;
        Ok(file.try_lock().is_ok().then_some(file))
    }

    /// The words before a command that put it in the network namespace.
    pub(super) fn enter(&self) -> Result<Vec<String>> {
        // Not `ip netns exec`: that mounts a new /sys, without the cgroups.
        let Some(namespace) = &self.namespace else { return Ok(Vec::new()) };
        Ok(Command::new(host::find("nsenter")?).arg(format!("--net={}", namespace.display())).words)
    }

    /// Creates the run folder. Whoever reaches the socket in it commands the engine.
    pub(super) fn create_run_folder(&self) -> Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.run)?;
        let found = self.run.symlink_metadata()?;
        ensure!(found.is_dir() && found.uid() == geteuid().as_raw(), "{} is not ours", self.run.display());
        Ok(())
    }

    /// Puts a file in the home folder in one step, as an engine or another run may be reading it.
    pub(super) fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.home.join(name);
        let folder = path.parent().unwrap_or(&self.home);
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().set_permissions(Permissions::from_mode(if text.starts_with("#!") { 0o755 } else { 0o644 }))?;
        file.into_temp_path().persist(&path)?;
        Ok(path)
    }

    /// Puts a link in the home folder in one step.
    pub(super) fn link(&self, name: &str, target: &Path) -> Result<PathBuf> {
        let path = self.home.join(name);
        let folder = path.parent().unwrap_or(&self.home);
        fs::create_dir_all(folder)?;
        let link = tempfile::Builder::new().make_in(folder, |link| std::os::unix::fs::symlink(target, link))?;
        link.persist(&path)?;
        Ok(path)
    }
}

fn run_root() -> PathBuf {
    if host::is_root() {
        return "/run".into();
    }
    let own = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
    own.filter(|folder| folder.is_dir() && folder.as_os_str().len() < 60).unwrap_or_else(|| "/tmp".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sockets_are_short_and_belong_to_one_cache() {
        let folder = tempfile::tempdir().unwrap();
        let socket = |cache: &str| Spec::new(&Cache::at(folder.path().join(cache)), "docker").unwrap().socket();
        let long = "x".repeat(200);
        assert!(socket(&long).as_os_str().len() < 108);
        assert_eq!(socket(&long), socket(&long));
        assert_ne!(socket(&long), socket("other"));
    }
}
