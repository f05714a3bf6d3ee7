//! Which names a load pins, and which of our earlier pins it takes away.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use loadproof_cluster::store::intake::{Entries, Entry, Role};
use loadproof_model::{reference::Reference, witness::store::Store};

use crate::Pinning;

/// The current build and two to roll back to.
const PINNED_BUILDS_OF_A_REPOSITORY: usize = 3;

/// The role of a name that was asked for. A pin that it had from others stays theirs.
pub(super) fn role(pinning: Pinning, before: Option<&Entry>) -> Role {
    match pinning {
        _ if before.is_some_and(Entry::has_foreign_pin) => Role::PinnedByOthers,
        Pinning::Pin => Role::Pinned,
        Pinning::NoPin => Role::Unpinned,
    }
}

/// The names with our pin whose image is neither `needed` nor among the newest of their repository.
///
/// An image counts once, however many names it has. One whose pin has no stamp is as old as its manifest's arrival.
pub(super) fn expired(
    entries: &Entries,
    arrivals: &HashMap<String, Timestamp>,
    store: &Store,
    needed: &BTreeSet<String>,
) -> Vec<String> {
    type Build<'a> = (Option<Timestamp>, Vec<&'a String>);
    let mut repositories: BTreeMap<String, BTreeMap<&String, Build>> = BTreeMap::new();
    for (name, entry) in entries.iter().filter(|(_, entry)| entry.has_our_pin()) {
        let Ok(reference) = name.parse::<Reference>() else { continue };
        let id = store.resolve(name).map_or(&entry.target, |image| &image.id);
        let (loaded, names) = repositories.entry(reference.repository()).or_default().entry(id).or_default();
        *loaded = (*loaded).max(entry.stamp.as_ref().map(|stamp| stamp.at).or(arrivals.get(&entry.target).copied()));
        names.push(name);
    }
    let mut expired = Vec::new();
    for builds in repositories.into_values() {
        let mut builds = Vec::from_iter(builds);
        builds.sort_by(|(_, one), (_, other)| other.cmp(one));
        let older = builds.into_iter().skip(PINNED_BUILDS_OF_A_REPOSITORY).filter(|(id, _)| !needed.contains(*id));
        expired.extend(older.flat_map(|(_, (_, names))| names).cloned());
    }
    expired.sort();
    expired
}

#[cfg(test)]
mod tests {
    use loadproof_cluster::store::intake::Stamp;
    use loadproof_model::witness::store::CriImage;
    use rstest::rstest;

    use super::*;

    /// Each word is `name=ID=second`. A `~` before the second is a pin with no stamp, and a `!` one that is not ours.
    fn expired_of(words: &str, needed: &[&str]) -> String {
        let (mut entries, mut arrivals, mut store) = (Entries::new(), HashMap::new(), Store::default());
        for word in words.split(' ') {
            let [name, id, time] = word.split('=').collect::<Vec<_>>()[..] else { panic!("{word}") };
            let name = format!("x.test/{}", name.replace('@', &format!("@sha256:{}", "0".repeat(63))));
            let at = Timestamp::from_second(time.trim_start_matches(['~', '!']).parse().unwrap()).unwrap();
            let stamp = (!time.starts_with('~')).then(|| Stamp { at, by: "ada".into() });
            arrivals.extend(stamp.is_none().then(|| (name.clone(), at)));
            let role = (!time.starts_with('!')).then_some(Role::Pinned);
            entries.insert(name.clone(), Entry { target: name.clone(), is_pinned: true, role, stamp });
            store.names.insert(name.clone());
            store.images.push(CriImage { id: id.into(), repo_tags: vec![name], ..CriImage::default() });
        }
        let expired = expired(&entries, &arrivals, &store, &needed.iter().map(|id| id.to_string()).collect());
        expired.join(" ").replace("x.test/", "").replace(&format!("sha256:{}", "0".repeat(63)), "")
    }

    #[rstest]
    #[case::a_tag_for_each_build("a:1=A=1 a:2=B=2 a:3=C=3 a:4=D=4 a:5=E=5", &[], "a:1 a:2")]
    #[case::in_use_or_just_loaded("a:1=A=1 a:2=B=2 a:3=C=3 a:4=D=4 a:5=E=5", &["A"], "a:2")]
    #[case::an_old_build_loaded_again("a:1=A=9 a:2=B=2 a:3=C=3 a:4=D=4", &[], "a:2")]
    #[case::each_repository_alone("a:1=A=1 b:2=B=2 b:3=C=3 b:4=D=4", &[], "")]
    #[case::several_tags_count_once("a:1=A=1 a:2=B=2 a:3=C=3 a:4=C=4 a:5=C=5", &[], "")]
    #[case::several_tags_go_together("a:0=A=0 a:1=A=1 a:2=B=2 a:3=C=3 a:4=D=4", &[], "a:0 a:1")]
    #[case::the_newest_tag_counts("a:1=A=1 a:2=B=2 a:3=C=3 a:4=D=4 a:5=A=5", &[], "a:2")]
    #[case::digests("a@1=A=1 a@2=B=2 a:3=C=3 a@4=D=4", &[], "a@1")]
    #[case::with_no_stamp("a:z=A=~1 a:y=B=~2 a:x=C=~3 a:4=D=4", &[], "a:z")]
    #[case::not_ours("a:0=Z=!0 a:1=A=1 a:2=B=2 a:3=C=3 a:4=D=!4", &[], "")]
    fn the_newest_and_the_needed_stay_pinned(#[case] pins: &str, #[case] needed: &[&str], #[case] expected: &str) {
        assert_eq!(expired_of(pins, needed), expected);
    }

    #[rstest]
    #[case(Pinning::Pin, None, Role::PinnedByOthers)]
    #[case(Pinning::NoPin, Some(Role::Unpinned), Role::PinnedByOthers)]
    #[case(Pinning::Pin, Some(Role::PinnedByOthers), Role::PinnedByOthers)]
    #[case(Pinning::Pin, Some(Role::Pinned), Role::Pinned)]
    #[case(Pinning::NoPin, Some(Role::Pinned), Role::Unpinned)]
    fn a_load_does_not_take_over_a_pin(#[case] pinning: Pinning, #[case] before: Option<Role>, #[case] after: Role) {
        assert_eq!(role(pinning, Some(&Entry { is_pinned: true, role: before, ..Entry::default() })), after);
    }
}
