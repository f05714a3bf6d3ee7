//! `loadproof history`: many reports as one page of releases.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use loadproof_cluster::progress;
use loadproof_harness::{report, stored};
use loadproof_model::{Error::BadInput, exit::Exit, history::Series, text};

/// Turn the reports of many releases into one page that says where each fault began and ended
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Folders with reports at any depth, or report.json files
    #[arg(value_name = "DIR", required = true)]
    reports: Vec<PathBuf>,
    /// The page to write
    #[arg(long, value_name = "FILE", default_value = "history.html")]
    out: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result<Exit> {
    let mut reports = Vec::new();
    for place in &args.reports {
        for source in stored::runs(place)? {
            reports.push(source.report.without_secrets()?.with_text(text::printable)?);
        }
    }
    let all = Series::all_in(&Vec::from_iter(&reports));
    ensure!(!all.is_empty(), BadInput("no report holds a cell: none of these runs started".to_owned()));
    ensure!(stored::report(&args.out).is_err(), BadInput("--out names a report; name the page to write".to_owned()));
    let folder = args.out.parent().map_or(Ok(()), fs::create_dir_all);
    let written = folder.and_then(|()| fs::write(&args.out, report::history_page(&all)));
    written.with_context(|| format!("cannot write {}", args.out.display()))?;

    let mut lines = Vec::new();
    for series in &all {
        let versions = Vec::from_iter(series.releases.iter().map(|cell| cell.provider_version.as_str()));
        lines.push(format!("{}: {}", series.title, versions.join(", ")));
        for episode in series.episodes() {
            let checks = text::count(episode.checks.len(), "check");
            lines.push(format!("  {} ({checks}): began {}; ended {}", episode.fault, episode.began, episode.ended));
        }
    }
    let unfinished = reports.iter().filter(|report| !report.complete).count();
    lines.extend((unfinished > 0).then(|| format!("{} did not come to an end.", text::count(unfinished, "run"))));
    lines.push(format!("page: {}", args.out.display()));
    lines.iter().for_each(|line| progress::say(&text::one_line(line)));
    Ok(Exit::Success)
}
