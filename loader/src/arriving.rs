//! The names under which images arrive on a node, until every node has them. `.invalid` is no registry's name.

use jiff::Timestamp;

const REPOSITORY: &str = "loadproof.invalid/arriving";

/// A load of release 0.1 that began longer ago than this many seconds is taken for dead.
const LONGEST_LOAD_S: i64 = 2 * 3600;

pub(crate) fn name_for(digest: &str) -> String {
    format!("{REPOSITORY}@{digest}")
}

pub(crate) fn is_arriving(name: &str) -> bool {
    name.starts_with(REPOSITORY)
}

/// Whether a load that has ended left this name, as the holder of the node's lock sees it.
///
/// Release 0.1 takes no such lock, and writes into its names when it began.
pub(crate) fn is_abandoned(name: &str, now: Timestamp) -> bool {
    let Some(rest) = name.strip_prefix(REPOSITORY) else { return false };
    let began = rest.strip_prefix('/').and_then(|rest| rest.split('-').next()?.parse::<i64>().ok());
    began.is_none_or(|began| now.as_second().saturating_sub(began) > LONGEST_LOAD_S)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case::made_under_the_lock(&name_for("sha256:1"), true)]
    #[case::of_an_old_release_at_work("loadproof.invalid/arriving/9000-a@sha256:1", false)]
    #[case::of_an_old_release_long_ago("loadproof.invalid/arriving/1000-a@sha256:1", true)]
    #[case::not_ours("x.test/arriving/1-a@sha256:1", false)]
    fn a_name_is_abandoned_if_its_load_cannot_be_at_work(#[case] name: &str, #[case] expected: bool) {
        assert_eq!(is_abandoned(name, Timestamp::from_second(10_000).unwrap()), expected);
    }
}
