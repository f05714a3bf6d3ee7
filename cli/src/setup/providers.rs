//! Finds the kind or k3d to test: by path, by version, on `PATH`, or pinned.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use loadproof_harness::{
    cache::Cache,
    command::Command,
    exit::BadInput,
    plan::{Provider, ProviderKind},
};
use loadproof_lab::pinned_version;

use super::{
    release::{Release, sha256_of},
    upstream,
};

/// Where a provider's program comes from.
#[derive(Clone, Debug)]
pub(crate) enum ProviderSource {
    /// It is on this machine.
    AtHand(Provider),
    /// This version must be taken from the cache, downloaded or built.
    Version(String),
}

/// What `--kind` or `--k3d` names.
#[derive(Debug, PartialEq)]
enum Named {
    Path(PathBuf),
    Version(String),
}

/// Decides from the value of `--kind` or `--k3d`. Fetches nothing.
pub(super) async fn choose(kind: ProviderKind, flag: Option<&str>) -> Result<ProviderSource> {
    let on_path = which::which(kind.to_string()).ok();
    match (flag.map(|flag| Named::parse(kind, flag)).transpose()?, on_path) {
        (Some(Named::Path(path)), _) => match describe(kind, &path).await {
            Ok(provider) => Ok(ProviderSource::AtHand(provider)),
            Err(error) => bail!(BadInput(format!("--{kind}: {error:#}"))),
        },
        (Some(Named::Version(version)), _) => {
            Ok(on_path_at(kind, &version).await.map_or(ProviderSource::Version(version), ProviderSource::AtHand))
        }
        (None, Some(path)) => {
            let provider = describe(kind, &path).await;
            Ok(ProviderSource::AtHand(provider.with_context(|| format!("mend the {kind} on PATH, or pass --{kind}"))?))
        }
        (None, None) => Ok(ProviderSource::Version(pinned_version(kind).to_owned())),
    }
}

/// The provider on `PATH`, if it has this version.
pub(super) async fn on_path_at(kind: ProviderKind, version: &str) -> Option<Provider> {
    let provider = describe(kind, &which::which(kind.to_string()).ok()?).await.ok()?;
    (provider.version == version).then_some(provider)
}

/// Asks a program for its version, so that a wrapper script is as good as the program behind it.
pub(super) async fn describe(kind: ProviderKind, program: &Path) -> Result<Provider> {
    // Not resolved through links: a version manager's shim goes by the name that it was called by.
    let program = std::path::absolute(program)?;
    let output = version_output(&program).await?;
    let Some(version) = version_in(&output, &kind.to_string()) else {
        bail!("{} is not {kind}: asked for its version, it said `{}`", program.display(), output.trim());
    };
    Ok(Provider { kind, version: version.to_owned(), sha256: sha256_of(&program)?, program })
}

pub(super) async fn version_output(program: &Path) -> Result<String> {
    Command::new(program).arg("version").deadline(Duration::from_secs(30)).output().await
}

/// The version on the line that starts with `name`, as in `kind v0.33.0 go1.25` or `k3d version v5.9.0`.
pub(super) fn version_in<'a>(output: &'a str, name: &str) -> Option<&'a str> {
    let lines = output.lines().filter(|line| line.split_whitespace().next() == Some(name));
    let mut words = lines.flat_map(str::split_whitespace).map(|word| word.strip_prefix('v').unwrap_or(word));
    words.find(|word| word.starts_with(|first: char| first.is_ascii_digit()))
}

impl ProviderSource {
    /// The program, if it is at hand or was downloaded before.
    pub(crate) fn program(&self, kind: ProviderKind, cache: &Cache) -> Option<PathBuf> {
        match self {
            Self::AtHand(provider) => Some(provider.program.clone()),
            Self::Version(version) => Release::new(kind, version).cached(cache),
        }
    }

    /// Its default node image, if that can be told with no download.
    pub(crate) async fn default_node_image(&self, kind: ProviderKind, cache: &Cache) -> Option<String> {
        upstream::default_node_image(kind, &self.program(kind, cache)?).await.ok()?
    }

    pub(crate) fn version(&self) -> &str {
        match self {
            Self::AtHand(provider) => &provider.version,
            Self::Version(version) => version,
        }
    }
}

impl Named {
    fn parse(kind: ProviderKind, flag: &str) -> Result<Self, BadInput> {
        if let Ok(version) = semver::Version::parse(flag.strip_prefix('v').unwrap_or(flag)) {
            return Ok(Self::Version(version.to_string()));
        }
        if Path::new(flag).is_file() {
            return Ok(Self::Path(flag.into()));
        }
        which::which(flag).map(Self::Path).map_err(|_| {
            BadInput(format!(
                "--{kind}: `{flag}` is neither a program nor a whole version such as {}",
                pinned_version(kind)
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("kind v0.33.0 go1.25.1 linux/amd64\n", "kind", Some("0.33.0"))]
    #[case("wrapping 1 call\nkind v0.34.0-alpha.12+0123abc go1.25.1\n", "kind", Some("0.34.0-alpha.12+0123abc"))]
    #[case("k3d version v5-dev\nk3s version v1.32.5-k3s1 (default)\n", "k3d", Some("5-dev"))]
    #[case("k3d version v5.9.0\nk3s version v1.32.5-k3s1 (default)\n", "k3s", Some("1.32.5-k3s1"))]
    #[case("k3d version v5.9.0\n", "kind", None)]
    fn the_version_is_the_programs_own_word(#[case] output: &str, #[case] name: &str, #[case] version: Option<&str>) {
        assert_eq!(version_in(output, name), version);
    }

    #[test]
    fn a_flag_is_a_version_or_a_program() {
        let parse = |flag| Named::parse(ProviderKind::Kind, flag).ok();
        assert_eq!(parse("v0.19.0"), Some(Named::Version("0.19.0".to_owned())));
        assert_eq!(parse("/bin/sh"), Some(Named::Path("/bin/sh".into())));
        assert_eq!((parse("0.19"), parse("./no/such/kind")), (None, None));
    }

    #[tokio::test]
    async fn another_program_is_bad_input() {
        let error = choose(ProviderKind::Kind, Some("echo")).await.unwrap_err();
        assert!(error.is::<BadInput>() && error.to_string().contains("is not kind"), "{error}");
    }
}
