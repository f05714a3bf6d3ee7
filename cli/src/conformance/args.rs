//! The flags of `conformance`, and the files that they name.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use anyhow::Result;
use loadproof_harness::{
    cell::Settings,
    exit::BadInput,
    known_faults::KnownFaults,
    loader::CustomLoader,
    plan::{CellPlan, ProviderKind},
    provider,
    reference::Reference,
    user_file,
};

use crate::{scope::Scope, setup::Choices};

/// Boot real clusters, replay reported failures, and prove on every node that what was loaded is what runs
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(super) choices: Choices,
    /// The provider's own configuration file, for the cluster that most checks share
    #[arg(long, value_name = "FILE")]
    cluster_config: Option<PathBuf>,
    /// Test this loader instead of the provider's. No shell reads it; {cluster} and {images} or {archive} become arguments
    #[arg(long, value_name = "COMMAND")]
    loader: Option<CustomLoader>,
    /// The image of a real system-upgrade-controller, for the one check that needs it
    #[arg(long, value_name = "REF", value_parser = |text: &str| text.parse::<Reference>().map(|_| text.to_owned()))]
    upgrade_controller: Option<String>,
    #[command(flatten)]
    pub(super) scope: Scope,
    /// Run everything N times, on new clusters. A check whose verdict varies is flaky
    #[arg(long, value_name = "N", default_value = "1")]
    pub(super) repeat: NonZeroUsize,
    /// Start the checks in an order that this number decides
    #[arg(long, value_name = "SEED")]
    pub(super) shuffle: Option<u64>,
    /// Leave the clusters running; `loadproof clean` removes them
    #[arg(long)]
    keep: bool,
    /// Exit 1 on a known fault too
    #[arg(long, help_heading = "Results")]
    pub(super) strict: bool,
    /// The folder for reports and reproducers [default: target/loadproof]
    #[arg(long, value_name = "DIR", help_heading = "Results")]
    pub(super) out: Option<PathBuf>,
    /// A project's own known faults, beside the built-in ones; may be repeated
    #[arg(long, value_name = "FILE", help_heading = "Results")]
    known_faults: Vec<PathBuf>,
    /// Print known-fault entries for the new failures
    #[arg(long, help_heading = "Results")]
    pub(super) print_known_faults: bool,
    /// The cell's name in reports and policies, in place of PROVIDER-RUNTIME
    #[arg(long, value_name = "NAME", value_parser = parse_cell_name, help_heading = "Results")]
    cell_name: Option<String>,
}

impl Args {
    /// The text of each known-faults file, once it is found valid.
    pub(super) fn read_known_faults(&self) -> Result<Vec<String>> {
        let read = |path: &PathBuf| {
            KnownFaults::read(path, &loadproof_scenarios::check_ids())?;
            user_file::read_text(path)
        };
        self.known_faults.iter().map(read).collect()
    }

    pub(super) fn settings(&self, out: &Path) -> Result<Settings> {
        let mut settings = self.scope.settings(out)?;
        settings.keep = self.keep;
        settings.loader.clone_from(&self.loader);
        settings.upgrade_controller.clone_from(&self.upgrade_controller);
        settings.cluster_config =
            self.cluster_config.as_deref().map(|path| self.read_cluster_config(path)).transpose()?;
        Ok(settings)
    }

    /// With several cells, one `--cell-name` would not tell them apart.
    pub(super) fn settings_of_cell(&self, settings: &Settings, plan: &CellPlan, cells: usize) -> Settings {
        let mut settings = settings.clone();
        settings.label = self
            .cell_name
            .as_ref()
            .map(|name| if cells == 1 { name.clone() } else { format!("{name}-{}", plan.name()) });
        settings
    }

    fn read_cluster_config(&self, path: &Path) -> Result<String> {
        let bad = |why: String| BadInput(format!("--cluster-config {}: {why}", path.display()));
        let provider = match (&self.choices.providers[..], &self.choices.kind, &self.choices.k3d) {
            ([provider], ..) => *provider,
            ([], Some(_), None) => ProviderKind::Kind,
            ([], None, Some(_)) => ProviderKind::K3d,
            _ => return Err(bad("it is for one provider; name it with --provider".to_owned()).into()),
        };
        let text = user_file::read_text(path)?;
        provider::check_user_config(provider, &text).map_err(|error| bad(format!("{error:#}")))?;
        Ok(text)
    }
}

/// It becomes a folder's name.
fn parse_cell_name(text: &str) -> Result<String, String> {
    let is_plain = text.chars().all(|character| character.is_ascii_alphanumeric() || "._-".contains(character));
    if is_plain && text.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        return Ok(text.to_owned());
    }
    Err("use letters, digits and . _ -, and begin with a letter or a digit".to_owned())
}
