//! Runs the scenarios' rstest cases, in a process of their own for each cell.

use std::{collections::BTreeSet, fs, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::{Args as _, FromArgMatches};
use loadproof_cluster::{api, plan::CellPlan, progress, wait};
use loadproof_harness::{
    catalogue::{Case, Sidecar},
    job::{Job, Settings},
    keeper::sweep,
    setup::{self, Choices},
};
use loadproof_model::text;

use super::{
    Args,
    cells::{CELLS, TestCell},
    outcome::Outcome,
    programs::{LiveTest, Programs},
    tally::Tally,
};
use crate::shell::workspace;

pub(super) const PROGRAM: &str = "loadproof_scenarios";

/// How the name of a cell's part begins.
pub(super) const PART: &str = "the cell ";

pub(super) async fn run(args: &Args, programs: &Programs, tally: &mut Tally) {
    let Choices { providers, programs: named, runtimes, .. } = &args.choices;
    let is_for_all = providers.is_empty() && named.0.is_empty();
    let is_chosen = |cell: &&TestCell| {
        (is_for_all || args.choices.chosen_providers().contains(&cell.provider))
            && (runtimes.is_empty() || runtimes.contains(&cell.runtime))
    };
    for cell in CELLS.iter().filter(is_chosen) {
        let cases = cell.cases(&args.scenarios, args.long);
        let work = async {
            let has_sidecars = cases.iter().any(|case| !case.check.sidecars.is_empty());
            let needs: &[Sidecar] = if has_sidecars { &[Sidecar::Registry, Sidecar::Proxy] } else { &[] };
            let prepared = setup::prepare(&choices_for(cell, &args.choices)?, needs).await?;
            let outcome = async { run_cell(cell, &prepared.only_cell().await?, &cases, programs).await }.await;
            prepared.release().await;
            outcome
        };
        if !cases.is_empty() {
            tally.run(&format!("{PART}{}", cell.name()), work).await;
        }
    }
}

fn choices_for(cell: &TestCell, typed: &Choices) -> Result<Choices> {
    let mut choices = typed.clone();
    if let Some(older) = cell.older {
        let flags = format!("test --nodes lab --runtime-from lab {older}");
        let matches = Choices::augment_args(clap::Command::new("test")).try_get_matches_from(flags.split(' '))?;
        choices = Choices::from_arg_matches(&matches)?;
    }
    choices.programs.0.retain(|provider, _| *provider == cell.provider);
    (choices.providers, choices.runtimes, choices.no_setup) = (vec![cell.provider], vec![cell.runtime], typed.no_setup);
    Ok(choices)
}

async fn run_cell(cell: &TestCell, plan: &CellPlan, cases: &[Case], programs: &Programs) -> Result<Outcome> {
    let mut settings = Settings::new(&workspace().join("target/loadproof-tests").join(cell.name()))?;
    settings.keeper_program.clone_from(&programs.loadproof);
    let _ = fs::remove_dir_all(&settings.out);
    let (job, folder) = (Job { plan: plan.clone(), settings }, tempfile::tempdir()?);

    let test = programs.test(PROGRAM)?;
    let tests = test_names(cases, &programs.live_tests(PROGRAM).await?)?;
    let api = api::runtime(&plan.runtime)?;
    let before = sweep::leftovers(&api).await?;
    let (checks, rstest_cases) = (text::count(cases.len(), "check"), text::count(tests.len(), "case"));
    progress::note(&format!("{}: {checks} in {rstest_cases}", cell.name()));
    // All at once: the cell decides which may work, and the rest wait for it or for the node status.
    let command = job.command(&test.words[0], &folder.path().join("job.json"))?.envs(&test.env).dir(workspace());
    let command = command.args(["--ignored", "--exact", &format!("--test-threads={}", tests.len())]);
    let outcome = Outcome::of(&command.args(&tests)).await?;

    let tidied = wait::until("the keepers to remove the clusters", Duration::from_secs(120), || async {
        let left: Vec<String> =
            sweep::leftovers(&api).await?.difference(&before).map(|thing| thing.name.clone()).collect();
        ensure!(left.is_empty(), "{}", left.join(", "));
        Ok(())
    });
    let is_tidy = tidied.await.inspect_err(|error| progress::note(&format!("{error:#}"))).is_ok();
    let skipped = fs::read_to_string(job.settings.out.join("skipped.txt")).unwrap_or_default();
    Ok(Outcome { passed: outcome.passed && is_tidy, skipped: skipped.lines().map(str::to_owned).collect(), ..outcome })
}

/// The test of each check, among names like `reload::tests::live::case_2_back_again`.
fn test_names(cases: &[Case], listed: &[LiveTest]) -> Result<BTreeSet<String>> {
    let name_of = |case: &Case| {
        let prefix = format!("{}::tests::live::case_", case.scenario.replace('-', "_"));
        let check = case.check.name.replace('-', "_");
        let is_its_case = |rest: &str| rest.split_once('_').is_some_and(|(_number, name)| name == check);
        let test = listed.iter().find(|test| test.name.strip_prefix(&prefix).is_some_and(is_its_case));
        test.map(|test| test.name.clone()).with_context(|| format!("{} has no rstest case", case.id()))
    };
    cases.iter().map(name_of).collect()
}
