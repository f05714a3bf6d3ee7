//! The flags that choose the versions of the lab's parts.

use anyhow::{Result, ensure};
use clap::Args;
use loadproof_cluster::cache::Cache;
use loadproof_lab::{Containerd, ContainerdRelease, Kubernetes, Lab, RuntimeVersion};
use loadproof_model::{cell::ProviderKind, exit::BadInput};

use super::{Choices, ContainerdVersion, RuntimeFrom, words::word};

/// They stand beside [`Choices`], which programs build field by field and which so cannot grow.
#[derive(Args, Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct LabVersions {
    /// Use lab nodes with this Kubernetes: a version from 1.22 to 1.34, `oldest` or `newest` [default: 1.33]
    #[arg(long, value_name = "VERSION")]
    pub kubernetes: Option<Kubernetes>,
    /// Use the lab's runtime: Debian's stable one, or the newest that Debian has [default: stable]
    #[arg(long, value_name = "WHICH", value_parser = word::<RuntimeVersion>())]
    pub runtime_version: Option<RuntimeVersion>,
}

impl LabVersions {
    /// The choices with what these versions imply, unless the two contradict each other.
    pub fn settle(self, choices: &Choices) -> loadproof_model::Result<Choices> {
        self.check(choices)?;
        let runtime_from = self.runtime_version.map(|_| RuntimeFrom::Lab).or(choices.runtime_from);
        Ok(Choices { runtime_from, ..choices.clone() })
    }

    /// The lab in this cache, at these versions.
    pub fn lab(self, choices: &Choices, cache: Cache) -> Lab {
        let lab = Lab::new(cache, choices.setup()).with_kubernetes(self.kubernetes.unwrap_or_default());
        lab.with_runtime_version(self.runtime_version.unwrap_or_default())
    }

    /// The containerd of lab nodes for this version of the provider.
    pub fn containerd(self, choices: &Choices, kind: ProviderKind, version: &str) -> ContainerdRelease {
        match choices.containerd {
            Some(_) => choices.containerd_for(kind, version).into(),
            None => ContainerdRelease::of_node(kind, version, self.kubernetes.unwrap_or_default()),
        }
    }

    fn check(self, choices: &Choices) -> Result<()> {
        if let Some(kubernetes) = self.kubernetes {
            ensure!(
                choices.allows_lab_nodes(),
                BadInput("--kubernetes is for lab nodes: for others, name the --node-image that has it".into())
            );
            let fits = choices.containerd != Some(ContainerdVersion::V2) || kubernetes.runs_on(Containerd::V2.into());
            ensure!(fits, BadInput(format!("Kubernetes {kubernetes} cannot run on containerd 2: drop --containerd")));
        }
        let is_idle = self.runtime_version.is_some() && choices.runtime_from == Some(RuntimeFrom::User);
        ensure!(!is_idle, BadInput("--runtime-version is for the lab's runtime: drop `--runtime-from user`".into()));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use loadproof_model::Error;
    use rstest::rstest;

    use super::*;

    fn versions(kubernetes: &str) -> LabVersions {
        LabVersions { kubernetes: Some(kubernetes.parse().unwrap()), runtime_version: Some(RuntimeVersion::Newest) }
    }

    #[rstest]
    #[case("--nodes upstream", "is for lab nodes")]
    #[case("--provider kind --node-image mine:v1", "is for lab nodes")]
    #[case("--containerd 2", "1.22.4 cannot run on containerd 2")]
    #[case("--runtime-from user", "is for the lab's runtime")]
    fn contradictions_are_bad_input(#[case] flags: &str, #[case] words: &str) {
        let error = versions("oldest").settle(&Choices::parse(flags).unwrap()).unwrap_err();
        assert!(matches!(&error, Error::BadInput(message) if message.contains(words)), "{error}");
    }

    #[test]
    fn a_runtimes_version_means_the_labs_runtime() {
        assert_eq!(versions("newest").settle(&Choices::default()).unwrap().runtime_from, Some(RuntimeFrom::Lab));
        assert_eq!(LabVersions::default().settle(&Choices::default()).unwrap().runtime_from, None);
    }

    #[rstest]
    #[case("", "2.1.1")]
    #[case("--containerd 1.7", "1.7")]
    #[case("--containerd 2", "2.3.4")]
    fn the_flag_comes_before_the_releases_own_containerd(#[case] flags: &str, #[case] containerd: &str) {
        let chosen = LabVersions::default().containerd(&Choices::parse(flags).unwrap(), ProviderKind::Kind, "0.29.0");
        assert_eq!(chosen.to_string(), containerd);
    }
}
