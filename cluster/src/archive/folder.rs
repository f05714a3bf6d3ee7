//! An OCI layout in a folder, read as if it were packed.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    format::SKOPEO_DIR,
    scan::{Files, MOST_ENTRIES},
};

pub(super) fn scan(folder: &Path) -> Result<Files> {
    let mut files = Files::default();
    for_each_file(folder, |name, file| files.add(name, file.metadata()?.len(), file))?;
    Ok(files)
}

/// Only the layout's own files are opened, through links too, as Bazel leaves them.
pub(super) fn for_each_file(folder: &Path, mut take: impl FnMut(&str, File) -> Result<()>) -> Result<()> {
    let has = |name: &str| folder.join(name).is_file();
    if !has("oci-layout") {
        ensure!(!(has("manifest.json") && has("version")), SKOPEO_DIR);
        ensure!(!has("manifest.json"), "it is a folder, perhaps of an unpacked Docker archive; name the archive");
        match children(folder)?.iter().find(|child| child.join("oci-layout").is_file()) {
            Some(inner) => bail!("it is a folder whose OCI layout is further down; name {}", inner.display()),
            None => bail!("it is a folder with no oci-layout file; name an archive or an OCI layout"),
        }
    }
    let mut paths = vec![folder.join("oci-layout"), folder.join("index.json")];
    for algorithm in children(&folder.join("blobs"))? {
        paths.extend(children(&algorithm)?);
        ensure!(paths.len() <= MOST_ENTRIES, "it has more than the limit of {MOST_ENTRIES} entries");
    }
    for path in paths.iter().filter(|path| path.is_file()) {
        let name = path.strip_prefix(folder)?.to_string_lossy();
        let place = || format!("at {name}");
        take(&name, File::open(path).with_context(place)?).with_context(place)?;
    }
    Ok(())
}

fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let paths =
        fs::read_dir(folder).and_then(|entries| entries.take(MOST_ENTRIES).map(|entry| Ok(entry?.path())).collect());
    paths.with_context(|| format!("cannot list {}", folder.display()))
}
