//! The releases that a search goes through.

use anyhow::{Result, bail};
use loadproof_cluster::provider;
use loadproof_model::{Error::BadInput, cell::ProviderKind, text};
use semver::Version;

/// From `good` to `bad`, oldest first: out of `given`, or else out of the built-in list. There are at least two.
pub(super) fn between(
    provider: ProviderKind,
    given: &[String],
    good: Option<&str>,
    bad: Option<&str>,
) -> Result<Vec<String>> {
    let mut all: Vec<String> =
        given.iter().map(|release| plain(release)).filter(|release| !release.is_empty()).collect();
    if given.is_empty() {
        all = built_in(provider, [good, bad].into_iter().flatten())?;
    }
    let place = |release: &str| {
        let unknown = || BadInput(text::unknown("release", release, all.iter().map(String::as_str)));
        all.iter().position(|known| *known == plain(release)).ok_or_else(unknown)
    };
    let (first, last) = (good.map_or(Ok(0), place)?, bad.map_or(Ok(all.len().saturating_sub(1)), place)?);
    if first >= last {
        bail!(BadInput("the good release must come before the bad one".to_owned()));
    }
    Ok(all[first..=last].to_vec())
}

/// A folder's name that tells which release it holds, and sorts in their order.
pub(super) fn folder_name(index: usize, release: &str) -> String {
    format!("{:02}-{}", index + 1, release.rsplit('/').next().unwrap_or(release))
}

/// The ends are added, so that a release newer than this list can be one.
fn built_in<'a>(provider: ProviderKind, ends: impl Iterator<Item = &'a str>) -> Result<Vec<String>> {
    let list = provider::of(provider).facts().releases;
    let parse = |release: &str| {
        let help = format!("`{release}` is not a version such as 0.33.0; give programs with --releases");
        plain(release).parse::<Version>().map_err(|_| BadInput(help))
    };
    let mut versions = list.split_whitespace().map(parse).chain(ends.map(parse)).collect::<Result<Vec<_>, _>>()?;
    versions.sort();
    versions.dedup();
    Ok(versions.iter().map(ToString::to_string).collect())
}

fn plain(release: &str) -> String {
    let release = release.trim();
    release.strip_prefix('v').filter(|rest| rest.parse::<Version>().is_ok()).unwrap_or(release).to_owned()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("", Some("v0.31.0"), Some("0.40.1"), "0.31.0 0.32.0 0.33.0 0.40.1")]
    #[case("v0.30.0 vendor/kind 0.19.0", None, None, "0.30.0 vendor/kind 0.19.0")]
    #[case("./a ./b ./c", Some("./b"), None, "./b ./c")]
    #[case("", Some("0.33.0"), Some("0.31.0"), "the good release must come before the bad one")]
    #[case("./a", None, None, "the good release must come before the bad one")]
    #[case(
        "",
        Some("0.31.0"),
        Some("./kind"),
        "`./kind` is not a version such as 0.33.0; give programs with --releases"
    )]
    fn the_range(#[case] given: &str, #[case] good: Option<&str>, #[case] bad: Option<&str>, #[case] expected: &str) {
        let given: Vec<String> = given.split_whitespace().map(str::to_owned).collect();
        let range = between(ProviderKind::Kind, &given, good, bad);
        assert_eq!(range.map_or_else(|error| error.to_string(), |range| range.join(" ")), expected);
    }
}
