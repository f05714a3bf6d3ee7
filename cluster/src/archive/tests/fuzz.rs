//! Feeds the reader with specimens that were spoiled at random.

use std::{
    env, fs, panic,
    time::{Duration, Instant},
};

use fastrand::Rng;
use loadproof_model::Error;

use super::specimens::{
    self, Specimen,
    builder::{gzip, zstd},
    mutation::{mutate, spoil, unpacked},
};
use crate::archive::{Containerd, Importer, Platform};

fn spoiled(specimens: &[Specimen], seed: u64) -> Vec<u8> {
    let mut random = Rng::with_seed(seed);
    let mut bytes = random.choice(specimens).unwrap().bytes.clone();
    if let Some(mut tar) = unpacked(&bytes) {
        (0..random.u8(..5)).for_each(|_| mutate(&mut tar, &mut random));
        bytes = tar.bytes();
    }
    for _ in 0..3 {
        match random.u8(..24) {
            0 => bytes = gzip(&bytes),
            1 => bytes = zstd(&bytes),
            2..6 => spoil(&mut bytes, &mut random),
            _ => {}
        }
    }
    bytes
}

/// Whatever the input, an import that fails is never passed as sound, and an error is the input's.
fn check(bytes: &[u8], seed: u64) {
    let containerd = if seed.is_multiple_of(2) { Containerd::V1 } else { Containerd::V2 };
    match Importer::new(containerd, Platform::of_this_machine()).read(bytes) {
        Ok(archive) => assert!(archive.import.succeeds || !archive.findings.is_empty(), "{archive:#?}"),
        Err(error) => assert!(matches!(error, Error::BadInput(_)), "{error}"),
    }
}

#[test]
fn spoiled_archives_get_an_answer() {
    let specimens = specimens::all();
    for seed in 0..2000 {
        let bytes = spoiled(&specimens, seed);
        assert!(panic::catch_unwind(|| check(&bytes, seed)).is_ok(), "seed {seed}");
    }
}

/// With fresh seeds, for `LOADPROOF_FUZZ_SECONDS` or ten seconds. The input is on disk first, so it outlives any crash.
#[test]
#[ignore = "runs for as long as it is told: run cargo xtask test --long"]
fn fresh_seeds_find_no_crash() {
    let seconds = env::var("LOADPROOF_FUZZ_SECONDS").map_or(10, |seconds| seconds.parse().unwrap());
    let (specimens, started, first) = (specimens::all(), Instant::now(), fastrand::u64(..u64::MAX / 2));
    let path = env::temp_dir().join(format!("archive-{first}.tar"));
    println!("each input is written to {}", path.display());
    let mut seed = first;
    while started.elapsed().as_secs() < seconds {
        let bytes = spoiled(&specimens, seed);
        fs::write(&path, &bytes).unwrap();
        let began = Instant::now();
        check(&bytes, seed);
        assert!(began.elapsed() < Duration::from_secs(20), "seed {seed} is slow");
        seed += 1;
    }
    fs::remove_file(path).unwrap();
    println!("{} inputs from seed {first}, and no crash", seed - first);
}
