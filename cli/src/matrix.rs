//! `loadproof matrix`: the jobs that a policy needs, for GitHub Actions' `strategy.matrix`.

use std::path::PathBuf;

use anyhow::Result;
use loadproof_cluster::progress;
use loadproof_harness::stored;
use loadproof_model::{
    cell::{Architecture, ProviderKind},
    exit::Exit,
    gate::{Policy, RequiredCell},
};
use serde_json::{Value, json};
use strum::VariantArray;

/// Print the jobs that a policy needs as one line of JSON, for a workflow's matrix.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The TOML file that names the required cells and scenarios
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result<Exit> {
    let policy = Policy::parse(&stored::user_file(&args.policy)?, &loadproof_scenarios::suite().listed())?;
    let jobs = policy.cells.iter().flat_map(|cell| (1..=cell.shards).map(move |shard| job(cell, shard)));
    progress::say(&json!({ "include": jobs.collect::<Vec<_>>() }).to_string());
    Ok(Exit::Success)
}

/// `runner` is for `runs-on`, and `on-trial` for `continue-on-error`. Every other key is an input of the composite
/// action, where empty means its default.
fn job(cell: &RequiredCell, shard: u8) -> Value {
    let RequiredCell { name, shards, .. } = cell;
    let version_of = |provider| cell.version.as_deref().filter(|_| cell.provider == provider).unwrap_or_default();
    let runner = if cell.architecture == Some(Architecture::Arm64) { "ubuntu-24.04-arm" } else { "ubuntu-24.04" };
    let mut job = json!({
        "runner": cell.runner.as_deref().unwrap_or(runner),
        "artifact": if *shards > 1 { format!("report-{name}-{shard}") } else { format!("report-{name}") },
        "on-trial": cell.is_on_trial.to_string(),
        "cell-name": name,
        "provider": cell.provider,
        "runtime": cell.runtime,
        "rootless": cell.rootless.unwrap_or(false).to_string(),
        "node-image": cell.node_image.as_deref().unwrap_or_default(),
        "loader": cell.loader.as_deref().unwrap_or_default(),
        "upgrade-controller": cell.upgrade_controller.as_deref().unwrap_or_default(),
        "profile": cell.profile.map_or("full".to_owned(), |profile| profile.to_string()),
        "scenarios": if cell.profile.is_some() { String::new() } else { cell.scenarios.join(" ") },
        "shard": if *shards > 1 { format!("{shard}/{shards}") } else { String::new() },
    });
    ProviderKind::VARIANTS.iter().for_each(|provider| job[provider.to_string()] = version_of(*provider).into());
    job
}
