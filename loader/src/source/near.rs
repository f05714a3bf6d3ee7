//! The host's names that a name which it lacks may be a slip for.

use std::collections::BTreeSet;

use futures::future::join_all;
use loadproof_cluster::runtime::Runtime;
use loadproof_model::reference::Reference;

const MOST_NAMED: usize = 3;

/// A repository that is more edits away than this is another one.
const MOST_SLIPS: usize = 2;

/// The names of the host's images. They serve only a hint, so a runtime that does not list them is passed over.
pub(crate) struct HostNames(BTreeSet<Reference>);

impl HostNames {
    pub(crate) async fn of(hosts: &[Runtime]) -> Self {
        let listings = Vec::from_iter(join_all(hosts.iter().map(Runtime::images)).await.into_iter().flatten());
        Self(listings.iter().flat_map(|listing| listing.iter()).map(|image| image.name.clone()).collect())
    }

    /// As in "the host has app:v1.2.3", with the likeliest first.
    pub(crate) fn hint(&self, typed: &str) -> Option<String> {
        let wanted: Reference = typed.parse().ok()?;
        let tagged = self.0.iter().filter(|name| name.digest.is_none());
        let mut near = Vec::from_iter(tagged.filter_map(|name| Some((distance(&wanted, name)?, name))));
        near.sort();
        let ((nearest_repository, _), _) = *near.first()?;
        let near = near.iter().filter(|((repository, _), _)| *repository == nearest_repository).take(MOST_NAMED);
        let names = Vec::from_iter(near.map(|(_, name)| as_typed(&name.to_string()).to_owned()));
        Some(format!("the host has {}", names.join(", ")))
    }
}

/// How far the repository is, and then the tag. The same last word counts as one slip, as with podman's `localhost/`.
fn distance(wanted: &Reference, name: &Reference) -> Option<(usize, usize)> {
    let [own, other] = [wanted, name].map(|name| name.path.rsplit('/').next().unwrap_or_default());
    let slips = strsim::damerau_levenshtein(&wanted.repository(), &name.repository());
    let repository = match slips {
        _ if own == other => slips.min(1),
        // Two edits make any short word of another.
        ..=MOST_SLIPS if slips * 3 <= own.len() => slips + 1,
        _ => return None,
    };
    let [own, other] = [wanted, name].map(|name| name.tag.as_deref().unwrap_or("latest"));
    Some((repository, strsim::damerau_levenshtein(own, other)))
}

fn as_typed(name: &str) -> &str {
    name.strip_prefix("docker.io/library/").unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::a_tag("app:v1.2.4", Some("app:v1.2.3, app:v2.0.0, app:dev"))]
    #[case::no_tag("x.test/team/worker", Some("x.test/team/worker:v1"))]
    #[case::a_repository("x.test/team/wroker:v1", Some("x.test/team/worker:v1"))]
    #[case::no_registry("worker:v1", Some("x.test/team/worker:v1"))]
    #[case::built_by_podman("web:v2", Some("localhost/web:v1"))]
    #[case::another_short_word("db:v1", None)]
    #[case::nothing_like_it("postgres:16", None)]
    fn the_nearest_names_are_given(#[case] typed: &str, #[case] near: Option<&str>) {
        let names =
            "app:dev app:v2.0.0 app:v1.2.3 app:nightly-build api:v1.2.4 x.test/team/worker:v1 localhost/web:v1 go:v1";
        let names = HostNames(names.split(' ').map(|name| name.parse().unwrap()).collect());
        assert_eq!(names.hint(typed), near.map(|near| format!("the host has {near}")));
    }
}
