//! A keeper's folder, through whose files and locks the harness and the keeper talk.

use std::{fs, io::ErrorKind, path::PathBuf};

use anyhow::{Context, Result};
use loadproof_cluster::{archive::digest, cache, command::Command};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Locked by the harness for as long as it wants the cluster.
pub(super) const LEASE: &str = "lease";
/// Locked by the keeper until it ends.
pub(super) const ALIVE: &str = "alive";
/// From the harness: [`Orders`].
pub(super) const ORDERS: &str = "orders.json";
/// From the keeper, once it watches the lease: `Ok`, or why it cannot run the provider.
pub(super) const READY: &str = "ready.json";
/// From the harness: the commands that create the cluster.
pub(super) const CREATE: &str = "create.json";
/// From the keeper: `Ok`, or the provider's own words.
pub(super) const CREATED: &str = "created.json";
/// From the harness, before it frees the lease on purpose.
pub(super) const FAREWELL: &str = "farewell.json";

const LITERAL: &str = "literal-";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Orders {
    pub(super) cluster: String,
    pub(super) socket: PathBuf,
    pub(super) probes: Vec<Command>,
    pub(super) keep: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Home(pub(crate) PathBuf);

impl Home {
    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.0.join(file)
    }

    /// Whether the harness or the keeper is still at work.
    pub(crate) fn is_in_use(&self) -> bool {
        self.is_locked(LEASE) || self.is_locked(ALIVE)
    }

    pub(super) fn is_locked(&self, file: &str) -> bool {
        cache::is_locked(&self.path(file))
    }

    /// Writes a message in one step, so that the other side never reads half of it.
    pub(crate) fn send(&self, file: &str, message: &impl Serialize) -> Result<()> {
        let part = self.path(&format!("{file}.part"));
        let written = fs::write(&part, serde_json::to_vec(message)?).and_then(|()| fs::rename(&part, self.path(file)));
        written.with_context(|| format!("cannot write {}", part.display()))
    }

    /// `None` until the message has been sent.
    pub(crate) fn receive<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>> {
        let message = match fs::read(self.path(file)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        };
        message.map(Some).with_context(|| format!("cannot read {}", self.path(file).display()))
    }

    /// Has the keeper remove an image name that does not carry the cluster's. Removing the returned file cancels that.
    pub(crate) fn own_literal_image(&self, name: &str) -> Result<PathBuf> {
        let file = format!("{LITERAL}{}", loadproof_model::text::short_id(&digest(name.as_bytes())));
        self.send(&file, &name).map(|()| self.path(&file))
    }

    /// A note that cannot be read must not keep the rest of a cluster from being removed.
    pub(crate) fn literal_images(&self) -> Vec<String> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        files
            .filter(|file| file.file_name().to_string_lossy().starts_with(LITERAL))
            .filter_map(|file| self.receive(file.file_name().to_str()?).ok()?)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_corrupt_message_is_not_taken_for_none() {
        let folder = tempfile::tempdir().unwrap();
        let home = super::Home(folder.path().to_owned());
        assert_eq!(home.receive::<bool>("answer").unwrap(), None);
        std::fs::write(home.path("answer"), "tru").unwrap();
        assert!(home.receive::<bool>("answer").is_err());
    }
}
