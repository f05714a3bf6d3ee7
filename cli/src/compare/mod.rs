//! `loadproof compare`: what broke, what was fixed and what changed between two reports.

mod difference;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use loadproof_harness::{
    exit::{BadInput, Exit},
    progress,
    report::{CellReport, Report, terminal},
    text,
};

use self::difference::{Change, Difference};

/// Lists what broke, what was fixed and what changed between two reports. Exits 1 if something broke.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The earlier report.json, or its folder
    old: PathBuf,
    /// The later one
    new: PathBuf,
    /// Take only this cell of OLD, as in kind-docker
    #[arg(long, value_name = "CELL")]
    old_cell: Option<String>,
    /// Take only this cell of NEW, as in kind-podman
    #[arg(long, value_name = "CELL")]
    new_cell: Option<String>,
}

pub(crate) fn run(args: &Args) -> Result<Exit> {
    let (old, new) = (Report::read(&args.old)?, Report::read(&args.new)?);
    let mut old_cells = chosen(&old, args.old_cell.as_deref(), &args.old)?;
    let mut new_cells = chosen(&new, args.new_cell.as_deref(), &args.new)?;
    let pairs = take_pairs(&mut old_cells, &mut new_cells);
    if pairs.is_empty() {
        bail!(BadInput(format!(
            "cannot pair {} with {}; choose with --old-cell and --new-cell",
            names(&old_cells).join(", "),
            names(&new_cells).join(", ")
        )));
    }

    let mut lines = Vec::new();
    let mut all: Vec<Difference> = Vec::new();
    for (old, new) in &pairs {
        lines.extend([format!("old: {}", terminal::title(old)), format!("new: {}", terminal::title(new))]);
        let differences = difference::between(old, new);
        lines.extend(shown(&differences));
        lines.push(String::new());
        all.extend(differences);
    }
    for (side, cells) in [("old", old_cells), ("new", new_cells)] {
        lines.extend(cells.iter().map(|cell| format!("Not compared: {} is only in the {side} report.", cell.name())));
    }
    let cut_short = [(&args.old, &old), (&args.new, &new)].map(|(path, report)| {
        (!report.complete || !report.errors.is_empty()).then(|| format!("{} is incomplete.", path.display()))
    });
    lines.extend(cut_short.iter().flatten().cloned());
    let number = |change| all.iter().filter(|difference| difference.change == change).count();
    lines.push(format!(
        "{} broke, {} fixed, {} changed, {} the same, {} not compared.",
        number(Change::Broke),
        number(Change::Fixed),
        number(Change::Changed),
        number(Change::Same),
        number(Change::Unknown) + number(Change::OneSided) + number(Change::Skipped)
    ));
    if pairs.iter().any(|(old, new)| old.used_the_lab() || new.used_the_lab()) {
        lines.push("The lab was used: each report says why.".to_owned());
    }
    progress::say(&terminal::inert(&lines.join("\n")));

    Ok(if number(Change::Broke) > 0 {
        Exit::Failed
    } else if number(Change::Unknown) > 0 || cut_short.iter().any(Option::is_some) {
        Exit::CouldNotTell
    } else if number(Change::OneSided) + number(Change::Skipped) == all.len() {
        Exit::NothingRan
    } else {
        Exit::Success
    })
}

fn chosen<'a>(report: &'a Report, name: Option<&str>, path: &Path) -> Result<Vec<&'a CellReport>> {
    let cells: Vec<&CellReport> = report.cells.iter().collect();
    if cells.is_empty() {
        bail!("{} holds no cell: its run did not start", path.display());
    }
    let Some(name) = name else { return Ok(cells) };
    let unknown = || text::unknown("cell", name, names(&cells).iter().map(String::as_str));
    let cell = cells.iter().find(|cell| cell.name() == name);
    Ok(vec![cell.ok_or_else(|| BadInput(format!("{}: {}", path.display(), unknown())))?])
}

/// Pairs cells by ever looser likeness, wherever that leaves no doubt, and takes them off the lists.
fn take_pairs<'a>(
    old: &mut Vec<&'a CellReport>,
    new: &mut Vec<&'a CellReport>,
) -> Vec<(&'a CellReport, &'a CellReport)> {
    let likenesses: [fn(&CellReport) -> String; 3] =
        [CellReport::name, |cell| format!("{}-{}", cell.provider, cell.runtime), |cell| cell.provider.to_string()];
    let mut pairs = Vec::new();
    for key in likenesses {
        for wanted in old.iter().map(|cell| key(cell)).collect::<Vec<_>>() {
            let only = |cells: &[&CellReport]| {
                let mut alike = (0..cells.len()).filter(|index| key(cells[*index]) == wanted);
                alike.next().filter(|_| alike.next().is_none())
            };
            if let (Some(one), Some(other)) = (only(old), only(new)) {
                pairs.push((old.remove(one), new.remove(other)));
            }
        }
    }
    if pairs.is_empty() && old.len() == 1 && new.len() == 1 {
        pairs.push((old.remove(0), new.remove(0)));
    }
    pairs
}

fn shown(differences: &[Difference]) -> Vec<String> {
    let mut lines = Vec::new();
    for difference in differences {
        let label = match difference.change {
            Change::Broke => "BROKE",
            Change::Fixed => "fixed",
            Change::Changed => "changed",
            Change::Unknown => "UNKNOWN",
            Change::OneSided => "one side",
            Change::Same | Change::Skipped => continue,
        };
        lines.extend(lines.is_empty().then(String::new));
        lines.push(format!("  {label:<8} {:<44} {}", difference.check, difference.summary));
        lines.extend(difference.details.iter().map(|line| format!("           {line}")));
    }
    lines
}

fn names(cells: &[&CellReport]) -> Vec<String> {
    cells.iter().map(|cell| cell.name()).collect()
}
