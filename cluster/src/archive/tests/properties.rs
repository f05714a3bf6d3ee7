//! Seeded properties of the archive reader.

use std::io::Read;

use loadproof_model::{exit::Exit, finding::FindingId};
use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

use super::specimens::builder::{NAME, OWN, Tar, config, digest, gzip, zstd};
use crate::archive::read;

fn layers() -> impl Strategy<Value = Vec<Vec<u8>>> {
    let layer = |(number, content): (usize, Vec<u8>)| Tar::default().holding(&number.to_string(), content).bytes();
    vec(vec(any::<u8>(), 0..700), 1..4).prop_map(move |contents| contents.into_iter().enumerate().map(layer).collect())
}

fn archive(is_oci: bool, layers: &[Vec<u8>]) -> Tar {
    if is_oci { Tar::oci(NAME, layers) } else { Tar::docker(&[NAME], layers) }
}

/// A pipe that hands over a few bytes at a time.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = buffer.len().min(self.1);
        self.0.read(&mut buffer[..length])
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(3306),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn order_compression_and_chunking_change_nothing(
        is_oci: bool, layers in layers(), order: u64, compression in 0..3, chunk in 1..600usize,
    ) {
        let mut tar = archive(is_oci, &layers);
        fastrand::Rng::with_seed(order).shuffle(&mut tar.0);
        let bytes = match compression {
            0 => tar.bytes(),
            1 => gzip(&tar.bytes()),
            _ => zstd(&tar.bytes()),
        };
        let archive = read(Trickle(&bytes, chunk)).unwrap();
        prop_assert_eq!(archive.findings, []);
        prop_assert_eq!(&archive.images[0].names, &[NAME]);
        prop_assert_eq!(&archive.images[0].variants[0].id, &digest(config(OWN, &layers).to_string().as_bytes()));
    }

    #[test]
    fn any_lost_or_changed_blob_is_found(is_oci: bool, layers in layers(), blob: Index, flip: Option<Index>) {
        let mut tar = archive(is_oci, &layers);
        // A node takes the config of a Docker archive as it finds it.
        let blob = if is_oci { blob.index(layers.len() + 2) } else { 1 + blob.index(layers.len()) };
        match flip {
            Some(byte) => *byte.get_mut(&mut tar.0[blob].2) ^= 1,
            None => drop(tar.0.remove(blob)),
        }
        let findings = read(tar.bytes().as_slice()).unwrap().findings;
        prop_assert!(findings.iter().any(|finding| finding.id == FindingId::Incomplete));
    }

    #[test]
    fn a_cut_archive_is_never_sound(is_oci: bool, is_compressed: bool, layers in layers(), cut: Index) {
        let plain = archive(is_oci, &layers).bytes();
        // The zeros at the end of a plain tar file carry nothing.
        let content = plain.iter().rposition(|byte| *byte != 0).unwrap();
        let bytes = if is_compressed { gzip(&plain) } else { plain[..=content].to_vec() };
        match read(&bytes[..cut.index(bytes.len())]) {
            Ok(archive) => prop_assert_ne!(archive.findings, []),
            Err(error) => prop_assert_eq!(Exit::of_error(&error), Exit::BadInput),
        }
    }

    #[test]
    fn damage_anywhere_never_gives_a_sound_image_another_id(
        is_oci: bool, layers in layers(), damage in vec(any::<(Index, u8)>(), 1..6),
    ) {
        let mut bytes = archive(is_oci, &layers).bytes();
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        match read(bytes.as_slice()) {
            Ok(archive) if archive.findings.is_empty() && archive.warnings.is_empty() => {
                prop_assert_eq!(&archive.images[0].variants[0].id, &digest(config(OWN, &layers).to_string().as_bytes()));
            }
            Ok(_) => {}
            Err(error) => prop_assert_eq!(Exit::of_error(&error), Exit::BadInput),
        }
    }
}
