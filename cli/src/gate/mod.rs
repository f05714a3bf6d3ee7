//! `loadproof gate`: merges the reports of a matrix and its shards, and says whether a release may go ahead.

mod merge;
mod objections;
pub(crate) mod policy;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use loadproof_harness::{
    exit::Exit,
    progress,
    report::{self, REPORT_FILE, Report, SCHEMA, terminal},
    text,
};

use self::policy::Policy;

/// Merges the reports of a matrix and its shards, and exits 0 if the policy is met, else 1.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Folders with reports at any depth, or report.json files
    #[arg(value_name = "DIR", required = true)]
    reports: Vec<PathBuf>,
    /// The TOML file that names the required cells and scenarios
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
    /// Write the merged report here, in every format
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// A report, and the file that it came from.
struct Source {
    path: PathBuf,
    report: Report,
}

pub(crate) fn run(args: &Args) -> Result<Exit> {
    let policy = Policy::read(&args.policy)?;
    let (sources, mut objections) = read_all(&args.reports)?;
    let today = jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).date();
    let mut merged = merge::merge(&sources, &policy, args.out.as_deref());
    objections.extend(objections::all(&policy, &sources, &merged, today));
    let is_green = objections.is_empty();
    merged.objections = Some(objections);

    progress::say(&format!("{}, {}", text::count(sources.len(), "report"), text::count(merged.cells.len(), "cell")));
    for cell in &merged.cells {
        progress::say(&format!("  {}: {}", terminal::title(cell), text::count(cell.checks.len(), "check")));
    }
    progress::say(&terminal::summary(&merged));
    report::publish_to_github(&merged);
    if let Some(out) = &args.out {
        report::write_all(&merged, out)?;
    }
    Ok(if is_green { Exit::Success } else { Exit::Failed })
}

/// The reports of runs below these places, and an objection for each file or place that gives none.
fn read_all(places: &[PathBuf]) -> Result<(Vec<Source>, Vec<String>)> {
    let (mut sources, mut objections) = (Vec::new(), Vec::new());
    for place in places {
        let before = sources.len() + objections.len();
        for path in report_files(place)? {
            match Report::read(&path) {
                // What an earlier gate merged must not stand in for a report that has gone since.
                Ok(report) if report.objections.is_some() => {}
                Ok(report) => sources.push(Source { path, report }),
                Err(error) if Report::schema_of(&path).is_some_and(|schema| schema > SCHEMA) => return Err(error),
                Err(error) => objections.push(format!("incomplete report: {error}")),
            }
        }
        if sources.len() + objections.len() == before {
            objections.push(format!("missing report: there is no {REPORT_FILE} of a run in {}", place.display()));
        }
    }
    Ok((sources, objections))
}

fn report_files(place: &Path) -> Result<Vec<PathBuf>> {
    if !place.is_dir() {
        return Ok(Vec::from_iter(fs::exists(place)?.then(|| place.to_owned())));
    }
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(place).follow_links(true).sort_by_file_name() {
        let entry = entry.with_context(|| format!("cannot search {}", place.display()))?;
        files.extend((entry.file_name() == REPORT_FILE).then(|| entry.into_path()));
    }
    Ok(files)
}
