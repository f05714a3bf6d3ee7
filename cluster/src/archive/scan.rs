//! One pass over the tar stream: a digest of every file, and the little JSON that ties them together.

use std::{
    collections::{BTreeMap, HashMap},
    io::Read,
    rc::Rc,
};

use anyhow::{Context, Result, bail, ensure};
use loadproof_model::text;

use super::{
    entries::{Damage, Entries, damaged},
    json::LARGEST_JSON,
    packing::{Packing, instead_of_tar, peek, unpacked},
    stored::Stored,
};

pub(super) const MOST_ENTRIES: usize = 50_000;
const LONGEST_PATH: usize = 1024;
const MOST_JSON: usize = 64 << 20;
/// Writers pad the end with zeros, to a multiple of 10 KiB.
const LONGEST_PADDING: u64 = 16 << 20;

/// All that is remembered of an archive.
#[derive(Default)]
pub(super) struct Files {
    pub by_path: BTreeMap<String, Rc<Stored>>,
    pub by_digest: HashMap<String, Rc<Stored>>,
    /// Each symbolic link with the path that it leads to. A node tidies the paths of files, but not those of links.
    pub links: BTreeMap<String, String>,
    /// The links of either kind by their tidied paths, each with its path as it is written.
    pub link_paths: HashMap<String, String>,
    pub oci_layout: Option<Vec<u8>>,
    pub docker_manifest: Option<Vec<u8>>,
    pub packing: Option<Packing>,
    pub ending: Ending,
    json_bytes: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Ending {
    #[default]
    Clean,
    /// It stops after so many entries, without the zeros that end a tar file.
    Abrupt(usize),
    MoreData,
}

pub(super) fn scan(input: impl Read) -> Result<Files> {
    let (start, input) = peek(input)?;
    ensure!(!start.is_empty(), "it is empty");
    let mut files = Files { packing: Packing::of(&start), ..Files::default() };
    let (start, plain) = peek(unpacked(&start, input)?).map_err(damaged)?;
    let mut entries = Entries::new(plain);
    loop {
        let entry = match entries.next() {
            Ok(Some(entry)) => entry,
            Ok(None) => break,
            Err(Damage::NotTar) => {
                let otherwise = || "is not a tar file, plain or compressed with gzip or zstd".to_owned();
                bail!("it {}", instead_of_tar(&start).unwrap_or_else(otherwise))
            }
            Err(damage) => bail!("it {damage} after {}", text::count(entries.count, "file")),
        };
        let (written, target) = (path_text(&entry.path)?, path_text(&entry.link)?);
        ensure!(entries.count <= MOST_ENTRIES, "it has more than the limit of {MOST_ENTRIES} entries");
        let path = clean(&written);
        if entry.kind.is_file() && !written.ends_with('/') {
            files.add(&path, entry.size, &mut entries).with_context(|| format!("at {path}"))?;
        } else if entry.kind.is_symlink() || entry.kind.is_hard_link() {
            let symbolic = entry.kind.is_symlink().then(|| (written.clone(), clean(&format!("{path}/../{target}"))));
            files.links.extend(symbolic);
            files.link_paths.insert(path, written);
        }
    }
    ensure!(entries.count > 0, "it is a tar file with nothing in it");
    if !entries.has_end_marker {
        files.ending = Ending::Abrupt(entries.count);
    }

    // Reading on checks the compression's own checksum, and lets the writer of a pipe finish.
    let mut rest = Vec::new();
    entries.input.take(LONGEST_PADDING).read_to_end(&mut rest).context("it is cut off or damaged at its end")?;
    if rest != vec![0; rest.len()] {
        files.ending = Ending::MoreData;
    }
    Ok(files)
}

impl Files {
    pub(super) fn add(&mut self, path: &str, size: u64, mut content: impl Read) -> Result<()> {
        let is_listing = matches!(path, "manifest.json" | "index.json" | "oci-layout");
        ensure!(!is_listing || size <= LARGEST_JSON, "it passes the limit of {} MiB for JSON", LARGEST_JSON >> 20);
        let listing = match path {
            "manifest.json" => Some(&mut self.docker_manifest),
            "oci-layout" => Some(&mut self.oci_layout),
            _ => None,
        };
        if let Some(listing) = listing {
            content.read_to_end(listing.insert(Vec::new())).map_err(damaged)?;
            return Ok(());
        }
        let stored = Stored::read(content, size).map_err(damaged)?;
        let stored = self.by_digest.entry(stored.digest.clone()).or_insert_with(|| {
            self.json_bytes += stored.json.bytes.len();
            Rc::new(stored)
        });
        self.by_path.insert(path.to_owned(), Rc::clone(stored));
        ensure!(self.json_bytes <= MOST_JSON, "its manifests and configs pass the limit of {} MiB", MOST_JSON >> 20);
        Ok(())
    }
}

fn path_text(path: &[u8]) -> Result<String> {
    ensure!(path.len() <= LONGEST_PATH, "a path in it is longer than the limit of {LONGEST_PATH} bytes");
    Ok(String::from_utf8_lossy(path).into_owned())
}

/// A path without `.`, `..` and doubled slashes. It is only ever a key: nothing is written anywhere.
pub(super) fn clean(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, parts.join("/"))
}
