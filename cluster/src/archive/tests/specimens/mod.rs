//! The test archives, each with the right answers for containerd 1.7 and 2.
//!
//! `cli/tests/live_importer.rs` takes this folder in too, and imports them all, so it uses nothing else of its crate.

mod artifacts;
pub mod builder;
mod indexes;
mod layers;
pub mod mutation;
mod names;
mod packing;

pub struct Specimen {
    pub name: &'static str,
    pub bytes: Vec<u8>,
    /// For containerd 1.7, then 2.
    pub answers: [Answer; 2],
}

/// The words are a part of `ID: MESSAGE; EVIDENCE` of the only finding, of a warning, or of the error.
#[derive(Clone, Copy, Debug)]
pub enum Answer {
    /// No finding and no warning.
    Sound,
    Warned(&'static str),
    /// The import exits 0, but something is wrong.
    Taken(&'static str),
    /// The import fails.
    Refused(&'static str),
    /// It is no archive of images.
    BadInput(&'static str),
}

pub fn all() -> Vec<Specimen> {
    let groups = [
        packing::all(),
        packing::mistakes(),
        layers::all(),
        layers::configs(),
        indexes::all(),
        artifacts::all(),
        names::all(),
    ];
    groups.into_iter().flatten().collect()
}

fn both(name: &'static str, bytes: impl Into<Vec<u8>>, answer: Answer) -> Specimen {
    each(name, bytes, answer, answer)
}

/// containerd 1.7 refuses it and 2 takes it, with the same finding.
fn taken_by_2(name: &'static str, bytes: impl Into<Vec<u8>>, words: &'static str) -> Specimen {
    each(name, bytes, Answer::Refused(words), Answer::Taken(words))
}

fn each(name: &'static str, bytes: impl Into<Vec<u8>>, old: Answer, new: Answer) -> Specimen {
    Specimen { name, bytes: bytes.into(), answers: [old, new] }
}
