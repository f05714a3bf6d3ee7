//! Runs the scenarios' rstest cases, in a process of their own for each cell.

use std::{
    collections::BTreeSet,
    fs,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use loadproof::setup::{self, Choices, Needs};
use loadproof_harness::{
    api,
    catalogue::Case,
    cell::{Job, Settings},
    plan::{CellPlan, ProviderKind, RuntimeKind},
    progress, sweep, text, wait,
};

use super::{Args, Part, programs::Programs};
use crate::shell::{passes, workspace};

pub(super) const PROGRAM: &str = "loadproof_scenarios";

/// Without `--long`, these run in all four cells.
const IN_EVERY_CELL: [&str; 2] = ["multi-image-merge", "host-setup"];

/// Without `--long`, each of the other reported failures runs in one cell.
const IN_ONE_CELL: [(&str, (ProviderKind, RuntimeKind)); 4] = [
    ("cross-cluster-removal", (ProviderKind::K3d, RuntimeKind::Docker)),
    ("preloaded-under-proxy", (ProviderKind::Kind, RuntimeKind::Docker)),
    ("deep-path-truncation", (ProviderKind::Kind, RuntimeKind::Docker)),
    ("malformed-status-names", (ProviderKind::Kind, RuntimeKind::Podman)),
];

pub(super) async fn run(args: &Args, programs: &Programs) -> Result<Vec<Part>> {
    let mut choices: Choices = args.choices.clone();
    if choices.runtimes.is_empty() {
        choices.runtimes = vec![RuntimeKind::Docker, RuntimeKind::Podman];
    }
    let prepared = setup::prepare(&choices, Needs { registry: true, proxy: true }).await?;
    ensure!(prepared.errors.is_empty(), "{}", prepared.errors.join("\n"));
    let mut parts = Vec::new();
    for plan in &prepared.cells {
        let cell = (plan.provider.kind, plan.runtime.kind);
        let is_wanted = |case: &Case| match &args.scenarios[..] {
            [] => args.long || IN_EVERY_CELL.contains(&case.scenario) || IN_ONE_CELL.contains(&(case.scenario, cell)),
            named => named.iter().any(|name| name == case.scenario),
        };
        let cases: Vec<Case> = loadproof_scenarios::cases(cell.0, cell.1).into_iter().filter(is_wanted).collect();
        if !cases.is_empty() {
            parts.push(run_cell(plan, &cases, programs).await?);
        }
    }
    prepared.release().await;
    Ok(parts)
}

async fn run_cell(plan: &CellPlan, cases: &[Case], programs: &Programs) -> Result<Part> {
    let started = Instant::now();
    let mut settings = Settings::new(&workspace().join("target/loadproof-tests").join(plan.name()))?;
    settings.keeper_program.clone_from(&programs.loadproof);
    let _ = fs::remove_dir_all(&settings.out);
    let (job, folder) = (Job { plan: plan.clone(), settings }, tempfile::tempdir()?);

    let test = programs.test(PROGRAM)?;
    let tests = test_names(cases, &test.clone().args(["--ignored", "--list"]).output().await?)?;
    let api = api::runtime(&plan.runtime)?;
    let before = sweep::leftovers(&api).await?;
    progress::note(&format!(
        "{}: {} in {}",
        plan.name(),
        text::count(cases.len(), "check"),
        text::count(tests.len(), "case")
    ));
    // All at once: the cell decides which may work, and the rest wait for it or for the node status.
    let command = job.command(&test.words[0], &folder.path().join("job.json"))?.envs(&test.env).dir(workspace());
    let passed =
        passes(&command.args(["--ignored", "--exact", &format!("--test-threads={}", tests.len())]).args(&tests))
            .await?;

    wait::until("the keepers to remove the clusters", Duration::from_secs(120), || async {
        let left: Vec<String> =
            sweep::leftovers(&api).await?.difference(&before).map(|thing| thing.name.clone()).collect();
        ensure!(left.is_empty(), "{}", left.join(", "));
        Ok(())
    })
    .await?;
    let skipped = fs::read_to_string(job.settings.out.join("skipped.txt"))
        .unwrap_or_default()
        .lines()
        .map(str::to_owned)
        .collect();
    Ok(Part {
        name: format!("{}, {} nodes: {}", plan.name(), plan.nodes.origin, text::count(cases.len(), "check")),
        passed,
        seconds: started.elapsed().as_secs(),
        skipped,
    })
}

/// The test of each check, among lines like `reload::tests::live::case_2_back_again: test`.
fn test_names(cases: &[Case], listed: &str) -> Result<BTreeSet<String>> {
    let name_of = |case: &Case| {
        let prefix = format!("{}::tests::live::case_", case.scenario.replace('-', "_"));
        let is_its_test = |name: &&str| {
            name.strip_prefix(&prefix)
                .and_then(|rest| rest.split_once('_'))
                .is_some_and(|(_, check)| check == case.check.name.replace('-', "_"))
        };
        let found = listed.lines().filter_map(|line| line.strip_suffix(": test")).find(is_its_test);
        found.map(str::to_owned).ok_or_else(|| anyhow::anyhow!("{} has no rstest case", case.id()))
    };
    cases.iter().map(name_of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reported_failure_runs_in_some_cell() {
        let seeds = loadproof_scenarios::catalogue().into_iter().filter(|scenario| scenario.is_seed);
        let short = IN_EVERY_CELL.into_iter().chain(IN_ONE_CELL.map(|(scenario, _)| scenario));
        assert_eq!(BTreeSet::from_iter(seeds.map(|scenario| scenario.name)), short.collect());
    }
}
