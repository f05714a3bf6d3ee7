//! The catalogue: one file for each story from the field, with its rstest cases.

#[cfg(test)]
mod live;
#[cfg(test)]
mod manual;
#[cfg(test)]
mod rules;

use anyhow::Result;
use include_dir::{Dir, include_dir};
use loadproof_harness::{
    catalogue::{Case, Scenario},
    cell::Expectations,
    exit::BadInput,
    known_faults::KnownFaults,
    plan::{ProviderKind, RuntimeKind},
    text,
};

static SNAPSHOTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../snapshots");

macro_rules! catalogue {
    ($($file:ident,)*) => {
        $(mod $file;)*

        /// Every scenario, in the order of reports.
        pub fn catalogue() -> Vec<Scenario> {
            vec![$($file::scenario()),*]
        }
    };
}

catalogue! {
    multi_image_merge,
    cross_cluster_removal,
    preloaded_under_proxy,
    deep_path_truncation,
    malformed_status_names,
    host_setup,
    exit_status,
    archive_formats,
    platforms,
    names,
    digests,
    reload,
    pull_policy,
    many_at_once,
    survival,
    registry_and_proxy,
    size,
}

/// What a scenario's file needs.
mod prelude {
    pub(crate) use anyhow::Context;
    pub(crate) use loadproof_harness::{
        catalogue::{Check, Scenario},
        cluster::Spec,
        finding::{Finding, FindingId, Witness},
        fixture::{Archive, Compression, Image, Index, Shape},
        judge::lookup_name,
        loader::{Input, Loaders},
        plan::{ImageStore, ProviderKind, RuntimeKind},
        saboteur::Saboteur,
        trial::{Outcome, Stop, Trial},
    };
}

/// Every check of a cell.
pub fn cases(provider: ProviderKind, runtime: RuntimeKind) -> Vec<Case> {
    catalogue().iter().flat_map(|scenario| scenario.cases(provider, runtime)).collect()
}

/// Every check that any cell has, once.
pub fn cases_of_every_cell() -> Vec<Case> {
    catalogue().iter().flat_map(Scenario::cases_of_every_cell).collect()
}

/// `scenario/check` for every check that any cell has.
pub fn check_ids() -> Vec<String> {
    cases_of_every_cell().iter().map(Case::id).collect()
}

/// Refuses a typed name that the catalogue does not have, and suggests the nearest.
pub fn validate_names(scenarios: &[String], checks: &[String]) -> Result<()> {
    let scenario_names = catalogue().iter().map(|scenario| scenario.name.to_owned()).collect();
    for (what, typed, known) in [("scenario", scenarios, scenario_names), ("check", checks, check_ids())] {
        if let Some(stranger) = typed.iter().find(|name| !known.contains(name)) {
            return Err(BadInput(text::unknown(what, stranger, known.iter().map(String::as_str))).into());
        }
    }
    Ok(())
}

/// The built-in known faults and snapshots.
pub fn expectations() -> Result<Expectations> {
    let known_faults = KnownFaults::parse(include_str!("../known-faults.toml"), "known-faults.toml", &check_ids())?;
    Ok(Expectations { known_faults, users_faults: KnownFaults::default(), snapshot })
}

/// The body of an insta snapshot, below its header.
fn snapshot(scenario: &str, name: &str) -> Option<&'static str> {
    let text = SNAPSHOTS.get_file(format!("{scenario}/{name}.snap"))?.contents_utf8()?;
    Some(text.strip_prefix("---\n")?.split_once("\n---\n")?.1)
}
