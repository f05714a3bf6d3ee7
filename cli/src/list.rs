//! `loadproof list`: the catalogue.

use anyhow::Result;
use loadproof_cluster::progress;
use loadproof_harness::{
    catalogue::{Case, Scenario, selection},
    report::Profile,
    setup::words::word,
};
use loadproof_model::{cell::ProviderKind, exit::Exit};
use serde_json::{Value, json};
use strum::VariantArray;

/// List the scenarios and their checks
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Only these scenarios
    #[arg(value_name = "SCENARIO")]
    names: Vec<String>,
    /// Print JSON, one object for each check
    #[arg(long)]
    json: bool,
    /// The same, as `conformance` takes it; may be repeated
    #[arg(long = "scenario", value_name = "NAME")]
    scenarios: Vec<String>,
    /// Only the checks that this provider gets
    #[arg(long, value_name = "PROVIDER", value_parser = word::<ProviderKind>())]
    provider: Option<ProviderKind>,
}

pub(crate) fn run(args: &Args) -> Result<Exit> {
    let chosen = [&args.names[..], &args.scenarios].concat();
    loadproof_scenarios::suite().validate_names(&chosen, &[])?;
    let mut cases = loadproof_scenarios::suite().cases_of_every_cell();
    cases.retain(|case| chosen.is_empty() || chosen.iter().any(|name| name == case.scenario));
    cases.retain(|case| args.provider.is_none_or(|asked| case.providers().contains(&asked)));
    if args.json {
        progress::say(&format!("{:#}", cases.iter().map(describe).collect::<Value>()));
        return Ok(Exit::Success);
    }
    let width = cases.iter().map(|case| case.name.len()).max().unwrap_or(0);
    let is_listed = |scenario: &Scenario| cases.iter().any(|case| case.scenario == scenario.name);
    for scenario in loadproof_scenarios::catalogue().into_iter().filter(is_listed) {
        progress::say(&format!("{}: {}", scenario.name, scenario.story));
        for case in cases.iter().filter(|case| case.scenario == scenario.name) {
            let mut marks = if case.check.is_provoked() { " [provoked]" } else { "" }.to_owned();
            marks.extend(case.only_with().map(|only| format!(" [{only}]")));
            marks.extend(case.check.runtime.map(|runtime| format!(" [{runtime} only]")));
            progress::say(&format!("  {:width$}  {}{marks}", case.name, case.check.claim));
        }
        progress::say("");
    }
    Ok(Exit::Success)
}

fn describe(case: &Case) -> Value {
    let profiles = Vec::from_iter(Profile::VARIANTS.iter().filter(|one| selection::is_in_profile(case, **one)));
    json!({
        "scenario": case.scenario,
        "check": case.name,
        "claim": case.check.claim,
        "provoked": case.check.is_provoked(),
        "provider": <[_; 1]>::try_from(case.providers()).ok().map(|[only]| only),
    "providers": case.providers(),
        "runtime": case.check.runtime,
        "profiles": profiles,
    })
}
