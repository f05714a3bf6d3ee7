//! Writes a recipe as a Docker archive, straight from the files of its parts.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use loadproof_cluster::{
    archive::{
        Blob,
        write::{Compression, Content, Files},
    },
    cache::Cache,
    command::Command,
};
use tar::{Builder, EntryType, Header};
use tokio::task::spawn_blocking;
use walkdir::WalkDir;

use super::{
    ARCHIVE,
    recipe::{Item, Layer, Recipe},
};
use crate::parts::{LIBRARIES, LOADER, Part};

/// What Go programs built with cgo link to, and iptables' plugins.
const C_LIBRARY: [&str; 5] = ["libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "libresolv.so.2"];

enum Entry {
    File(PathBuf),
    Text(String),
    Link(PathBuf),
    Folder { mode: u32 },
}

impl Recipe {
    pub(crate) async fn write(&self, cache: &Cache, path: &Path) -> Result<()> {
        let mut layers = Vec::new();
        for layer in &self.layers {
            let blob = match layer {
                Layer::Whole(part) => {
                    let source = part.folder(cache).join(ARCHIVE);
                    spawn_blocking(|| Blob::new(move |out| io::copy(&mut open(&source)?, out).map(drop)))
                }
                Layer::Items(items) => {
                    let entries = entries(items, cache).await?;
                    spawn_blocking(|| Blob::new(move |out| write_layer(&entries, out)))
                }
            };
            layers.push(blob.await??);
        }
        let mut settings = Content::settings_for("amd64");
        // minikube does not recognise an image that has no date.
        settings.set_created(Some("1970-01-01T00:00:00Z".to_owned()));
        settings.set_config(Some(serde_json::from_value(self.config.clone())?));
        let (files, path) = (Files::docker([(&*self.name(), &Content::new(settings, layers))]), path.to_owned());
        Ok(spawn_blocking(move || files.write(&path, Compression::None)).await??)
    }
}

/// Every path of a layer, with the folders that lead to it. The map's order puts a folder before what it holds.
async fn entries(items: &[Item], cache: &Cache) -> Result<BTreeMap<PathBuf, Entry>> {
    let mut entries: BTreeMap<PathBuf, Entry> = BTreeMap::new();
    for item in items {
        match item {
            Item::Copy { part, from, to } => entries.extend(walk(&part.folder(cache).join(from), Path::new(to))?),
            Item::Libraries { packages, programs } => {
                let root = Part::DebianFiles(packages.clone()).folder(cache);
                let file = |name: &str| Entry::File(root.join(LIBRARIES).join(name));
                entries.insert(Path::new("lib64").join(LOADER), file(LOADER));
                for name in library_names(&root, programs).await? {
                    entries.insert(Path::new(LIBRARIES).join(&name), file(&name));
                }
            }
            Item::Text { to, text } => entries.extend([(to.into(), Entry::Text(text.clone()))]),
            Item::Link { to, target } => entries.extend([(to.into(), Entry::Link(target.into()))]),
            Item::Scratch(to) => entries.extend([(to.into(), Entry::Folder { mode: 0o1777 })]),
        }
    }
    let parents: BTreeSet<PathBuf> = entries.keys().flat_map(|path| path.ancestors().skip(1)).map(Into::into).collect();
    for parent in parents.into_iter().filter(|parent| !parent.as_os_str().is_empty()) {
        entries.entry(parent).or_insert(Entry::Folder { mode: 0o755 });
    }
    Ok(entries)
}

fn walk(from: &Path, to: &Path) -> Result<Vec<(PathBuf, Entry)>> {
    if from.is_file() {
        return Ok(vec![(to.to_owned(), Entry::File(from.to_owned()))]);
    }
    let mut entries = Vec::new();
    for found in WalkDir::new(from).min_depth(1) {
        let found = found?;
        let entry = match found.file_type() {
            kind if kind.is_dir() => Entry::Folder { mode: 0o755 },
            kind if kind.is_symlink() => Entry::Link(fs::read_link(found.path())?),
            _ => Entry::File(found.path().to_owned()),
        };
        entries.push((to.join(found.path().strip_prefix(from)?), entry));
    }
    Ok(entries)
}

/// Asks the packages' own loader, which needs neither root nor a chroot.
async fn library_names(root: &Path, programs: &[&str]) -> Result<BTreeSet<String>> {
    let folder = root.join(LIBRARIES);
    let mut names = BTreeSet::from(C_LIBRARY.map(str::to_owned));
    for program in programs {
        let loader = Command::new(folder.join(LOADER)).without_env("LD_PRELOAD").dir(&folder);
        let listing = loader.args(["--library-path", ".", "--list"]).arg(root.join(program)).output().await?;
        let linked = listing.lines().filter_map(|line| Some(line.split_once(" => ")?.0.trim()));
        for name in linked.filter(|name| !name.ends_with(LOADER)) {
            ensure!(folder.join(name).exists(), "{program} needs {name}, which its packages do not hold");
            names.insert(name.to_owned());
        }
    }
    Ok(names)
}

fn write_layer(entries: &BTreeMap<PathBuf, Entry>, into: impl Write) -> io::Result<()> {
    let mut layer = Builder::new(into);
    for (path, entry) in entries {
        match entry {
            Entry::File(source) => {
                let file = open(source)?;
                let metadata = file.metadata()?;
                let mode = if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 };
                let buffered = io::BufReader::with_capacity(1 << 20, file);
                layer.append_data(&mut header(EntryType::Regular, mode, metadata.len()), path, buffered)?;
            }
            Entry::Text(text) => {
                let mode = if text.starts_with("#!") { 0o755 } else { 0o644 };
                layer.append_data(&mut header(EntryType::Regular, mode, text.len() as u64), path, text.as_bytes())?;
            }
            Entry::Link(target) => layer.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)?,
            Entry::Folder { mode } => {
                layer.append_data(&mut header(EntryType::Directory, *mode, 0), path, io::empty())?;
            }
        }
    }
    layer.finish()
}

/// Owned by root and undated, so that equal files give equal layers, which a runtime stores once.
pub(crate) fn header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

fn open(path: &Path) -> io::Result<File> {
    File::open(path).map_err(|error| io::Error::other(format!("cannot read {}: {error}", path.display())))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::parts::{
        CondaPackages,
        image::recipe::{Naming, copy, layer, links, own_files},
    };

    #[tokio::test]
    async fn the_archive_holds_the_recipe_under_true_digests() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, part) = (Cache::at(folder.path()), Part::Conda(CondaPackages::go()));
        fs::create_dir_all(part.folder(&cache).join("bin")).unwrap();
        fs::write(part.folder(&cache).join("bin/data"), "from a part").unwrap();
        let items = [copy(&part, "bin", &["data"], "opt/deep"), links("opt", ["link"], "deep"), own_files("k3d-tools")];
        let recipe =
            Recipe { naming: Naming::Exact("a.test/b:c".into()), config: json!({}), layers: vec![layer(items)] };
        let (path, unpacked) = (folder.path().join("image.tar"), folder.path().join("unpacked"));
        recipe.write(&cache, &path).await.unwrap();

        tar::Archive::new(File::open(path).unwrap()).unpack(&unpacked).unwrap();
        let read = |name: &str| fs::read(unpacked.join(name)).unwrap();
        let manifest: Value = serde_json::from_slice(&read("manifest.json")).unwrap();
        let config: Value = serde_json::from_slice(&read(manifest[0]["Config"].as_str().unwrap())).unwrap();
        let bytes = read(manifest[0]["Layers"][0].as_str().unwrap());
        assert_eq!(manifest[0]["RepoTags"], json!(["a.test/b:c"]));
        assert_eq!(config["rootfs"]["diff_ids"], json!([loadproof_cluster::archive::digest(&bytes)]));

        let mut layer = tar::Archive::new(&bytes[..]);
        let describe =
            |entry: tar::Entry<_>| format!("{} {:o}", entry.path().unwrap().display(), entry.header().mode().unwrap());
        let listing: Vec<String> = layer.entries().unwrap().flatten().map(describe).collect();
        assert_eq!(
            listing,
            ["app 755", "app/k3d-tools 755", "opt 755", "opt/deep 755", "opt/deep/data 644", "opt/link 777"]
        );
    }
}
