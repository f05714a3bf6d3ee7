//! Times one check of a few images and one of ten times as many, on the same cluster.

use std::{env, path::Path, time::Duration};

use anyhow::{Result, ensure};
use loadproof_cluster::{plan::CellPlan, progress};
use loadproof_harness::{
    catalogue::{Check, Scenario},
    cell::Cell,
    job::{Job, Settings},
    report::Verdict,
    saboteur::Mode,
    trial::{Outcome, Trial},
};
use loadproof_model::exit::Exit;

/// The hidden task that calls [`work`].
pub(crate) const TASK: &str = "__scale";

const FEW: usize = 6;

/// Runs [`work`] in a cell's process, and gives what it prints.
pub(super) async fn measure(plan: &CellPlan, out: &Path) -> Result<String> {
    let _step = progress::step("scale");
    let (job, folder) = (Job { plan: plan.clone(), settings: Settings::new(out)? }, tempfile::tempdir()?);
    let command = job.command(env::current_exe()?, &folder.path().join("job.json"))?.arg(TASK);
    Ok(command.deadline(Duration::from_secs(1800)).output().await?.trim_end().to_owned())
}

pub(crate) async fn work() -> Result<Exit> {
    let checks = [("warm-up", 1), ("few", FEW), ("many", 10 * FEW)]
        .map(|(name, count)| Check::new(name, "images arrive", move |trial| load(trial, count)).of_archives());
    let scenario =
        Scenario { name: "scale", story: "", cause: "", advice: "", links: &[], is_seed: false, checks: checks.into() };
    let job = Job::of_this_process()?;
    let cases = scenario.cases(job.plan.provider.kind, job.plan.runtime.kind);
    let cell = Cell::new(job, loadproof_scenarios::expectations()?, Vec::new(), None, drop)?;
    let mut reports = Vec::new();
    for case in &cases {
        reports.push(cell.run(case, Mode::Honest).await.report);
    }
    cell.close().await.iter().for_each(|trouble| progress::note(trouble));
    ensure!(reports.iter().all(|report| report.verdict == Verdict::Pass), "a check did not pass: {reports:?}");

    let (few, many) = (reports[1].wall_s, reports[2].wall_s);
    progress::say(&format!(
        "{FEW} images in {few:.1} s and {} in {many:.1} s, which is {:.1} times as long {}",
        10 * FEW,
        many / few,
        super::against(10.0, many <= 10.0 * few),
    ));
    Ok(Exit::Success)
}

async fn load(trial: Trial, count: usize) -> Outcome {
    let images = Vec::from_iter((1..=count).map(|number| trial.image(&format!("app-{number}"))));
    trial.load(&images).await?;
    // These have no snapshot, and the wait for the node status does not depend on their number.
    images.iter().for_each(|image| trial.witnesses().forget(&image.name));
    Ok(())
}
