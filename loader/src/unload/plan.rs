//! Which names an unload removes from a node, and what speaks against it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use anyhow::{Result, ensure};
use loadproof_cluster::archive::contents::names_for;
use loadproof_model::{Error::BadInput, judge::lookup_name, reference::Reference, text};

use super::Removed;
use crate::inventory::{Build, Inventory, Needs, is_given};

/// As many digits as `loadproof images` shows.
const SHORTEST_ID: usize = 12;

/// What the user typed.
#[derive(Debug)]
pub(super) enum Target {
    Name(Reference),
    /// The start of an ID, with `sha256:`.
    Id(String),
}

#[derive(Debug, Default)]
pub(super) struct Plan {
    /// As the store spells them.
    pub names: BTreeSet<String>,
    /// The CRI's own spellings for the images that go, each with its image's ID.
    pub phantoms: BTreeMap<String, String>,
    pub removed: Vec<Removed>,
    /// What the removal would break.
    pub objections: Vec<String>,
    /// Why an image stays although a name of it goes.
    pub remarks: Vec<String>,
}

impl Target {
    pub(super) fn parse(typed: &str) -> Result<Self> {
        let digits = typed.strip_prefix("sha256:").unwrap_or(typed);
        if digits.len() >= SHORTEST_ID && digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')) {
            return Ok(Self::Id(format!("sha256:{digits}")));
        }
        Ok(Self::Name(typed.parse().map_err(|malformed| BadInput(format!("{malformed}")))?))
    }

    pub(super) fn is_in(&self, inventory: &Inventory) -> bool {
        inventory.builds.iter().any(|build| !self.names_of(build).is_empty())
    }

    pub(super) fn refuse_ambiguity(&self, inventories: &[Inventory]) -> Result<()> {
        let Self::Id(start) = self else { return Ok(()) };
        let ids = inventories.iter().flat_map(|inventory| &inventory.builds).map(|build| &build.id);
        let count = BTreeSet::from_iter(ids.filter(|id| id.starts_with(start))).len();
        ensure!(count <= 1, BadInput(format!("the IDs of {count} images begin with {start}; give more of it")));
        Ok(())
    }

    fn names_of<'a>(&self, build: &'a Build) -> Vec<&'a String> {
        let is_meant = |name: &&String| match self {
            Self::Id(start) => build.id.starts_with(start),
            // `name:tag@digest` stands for the tag too, but only while that leads to the same image.
            Self::Name(reference) => {
                names_for(reference).any(|meant| meant == lookup_name(name))
                    && build.spellings().contains(&reference.lookup_name())
            }
        };
        build.names.keys().filter(is_meant).collect()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(reference) => formatter.write_str(&reference.lookup_name()),
            Self::Id(start) => formatter.write_str(start),
        }
    }
}

impl Plan {
    pub(super) fn of_builds(inventory: &Inventory, builds: &[&Build]) -> Self {
        let mut plan = Self::default();
        builds.iter().for_each(|build| plan.add_whole(inventory, build));
        plan
    }

    pub(super) fn of_targets(inventory: &Inventory, targets: &[Target], needs: &Needs) -> Self {
        let mut plan = Self::default();
        for build in &inventory.builds {
            let asked = BTreeSet::from_iter(targets.iter().flat_map(|target| target.names_of(build)));
            if !asked.is_empty() {
                plan.add(inventory, build, &asked, needs);
            }
        }
        plan
    }

    fn add_whole(&mut self, inventory: &Inventory, build: &Build) {
        self.names.extend(inventory.names_that_hold(&[build]));
        self.phantoms.extend(build.phantoms.iter().map(|name| (name.clone(), build.id.clone())));
        self.removed.push(removed(build, build.names.keys(), true));
    }

    fn add(&mut self, inventory: &Inventory, build: &Build, asked: &BTreeSet<&String>, needs: &Needs) {
        let naming = |name: &String| needs.naming([name, &lookup_name(name)]);
        let is_by_id = asked.len() == build.names.len();
        let subject = if is_by_id { text::short_id(&build.id) } else { asked.first().map_or("", |name| name) };
        if build.is_the_clusters() {
            self.objections.push(format!("{subject} is the cluster's own image, or has a pin that is not ours"));
        }
        let mut users = BTreeSet::from_iter(asked.iter().flat_map(|name| naming(name)));
        users.extend(build.pods.iter().filter(|_| is_by_id).cloned());
        if !users.is_empty() {
            self.objections.push(format!("{subject} is used by {}", some_of(&users)));
        }

        let other_names = || build.names.iter().filter(|(name, _)| !asked.contains(name) && is_given(name));
        let hangs_on_it = |name: &String| {
            let is_beside = |other: &String| !other.contains('@') && repository(other) == repository(name);
            name.contains('@')
                && !build.names[name].was_asked_for()
                && asked.iter().any(|tag| is_beside(tag))
                && !other_names().any(|(other, _)| is_beside(other))
                && naming(name).is_empty()
        };
        let (hanging, staying): (BTreeSet<&String>, BTreeSet<&String>) =
            other_names().map(|(name, _)| name).partition(|name| hangs_on_it(name));
        let holders = &build.pods | &naming(&build.id);
        if is_by_id || (staying.is_empty() && holders.is_empty()) {
            return self.add_whole(inventory, build);
        }
        // With a container, the digest name stays too: the pod's status shows it, and a later load removes the image by it.
        let going = if staying.is_empty() { asked.clone() } else { asked | &hanging };
        self.names.extend(going.iter().copied().cloned());
        self.removed.push(removed(build, going, false));
        let reason =
            if staying.is_empty() { format!("for {}", some_of(&holders)) } else { format!("as {}", some_of(&staying)) };
        self.remarks.push(format!("the image of {subject} stays {reason}"));
    }
}

fn removed<'a>(build: &Build, names: impl IntoIterator<Item = &'a String>, whole: bool) -> Removed {
    Removed { id: build.id.clone(), names: names.into_iter().filter(|name| is_given(name)).cloned().collect(), whole }
}

fn repository(name: &str) -> Option<String> {
    name.parse::<Reference>().ok().map(|reference| reference.repository())
}

fn some_of(all: &BTreeSet<impl AsRef<str>>) -> String {
    let some = Vec::from_iter(all.iter().take(3).map(AsRef::as_ref)).join(", ");
    if all.len() > 3 { format!("{some} and {} more", all.len() - 3) } else { some }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::inventory::{Seen, samples::*};

    /// With `@` for any digest of the image, and `ID` for its ID.
    fn plan(node: Seen, typed: &str, named: &[&str]) -> (String, String) {
        let full = |name: &str| name.replace('@', &format!("@{}", id('a')));
        let named = Vec::from_iter(named.iter().map(|name| full(name)));
        let needs = needs(&Vec::from_iter(named.iter().map(String::as_str)));
        let plan = Plan::of_targets(&Inventory::of(node), &[Target::parse(&full(typed)).unwrap()], &needs);
        let names = Vec::from_iter(plan.names).join(" ").replace(&full("@"), "@").replace(&id('a'), "ID");
        (names, plan.objections.concat())
    }

    fn loaded(more: &[&str]) -> Seen {
        node().image('a', &[&["x.y/a:1 ours", "x.y/a@ companion"], more].concat()).image('b', &["x.y/a:other"])
    }

    #[rstest]
    #[case::its_last_tag(loaded(&["import-2026-01-31@"]), "x.y/a:1", &[], "import-2026-01-31@ ID x.y/a:1 x.y/a@")]
    #[case::one_of_two_tags(loaded(&["x.y/a:2"]), "x.y/a:1", &["x.y/a:2"], "x.y/a:1")]
    #[case::one_of_two_repositories(loaded(&["x.y/b:1"]), "x.y/a:1", &[], "x.y/a:1 x.y/a@")]
    #[case::a_digest_that_a_pod_names(loaded(&[]), "x.y/a:1", &["x.y/a@"], "x.y/a:1")]
    #[case::a_digest_that_was_loaded(loaded(&["x.y/a@ ours"]), "x.y/a:1", &[], "x.y/a:1")]
    #[case::only_the_digest(loaded(&[]), "x.y/a@", &[], "x.y/a@")]
    #[case::tag_and_digest(loaded(&[]), "x.y/a:1@", &[], "ID x.y/a:1 x.y/a@")]
    #[case::a_tag_that_has_moved_on(loaded(&[]), "x.y/a:other@", &[], "x.y/a@")]
    #[case::a_container_under_another_name(loaded(&[]).running('a'), "x.y/a:1", &[], "x.y/a:1")]
    #[case::a_short_id(loaded(&["x.y/b:1"]), "aaaaaaaaaaaa", &[], "ID x.y/a:1 x.y/a@ x.y/b:1")]
    #[case::a_name_that_no_pod_can_use(node().image('a', &["app:1"]), "app:1", &[], "app:1 ID")]
    fn a_name_goes_with_what_hangs_on_it(
        #[case] node: Seen,
        #[case] typed: &str,
        #[case] named: &[&str],
        #[case] gone: &str,
    ) {
        assert_eq!(plan(node, typed, named), (gone.to_owned(), String::new()));
    }

    #[rstest]
    #[case(loaded(&[]), "x.y/a:1", &["x.y/a:1"], "x.y/a:1 is used by default/pod/web")]
    #[case(loaded(&[]).running('a'), "aaaaaaaaaaaa", &[], "aaaaaaaaaaaa is used by default/pod/old")]
    #[case(node().image('a', &["x.y/a:1 pinned"]), "x.y/a:1", &[], "x.y/a:1 is the cluster's own")]
    fn what_is_needed_gets_an_objection(
        #[case] node: Seen,
        #[case] typed: &str,
        #[case] named: &[&str],
        #[case] words: &str,
    ) {
        let (_, objection) = plan(node, typed, named);
        assert!(objection.starts_with(words), "{objection}");
    }

    #[test]
    fn the_cris_own_spelling_of_a_name_goes_with_its_image() {
        let inventory = Inventory::of(node().image('a', &["app:1", "x.y/a:1"]));
        let plan = Plan::of_builds(&inventory, &[&inventory.builds[0]]);
        assert_eq!(plan.phantoms, [("docker.io/library/app:1".to_owned(), id('a'))].into());
    }

    #[rstest]
    #[case(&[], true)]
    #[case(&["import-2026-01-31@", "x.y/a@ companion", "x.y/pulled@"], true)]
    #[case(&["x.y/a@ ours"], false)]
    #[case(&["x.y/a:1"], false)]
    fn a_build_is_untagged_if_it_has_only_names_that_nobody_asked_for(#[case] names: &[&str], #[case] expected: bool) {
        assert_eq!(Inventory::of(node().image('a', names)).builds[0].is_untagged(), expected);
    }
}
