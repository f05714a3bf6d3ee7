//! One file of an archive. A stream shows it before anything says what it is for, so it is tried as a layer and as JSON.

use std::io::{self, BufRead, Read};

use sha2::{Digest, Sha256};
use tar::EntryType;

use super::{
    entries::{Damage, Entries, skip},
    json::{Json, LARGEST_JSON},
    packing::{Packing, instead_of_tar, peek, unpacked},
};

/// All that is remembered of a file.
pub(super) struct Stored {
    pub digest: String,
    pub size: u64,
    pub packing: Option<Packing>,
    /// The digest after decompression, which is how a config names a layer; or why it does not decompress.
    pub diff_id: Result<String, String>,
    /// Why it cannot be unpacked after decompression, as the end of a sentence.
    pub damage: Option<String>,
    pub json: Json,
}

impl Stored {
    /// Reads it to its end.
    pub(super) fn read(content: impl Read, size: u64) -> io::Result<Self> {
        let mut hashed = Hashed::new(content);
        let (start, mut content) = peek(&mut hashed)?;
        let packing = Packing::of(&start);
        let (mut json, mut diff_id, mut damage) = (Json::other(), None, None);
        if packing.is_some() {
            let read = unpacked(&start, &mut content).and_then(|plain| {
                let mut plain = Hashed::new(plain);
                let (start, mut content) = peek(&mut plain)?;
                damage = try_as_layer(&start, &mut content)?;
                drop(content);
                Ok(plain.digest())
            });
            diff_id = Some(read.map_err(|error| error.to_string()));
        } else if !matches!(start.trim_ascii_start(), [] | [b'{', ..]) {
            damage = try_as_layer(&start, &mut content)?;
        } else if size > LARGEST_JSON {
            // An SBOM may well be this large. It is refused only if an image needs it.
            (json, damage) = (Json::too_large(), try_as_layer(&start, &mut content)?);
        } else {
            let mut bytes = Vec::with_capacity(size as usize);
            content.read_to_end(&mut bytes)?;
            damage = try_as_layer(&start, &mut bytes.as_slice())?;
            json = Json::of(bytes);
        }
        skip(&mut content, u64::MAX)?;
        drop(content);
        let digest = hashed.digest();
        Ok(Self { diff_id: diff_id.unwrap_or_else(|| Ok(digest.clone())), digest, size, packing, damage, json })
    }
}

/// Reads to the end, and says what would stop a node from unpacking it.
fn try_as_layer(start: &[u8], content: &mut impl BufRead) -> io::Result<Option<String>> {
    let mut entries = Entries::new(&mut *content);
    let damage = loop {
        match entries.next() {
            Ok(None) => break None,
            Ok(Some(entry)) if matches!(entry.kind.as_byte(), b'0'..=b'6' | b'g') => {}
            Ok(Some(entry)) if entry.kind == EntryType::GNUSparse => {
                break Some("holds a sparse file, which a node cannot unpack; pack it without `--sparse`".to_owned());
            }
            Ok(Some(entry)) => break Some(format!("holds an entry of the unknown tar type {}", entry.kind.as_byte())),
            Err(Damage::Unreadable(error)) => return Err(error),
            Err(Damage::NotTar) => break instead_of_tar(start).or_else(|| Some(Damage::NotTar.to_string())),
            Err(damage) => break Some(damage.to_string()),
        }
    };
    skip(content, u64::MAX)?;
    Ok(damage)
}

/// Hashes what is read through it. A failure repeats, as a decoder may report a clean end after one.
struct Hashed<R> {
    inner: R,
    hasher: Sha256,
    failure: Option<io::ErrorKind>,
}

impl<R> Hashed<R> {
    fn new(inner: R) -> Self {
        Self { inner, hasher: Sha256::new(), failure: None }
    }

    fn digest(self) -> String {
        format!("sha256:{}", hex::encode(self.hasher.finalize()))
    }
}

impl<R: Read> Read for Hashed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(kind) = self.failure {
            return Err(kind.into());
        }
        let length = self.inner.read(buffer).inspect_err(|error| {
            self.failure = Some(error.kind()).filter(|kind| *kind != io::ErrorKind::Interrupted);
        })?;
        self.hasher.update(&buffer[..length]);
        Ok(length)
    }
}
