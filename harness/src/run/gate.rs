//! `loadproof gate`: finds the reports of a matrix and its shards, and says whether a release may go ahead.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use loadproof_cluster::{archive::digest, progress};
use loadproof_model::{
    Error::BadInput,
    exit::Exit,
    gate::{self, Candidate, Policy, Source, Terms},
    runs::{self, FlawKind, Runs},
    text,
};

use super::Suite;
use crate::{
    cell::Expectations,
    report::{self, REPORT_FILE, Report, terminal},
    stored::{self, Found, whole},
};

/// Merge the reports of a matrix and its shards, and exit 0 if the policy is met, else 1.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Folders with reports at any depth, or report.json files
    #[arg(value_name = "DIR", required = true)]
    reports: Vec<PathBuf>,
    /// The TOML file that names the required cells and scenarios
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
    /// The kind, k3d or minikube that is to be released; reports about any other are refused. May be repeated
    #[arg(long = "candidate", value_name = "FILE")]
    candidates: Vec<PathBuf>,
    /// A project's own known faults, which the runs need not have had; may be repeated
    #[arg(long, value_name = "FILE")]
    known_faults: Vec<PathBuf>,
    /// The reports of an earlier release: a check that fails no worse than there does not stop this one
    #[arg(long, value_name = "DIR")]
    baseline: Option<PathBuf>,
    /// Write the merged report here, in every format; or into its folder `gate`, if a run's report is there
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// Reads, merges, judges and prints. Success only with no objection.
pub fn run(suite: &Suite, args: &Args) -> Result<Exit> {
    let catalogue = suite.listed();
    let policy = Policy::parse(&stored::user_file(&args.policy)?, &catalogue)?;
    let candidates: Vec<Candidate> = args.candidates.iter().map(|path| candidate(path)).collect::<Result<_>>()?;
    let out = args.out.as_deref().map(free_folder).transpose()?;
    let Found { runs, unreadable, absent, .. } = stored::find(&args.reports)?;
    let sources = Vec::from_iter(runs.into_iter().map(|source| with_paths_from(out.as_deref(), source)));
    let mut objections = Vec::from_iter(unreadable.iter().map(|why| format!("{}: {why}", FlawKind::Incomplete)));
    objections.extend(absent.iter().map(|why| format!("missing report: {why}")));
    let expectations = suite.expectations(&stored::known_faults(&args.known_faults, &suite.check_ids())?)?;
    let baseline = args.baseline.as_deref().map(|place| baseline(place, &sources, &expectations)).transpose()?;
    let terms = Terms {
        policy: &policy,
        catalogue: &catalogue,
        built_in: &expectations.known_faults,
        users: &expectations.users_faults,
        baseline: &baseline.unwrap_or_default().cells,
        candidates: &candidates,
        today: jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).date(),
    };
    let mut merged = gate::judge(&sources, &terms);
    objections.extend(merged.objections.take().into_iter().flatten());
    let exit = if objections.is_empty() { Exit::Success } else { Exit::Failed };
    merged.objections = Some(objections);
    print(&merged, &sources);
    report::publish_to_github(&merged);
    if let Some(out) = &out {
        report::write_all(&merged, out)?;
        if args.out.as_ref() != Some(out) {
            let note = format!("--out holds a run's report, so the merged one is in {}", out.display());
            progress::note(&text::inert(&note));
        }
    }
    Ok(exit)
}

fn print(merged: &Report, sources: &[Source]) {
    progress::say(&format!("{}, {}", text::count(sources.len(), "report"), text::count(merged.cells.len(), "cell")));
    for cell in &merged.cells {
        let reports = sources.iter().map(|source| &source.report);
        let of_the_cell = reports.filter(|report| report.cells.iter().any(|part| part.name() == cell.name()));
        let days = BTreeSet::from_iter(of_the_cell.map(|report| report.started.get(..10).unwrap_or("an unknown day")));
        let days = text::inert(&format!("run on {}", Vec::from_iter(days).join(" and ")));
        progress::say(&format!("  {}: {}, {days}", terminal::title(cell), text::count(cell.checks.len(), "check")));
    }
    progress::say(&terminal::summary(merged, None));
}

fn candidate(path: &Path) -> Result<Candidate> {
    let bytes = fs::read(path).map_err(|error| BadInput(format!("--candidate {}: {error}", path.display())))?;
    Ok(Candidate { name: path.display().to_string(), sha256: digest(&bytes).replace("sha256:", "") })
}

/// A run is never worse than itself. A baseline that lacks a part only excuses less.
fn baseline(place: &Path, sources: &[Source], expectations: &Expectations) -> Result<Report> {
    let is_among_them = |Source { report, .. }: &Source| {
        let is_same = |own: &Report| (&own.started, own.wall_s) == (&report.started, report.wall_s);
        !report.started.is_empty() && sources.iter().any(|source| is_same(&source.report))
    };
    let reports = stored::runs(place)?;
    if reports.iter().any(is_among_them) {
        bail!(BadInput(format!("--baseline {} holds a report that is to be gated itself", place.display())));
    }
    let flaws = Runs::read(&reports, &expectations.known_faults, &expectations.users_faults).flaws;
    if let Some(flaw) = flaws.iter().find(|flaw| flaw.kind == FlawKind::Invalid) {
        bail!(BadInput(format!("--baseline {}: {flaw}", place.display())));
    }
    Ok(runs::merged(&reports))
}

/// Only what an earlier gate merged may be overwritten.
fn free_folder(out: &Path) -> Result<PathBuf> {
    let is_free = |folder: &PathBuf| {
        !folder.join(REPORT_FILE).is_file() || stored::report(folder).is_ok_and(|report| report.objections.is_some())
    };
    let free = [out.to_owned(), out.join("gate")].into_iter().find(is_free);
    Ok(free.ok_or_else(|| BadInput(format!("--out {} holds a run's report; choose another folder", out.display())))?)
}

/// Makes the paths of reproducers and logs relative to `out`.
fn with_paths_from(out: Option<&Path>, Source { name, mut report }: Source) -> Source {
    let [to, from] = [Path::new(&name).parent(), out].map(|folder| whole(folder.unwrap_or(Path::new(""))));
    let folder = pathdiff::diff_paths(&to, from).unwrap_or(to);
    for check in report.cells.iter_mut().flat_map(|cell| &mut cell.checks) {
        for file in check.reproducer.iter_mut().chain(&mut check.evidence) {
            *file = folder.join(&file).to_string_lossy().into_owned();
        }
    }
    Source { name, report }
}
