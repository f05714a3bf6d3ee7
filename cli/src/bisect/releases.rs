//! The releases that a search goes through.

use anyhow::{Result, bail};
use loadproof_harness::{exit::BadInput, plan::ProviderKind, text};
use semver::Version;

const KIND: &str = "0.11.0 0.11.1 0.12.0 0.13.0 0.14.0 0.15.0 0.16.0 0.17.0 0.18.0 0.19.0 0.20.0 0.21.0 0.22.0 0.23.0 \
    0.24.0 0.25.0 0.26.0 0.27.0 0.28.0 0.29.0 0.30.0 0.31.0 0.32.0 0.33.0";

/// Without 5.4.5 and 5.4.9, which k3d's changelog calls broken.
const K3D: &str = "5.0.0 5.0.1 5.0.2 5.0.3 5.1.0 5.2.0 5.2.1 5.2.2 5.3.0 5.4.0 5.4.1 5.4.2 5.4.3 5.4.4 5.4.6 5.4.7 5.4.8 \
    5.5.0 5.5.1 5.5.2 5.6.0 5.6.2 5.6.3 5.7.0 5.7.1 5.7.2 5.7.3 5.7.4 5.7.5 5.8.0 5.8.1 5.8.2 5.8.3 5.9.0";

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
    let list = match provider {
        ProviderKind::Kind => KIND,
        ProviderKind::K3d => K3D,
    };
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
