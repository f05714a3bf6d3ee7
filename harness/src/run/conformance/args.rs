//! The flags of `conformance`, and the files that they name.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use anyhow::Result;
use loadproof_cluster::{loader::CustomLoader, plan::CellPlan, provider};
use loadproof_model::{Error::BadInput, reference::Reference};

use crate::{
    job::Settings,
    run::{Suite, own_images::OwnImages, scope::Scope},
    setup::Choices,
    stored,
};

/// Boot real clusters, replay reported failures, and prove on every node that what was loaded is what runs
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub(super) choices: Choices,
    /// The provider's own configuration file, for the cluster that most checks share
    #[arg(long, value_name = "FILE")]
    cluster_config: Option<PathBuf>,
    /// Test this loader instead of the provider's: `builtin`, or a command that no shell reads, with {cluster} and {images} or {archive}
    #[arg(long, value_name = "COMMAND")]
    pub(crate) loader: Option<CustomLoader>,
    /// The image of a real system-upgrade-controller, for the one check that needs it
    #[arg(long, value_name = "REF", value_parser = |text: &str| text.parse::<Reference>().map(|_| text.to_owned()))]
    upgrade_controller: Option<String>,
    #[command(flatten)]
    pub(super) own_images: OwnImages,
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
    pub(super) keep: bool,
    /// Print every check in full as it ends, known faults too
    #[arg(long, short, help_heading = "Results")]
    pub(super) verbose: bool,
    /// Exit 1 on a known fault too
    #[arg(long, help_heading = "Results")]
    pub(super) strict: bool,
    /// The folder for reports and reproducers [default: target/loadproof]
    #[arg(long, value_name = "DIR", help_heading = "Results")]
    pub(crate) out: Option<PathBuf>,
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
    /// Adds the user's images to the suite and to the chosen checks, and refuses a name that the suite lacks.
    pub(super) fn settle(&mut self, suite: Suite) -> Result<Suite> {
        self.own_images.validate()?;
        let suite = self.own_images.add_to(suite);
        self.scope.scenarios.extend(self.own_images.scenario_name().map(str::to_owned));
        self.scope.validate(&suite)?;
        Ok(suite)
    }

    /// The text of each known-faults file, once it is found valid.
    pub(super) fn read_known_faults(&self, suite: &Suite) -> Result<Vec<String>> {
        Ok(stored::known_faults(&self.known_faults, &suite.check_ids())?)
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
        let [provider] = self.choices.chosen_providers()[..] else {
            return Err(bad("it is for one provider; name it with --provider".to_owned()).into());
        };
        let text = stored::text(path)?;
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
