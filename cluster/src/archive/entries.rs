//! Walks a tar stream as Go's `archive/tar` does, which is what a node reads archives and layers with.
//!
//! The `tar` crate differs on files that people have: it refuses a last file without padding, as umoci writes it, and
//! believes the size in the header of a folder or a link.

use std::{
    io::{self, BufRead, Read},
    mem,
};

use tar::{EntryType, Header, PaxExtensions};

const BLOCK: usize = 512;
/// Go's own limit on a long name or on extended attributes.
const LARGEST_HEADER: u64 = 1 << 20;

/// The entries of a stream. Reading from it gives the content of the latest.
pub(super) struct Entries<R> {
    pub input: R,
    unread: u64,
    padding: u64,
    pub count: usize,
    /// Whether the zeros that end a tar file were seen. A node does without them.
    pub has_end_marker: bool,
}

pub(super) struct Entry {
    pub kind: EntryType,
    pub path: Vec<u8>,
    pub link: Vec<u8>,
    pub size: u64,
}

/// The end of a sentence about the stream.
#[derive(Debug, thiserror::Error)]
pub(super) enum Damage {
    #[error("is not a tar file")]
    NotTar,
    #[error("is cut off")]
    CutOff,
    #[error("has a damaged header")]
    BadHeader,
    #[error("has a header that passes the limit of {} MiB", LARGEST_HEADER >> 20)]
    LargeHeader,
    #[error("is cut off or damaged ({0})")]
    Unreadable(io::Error),
}

impl<R: BufRead> Entries<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, unread: 0, padding: 0, count: 0, has_end_marker: false }
    }

    pub(super) fn next(&mut self) -> Result<Option<Entry>, Damage> {
        let (mut path, mut link, mut size) = (None, None, None);
        while let Some(header) = self.header()? {
            let kind = header.entry_type();
            let is_blank = header.as_old().size.iter().all(|byte| matches!(byte, 0 | b' '));
            let stated = if is_blank { 0 } else { header.entry_size().map_err(|_| Damage::BadHeader)? };
            let up_to_nul = |text: Vec<u8>| text.split(|byte| *byte == 0).next().map(<[u8]>::to_vec);
            match kind {
                EntryType::GNULongName => path = up_to_nul(self.extension(stated)?),
                EntryType::GNULongLink => link = up_to_nul(self.extension(stated)?),
                EntryType::XHeader => {
                    for record in PaxExtensions::new(&self.extension(stated)?).flatten() {
                        match record.key_bytes() {
                            b"path" => path = Some(record.value_bytes().to_vec()),
                            b"linkpath" => link = Some(record.value_bytes().to_vec()),
                            b"size" => size = record.value().ok().and_then(|digits| digits.parse().ok()),
                            _ => {}
                        }
                    }
                }
                _ => {
                    self.skip_sparse_map(&header)?;
                    let size = if matches!(kind.as_byte(), b'1'..=b'6') { 0 } else { size.unwrap_or(stated) };
                    self.expect(size);
                    self.count += 1;
                    let path = path.unwrap_or_else(|| header.path_bytes().into_owned());
                    let link = link.unwrap_or_else(|| header.link_name_bytes().unwrap_or_default().into_owned());
                    return Ok(Some(Entry { kind, path, link, size }));
                }
            }
        }
        Ok(None)
    }

    fn header(&mut self) -> Result<Option<Header>, Damage> {
        let (unread, padding) = (mem::take(&mut self.unread), mem::take(&mut self.padding));
        if skip(&mut self.input, unread)? < unread {
            return Err(Damage::CutOff);
        }
        skip(&mut self.input, padding)?;
        let Some(block) = self.block()? else { return Ok(None) };
        if block == [0; BLOCK] {
            self.has_end_marker = self.block()?.is_none_or(|second| second == [0; BLOCK]);
            return if self.has_end_marker { Ok(None) } else { Err(self.no_header()) };
        }
        let header = Header::from_byte_slice(&block);
        let summed = || block[..148].iter().chain(&[b' '; 8]).chain(&block[156..]);
        let stated = i64::from(header.cksum().map_err(|_| self.no_header())?);
        let is_right = stated == summed().map(|byte| i64::from(*byte)).sum::<i64>()
            || stated == summed().map(|byte| i64::from(byte.cast_signed())).sum::<i64>();
        if is_right { Ok(Some(header.clone())) } else { Err(self.no_header()) }
    }

    fn no_header(&self) -> Damage {
        if self.count == 0 { Damage::NotTar } else { Damage::BadHeader }
    }

    fn block(&mut self) -> Result<Option<Vec<u8>>, Damage> {
        let mut block = Vec::with_capacity(BLOCK);
        match self.input.by_ref().take(BLOCK as u64).read_to_end(&mut block)? {
            0 => Ok(None),
            BLOCK => Ok(Some(block)),
            _ if self.count == 0 && block.get(257..262) != Some(b"ustar") => Err(Damage::NotTar),
            _ => Err(Damage::CutOff),
        }
    }

    fn extension(&mut self, size: u64) -> Result<Vec<u8>, Damage> {
        if size > LARGEST_HEADER {
            return Err(Damage::LargeHeader);
        }
        self.expect(size);
        let mut content = Vec::new();
        self.read_to_end(&mut content)?;
        Ok(content)
    }

    fn skip_sparse_map(&mut self, header: &Header) -> Result<(), Damage> {
        let mut goes_on = header.entry_type().is_gnu_sparse() && header.as_gnu().is_some_and(|gnu| gnu.is_extended());
        while goes_on {
            goes_on = self.block()?.ok_or(Damage::CutOff)?[504] != 0;
        }
        Ok(())
    }

    fn expect(&mut self, size: u64) {
        (self.unread, self.padding) = (size, size.wrapping_neg() % BLOCK as u64);
    }
}

impl<R: Read> Read for Entries<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.by_ref().take(self.unread).read(buffer)?;
        if length == 0 && self.unread > 0 && !buffer.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.unread -= length as u64;
        Ok(length)
    }
}

impl From<io::Error> for Damage {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::CutOff } else { Self::Unreadable(error) }
    }
}

/// Blames the stream for a read that failed.
pub(super) fn damaged(error: io::Error) -> anyhow::Error {
    anyhow::anyhow!("it {}", Damage::from(error))
}

/// Passes over at most so many bytes, and says how many there were.
pub(super) fn skip(input: &mut impl BufRead, most: u64) -> io::Result<u64> {
    let mut rest = input.take(most);
    while let length @ 1.. = rest.fill_buf()?.len() {
        rest.consume(length);
    }
    Ok(most - rest.limit())
}
