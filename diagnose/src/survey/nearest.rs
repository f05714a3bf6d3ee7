//! The name that was probably meant by one that nobody has. Pure.

use std::fmt;

use loadproof_model::{
    cell::{ImageStore, RuntimeKind},
    judge::{lookup_name, near_names},
    reference::{Reference, is_import_name},
};

use super::Survey;

/// More letters than this are another name, and no slip.
const LARGEST_SLIP: usize = 2;

const THE_HOST: &str = "the host";

/// A name that exists.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Near {
    pub name: String,
    /// A node, or "the host".
    pub holder: String,
    pub kinship: Kinship,
}

/// What a near name shows of the one that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kinship {
    /// It is another tag, which was built on this machine. No registry is meant.
    BuiltHere,
    /// It is another tag, which a registry served. The one that was asked for may well exist too.
    FromARegistry,
    /// It is another tag, from who knows where.
    SameRepository,
    /// It has the same tag in a repository that is spelt almost the same.
    SimilarRepository,
}

impl fmt::Display for Near {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the nearest is {}, which {} has", self.name, self.holder)
    }
}

impl Survey {
    /// Notes the names that the host and the nodes have, which `nearest` chooses from.
    pub(crate) fn index_names(&mut self) {
        let on_host = self.listings.iter().flat_map(|listing| listing.iter());
        self.known = on_host.map(|image| (image.name.clone(), THE_HOST.to_owned())).collect();
        for evidence in self.evidence.clone() {
            self.add_names(&evidence.node, evidence.store.iter().flat_map(|store| &store.names));
        }
    }

    pub(crate) fn add_names<'a>(&mut self, node: &str, names: impl IntoIterator<Item = &'a String>) {
        let names = names.into_iter().filter(|name| !is_import_name(name)).filter_map(|name| name.parse().ok());
        self.known.extend(names.map(|name| (name, node.to_owned())));
    }

    /// The most similar other tag of the repository or, with none, the tag in the most similar repository.
    pub(crate) fn nearest(&self, name: &str) -> Option<Near> {
        let wanted = name.parse::<Reference>().ok().filter(|wanted| wanted.digest.is_none())?;
        let tags = || self.known.iter().filter(|(known, _)| known.digest.is_none());
        let near = |(name, holder): &(Reference, String), kinship| Near {
            name: name.lookup_name(),
            holder: holder.clone(),
            kinship,
        };

        let siblings = tags().filter(|(known, _)| is_sibling(known, &wanted) && tag(known) != tag(&wanted));
        let likeness = |known: &Reference| strsim::jaro_winkler(tag(known), tag(&wanted));
        // Of equals it takes the last, and the host's come first.
        if let Some(sibling) = siblings.rev().max_by(|a, b| likeness(&a.0).total_cmp(&likeness(&b.0))) {
            return Some(near(sibling, self.kinship(&sibling.0)));
        }
        let distance = |known: &Reference| strsim::damerau_levenshtein(short_path(known), short_path(&wanted));
        let is_close = |known: &Reference| {
            let (own, other) = (short_path(&wanted).len(), short_path(known).len());
            // Two letters make another word of a short one.
            own.abs_diff(other) <= LARGEST_SLIP && (1..=LARGEST_SLIP.min(own / 3)).contains(&distance(known))
        };
        let similar = tags().filter(|(known, _)| tag(known) == tag(&wanted) && is_close(known));
        similar.min_by_key(|(known, _)| distance(known)).map(|known| near(known, Kinship::SimilarRepository))
    }

    /// A name under which a node holds what `name` should lead to. With nothing expected, any near name will do.
    pub(crate) fn stored_as(&self, node: &str, name: &str) -> Option<String> {
        let (store, expected) = (self.store(node)?, self.expected_id(name));
        let has_the_content = |stored: &String| {
            // The CRI list tidies a name with no registry.
            let image = store
                .resolve(stored)
                .or_else(|| store.images.iter().find(|image| image.has_name(&lookup_name(stored))));
            expected.is_none_or(|id| image.is_some_and(|image| image.id == id))
        };
        near_names(name, expected, store).into_iter().find(has_the_content)
    }

    fn kinship(&self, sibling: &Reference) -> Kinship {
        let name = sibling.lookup_name();
        // Only Docker's classic store gives no digest to an image that has never met a registry.
        let classic = self.host_image(&name).map(|image| &image.host);
        let tells =
            classic.is_some_and(|host| host.kind == RuntimeKind::Docker && host.image_store == ImageStore::Classic);
        let has_a_digest = |(known, holder): &(Reference, String)| {
            holder == THE_HOST && known.digest.is_some() && known.repository() == sibling.repository()
        };
        if self.sources(&name).iter().any(|source| source.copy.is_pulled)
            || (tells && self.known.iter().any(has_a_digest))
        {
            Kinship::FromARegistry
        } else if tells || sibling.registry == "localhost" {
            Kinship::BuiltHere
        } else {
            Kinship::SameRepository
        }
    }
}

/// podman puts `localhost/` before a name with no registry.
fn is_sibling(known: &Reference, wanted: &Reference) -> bool {
    (known.registry == wanted.registry && known.path == wanted.path)
        || (known.registry == "localhost" && known.path == short_path(wanted))
}

fn short_path(name: &Reference) -> &str {
    name.path.trim_start_matches("library/")
}

fn tag(name: &Reference) -> &str {
    name.tag.as_deref().unwrap_or("latest")
}

#[cfg(test)]
mod tests {
    use super::{Kinship::*, *};

    #[rstest::rstest]
    #[case("shop/api:v1.2.4", Some(("docker.io/shop/api:v1.2.3", SameRepository)))]
    #[case("web:v2", Some(("localhost/web:v1", BuiltHere)))]
    #[case("shop/apl:v1.2.3", Some(("docker.io/shop/api:v1.2.3", SimilarRepository)))]
    #[case("shop/worker:v1.2.3", None)]
    #[case("db:v1", None)]
    fn a_slip_is_told_from_another_name(#[case] name: &str, #[case] expected: Option<(&str, Kinship)>) {
        let mut survey = Survey::default();
        survey.add_names("node", &["shop/api:old", "shop/api:v1.2.3", "localhost/web:v1"].map(str::to_owned));
        let near = survey.nearest(name);
        assert_eq!(near.as_ref().map(|near| (&*near.name, near.kinship)), expected);
    }
}
