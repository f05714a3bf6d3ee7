//! Content with a digest. It is made when it is written, so a layer of 1 GiB takes no memory.

use std::{
    fmt,
    fs::File,
    io::{self, Write},
    ops::Range,
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::Arc,
};

use oci_spec::image::{Descriptor, Digest, MediaType};
use serde::Serialize;
use sha2::{Digest as _, Sha256};

/// A file of an archive.
#[derive(Clone)]
pub struct Blob {
    digest: Digest,
    size: u64,
    produce: Arc<Produce>,
}

type Produce = dyn Fn(&mut dyn Write) -> io::Result<()> + Send + Sync;

/// `sha256:` and the digits.
pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

impl Blob {
    /// What `produce` writes, which must be the same each time. It runs once now, for the digest.
    pub fn new(produce: impl Fn(&mut dyn Write) -> io::Result<()> + Send + Sync + 'static) -> io::Result<Self> {
        let mut measure = Measure(Sha256::new(), 0);
        produce(&mut measure)?;
        let digest = format!("sha256:{}", hex::encode(measure.0.finalize())).parse().expect("a digest");
        Ok(Self { digest, size: measure.1, produce: Arc::new(produce) })
    }

    /// A stretch of a file whose digest is known. Several threads may write it at once.
    pub fn in_file(file: Arc<File>, stretch: Range<u64>, digest: Digest) -> Self {
        let size = stretch.end - stretch.start;
        let produce = move |out: &mut dyn Write| {
            let mut buffer = vec![0; size.min(1 << 20) as usize];
            for offset in stretch.clone().step_by(1 << 20) {
                let chunk = &mut buffer[..(stretch.end - offset).min(1 << 20) as usize];
                file.read_exact_at(chunk, offset).and_then(|()| out.write_all(chunk))?;
            }
            Ok(())
        };
        Self { digest, size, produce: Arc::new(produce) }
    }

    /// A whole file whose digest is known, which is open only while it is written.
    pub(super) fn at_path(path: PathBuf, size: u64, digest: Digest) -> Self {
        let known = digest.clone();
        let produce =
            move |out: &mut dyn Write| Self::in_file(File::open(&path)?.into(), 0..size, known.clone()).write(out);
        Self { digest, size, produce: Arc::new(produce) }
    }

    /// These bytes.
    pub fn of(bytes: Vec<u8>) -> Self {
        Self::new(move |out| out.write_all(&bytes)).expect("hashing cannot fail")
    }

    /// A document with its keys in order, so that its digest is the same in every build.
    pub fn json(document: &impl Serialize) -> Self {
        let mut value = serde_json::to_value(document).expect("plain data");
        value.sort_all_objects();
        Self::of(value.to_string().into_bytes())
    }

    /// Its digest.
    pub fn digest(&self) -> &Digest {
        &self.digest
    }

    /// How another document refers to it.
    pub fn descriptor(&self, media_type: MediaType) -> Descriptor {
        Descriptor::new(media_type, self.size, self.digest.clone())
    }

    /// How many bytes it has.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Writes its bytes.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        (self.produce)(out)
    }

    /// Its bytes, if it is small enough to hold.
    pub fn bytes(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write(&mut bytes).map(|()| bytes)
    }

    /// Its bytes, as another thread writes them.
    pub fn reader(&self) -> io::Result<io::PipeReader> {
        let (blob, (reader, mut writer)) = (self.clone(), io::pipe()?);
        std::thread::spawn(move || blob.write(&mut writer));
        Ok(reader)
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.digest, formatter)
    }
}

struct Measure(Sha256, u64);

impl Write for Measure {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        self.1 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
