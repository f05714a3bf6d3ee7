//! Finds the provider to test: by path, by version, on `PATH`, or pinned.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use loadproof_cluster::{
    cache::Cache,
    plan::ProviderProgram,
    provider::{
        self,
        program::{ask, version_in},
    },
};
use loadproof_lab::pinned_version;
use loadproof_model::{Error::BadInput, cell::ProviderKind};

use super::release::{Release, sha256_of};

/// Where a provider's program comes from.
#[derive(Clone, Debug)]
pub(crate) enum ProviderSource {
    /// It is on this machine.
    AtHand(ProviderProgram),
    /// This version must be taken from the cache, downloaded or built.
    Version(String),
}

/// What a flag such as `--kind` names.
#[derive(Debug, PartialEq)]
enum Named {
    Path(PathBuf),
    Version(String),
}

/// Decides from the value of a flag such as `--kind`. Fetches nothing.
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
            Ok(ProviderSource::AtHand(provider.with_context(|| format!("fix the {kind} on PATH, or pass --{kind}"))?))
        }
        (None, None) => Ok(ProviderSource::Version(pinned_version(kind).to_owned())),
    }
}

/// The provider on `PATH`, if it has this version.
pub(super) async fn on_path_at(kind: ProviderKind, version: &str) -> Option<ProviderProgram> {
    let provider = describe(kind, &which::which(kind.to_string()).ok()?).await.ok()?;
    (provider.version == version).then_some(provider)
}

/// Asks a program for its version, so that a wrapper script is as good as the program behind it.
pub(super) async fn describe(kind: ProviderKind, program: &Path) -> Result<ProviderProgram> {
    // Not resolved through links: a version manager's shim goes by the name that it was called by.
    let program = std::path::absolute(program)?;
    let output = ask(kind, &program, &["version"]).await?;
    let Some(version) = version_in(&output, &kind.to_string()) else {
        bail!("{} is not {kind}: asked for its version, it said `{}`", program.display(), output.trim());
    };
    Ok(ProviderProgram { kind, version: version.to_owned(), sha256: sha256_of(&program)?, program })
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
        provider::of(kind).default_node_image(&self.program(kind, cache)?).await.ok()?
    }

    pub(crate) fn version(&self) -> &str {
        match self {
            Self::AtHand(provider) => &provider.version,
            Self::Version(version) => version,
        }
    }
}

impl Named {
    fn parse(kind: ProviderKind, flag: &str) -> loadproof_model::Result<Self> {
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
    use super::*;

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
        assert!(
            matches!(error.downcast_ref(), Some(BadInput(_))) && error.to_string().contains("is not kind"),
            "{error}"
        );
    }
}
