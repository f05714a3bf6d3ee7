//! `loadproof compare`: what broke, what was fixed and what changed between two reports.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use loadproof_cluster::progress;
use loadproof_harness::{
    cell::Expectations,
    report::{CellReport, terminal},
    stored::{self, Found},
};
use loadproof_model::{
    Error::BadInput,
    compare::{Change, Comparison, Difference},
    exit::Exit,
    runs::{About, Flaw, FlawKind, Runs},
    text,
};
use serde_json::{Value, json};

use crate::answer;

/// List what broke, what was fixed and what changed between two reports. Exit 1 if something broke.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The earlier report.json, its folder, or a folder with the reports of a matrix at any depth
    old: PathBuf,
    /// The later one
    new: PathBuf,
    /// Take only this cell of OLD, as in kind-docker
    #[arg(long, value_name = "CELL")]
    old_cell: Option<String>,
    /// Take only this cell of NEW, as in kind-podman
    #[arg(long, value_name = "CELL")]
    new_cell: Option<String>,
    /// A project's own known faults, which the runs need not have had; may be repeated
    #[arg(long, value_name = "FILE")]
    known_faults: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Result<Exit> {
    let suite = loadproof_scenarios::suite();
    let expectations = suite.expectations(&stored::known_faults(&args.known_faults, &suite.check_ids())?)?;
    let old = Side::read(&args.old, args.old_cell.as_deref(), &expectations)?;
    let new = Side::read(&args.new, args.new_cell.as_deref(), &expectations)?;
    let mut comparison = Comparison::of(old.cells.iter().collect(), new.cells.iter().collect(), &suite.listed());
    if comparison.pairs.is_empty() {
        let [old, new] = [&old, &new].map(|side| text::joined(side.cells.iter().map(CellReport::name)));
        bail!(BadInput(format!("cannot pair {old} with {new}; choose with --old-cell and --new-cell")));
    }
    // Whoever chooses one cell does not ask about the others.
    if args.old_cell.is_some() || args.new_cell.is_some() {
        comparison.gone.clear();
        comparison.added.clear();
    }

    let flawed = Vec::from_iter([&old, &new].into_iter().filter(|side| !side.flaws.is_empty()));
    let exit = match comparison.exit() {
        exit if flawed.is_empty() || exit == Exit::Failed => exit,
        _ => Exit::CouldNotTell,
    };
    if args.json {
        let incomplete = Vec::from_iter(flawed.iter().map(|side| &side.name));
        let flaws = Vec::from_iter(flawed.iter().flat_map(|side| &side.flaws));
        answer::print_json(exit, [as_json(&comparison), json!({"incomplete": incomplete, "flaws": flaws})])?;
    } else {
        progress::say(&text::inert(&as_lines(&comparison, &flawed).join("\n")));
    }
    Ok(exit)
}

/// The cells to compare, and what speaks against their reports.
struct Side {
    name: String,
    cells: Vec<CellReport>,
    flaws: Vec<String>,
}

impl Side {
    fn read(place: &Path, only_cell: Option<&str>, expectations: &Expectations) -> Result<Self> {
        let name = place.display().to_string();
        let Found { runs, merged, unreadable, absent, .. } = stored::find(&[place])?;
        // What a gate merged stands in for its runs once they are gone.
        let sources = if runs.is_empty() { merged } else { runs };
        if sources.is_empty() {
            bail!(BadInput([unreadable, absent].concat().join("; ")));
        }
        let Runs { merged, flaws, .. } = Runs::read(&sources, &expectations.known_faults, &expectations.users_faults);
        let (all, mut cells) = (Vec::from_iter(merged.cells.iter().map(CellReport::name)), merged.cells);
        if cells.is_empty() {
            bail!("{name} holds no cell: its run did not start");
        }
        if let Some(wanted) = only_cell.filter(|wanted| !all.iter().any(|own| own == wanted)) {
            bail!(BadInput(format!("{name}: {}", text::unknown("cell", wanted, all.iter().map(String::as_str)))));
        }
        let is_chosen = |cell: &str| only_cell.is_none_or(|wanted| wanted == cell);
        cells.retain(|cell| is_chosen(&cell.name()));
        let counts = |flaw: &&Flaw| !matches!(&flaw.about, About::Cell(cell) if !is_chosen(cell));
        let unreadable = unreadable.iter().map(|why| format!("{}: {why}", FlawKind::Incomplete));
        Ok(Self { name, cells, flaws: unreadable.chain(flaws.iter().filter(counts).map(Flaw::to_string)).collect() })
    }
}

fn as_json(comparison: &Comparison) -> Value {
    let pair = |old: Option<&CellReport>, new: Option<&CellReport>, checks: &[Difference]| json!({"old": old.map(CellReport::name), "new": new.map(CellReport::name), "checks": checks});
    let pairs = comparison.pairs.iter().map(|(old, new, checks)| pair(Some(old), Some(new), checks));
    let added = comparison.added.iter().map(|(new, checks)| pair(None, Some(new), checks));
    let gone = comparison.gone.iter().map(|old| pair(Some(old), None, &[]));
    json!({"cells": Vec::from_iter(pairs.chain(added).chain(gone))})
}

fn as_lines(comparison: &Comparison, flawed: &[&Side]) -> Vec<String> {
    let mut lines = Vec::new();
    for (old, new, differences) in &comparison.pairs {
        lines.extend([format!("old: {}", terminal::title(old)), format!("new: {}", terminal::title(new))]);
        lines.extend(shown(differences.iter()));
        lines.push(String::new());
    }
    for (cell, differences) in &comparison.added {
        lines.push(format!("Not compared: {} is only in the new report.", cell.name()));
        lines.extend(shown(differences.iter().filter(|difference| difference.change != Change::OneSided)));
    }
    lines
        .extend(comparison.gone.iter().map(|cell| format!("Not compared: {} is only in the old report.", cell.name())));
    for side in flawed {
        lines.push(format!("{} is incomplete or cannot be trusted:", side.name));
        lines.extend(side.flaws.iter().map(|flaw| format!("  {}", text::one_line(flaw))));
    }
    if comparison.lacking() > 0 {
        lines.push(format!("The new side lacks {} that the old side ran.", text::count(comparison.lacking(), "check")));
    }
    let number = |change| comparison.count(change);
    lines.push(format!(
        "{} broke, {} fixed, {} changed, {} the same, {} not compared.",
        number(Change::Broke),
        number(Change::Fixed),
        number(Change::Changed),
        number(Change::Same),
        number(Change::Unknown) + number(Change::OneSided) + number(Change::Skipped)
    ));
    if comparison.exit() == Exit::NothingRan {
        lines.push("No check of your tools ran on both sides.".to_owned());
    }
    if comparison.pairs.iter().any(|(old, new, _)| old.used_the_lab() || new.used_the_lab()) {
        lines.push("The lab was used: each report says why.".to_owned());
    }
    lines
}

fn shown<'a>(differences: impl Iterator<Item = &'a Difference>) -> Vec<String> {
    let mut lines = Vec::new();
    for difference in differences {
        let label = match difference.change {
            Change::Broke => "BROKE",
            Change::Fixed => "fixed",
            Change::Changed => "changed",
            Change::Unknown => "UNKNOWN",
            Change::OneSided if difference.is_lacking => "LACKING",
            Change::OneSided => "one side",
            Change::Same | Change::Skipped => continue,
        };
        lines.extend(lines.is_empty().then(String::new));
        lines.push(format!("  {label:<8} {:<44} {}", difference.check, difference.summary));
        lines.extend(difference.details.iter().map(|line| format!("           {line}")));
    }
    lines
}
