//! The files of an archive, kept where each node's feed can read them at its own pace.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::archive::{
    Blob,
    entries::{Damage, Entries, damaged},
    folder,
    json::{LARGEST_JSON, Unreadable},
    packing::{BUFFER, Packing, instead_of_tar, peek, unpacked},
    scan::{MOST_ENTRIES, clean},
};

/// Enough to tell how a file is compressed.
const FIRST_BYTES: usize = 8;

/// Files by path and by digest.
#[derive(Debug, Default)]
pub struct ArchiveFiles {
    by_digest: HashMap<String, ArchiveFile>,
    digests: HashMap<String, String>,
    links: HashMap<String, String>,
    /// The layout's folder, as it was typed, if it is in one.
    pub(super) folder: Option<PathBuf>,
}

/// One of them.
#[derive(Clone, Debug)]
pub struct ArchiveFile {
    /// The digest of its bytes.
    pub digest: String,
    /// How many there are.
    pub size: u64,
    pub(super) packing: Option<Packing>,
    /// `None` if nobody needs it.
    pub(super) blob: Option<Blob>,
}

/// Bytes on their way into a file, with their digest.
pub struct IncomingFile {
    file: Arc<File>,
    start: u64,
    size: u64,
    first_bytes: Vec<u8>,
    hasher: Sha256,
}

/// Where an archive's files stay.
enum Place {
    /// In the archive, which is a plain file.
    Archive(Arc<File>),
    /// In a file of ours that has no name, so that not even SIGKILL leaves it behind.
    Spool(Arc<File>),
}

impl ArchiveFiles {
    /// Copies nothing of a plain file.
    pub fn of_file(file: File) -> Result<Self> {
        let mut start = [0; FIRST_BYTES];
        if !file.metadata()?.is_file() || file.read_exact_at(&mut start, 0).is_err() || Packing::of(&start).is_some() {
            return Self::of_stream(file, &HashSet::new());
        }
        Self::read(file.try_clone()?, &Place::Archive(Arc::new(file)), &HashSet::new())
    }

    /// Copies nothing of an OCI layout in a folder.
    pub fn of_folder(path: &Path) -> Result<Self> {
        let mut kept = Self { folder: Some(path.to_owned()), ..Self::default() };
        folder::for_each_file(path, |name, file| {
            let file = Arc::new(file);
            let mut read = IncomingFile::at(&file, 0).take(&mut &*file, &Place::Archive(Arc::clone(&file)))?;
            // A layout that many builds were added to has more files than may be open at once.
            read.blob = Some(Blob::at_path(path.join(name), read.size, read.digest.parse()?));
            kept.digests.insert(name.to_owned(), read.digest.clone());
            kept.insert(read);
            Ok(())
        })?;
        Ok(kept)
    }

    /// Copies each file to a temporary one, unless its digest is in `unneeded`.
    pub fn of_stream(input: impl Read, unneeded: &HashSet<String>) -> Result<Self> {
        Self::read(input, &Place::Spool(IncomingFile::spool()?.file), unneeded)
    }

    /// Adds a file that has no path.
    pub fn insert(&mut self, file: ArchiveFile) {
        self.by_digest.insert(file.digest.clone(), file);
    }

    /// The file with this digest.
    pub fn with_digest(&self, digest: &str) -> Option<&ArchiveFile> {
        self.by_digest.get(digest)
    }

    pub(super) fn at(&self, path: &str) -> Option<&ArchiveFile> {
        let path = clean(path);
        self.by_digest.get(self.digests.get(self.links.get(&path).unwrap_or(&path))?)
    }

    fn read(input: impl Read, place: &Place, unneeded: &HashSet<String>) -> Result<Self> {
        let (start, input) = peek(input)?;
        let (start, input) = peek(unpacked(&start, input)?).map_err(damaged)?;
        ensure!(!start.is_empty(), "it is empty");
        // What is left of this limit tells where in the archive a file begins.
        let mut entries = Entries::new(input.take(u64::MAX));
        let (mut kept, mut spooled) = (Self::default(), 0);
        let explain = |damage| match (damage, instead_of_tar(&start)) {
            (Damage::NotTar, Some(what)) => anyhow!("it {what}"),
            (damage, _) => anyhow!("it {damage}"),
        };
        while let Some(entry) = entries.next().map_err(explain)? {
            ensure!(entries.count <= MOST_ENTRIES, "it has more than the limit of {MOST_ENTRIES} entries");
            let (path, link) = (clean(&String::from_utf8_lossy(&entry.path)), String::from_utf8_lossy(&entry.link));
            if entry.kind.is_symlink() || entry.kind.is_hard_link() {
                let from = if entry.kind.is_symlink() { format!("{path}/../") } else { String::new() };
                kept.links.insert(path, clean(&format!("{from}{link}")));
            } else if entry.kind.is_file() {
                let named = format!("sha256:{}", path.rsplit('/').next().unwrap_or_default().trim_end_matches(".tar"));
                let position = u64::MAX - entries.input.limit();
                let mut file = match place {
                    _ if unneeded.contains(&named) => {
                        let packing = Packing::of(&peek(&mut entries).map_err(damaged)?.0);
                        ArchiveFile { digest: named, size: entry.size, packing, blob: None }
                    }
                    Place::Archive(whole) => IncomingFile::at(whole, position).take(&mut entries, place)?,
                    Place::Spool(spool) => IncomingFile::at(spool, spooled).take(&mut entries, place)?,
                };
                // Before Docker 25, a layer's path does not tell its digest. The next file takes its room.
                file.blob.take_if(|_| unneeded.contains(&file.digest));
                spooled += file.blob.as_ref().map_or(0, Blob::size);
                kept.digests.insert(path, file.digest.clone());
                kept.insert(file);
            }
        }
        // This checks a compressed archive's checksum, and lets the writer of a pipe finish.
        for byte in entries.input.bytes() {
            if byte.map_err(damaged)? != 0 {
                bail!("more data follows its end; archives cannot be joined with `cat`");
            }
        }
        Ok(kept)
    }
}

impl ArchiveFile {
    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<(T, Blob)> {
        ensure!(self.size <= LARGEST_JSON, "a manifest or config passes the limit of {} MiB", LARGEST_JSON >> 20);
        let blob = self.blob.clone().context("a manifest or config was not kept")?;
        let parsed = serde_json::from_slice(&blob.bytes()?);
        Ok((parsed.map_err(|error| anyhow!("a manifest or config {}", Unreadable::from(error)))?, blob))
    }
}

impl IncomingFile {
    /// The start of a new temporary file that has no name.
    pub fn spool() -> Result<Self> {
        Ok(Self::at(&Arc::new(tempfile::tempfile().context("cannot make a file in TMPDIR")?), 0))
    }

    /// How many bytes it has so far.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Writes more.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, self.start + self.size).context("cannot keep a layer in TMPDIR")?;
        self.count(bytes);
        Ok(())
    }

    /// All that was written.
    pub fn finish(self) -> ArchiveFile {
        let digest = format!("sha256:{}", hex::encode(self.hasher.finalize()));
        let blob = Blob::in_file(self.file, self.start..self.start + self.size, digest.parse().expect("a digest"));
        ArchiveFile { digest, size: self.size, packing: Packing::of(&self.first_bytes), blob: Some(blob) }
    }

    fn at(file: &Arc<File>, start: u64) -> Self {
        Self { file: Arc::clone(file), start, size: 0, first_bytes: Vec::new(), hasher: Sha256::new() }
    }

    fn take(mut self, content: &mut impl Read, place: &Place) -> Result<ArchiveFile> {
        let mut buffer = vec![0; BUFFER];
        while let count @ 1.. = content.read(&mut buffer).map_err(damaged)? {
            match place {
                Place::Archive(_) => self.count(&buffer[..count]),
                Place::Spool(_) => self.append(&buffer[..count])?,
            }
        }
        Ok(self.finish())
    }

    fn count(&mut self, bytes: &[u8]) {
        self.first_bytes.extend(bytes.iter().take(FIRST_BYTES - self.first_bytes.len()));
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
    }
}

/// How large a layer is once it is decompressed.
pub fn plain_size(layer: Blob) -> io::Result<u64> {
    let (start, input) = peek(layer.reader()?)?;
    io::copy(&mut unpacked(&start, input)?, &mut io::sink())
}
