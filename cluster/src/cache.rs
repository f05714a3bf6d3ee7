//! The folder for downloads, builds and the state of live runs.

use std::{
    env,
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::progress;

/// `LOADPROOF_CACHE`, else `loadproof` in the platform's cache folder.
#[derive(Clone, Debug)]
pub struct Cache {
    root: PathBuf,
}

impl Cache {
    /// Finds the folder. Creates nothing.
    pub fn locate() -> Result<Self> {
        let chosen = env::var_os("LOADPROOF_CACHE").filter(|path| !path.is_empty()).map(PathBuf::from);
        let root = chosen.or_else(|| Some(dirs::cache_dir()?.join("loadproof")));
        Ok(Self::at(std::path::absolute(root.context("no cache folder: set LOADPROOF_CACHE")?)?))
    }

    /// A cache in this folder.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The folder itself.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The entry's folder, if it is whole.
    pub fn find(&self, key: &str) -> Option<PathBuf> {
        Some(self.root.join(key)).filter(|folder| folder.is_dir())
    }

    /// The entry's folder. If it is absent, `build` fills an empty folder, which then takes its place in one step.
    ///
    /// `key` is a relative path that names all of the entry's inputs. Other processes wait for the one that builds.
    pub async fn entry<F: Future<Output = Result<()>>>(
        &self,
        key: &str,
        build: impl FnOnce(PathBuf) -> F,
    ) -> Result<PathBuf> {
        if let Some(folder) = self.find(key) {
            return Ok(folder);
        }
        let _lock = lock(&self.root.join(format!("{key}.lock")), &format!("finish setting up {key}")).await?;
        let folder = self.root.join(key);
        if !folder.is_dir() {
            let part = self.root.join(format!("{key}.part"));
            if part.exists() {
                fs::remove_dir_all(&part).with_context(|| format!("cannot remove {}", part.display()))?;
            }
            fs::create_dir(&part)?;
            build(part.clone()).await?;
            fs::rename(part, &folder)?;
        }
        Ok(folder)
    }
}

/// Takes an exclusive lock, and says so if it has to wait. Closing the file, or any end of the process, frees it.
///
/// `work` is what its holder does, as in "use the virtual host".
pub async fn lock(path: &Path, work: &str) -> Result<File> {
    let open = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        File::options().create(true).append(true).open(path)
    };
    let file = open().with_context(|| format!("cannot create {}", path.display()))?;
    let mut waiting = None;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error).context(format!("cannot lock {}", path.display())),
            Err(TryLockError::WouldBlock) => {
                waiting
                    .get_or_insert_with(|| progress::step(format!("waiting for another run of loadproof to {work}")));
                // A blocking lock could not be cancelled by Ctrl-C.
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
        }
    }
}

/// Whether a live process holds an exclusive lock on this file. One that we may not open counts as held.
pub fn is_locked(path: &Path) -> bool {
    match File::open(path) {
        Ok(file) => file.try_lock_shared().is_err(),
        Err(error) => error.kind() != std::io::ErrorKind::NotFound,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_broken_build_leaves_no_entry_and_the_next_starts_clean() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(folder.path());
        let broken = cache.entry("tools/a-1", |part| async move {
            fs::write(part.join("half"), "")?;
            anyhow::bail!("cut off")
        });
        assert!(broken.await.is_err());
        assert_eq!(cache.find("tools/a-1"), None);

        let entry =
            cache.entry("tools/a-1", |part| async move { Ok(fs::write(part.join("whole"), "")?) }).await.unwrap();
        assert!(entry.join("whole").exists() && !entry.join("half").exists());
        assert_eq!(cache.entry("tools/a-1", |_| async { panic!("built twice") }).await.unwrap(), entry);
    }
}
