//! The names that one which nobody has may be a slip for.

use crate::reference::Reference;

/// More letters than this are another name, and no slip.
const LARGEST_SLIP: usize = 2;

/// How a repository resembles the one that was asked for, the closest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// It is that one, or podman's spelling of it under `localhost/`.
    Same,
    /// It ends in the same word.
    SameLastWord,
    /// Its path is this many edits away.
    Slip(usize),
}

/// The tagged names that resemble `wanted`, by their repository and then by their tag. Equals keep their order.
pub fn ranked<'a>(wanted: &Reference, known: impl Iterator<Item = &'a Reference>) -> Vec<(Likeness, &'a Reference)> {
    let tagged = known.filter(|name| name.digest.is_none());
    let mut near = Vec::from_iter(tagged.filter_map(|name| Some((likeness(wanted, name)?, name))));
    let of_tag = |name: &Reference| strsim::jaro_winkler(name.tag_or_latest(), wanted.tag_or_latest());
    near.sort_by(|a, b| a.0.cmp(&b.0).then(of_tag(b.1).total_cmp(&of_tag(a.1))));
    near
}

fn likeness(wanted: &Reference, name: &Reference) -> Option<Likeness> {
    let [own, other] = [wanted, name].map(|name| name.path.trim_start_matches("library/"));
    if name.repository() == wanted.repository() || (name.registry == "localhost" && name.path == own) {
        return Some(Likeness::Same);
    }
    let edits = strsim::damerau_levenshtein(own, other);
    // Two letters make another word of a short one.
    if (1..=LARGEST_SLIP.min(own.len() / 3)).contains(&edits) {
        return Some(Likeness::Slip(edits));
    }
    (own.rsplit('/').next() == other.rsplit('/').next()).then_some(Likeness::SameLastWord)
}
