//! The flags that choose checks and say how to run them, shared by `conformance` and `selftest`.

use std::{num::NonZeroUsize, path::Path, time::Duration};

use anyhow::Result;

use super::{Suite, own_images};
use crate::{
    catalogue::{Case, Sidecar, selection},
    cell::Expectations,
    job::Settings,
    report::{Profile, Shard},
    setup::words::word,
};

/// Which checks to run, and how many at once.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Checks")]
pub(crate) struct Scope {
    /// Run only this scenario; may be repeated
    #[arg(long = "scenario", value_name = "NAME")]
    pub(crate) scenarios: Vec<String>,
    /// Run only this check; may be repeated
    #[arg(long = "check", value_name = "SCENARIO/CHECK")]
    checks: Vec<String>,
    /// seeds: the five reported failures; quick: all that needs no cluster of its own and no long wait
    #[arg(long, value_parser = word::<Profile>(), default_value = "full")]
    pub(crate) profile: Profile,
    /// Run part I of N of each cell's checks
    #[arg(long, value_name = "I/N", value_parser = parse_shard)]
    pub(crate) shard: Option<Shard>,
    /// How many checks may work at once [default: 4, or 1 with --patience]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// How long a loader may take before it counts as hung; as much again for each GiB that it brings to each node
    #[arg(long, value_name = "SECONDS", default_value_t = Settings::DEFAULT_LOAD_TIMEOUT_S, value_parser = clap::value_parser!(u64).range(1..))]
    load_timeout: u64,
}

impl Scope {
    /// Refuses a name that the catalogue does not have.
    pub(crate) fn validate(&self, suite: &Suite) -> Result<()> {
        Ok(suite.validate_names(&self.scenarios, &self.checks)?)
    }

    /// The checks to run, and those that were asked for and that the profile leaves out.
    pub(crate) fn choose(&self, cases: Vec<Case>) -> (Vec<Case>, Vec<Case>) {
        let is_named =
            |case: &Case| self.scenarios.iter().any(|name| name == case.scenario) || self.checks.contains(&case.id());
        let asked_for =
            cases.into_iter().filter(|case| is_named(case) || (self.scenarios.is_empty() && self.checks.is_empty()));
        let (chosen, left_out): (Vec<Case>, Vec<Case>) = asked_for
            .partition(|case| case.scenario == own_images::SCENARIO || selection::is_in_profile(case, self.profile));
        let chosen = match self.shard {
            Some(shard) => selection::shard(chosen, shard),
            None => chosen,
        };
        (chosen, left_out)
    }

    /// The sidecars that the checks, and the controls that they may bring along, need in any cell.
    pub(crate) fn needs(&self, suite: &Suite, expectations: &Expectations) -> Vec<Sidecar> {
        let all = suite.cases_of_every_cell();
        let (mut cases, _) = Self { shard: None, ..self.clone() }.choose(all.clone());
        let faults = expectations.known_faults.iter().chain(expectations.users_faults.iter());
        let of_chosen = faults.filter(|fault| cases.iter().any(|case| fault.checks.contains(&case.id())));
        let controls: Vec<&String> = of_chosen.filter_map(|fault| fault.control.as_ref()).collect();
        cases.extend(all.into_iter().filter(|case| controls.contains(&&case.id())));
        cases.into_iter().flat_map(|case| case.check.sidecars).collect()
    }

    pub(crate) fn settings(&self, out: &Path) -> Result<Settings> {
        let mut settings = Settings::new(out)?;
        settings.jobs = self.jobs.map_or(settings.jobs, NonZeroUsize::get);
        settings.load_timeout = Duration::from_secs(self.load_timeout);
        Ok(settings)
    }
}

fn parse_shard(text: &str) -> Result<Shard, String> {
    let numbers = text
        .split_once('/')
        .and_then(|(index, count)| Some(Shard { index: index.parse().ok()?, count: count.parse().ok()? }));
    numbers
        .filter(|shard| (1..=shard.count).contains(&shard.index) && shard.count <= 1000)
        .ok_or_else(|| "write it as 1/3, 2/3 or 3/3".to_owned())
}
