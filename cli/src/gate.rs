//! `loadproof gate`: merges the reports of a matrix and its shards, and says whether a release may go ahead.

use std::collections::BTreeSet;

use anyhow::Result;
use loadproof_cluster::progress;
use loadproof_harness::{
    report::{self, CellReport, terminal},
    run::gate::{self, Args, Gated},
};
use loadproof_model::{exit::Exit, gate::Source, text};

pub(crate) fn run(args: &Args) -> Result<Exit> {
    let Gated { merged, sources, out, is_out_taken, exit } = gate::run(&loadproof_scenarios::suite(), args)?;
    progress::say(&format!("{}, {}", text::count(sources.len(), "report"), text::count(merged.cells.len(), "cell")));
    for cell in &merged.cells {
        let checks = text::count(cell.checks.len(), "check");
        progress::say(&format!("  {}: {checks}, {}", terminal::title(cell), text::inert(&days(cell, &sources))));
    }
    progress::say(&terminal::summary(&merged, None));
    report::publish_to_github(&merged);
    if let Some(out) = &out {
        report::write_all(&merged, out)?;
        if is_out_taken {
            progress::note(&text::inert(&format!(
                "--out holds a run's report, so the merged one is in {}",
                out.display()
            )));
        }
    }
    Ok(exit)
}

/// "run on 2026-12-27", with every day on which a part of the cell began.
fn days(cell: &CellReport, sources: &[Source]) -> String {
    let reports = sources.iter().map(|source| &source.report);
    let of_the_cell = reports.filter(|report| report.cells.iter().any(|part| part.name() == cell.name()));
    let days = BTreeSet::from_iter(of_the_cell.map(|report| report.started.get(..10).unwrap_or("an unknown day")));
    format!("run on {}", Vec::from_iter(days).join(" and "))
}
