//! `loadproof list`: the catalogue.

use loadproof_harness::{catalogue::Case, exit::Exit, plan::ProviderKind, progress, report::Profile, selection};
use serde_json::{Value, json};
use strum::VariantArray;

/// List the scenarios and their checks
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Print JSON, one object for each check
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Exit {
    let cases = loadproof_scenarios::cases_of_every_cell();
    if args.json {
        progress::say(&format!("{:#}", cases.iter().map(describe).collect::<Value>()));
        return Exit::Success;
    }
    let width = cases.iter().map(|case| case.name.len()).max().unwrap_or(0);
    for scenario in loadproof_scenarios::catalogue() {
        progress::say(&format!("{}: {}", scenario.name, scenario.story));
        for case in cases.iter().filter(|case| case.scenario == scenario.name) {
            let marks = case.check.is_provoked().then(|| "provoked".to_owned()).into_iter();
            let marks = marks.chain(only_provider(case).map(|provider| format!("{provider} only")));
            let marks: String = marks
                .chain(case.check.runtime.map(|runtime| format!("{runtime} only")))
                .map(|mark| format!(" [{mark}]"))
                .collect();
            progress::say(&format!("  {:width$}  {}{marks}", case.name, case.check.claim));
        }
        progress::say("");
    }
    Exit::Success
}

fn describe(case: &Case) -> Value {
    let profiles: Vec<&Profile> =
        Profile::VARIANTS.iter().filter(|profile| selection::is_in_profile(case, **profile)).collect();
    json!({
        "scenario": case.scenario,
        "check": case.name,
        "claim": case.check.claim,
        "provoked": case.check.is_provoked(),
        "provider": only_provider(case),
        "runtime": case.check.runtime,
        "profiles": profiles,
    })
}

fn only_provider(case: &Case) -> Option<ProviderKind> {
    case.check.provider.or(case.loader.direct.then_some(ProviderKind::K3d))
}
