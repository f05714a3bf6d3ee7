//! A check's listing: what the store and the status say of its own images, normalised so that one snapshot serves
//! every cell where the truth is the same.

use std::{collections::BTreeSet, sync::LazyLock};

use loadproof_model::{
    judge::{Wanted, near_names},
    verdict::NOT_ASKED_FOR,
    witness::status::{MOST_NAMES, Status},
    witness::store::Store,
};
use regex::Regex;

use super::{Ledger, Trial, fixtures::stamp_of};
use crate::fixture::{Architecture, Fixture};

impl Trial {
    /// Records the listing, unless the check left no image of its own to list.
    pub(crate) fn take_listing(&self) {
        let mut ledger = self.ledger().clone();
        ledger.wanted.retain(|one| !ledger.unlisted.contains(&one.name));
        if ledger.wanted.is_empty() {
            return;
        }
        let nodes: Vec<String> = self.cluster().nodes().into_iter().map(|node| node.name).collect();
        let mut listing = render(&ledger, &nodes, self.cluster().most_status_images());
        let mut fixtures = self.log().fixtures.clone();
        let suffix = self.state.variant.suffix();
        if !suffix.is_empty() {
            listing = listing.replace(&self.fixtures().stamp(), &stamp_of(&self.state.check.id));
            listing = as_a_first_attempt(listing, &suffix, &mut fixtures);
        }
        self.log().listing = Some(normalise(&listing, self.fixtures().token(), &fixtures));
    }
}

/// Takes the suffix out of names, and puts in place of each fixture the one whose marker lacks it.
fn as_a_first_attempt(mut listing: String, suffix: &str, fixtures: &mut [Fixture]) -> String {
    for fixture in fixtures {
        let first = fixture.with_marker(&fixture.marker().replace(suffix, ""));
        for architecture in [Architecture::Amd64, Architecture::Arm64] {
            listing =
                listing.replace(fixture.for_architecture(architecture).id(), first.for_architecture(architecture).id());
        }
        *fixture = first;
    }
    listing.replace(suffix, "")
}

fn render(ledger: &Ledger, nodes: &[String], most_images: Option<usize>) -> String {
    let of_statuses = nodes.iter().map(|node| {
        Some(status_lines(&ledger.wanted, ledger.stores.get(node)?, ledger.statuses.get(node)?, most_images))
    });
    of_stores(&ledger.wanted, nodes.iter().map(|node| ledger.stores.get(node)))
        + &section("status", of_statuses.collect())
}

/// What each node's store has under these names.
pub(crate) fn of_stores<'a>(wanted: &[Wanted], stores: impl Iterator<Item = Option<&'a Store>>) -> String {
    section("store", stores.map(|store| store.map(|store| store_lines(wanted, store))).collect())
}

/// The last node is the one that checks single out, so the others are named by what they are not.
fn section(witness: &str, by_node: Vec<Option<BTreeSet<String>>>) -> String {
    let block = |place: &str, lines: &Option<BTreeSet<String>>| match lines {
        Some(lines) => {
            format!("{witness}, on {place}:\n{}", lines.iter().map(|line| format!("  {line}\n")).collect::<String>())
        }
        None => format!("{witness}, on {place}: not read\n"),
    };
    let are_alike = |nodes: &[Option<BTreeSet<String>>]| nodes.windows(2).all(|pair| pair[0] == pair[1]);
    match by_node.split_last() {
        None => String::new(),
        Some((last, _)) if are_alike(&by_node) => block("every node", last),
        Some((last, others)) if are_alike(others) => {
            block("the last node", last) + &block("the other nodes", &others[0])
        }
        Some(_) => {
            by_node.iter().enumerate().map(|(index, lines)| block(&format!("node {}", index + 1), lines)).collect()
        }
    }
}

fn store_lines(wanted: &[Wanted], store: &Store) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for one in wanted {
        let name = one.lookup_name();
        lines.insert(match store.resolve(&name) {
            Some(image) => format!("{name}  {}", image.id),
            None if store.names.contains(&name) => format!("{name}  not in the CRI list"),
            None => format!("{name}  absent"),
        });
        // Loaders and pulls add digest names as they see fit, so those count only in place of the wanted name.
        let others = near_names(&one.name, one.content.as_ref().map(|content| content.id.as_str()), store);
        let is_extra_digest = |other: &String| other.contains('@') && store.names.contains(&name);
        let counts = |other: &&String| !is_extra_digest(other) && wanted.iter().all(|one| one.lookup_name() != **other);
        lines.extend(others.iter().filter(counts).map(|other| format!("{other}  {NOT_ASKED_FOR}")));
    }
    lines
}

fn status_lines(wanted: &[Wanted], store: &Store, status: &Status, most_images: Option<usize>) -> BTreeSet<String> {
    // Which of many images of one size make the cut is the kubelet's choice.
    if most_images.is_some_and(|most| status.images.len() >= most) {
        return BTreeSet::from([format!("{} images, which is the cap", status.images.len())]);
    }
    let line = |name: String| match (store.resolve(&name), status.find(&name)) {
        // Which names make the cut depends on how many digest names the loader added.
        (Some(image), _) if image.repo_tags.len() >= MOST_NAMES - 1 => format!("{name}  subject to the cap on names"),
        (_, Some(_)) => format!("{name}  listed"),
        (_, None) => format!("{name}  absent"),
    };
    wanted.iter().map(Wanted::lookup_name).map(line).collect()
}

/// Hides the run's id and manifest digests, and on arm64 swaps each fixture's ID with that of its amd64 twin.
fn normalise(listing: &str, token: &str, fixtures: &[Fixture]) -> String {
    static DIGEST: LazyLock<Regex> = LazyLock::new(|| Regex::new("@sha256:[0-9a-f]{64}").expect("a valid pattern"));
    let listing = DIGEST.replace_all(&listing.replace(token, "<run>"), "@<digest>").into_owned();
    // A check may also list the twin of the other architecture, which must stay different.
    let twins = |fixture: &Fixture| {
        [Architecture::Amd64, Architecture::Arm64].map(|own| fixture.for_architecture(own).id().to_owned())
    };
    let arm64 = fixtures.iter().filter(|fixture| fixture.architecture() == Architecture::Arm64);
    arm64.map(twins).collect::<BTreeSet<[String; 2]>>().iter().fold(listing, |listing, [amd64, arm64]| {
        listing.split(amd64.as_str()).map(|part| part.replace(arm64, amd64)).collect::<Vec<String>>().join(arm64)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Shape;

    #[test]
    fn an_arm64_listing_reads_like_an_amd64_one() {
        let listing = |architecture| {
            let fixture = Fixture::new("app", Shape::OneLayer, architecture);
            normalise(&format!("x/lp-1/app@{}  {}", fixture.manifest_digest(), fixture.id()), "lp-1", &[fixture])
        };
        let amd64 = Fixture::new("app", Shape::OneLayer, Architecture::Amd64);
        assert_eq!(listing(Architecture::Arm64), format!("x/<run>/app@<digest>  {}", amd64.id()));
        assert_eq!(listing(Architecture::Arm64), listing(Architecture::Amd64));
    }

    #[test]
    fn a_later_attempt_reads_like_the_first() {
        let [first, later] =
            ["s/c/app", "s/c.attempt-2/app"].map(|marker| Fixture::new(marker, Shape::SharedBase, Architecture::Arm64));
        let line = |fixture: &Fixture| format!("{}:v1  {}", fixture.marker(), fixture.id());
        assert_eq!(as_a_first_attempt(line(&later), ".attempt-2", &mut [later]), line(&first));
    }

    #[test]
    fn nodes_that_differ_are_never_folded_into_one() {
        let lines = |line: &str| Some(BTreeSet::from([line.to_owned()]));
        assert_eq!(section("store", vec![lines("a"), lines("a")]), "store, on every node:\n  a\n");
        assert_eq!(
            section("store", vec![lines("a"), lines("b")]),
            "store, on the last node:\n  b\nstore, on the other nodes:\n  a\n"
        );
        assert_eq!(section("store", vec![lines("a"), None, lines("a")]).matches("on node").count(), 3);
    }
}
