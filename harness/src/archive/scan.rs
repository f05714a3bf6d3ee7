//! One pass over the tar stream: a digest of every file, and the little JSON that ties them together.

use std::{
    cell::Cell,
    collections::HashMap,
    io::{self, BufRead, BufReader, Read},
    rc::Rc,
};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::documents::{DockerImage, Document, OciLayout};
use crate::{exit::BadInput, text};

pub(super) const MOST_ENTRIES: usize = 50_000;
const MOST_IMAGES: usize = 10_000;
const LONGEST_PATH: usize = 1024;
/// The limit that registries put on a manifest.
const LARGEST_JSON: u64 = 4 << 20;
const MOST_JSON: u64 = 64 << 20;
/// The tar crate reads an entry's extended headers into memory, whatever size they claim.
const LARGEST_HEADER: u64 = 1 << 20;
/// Writers pad the end with zeros, to a multiple of 10 KiB.
const LONGEST_PADDING: u64 = 16 << 20;
const BUFFER: usize = 256 << 10;

/// All that is remembered of an archive.
#[derive(Default)]
pub(super) struct Files {
    pub by_path: HashMap<String, Rc<Blob>>,
    pub by_digest: HashMap<String, Rc<Blob>>,
    /// Symbolic links, each with the path that it leads to.
    pub links: HashMap<String, String>,
    pub oci_version: Option<String>,
    pub docker_manifest: Option<Vec<DockerImage>>,
    pub has_trailing_data: bool,
    json_bytes: u64,
}

pub(super) struct Blob {
    pub digest: String,
    pub size: u64,
    /// The digest after decompression, which is how a config names a layer; or why it does not decompress.
    pub diff_id: Result<String, String>,
    document: Result<Option<Box<Document>>, String>,
}

pub(super) fn scan(input: impl Read) -> Result<Files> {
    // Every way in which reading can fail is the input's: the wrong file, a cut-off one, a folder.
    scan_stream(input).map_err(|error| BadInput(format!("{error:#}")).into())
}

impl Blob {
    /// Its JSON, or `None` if that is no index, manifest or config.
    pub(super) fn document(&self) -> Result<Option<&Document>> {
        match &self.document {
            Ok(document) => Ok(document.as_deref()),
            Err(cause) => bail!(BadInput(format!("blob {} {cause}", text::short_id(&self.digest)))),
        }
    }
}

fn scan_stream(input: impl Read) -> Result<Files> {
    let (magic, input) = peek(input, 8)?;
    ensure!(!magic.is_empty(), "it is empty");
    for (start, name) in [(&b"\xfd7zXZ\0"[..], "xz"), (b"BZh9", "bzip2"), (b"PK\x03\x04", "zip")] {
        ensure!(!magic.starts_with(start), "it is compressed with {name}, which a node cannot read; use gzip or zstd");
    }
    let input = BufReader::with_capacity(BUFFER, input);
    let allowance = Cell::new(LARGEST_HEADER);
    let mut tar = tar::Archive::new(Metered { inner: decompressed(&magic, input)?, allowance: &allowance });
    let mut files = Files::default();
    let mut buffer = vec![0; BUFFER];
    let mut count = 0;
    for entry in tar.entries()? {
        let mut entry = match entry {
            Err(error) if count == 0 && allowance.get() > 0 && error.kind() == io::ErrorKind::Other => {
                bail!("it is not a tar file, plain or compressed with gzip or zstd")
            }
            entry => entry.with_context(|| format!("it is cut off or damaged after {}", text::count(count, "file")))?,
        };
        count += 1;
        ensure!(count <= MOST_ENTRIES, "it has more than the limit of {MOST_ENTRIES} entries");
        let path = clean(&entry.path_bytes())?;
        allowance.set(entry.size().saturating_add(LARGEST_HEADER));
        let kind = entry.header().entry_type();
        if kind.is_file() {
            let size = entry.size();
            files.add(&path, size, &mut entry, &mut buffer).with_context(|| format!("at {path}"))?;
            allowance.set(LARGEST_HEADER);
        } else if kind.is_symlink() {
            let target = [path.as_bytes(), b"/../", &entry.link_name_bytes().unwrap_or_default()].concat();
            files.links.insert(path, clean(&target)?);
        }
    }
    ensure!(count > 0, "it is a tar file with nothing in it");

    // Reading on checks the compression's own checksum, and lets the writer of a pipe finish.
    let mut rest = tar.into_inner().inner.take(LONGEST_PADDING);
    loop {
        match rest.read(&mut buffer).context("it is cut off or damaged at its end")? {
            0 => return Ok(files),
            length => files.has_trailing_data |= buffer[..length] != vec![0; length],
        }
    }
}

impl Files {
    fn add(&mut self, path: &str, size: u64, content: impl Read, buffer: &mut [u8]) -> Result<()> {
        let too_large = format!("is larger than the limit of {} MiB for JSON", LARGEST_JSON >> 20);
        let is_listing = matches!(path, "manifest.json" | "index.json" | "oci-layout");
        ensure!(!is_listing || size <= LARGEST_JSON, "it {too_large}");

        let (start, content) = peek(content, 64)?;
        let mut content = Hashed::new(content);
        let (mut diff_id, mut document) = (None, Ok(None));
        let is_json = is_listing || start.trim_ascii_start().starts_with(b"{");
        if is_json && size > LARGEST_JSON {
            // An SBOM may well be this large. It is refused only if an image needs it.
            document = Err(too_large);
        } else if is_json {
            let mut json = Vec::new();
            content.read_to_end(&mut json)?;
            ensure!(content.length == size, cut_off(content.length, size));
            let mut is_kept = is_listing;
            match path {
                "manifest.json" => {
                    self.docker_manifest = parse(&json)?;
                    limit_images(self.docker_manifest.as_ref().map_or(0, Vec::len))?;
                }
                "oci-layout" => self.oci_version = parse::<OciLayout>(&json)?.image_layout_version,
                "index.json" => {
                    let index: Box<Document> = parse(&json)?;
                    limit_images(index.manifests.len())?;
                    document = Ok(Some(index));
                }
                _ => {
                    let parsed = parse::<Box<Document>>(&json).ok().filter(|parsed| parsed.is_relevant());
                    is_kept = parsed.is_some();
                    document = Ok(parsed);
                }
            }
            self.json_bytes += if is_kept { size } else { 0 };
            ensure!(
                self.json_bytes <= MOST_JSON,
                "its manifests and configs pass the limit of {} MiB",
                MOST_JSON >> 20
            );
        } else if is_gzip(&start) || is_zstd(&start) {
            let mut plain = Hashed::new(decompressed(&start, BufReader::with_capacity(BUFFER, &mut content))?);
            diff_id = Some(drain(&mut plain, buffer).map(|()| plain.digest()).map_err(|error| error.to_string()));
        }
        drain(&mut content, buffer).context("it is cut off or damaged")?;
        ensure!(content.length == size, cut_off(content.length, size));

        let digest = content.digest();
        let diff_id = diff_id.unwrap_or_else(|| Ok(digest.clone()));
        let blob = Rc::new(Blob { digest: digest.clone(), size, diff_id, document });
        self.by_path.insert(path.to_owned(), Rc::clone(&blob));
        self.by_digest.insert(digest, blob);
        Ok(())
    }
}

fn limit_images(count: usize) -> Result<()> {
    ensure!(count <= MOST_IMAGES, "it lists more than the limit of {MOST_IMAGES} images");
    Ok(())
}

fn cut_off(length: u64, size: u64) -> String {
    format!("it is cut off: the file has {length} of its {size} bytes")
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).context("its JSON is malformed")
}

/// A path without `.`, `..` and doubled slashes. It is only ever a key: nothing is written anywhere.
fn clean(path: &[u8]) -> Result<String> {
    ensure!(path.len() <= LONGEST_PATH, "a path in it is longer than the limit of {LONGEST_PATH} bytes");
    let path = String::from_utf8_lossy(path);
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    Ok(format!("{}{}", if path.starts_with('/') { "/" } else { "" }, parts.join("/")))
}

/// The first bytes, and a reader that still starts with them.
fn peek(mut input: impl Read, length: u64) -> io::Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::new();
    input.by_ref().take(length).read_to_end(&mut start)?;
    Ok((start.clone(), io::Cursor::new(start).chain(input)))
}

fn is_gzip(start: &[u8]) -> bool {
    start.starts_with(b"\x1f\x8b\x08")
}

/// A frame, or one of the skippable frames that pzstd starts with.
fn is_zstd(start: &[u8]) -> bool {
    matches!(start, [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..])
}

fn decompressed<'a>(start: &[u8], input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(if is_gzip(start) {
        Box::new(MultiGzDecoder::new(input))
    } else if is_zstd(start) {
        Box::new(zstd::Decoder::with_buffer(input)?)
    } else {
        Box::new(input)
    })
}

fn drain(input: &mut impl Read, buffer: &mut [u8]) -> io::Result<()> {
    while input.read(buffer)? > 0 {}
    Ok(())
}

/// Hashes and counts what is read through it.
struct Hashed<R> {
    inner: R,
    hasher: Sha256,
    length: u64,
}

impl<R> Hashed<R> {
    fn new(inner: R) -> Self {
        Self { inner, hasher: Sha256::new(), length: 0 }
    }

    fn digest(self) -> String {
        format!("sha256:{}", hex::encode(self.hasher.finalize()))
    }
}

impl<R: Read> Read for Hashed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        self.length += length as u64;
        Ok(length)
    }
}

/// Fails once more is read than has been allowed.
struct Metered<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.allowance.get() == 0 {
            return Err(io::Error::other(format!("a header passes the limit of {} MiB", LARGEST_HEADER >> 20)));
        }
        let length = self.inner.read(buffer)?;
        self.allowance.set(self.allowance.get().saturating_sub(length as u64));
        Ok(length)
    }
}
