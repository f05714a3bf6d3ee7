//! The flags that choose a run's cells, and the rules between them.

use anyhow::{Result, ensure};
use clap::{
    Args, ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use loadproof_cluster::{cache::Cache, provider, runtime};
use loadproof_lab::{ContainerdRelease, Kubernetes, Lab, RuntimeVersion, Setup};
use loadproof_model::{
    Error::BadInput,
    cell::{ImageStore, ProviderKind, RuntimeKind},
    reference::Reference,
};
use strum::VariantArray;

use super::{programs::Programs, words::word};

/// Which cells to run, and where their parts come from.
#[derive(Args, Clone, Debug, Default)]
pub struct Choices {
    /// A runtime to use; may be repeated [default: each one found, else the lab's]
    #[arg(long = "runtime", value_name = "RUNTIME", value_parser = word::<RuntimeKind>(), value_delimiter = ',')]
    pub runtimes: Vec<RuntimeKind>,
    /// A provider to use; may be repeated [default: each one whose own flag names a program, else kind, k3d and an installed minikube]
    #[arg(long = "provider", value_name = "PROVIDER", value_parser = word::<ProviderKind>(), value_delimiter = ',')]
    pub providers: Vec<ProviderKind>,
    /// The programs to test.
    #[command(flatten)]
    pub programs: Programs,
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
    #[arg(long, value_name = "VERSION", value_parser = containerd_release())]
    pub containerd: Option<ContainerdRelease>,
    /// Use lab nodes with this Kubernetes: a version from 1.22 to 1.34, `oldest` or `newest` [default: 1.33]
    #[arg(long, value_name = "VERSION")]
    pub kubernetes: Option<Kubernetes>,
    /// Use the lab's runtime: Debian's stable one, or the newest that Debian has [default: stable]
    #[arg(long, value_name = "WHICH", value_parser = word::<RuntimeVersion>())]
    pub runtime_version: Option<RuntimeVersion>,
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

/// Parses `--containerd`.
pub fn containerd_release() -> impl TypedValueParser<Value = ContainerdRelease> {
    let release = |word: String| if word == "2" { ContainerdRelease::NEWEST } else { ContainerdRelease::DEBIANS };
    PossibleValuesParser::new(["1.7", "2"]).map(release)
}

impl Choices {
    /// Refuses flags that contradict each other, so that none is silently ignored.
    pub fn check(&self) -> Result<()> {
        let bad = |message: &str| BadInput(message.to_owned());
        let providers = self.chosen_providers();
        for &kind in ProviderKind::VARIANTS {
            let is_idle = self.programs.of(kind).is_some() && !providers.contains(&kind);
            ensure!(!is_idle, bad(&format!("--{kind} has no effect: add `--provider {kind}`")));
        }
        if let Some(image) = &self.node_image {
            image.parse::<Reference>().map_err(|error| bad(&format!("--node-image: {error}")))?;
            ensure!(providers.len() == 1, bad("--node-image fits one provider: name it, as in `--provider kind`"));
            // The variable is a default for a whole machine, which the flag overrides.
            let is_flag = self.nodes.is_some() && std::env::var_os("LOADPROOF_NODES").is_none();
            ensure!(!is_flag, bad("--node-image and --nodes both choose the nodes: drop one"));
        }
        if self.containerd.is_some() {
            ensure!(self.allows_lab_nodes(), bad("--containerd is for lab nodes: any other node image brings its own"));
        }
        if let Some(kubernetes) = self.kubernetes {
            ensure!(
                self.allows_lab_nodes(),
                bad("--kubernetes is for lab nodes: for others, name the --node-image that has it")
            );
            let fits = self.containerd.is_none_or(|containerd| kubernetes.runs_on(containerd));
            ensure!(fits, bad(&format!("Kubernetes {kubernetes} cannot run on containerd 2: drop --containerd")));
        }
        let is_idle = self.runtime_version.is_some() && self.runtime_from == Some(RuntimeFrom::User);
        ensure!(!is_idle, bad("--runtime-version is for the lab's runtime: drop `--runtime-from user`"));
        if self.image_store == Some(ImageStore::Containerd) {
            let has_it =
                self.runtimes.is_empty() || self.runtimes.iter().any(|kind| runtime::of(*kind).has_a_containerd_store);
            ensure!(has_it, bad("only Docker has a containerd image store: add `--runtime docker`"));
        }
        Ok(())
    }

    pub(super) fn allows_lab_nodes(&self) -> bool {
        self.node_image.is_none() && self.nodes != Some(NodesFrom::Upstream)
    }

    /// Whether missing parts may be fetched.
    pub(crate) fn setup(&self) -> Setup {
        if self.no_setup { Setup::Forbidden } else { Setup::Allowed }
    }

    /// Each provider to run, once.
    pub fn chosen_providers(&self) -> Vec<ProviderKind> {
        let all = ProviderKind::VARIANTS.iter().copied();
        match (self.providers.is_empty(), all.clone().any(|kind| self.programs.of(kind).is_some())) {
            (false, _) => all.filter(|kind| self.providers.contains(kind)).collect(),
            (true, true) => all.filter(|&kind| self.programs.of(kind).is_some()).collect(),
            (true, false) => all
                .filter(|&kind| provider::of(kind).facts().is_always_run || which::which(kind.to_string()).is_ok())
                .collect(),
        }
    }

    /// Whose runtime is asked for, by either flag.
    pub(super) fn whose_runtime(&self) -> Option<RuntimeFrom> {
        self.runtime_version.map(|_| RuntimeFrom::Lab).or(self.runtime_from)
    }

    /// The lab in this cache, at the chosen versions.
    pub fn lab(&self, cache: Cache) -> Lab {
        let lab = Lab::new(cache, self.setup()).with_kubernetes(self.kubernetes.unwrap_or_default());
        lab.with_runtime_version(self.runtime_version.unwrap_or_default())
    }

    /// The containerd of lab nodes for this version of the provider.
    pub fn containerd_for(&self, kind: ProviderKind, version: &str) -> ContainerdRelease {
        self.containerd
            .unwrap_or_else(|| ContainerdRelease::of_node(kind, version, self.kubernetes.unwrap_or_default()))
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
    use ProviderKind::{K3d, Kind, Minikube};
    use loadproof_model::exit::Exit;
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("--minikube 1.38.1", &[Minikube])]
    #[case("--kind 0.19.0", &[Kind])]
    #[case("--k3d ./k3d", &[K3d])]
    #[case("--kind 0.19.0 --k3d 5.9.0", &[Kind, K3d])]
    #[case("--kind 0.19.0 --provider k3d,kind --provider k3d", &[Kind, K3d])]
    fn a_program_implies_its_provider(#[case] flags: &str, #[case] providers: &[ProviderKind]) {
        let choices = Choices::parse(flags).unwrap();
        choices.check().unwrap();
        assert_eq!(choices.chosen_providers(), providers);
    }

    #[test]
    fn minikube_is_run_unasked_only_where_it_is_installed() {
        let installed = which::which("minikube").is_ok().then_some(Minikube);
        assert_eq!(Choices::default().chosen_providers(), Vec::from_iter([Kind, K3d].into_iter().chain(installed)));
    }

    #[rstest]
    #[case("--node-image node:v1", "one provider")]
    #[case("--provider kind --node-image Node", "not an image reference")]
    #[case("--provider k3d --kind 0.19.0", "no effect")]
    #[case("--nodes upstream --containerd 1.7", "lab nodes")]
    #[case("--runtime podman --image-store containerd", "only Docker")]
    #[case("--kubernetes oldest --nodes upstream", "is for lab nodes")]
    #[case("--kubernetes oldest --provider kind --node-image mine:v1", "is for lab nodes")]
    #[case("--kubernetes oldest --containerd 2", "1.22.4 cannot run on containerd 2")]
    #[case("--runtime-version newest --runtime-from user", "is for the lab's runtime")]
    fn contradictions_are_bad_input(#[case] flags: &str, #[case] words: &str) {
        let error = Choices::parse(flags).unwrap().check().unwrap_err();
        assert_eq!(Exit::of_error(&error), Exit::BadInput);
        assert!(error.to_string().contains(words), "{error}");
    }

    #[test]
    fn a_runtimes_version_means_the_labs_runtime() {
        let whose = |flags| Choices::parse(flags).unwrap().whose_runtime();
        assert_eq!([whose("--runtime-version newest"), whose("")], [Some(RuntimeFrom::Lab), None]);
    }

    #[rstest]
    #[case("", "2.1.1")]
    #[case("--containerd 1.7", "1.7")]
    #[case("--containerd 2", "2.3.4")]
    fn the_flag_comes_before_the_releases_own_containerd(#[case] flags: &str, #[case] containerd: &str) {
        assert_eq!(Choices::parse(flags).unwrap().containerd_for(Kind, "0.29.0").to_string(), containerd);
    }

    #[test]
    fn a_mistyped_runtime_gets_a_suggestion() {
        let error = Choices::parse("--runtime podmn").unwrap_err();
        assert_eq!(error.exit_code(), 2);
        assert!(error.to_string().contains("similar value exists: 'podman'"), "{error}");
    }
}
