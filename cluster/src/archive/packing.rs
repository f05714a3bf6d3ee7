//! How a stream is compressed, told from its first bytes as containerd tells it.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use strum::Display;

pub(super) const BUFFER: usize = 256 << 10;

/// The kinds that a node can undo.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Packing {
    Gzip,
    Zstd,
}

impl Packing {
    pub(super) fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, 0x08, ..] => Some(Self::Gzip),
            // A frame, or one of the skippable frames that pzstd starts with.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// The plain bytes of a stream that has this start.
pub(super) fn unpacked<'a>(start: &[u8], input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match Packing::of(start) {
        Some(Packing::Gzip) => Box::new(MultiGzDecoder::new(input)),
        Some(Packing::Zstd) => Box::new(zstd::Decoder::with_buffer(input)?),
        None => Box::new(input),
    })
}

/// What a stream is, if it starts so where a tar file should, as the end of a sentence.
pub(super) fn instead_of_tar(start: &[u8]) -> Option<String> {
    let name = match start {
        _ if Packing::of(start).is_some() => return Some("is compressed twice, and a node undoes only one".to_owned()),
        [0xff, 0xfe, ..] => {
            return Some("is UTF-16 text, which PowerShell's `>` makes of an archive; use `save -o FILE`".to_owned());
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => "xz",
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => "bzip2",
        [b'P', b'K', 3, 4, ..] => "zip",
        [b'7', b'z', 0xbc, 0xaf, ..] => "7-Zip",
        [0x04, 0x22, 0x4d, 0x18, ..] => "lz4",
        _ => return None,
    };
    Some(format!("is compressed with {name}, which a node cannot read; decompress it first"))
}

/// The first bytes, and a buffered reader that still starts with them.
pub(super) fn peek(mut input: impl Read) -> io::Result<(Vec<u8>, impl BufRead)> {
    let mut start = Vec::new();
    input.by_ref().take(64).read_to_end(&mut start)?;
    Ok((start.clone(), io::Cursor::new(start).chain(BufReader::with_capacity(BUFFER, input))))
}
