//! The run's folder, which no other live run may write to.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use loadproof_model::Error::BadInput;

const DEFAULT: &str = "target/loadproof";

pub(super) struct Out {
    pub(super) path: PathBuf,
    _lock: File,
}

impl Out {
    /// Takes the folder that the user chose, or the first default that is free.
    pub(super) fn claim(chosen: Option<&Path>) -> Result<Self> {
        if let Some(path) = chosen {
            return Self::try_claim(path)?
                .ok_or_else(|| BadInput(format!("another run is writing to {}", path.display())).into());
        }
        let mut candidates =
            std::iter::once(DEFAULT.to_owned()).chain((2..).map(|number: u32| format!("{DEFAULT}-{number}")));
        candidates.find_map(|path| Self::try_claim(path.as_ref()).transpose()).expect("the numbers do not end")
    }

    fn try_claim(path: &Path) -> Result<Option<Self>> {
        let folder = fs::create_dir_all(path)
            .and_then(|()| File::open(path))
            .with_context(|| format!("cannot create {}", path.display()))?;
        // A file system with no locks cannot tell, and must not stop the run.
        let is_taken = matches!(folder.try_lock(), Err(fs::TryLockError::WouldBlock));
        Ok((!is_taken).then(|| Self { path: path.to_owned(), _lock: folder }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_serves_one_run_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let _first = Out::claim(Some(folder.path())).unwrap();
        assert!(Out::claim(Some(folder.path())).is_err_and(|error| matches!(error.downcast_ref(), Some(BadInput(_)))));
    }
}
