//! A catalogue, with all that its checks are held to.

use std::sync::Arc;

use loadproof_cluster::loader::Loader;
use loadproof_model::{
    Error::BadInput,
    Result,
    cell::{ProviderKind, RuntimeKind},
    gate::Listed,
    known_faults::KnownFaults,
    report::Profile,
    text,
};
use strum::VariantArray;

use crate::{
    catalogue::{Case, Scenario, selection::is_in_profile},
    cell::Expectations,
};

/// Scenarios, their known faults and snapshots, and perhaps a loader to test in place of the provider's.
#[derive(Clone)]
#[must_use]
pub struct Suite {
    pub(crate) scenarios: Vec<Scenario>,
    pub(crate) loader: Option<(String, Arc<dyn Loader>)>,
    /// What makes this program call [`worker::work`](super::worker::work) with the same suite.
    pub(crate) worker_arguments: Vec<String>,
    known_faults: &'static str,
    snapshot: fn(&str, &str) -> Option<&'static str>,
}

impl Suite {
    /// `known_faults` is a list's text. `snapshot` gives the body of a snapshot, by scenario and name.
    pub fn new(
        scenarios: Vec<Scenario>,
        known_faults: &'static str,
        snapshot: fn(&str, &str) -> Option<&'static str>,
    ) -> Self {
        Self { scenarios, loader: None, worker_arguments: vec![WORKER.to_owned()], known_faults, snapshot }
    }

    /// Adds a scenario of your own. Its checks need no snapshots.
    pub fn with(mut self, mut scenario: Scenario) -> Self {
        scenario.checks.iter_mut().for_each(|check| check.is_built_in = false);
        self.scenarios.push(scenario);
        self
    }

    /// Tests this loader in place of the provider's. Reports and policies know it by `name`.
    pub fn loading_with(self, name: &str, loader: impl Loader + 'static) -> Self {
        Self { loader: Some((name.to_owned(), Arc::new(loader))), ..self }
    }

    /// Every check of a cell.
    pub fn cases(&self, provider: ProviderKind, runtime: RuntimeKind) -> Vec<Case> {
        self.scenarios.iter().flat_map(|scenario| scenario.cases(provider, runtime)).collect()
    }

    /// Every check that any cell has, once.
    pub fn cases_of_every_cell(&self) -> Vec<Case> {
        self.scenarios.iter().flat_map(Scenario::cases_of_every_cell).collect()
    }

    /// `scenario/check` for every check that any cell has.
    pub fn check_ids(&self) -> Vec<String> {
        self.cases_of_every_cell().iter().map(Case::id).collect()
    }

    /// Every check of every kind of cell, as a gate knows it.
    pub fn listed(&self) -> Vec<Listed> {
        let mut listed = Vec::new();
        for &provider in ProviderKind::VARIANTS {
            for &runtime in RuntimeKind::VARIANTS {
                listed.extend(self.cases(provider, runtime).iter().map(|case| Listed {
                    id: case.id(),
                    scenario: case.scenario.to_owned(),
                    cell: (provider, runtime),
                    profiles: Profile::VARIANTS.iter().copied().filter(|it| is_in_profile(case, *it)).collect(),
                }));
            }
        }
        listed
    }

    /// Refuses a typed name that no scenario or check has, and suggests the nearest.
    pub fn validate_names(&self, scenarios: &[String], checks: &[String]) -> Result<()> {
        let scenario_names = self.scenarios.iter().map(|scenario| scenario.name.to_owned()).collect();
        for (what, typed, known) in [("scenario", scenarios, scenario_names), ("check", checks, self.check_ids())] {
            if let Some(stranger) = typed.iter().find(|name| !known.contains(name)) {
                return Err(BadInput(text::unknown(what, stranger, known.iter().map(String::as_str))));
            }
        }
        Ok(())
    }

    /// Its known faults and snapshots, and the faults in the texts of a user's lists.
    pub fn expectations(&self, users_lists: &[String]) -> Result<Expectations> {
        let (ids, mut users_faults) = (self.check_ids(), KnownFaults::default());
        for text in users_lists {
            users_faults.extend(KnownFaults::parse(text, "--known-faults", &ids)?);
        }
        let known_faults = KnownFaults::parse(self.known_faults, "known-faults.toml", &ids)?;
        Ok(Expectations { known_faults, users_faults, snapshot: self.snapshot })
    }
}

/// The hidden subcommand that must call [`worker::work`](super::worker::work).
pub const WORKER: &str = "__cell";
