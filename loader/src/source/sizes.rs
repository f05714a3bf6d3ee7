//! Remembers the blobs that a runtime has made of each layer, as a push asks by a blob's digest and wants its size.
//!
//! These are facts about content, so none can go stale, and one that is lost only costs a layer being read again.

use std::{collections::BTreeMap, fs, path::PathBuf};

use loadproof_cluster::cache::Cache;
use loadproof_model::reference::is_image_id;

/// The size of each blob that is known to hold a layer, by its digest.
pub(super) type Sizes = BTreeMap<String, u64>;

pub(super) fn of_layer(diff_id: &str) -> Sizes {
    file(diff_id).and_then(|file| serde_json::from_slice(&fs::read(file).ok()?).ok()).unwrap_or_default()
}

pub(super) fn remember(diff_id: &str, digest: &str, size: u64) -> Option<()> {
    let (mut known, file) = (of_layer(diff_id), file(diff_id)?);
    if known.insert(digest.to_owned(), size) != Some(size) {
        fs::create_dir_all(file.parent()?).ok()?;
        let part = tempfile::NamedTempFile::new_in(file.parent()?).ok()?;
        serde_json::to_writer(&part, &known).ok()?;
        part.persist(file).ok()?;
    }
    Some(())
}

fn file(diff_id: &str) -> Option<PathBuf> {
    let digits = diff_id.strip_prefix("sha256:").filter(|_| is_image_id(diff_id))?;
    Some(Cache::locate().ok()?.root().join("layers").join(digits))
}
