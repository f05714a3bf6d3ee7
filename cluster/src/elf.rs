//! Makes a program for Linux of bare machine code.

use loadproof_model::cell::Architecture;

const LOAD_ADDRESS: u64 = 0x40_0000;
const HEADERS: u64 = 64 + 56;

/// An ELF file with one segment, which starts at the first byte of `code`.
pub fn executable(architecture: Architecture, code: &[u8]) -> Vec<u8> {
    let machine: u16 = match architecture {
        Architecture::Amd64 => 62,
        Architecture::Arm64 => 183,
    };
    let size = HEADERS + code.len() as u64;
    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    file.extend([2, machine, 1, 0].map(u16::to_le_bytes).concat()); // an executable of version 1
    file.extend([LOAD_ADDRESS + HEADERS, 64, 0].map(u64::to_le_bytes).concat()); // entry, segment table, no sections
    file.extend([0, 0, 64, 56, 1, 0, 0, 0].map(u16::to_le_bytes).concat()); // no flags; sizes and counts of headers
    file.extend([1, 5].map(u32::to_le_bytes).concat()); // a segment to load, readable and executable
    file.extend([0, LOAD_ADDRESS, LOAD_ADDRESS, size, size, 0x1_0000].map(u64::to_le_bytes).concat());
    [&file, code].concat()
}
