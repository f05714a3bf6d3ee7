//! The name that was probably meant by one that nobody has. Pure.

use std::fmt;

use loadproof_model::{
    cell::ImageStore,
    judge::{lookup_name, near_names},
    nearest::{self, Likeness},
    reference::{Reference, is_import_name},
};

use super::Survey;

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
        let ranked = nearest::ranked(&wanted, self.known.iter().map(|(known, _)| known));
        let (name, kinship) = ranked.into_iter().find_map(|(likeness, known)| {
            match (likeness, known.tag_or_latest() == wanted.tag_or_latest()) {
                (Likeness::Same, false) => Some((known, self.kinship(known))),
                (Likeness::Slip(_), true) => Some((known, Kinship::SimilarRepository)),
                _ => None,
            }
        })?;
        // The host's names come first.
        let (_, holder) = self.known.iter().find(|(known, _)| known == name)?;
        Some(Near { name: name.lookup_name(), holder: holder.clone(), kinship })
    }

    /// A name under which a node holds what `name` should lead to. With nothing expected, any near name will do.
    pub(crate) fn stored_as(&self, node: &str, name: &str) -> Option<String> {
        let (store, expected) = (self.store(node)?, self.expected_id(name));
        let has_the_content = |stored: &String| {
            // The CRI list tidies a name with no registry.
            let tidied = || store.images.iter().find(|image| image.has_name(&lookup_name(stored)));
            expected.is_none_or(|id| store.resolve(stored).or_else(tidied).is_some_and(|image| image.id == id))
        };
        near_names(name, expected, store).into_iter().find(has_the_content)
    }

    fn kinship(&self, sibling: &Reference) -> Kinship {
        let name = sibling.lookup_name();
        let classic = self.host_image(&name).map(|image| &image.host);
        let tells = classic
            .is_some_and(|host| host.facts().digests_come_from_registries && host.image_store == ImageStore::Classic);
        let has_a_digest = |(known, holder): &(Reference, String)| {
            holder == THE_HOST && known.digest.is_some() && known.repository() == sibling.repository()
        };
        if self.was_pulled(&name) || (tells && self.known.iter().any(has_a_digest)) {
            Kinship::FromARegistry
        } else if tells || sibling.registry == "localhost" {
            Kinship::BuiltHere
        } else {
            Kinship::SameRepository
        }
    }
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
