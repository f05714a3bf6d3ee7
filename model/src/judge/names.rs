//! Judges names by their spelling alone.

use std::collections::BTreeSet;

use crate::{
    finding::{Finding, FindingId, Witness},
    reference::{Malformed, Reference, is_image_id, is_import_name},
    witness::store::Store,
};

/// A finding for each name that is neither a reference nor an ID.
pub fn malformed_names<'a>(node: &str, witness: Witness, names: impl IntoIterator<Item = &'a str>) -> Vec<Finding> {
    let names: BTreeSet<&str> = names.into_iter().filter(|name| !is_image_id(name)).collect();
    let finding = |error: Malformed| Finding::new(FindingId::MalformedName, error.to_string()).about(&error.text);
    let errors = names.into_iter().filter_map(|name| name.parse::<Reference>().err());
    errors.map(|error| finding(error).on(node).seen_by(witness)).collect()
}

/// Names in the store that were probably meant to be `name`: other spellings of it, and other names of the image `id`.
pub fn near_names(name: &str, id: Option<&str>, store: &Store) -> Vec<String> {
    let Ok(wanted) = name.parse::<Reference>() else { return Vec::new() };
    let short_path = |reference: &Reference| reference.path.trim_start_matches("library/").to_owned();
    let (image, word) = (id.and_then(|id| store.image(id)), last_word(name));
    let is_near = |stored: &&String| {
        let has_the_content = image.is_some_and(|image| image.has_name(stored));
        if !has_the_content && !stored.contains(word) {
            return false;
        }
        let Ok(other) = stored.parse::<Reference>() else { return false };
        let is_local = other.registry == "localhost" || wanted.registry == "localhost";
        let same_place =
            other.repository() == wanted.repository() || (is_local && short_path(&other) == short_path(&wanted));
        let same_version = match &wanted.digest {
            Some(_) => other.digest == wanted.digest,
            // A name with only a digest does not stand for `latest`.
            None => (other.tag.is_some() || other.digest.is_none()) && other.tag_or_latest() == wanted.tag_or_latest(),
        };
        (same_place && same_version) || has_the_content
    };
    let exact = wanted.lookup_name();
    store.names.iter().filter(|stored| **stored != exact && !is_import_name(stored)).filter(is_near).cloned().collect()
}

/// Whether the store holds this name in another spelling only, and the CRI list, which tidies it, has yet to show it.
pub fn is_yet_to_be_tidied(name: &str, store: &Store) -> bool {
    let word = last_word(name);
    // The CRI never lists a name with neither a tag nor a digest.
    let is_it = |other: Reference| (other.tag.is_some() || other.digest.is_some()) && other.lookup_name() == name;
    let spells_it = |other: &str| other.contains(word) && other.parse::<Reference>().is_ok_and(is_it);
    !store.names.contains(name)
        && store.names.iter().any(|stored| spells_it(stored))
        && !store.images.iter().flat_map(|image| image.names()).any(spells_it)
}

/// The end of a name's path, which all of its spellings hold, and which is found with no parsing.
pub(super) fn last_word(name: &str) -> &str {
    let before_digest = name.split('@').next().unwrap_or(name);
    before_digest.rsplit('/').next().and_then(|last| last.split(':').next()).unwrap_or(name)
}

pub(super) fn in_store(node: &str, store: &Store) -> Vec<Finding> {
    let listed = store.images.iter().flat_map(|image| image.names());
    malformed_names(node, Witness::Store, store.names.iter().map(String::as_str).chain(listed))
}
