//! The host's names that a name which it lacks may be a slip for.

use std::collections::BTreeSet;

use futures::future::join_all;
use loadproof_cluster::runtime::Runtime;
use loadproof_model::{nearest, reference::Reference};

const MOST_NAMED: usize = 3;

/// The names of the host's images. They serve only a hint, so a runtime that does not list them is passed over.
pub(crate) struct HostNames(BTreeSet<Reference>);

impl HostNames {
    pub(crate) async fn of(hosts: &[Runtime]) -> Self {
        let listings = Vec::from_iter(join_all(hosts.iter().map(Runtime::images)).await.into_iter().flatten());
        Self(listings.iter().flat_map(|listing| listing.iter()).map(|image| image.name.clone()).collect())
    }

    /// As in "the host has app:v1.2.3", with the likeliest first.
    pub(crate) fn hint(&self, typed: &str) -> Option<String> {
        let near = nearest::ranked(&typed.parse().ok()?, self.0.iter());
        let closest = near.chunk_by(|a, b| a.0 == b.0).next()?;
        let names = Vec::from_iter(closest.iter().take(MOST_NAMED).map(|(_, name)| name.familiar()));
        Some(format!("the host has {}", names.join(", ")))
    }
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
