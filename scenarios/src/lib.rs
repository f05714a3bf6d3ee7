//! The catalogue: one file for each story from the field, with its rstest cases.

#[cfg(test)]
mod live;
#[cfg(test)]
mod manual;
#[cfg(test)]
mod replay;
#[cfg(test)]
mod rules;

use anyhow::Result;
use include_dir::{Dir, include_dir};
use loadproof_harness::{catalogue::Scenario, cell::Expectations, run::Suite};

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
    pub(crate) use loadproof_harness::testing::prelude::*;
}

/// The catalogue, with its known faults and snapshots.
pub fn suite() -> Suite {
    Suite::new(catalogue(), include_str!("../known-faults.toml"), snapshot)
}

/// The built-in known faults and snapshots.
pub fn expectations() -> Result<Expectations> {
    Ok(suite().expectations(&[])?)
}

/// The body of an insta snapshot, below its header.
fn snapshot(scenario: &str, name: &str) -> Option<&'static str> {
    let text = SNAPSHOTS.get_file(format!("{scenario}/{name}.snap"))?.contents_utf8()?;
    Some(text.strip_prefix("---\n")?.split_once("\n---\n")?.1)
}
