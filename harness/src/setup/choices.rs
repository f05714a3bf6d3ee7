//! The flags that choose a run's cells, and the rules between them.

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use loadproof_lab::{Containerd, Setup};
use loadproof_model::{
    cell::{ImageStore, ProviderKind, RuntimeKind},
    exit::BadInput,
    reference::Reference,
};
use strum::VariantArray;

use crate::setup::words::word;

/// Which cells to run, and where their parts come from.
#[derive(Args, Clone, Debug, Default)]
pub struct Choices {
    /// A runtime to use; may be repeated [default: each one found, else the lab's]
    #[arg(long = "runtime", value_name = "RUNTIME", value_parser = word::<RuntimeKind>(), value_delimiter = ',')]
    pub runtimes: Vec<RuntimeKind>,
    /// A provider to use; may be repeated [default: the one that --kind or --k3d names, else both]
    #[arg(long = "provider", value_name = "PROVIDER", value_parser = word::<ProviderKind>(), value_delimiter = ',')]
    pub providers: Vec<ProviderKind>,
    /// The kind to test [default: the one on PATH, else a pinned version]
    #[arg(long, value_name = "PATH|VERSION")]
    pub kind: Option<String>,
    /// The k3d to test [default: the one on PATH, else a pinned version]
    #[arg(long, value_name = "PATH|VERSION")]
    pub k3d: Option<String>,
    /// The node image to test, for one provider [default: the provider's own]
    #[arg(long, value_name = "REF")]
    pub node_image: Option<String>,
    /// Use these nodes and never the others [default: upstream where a registry answers]
    #[arg(long, env = "LOADPROOF_NODES")]
    pub nodes: Option<NodesFrom>,
    /// Use this runtime and never the other [default: the user's, unless there is none]
    #[arg(long, env = "LOADPROOF_RUNTIME_FROM", value_name = "WHOSE")]
    pub runtime_from: Option<RuntimeFrom>,
    /// Where the lab's Docker keeps images [default: classic]
    #[arg(long, value_name = "STORE", value_parser = word::<ImageStore>())]
    pub image_store: Option<ImageStore>,
    /// Use lab nodes with this containerd [default: the one in the provider's own node image]
    #[arg(long, value_name = "VERSION")]
    pub containerd: Option<ContainerdVersion>,
    /// Install, download, pull and build nothing; fail if a part is missing
    #[arg(long)]
    pub no_setup: bool,
}

/// The values of `--nodes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum NodesFrom {
    /// The provider's default image
    Upstream,
    /// An image put together from packages
    Lab,
}

/// The values of `--runtime-from`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum RuntimeFrom {
    /// The one that your own client uses
    User,
    /// A private one, with its own storage and network namespace
    Lab,
}

/// The values of `--containerd`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum ContainerdVersion {
    /// As in older node images
    #[value(name = "1.7")]
    V1,
    /// As in current node images
    #[value(name = "2")]
    V2,
}

impl Choices {
    /// Refuses flags that contradict each other, so that none is silently ignored.
    pub(crate) fn check(&self) -> Result<()> {
        let bad = |message: &str| BadInput(message.to_owned());
        let providers = self.chosen_providers();
        for &kind in ProviderKind::VARIANTS {
            let is_idle = self.program_flag(kind).is_some() && !providers.contains(&kind);
            ensure!(!is_idle, bad(&format!("--{kind} has no effect: add `--provider {kind}`")));
        }
        if let Some(image) = &self.node_image {
            image.parse::<Reference>().map_err(|error| bad(&format!("--node-image: {error}")))?;
            ensure!(
                providers.len() == 1,
                bad("--node-image fits one provider: add `--provider kind` or `--provider k3d`")
            );
            // The variable is a default for a whole machine, which the flag overrides.
            let is_flag = self.nodes.is_some() && std::env::var_os("LOADPROOF_NODES").is_none();
            ensure!(!is_flag, bad("--node-image and --nodes both choose the nodes: drop one"));
        }
        if self.containerd.is_some() {
            ensure!(self.allows_lab_nodes(), bad("--containerd is for lab nodes: any other node image brings its own"));
        }
        if self.image_store == Some(ImageStore::Containerd) {
            let has_docker = self.runtimes.is_empty() || self.runtimes.contains(&RuntimeKind::Docker);
            ensure!(has_docker, bad("only Docker has a containerd image store: add `--runtime docker`"));
        }
        Ok(())
    }

    pub(super) fn allows_lab_nodes(&self) -> bool {
        self.node_image.is_none() && self.nodes != Some(NodesFrom::Upstream)
    }

    /// Whether missing parts may be fetched.
    pub fn setup(&self) -> Setup {
        if self.no_setup { Setup::Forbidden } else { Setup::Allowed }
    }

    /// Each provider to run, once.
    pub fn chosen_providers(&self) -> Vec<ProviderKind> {
        let all = ProviderKind::VARIANTS.iter().copied();
        match (self.providers.is_empty(), self.kind.is_some() || self.k3d.is_some()) {
            (false, _) => all.filter(|kind| self.providers.contains(kind)).collect(),
            (true, true) => all.filter(|&kind| self.program_flag(kind).is_some()).collect(),
            (true, false) => all.collect(),
        }
    }

    /// The same choices for the first cell that they call for.
    pub(crate) async fn of_the_first_cell(mut self) -> Self {
        let mut used = super::runtimes::choose(&self).await.into_iter().filter(|(_, source)| source.is_used());
        if let Some((runtime, _)) = used.next() {
            self.runtimes = vec![runtime];
        }
        self.providers = self.chosen_providers()[..1].to_vec();
        self
    }

    /// The value of `--kind` or `--k3d`.
    pub(crate) fn program_flag(&self, kind: ProviderKind) -> Option<&str> {
        match kind {
            ProviderKind::Kind => self.kind.as_deref(),
            ProviderKind::K3d => self.k3d.as_deref(),
        }
    }

    /// What `--containerd` names, else the newer of its two values that this version of the provider can load onto.
    pub fn containerd_for(&self, kind: ProviderKind, version: &str) -> Containerd {
        match self.containerd {
            Some(ContainerdVersion::V1) => Containerd::V1,
            Some(ContainerdVersion::V2) => Containerd::V2,
            None => Containerd::for_provider(kind, version),
        }
    }
}

#[cfg(test)]
impl Choices {
    /// The choices on a command line, whatever the caller's environment holds.
    pub(crate) fn parse(flags: &str) -> Result<Self, clap::Error> {
        let command = Self::augment_args(clap::Command::new("test").no_binary_name(true));
        let matches = command.mut_args(|flag| flag.env(None)).try_get_matches_from(flags.split_whitespace())?;
        clap::FromArgMatches::from_arg_matches(&matches)
    }
}

#[cfg(test)]
mod tests {
    use ProviderKind::{K3d, Kind};
    use loadproof_model::exit::Exit;
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("", &[Kind, K3d])]
    #[case("--kind 0.19.0", &[Kind])]
    #[case("--k3d ./k3d", &[K3d])]
    #[case("--kind 0.19.0 --k3d 5.9.0", &[Kind, K3d])]
    #[case("--kind 0.19.0 --provider k3d,kind --provider k3d", &[Kind, K3d])]
    fn a_program_implies_its_provider(#[case] flags: &str, #[case] providers: &[ProviderKind]) {
        let choices = Choices::parse(flags).unwrap();
        choices.check().unwrap();
        assert_eq!(choices.chosen_providers(), providers);
    }

    #[rstest]
    #[case("--node-image node:v1", "one provider")]
    #[case("--provider kind --node-image Node", "not an image reference")]
    #[case("--provider k3d --kind 0.19.0", "no effect")]
    #[case("--nodes upstream --containerd 1.7", "lab nodes")]
    #[case("--runtime podman --image-store containerd", "only Docker")]
    fn contradictions_are_bad_input(#[case] flags: &str, #[case] words: &str) {
        let error = Choices::parse(flags).unwrap().check().unwrap_err();
        assert_eq!(Exit::of_error(&error), Exit::BadInput);
        assert!(error.to_string().contains(words), "{error}");
    }

    #[test]
    fn a_mistyped_runtime_gets_a_suggestion() {
        let error = Choices::parse("--runtime podmn").unwrap_err();
        assert_eq!(error.exit_code(), 2);
        assert!(error.to_string().contains("similar value exists: 'podman'"), "{error}");
    }
}
