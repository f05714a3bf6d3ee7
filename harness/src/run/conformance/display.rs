//! What a cell shows while it runs: a bar on a terminal, a line for each check in a log, or everything.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::IsTerminal,
    path::{Path, PathBuf},
};

use loadproof_cluster::progress::{self, Step};
use loadproof_model::text;

use super::Args;
use crate::{
    catalogue::{Case, selection},
    report::{CellReport, CheckReport, Verdict, terminal},
};

pub(super) struct Display {
    is_verbose: bool,
    /// Whether the cell's parts and notes are printed. Those of `--keep` say where the clusters are.
    describes_the_cell: bool,
    out: PathBuf,
    /// Only on a terminal, where it takes the place of the lines.
    bar: Option<Step>,
    /// The estimated cost of each check that has no verdict yet.
    open: BTreeMap<String, usize>,
    checks: usize,
    bugs: BTreeSet<String>,
    step: Option<Step>,
    /// The notes that the heading had, once it is printed.
    notes: Option<Vec<String>>,
    last_error: Option<String>,
}

impl Display {
    pub(super) fn new(args: &Args, cell: &CellReport, cases: &[Case], out: &Path) -> Self {
        let has_a_bar = !args.verbose && std::io::stdout().is_terminal() && std::io::stderr().is_terminal();
        // A check pays for the boot of its own cluster if it is the first to use that.
        let cost = |at: usize| selection::cost(&cases[..=at]) - selection::cost(&cases[..at]);
        let open = BTreeMap::from_iter(cases.iter().enumerate().map(|(at, case)| (case.id(), cost(at))));
        let bar = has_a_bar.then(|| progress::bar(&cell.name(), open.values().sum::<usize>() as u64));
        let (bugs, step, notes, last_error) = Default::default();
        let (is_verbose, describes_the_cell) = (args.verbose, !has_a_bar || args.keep);
        Self {
            is_verbose,
            describes_the_cell,
            out: relative(out),
            bar,
            checks: open.len(),
            open,
            bugs,
            step,
            notes,
            last_error,
        }
    }

    pub(super) fn step(&mut self, what: String) {
        match &self.bar {
            Some(bar) if self.open.len() == self.checks => bar.advance(0, "booting a cluster".to_owned()),
            Some(_) => {}
            None => self.step = Some(progress::step(what)),
        }
    }

    pub(super) fn check(&mut self, cell: &CellReport, check: &CheckReport) {
        if self.notes.is_none() {
            progress::say(&match self.describes_the_cell {
                true => format!("\n{}", terminal::heading(cell)),
                false => terminal::title(cell),
            });
            self.notes = Some(cell.notes.clone());
            self.step(format!("{}: running checks", cell.name()));
        }
        // A cluster that did not start gives all of its checks the same long reason.
        let is_an_error = check.verdict == Verdict::Error;
        let is_a_repeat = is_an_error && std::mem::replace(&mut self.last_error, check.reason.clone()) == check.reason;
        if !is_a_repeat && (self.is_verbose || is_an_error || check.is_new_failure()) {
            progress::say(&terminal::check(check, &self.out));
        } else if self.bar.is_none() {
            progress::say(&terminal::line(check));
        }
        let cost = self.open.remove(&check.id()).unwrap_or(0);
        self.bugs.extend(check.known_fault.clone());
        let bugs = Vec::from_iter(self.bugs.iter().map(String::as_str)).join(" ");
        let bugs = if bugs.is_empty() { bugs } else { format!(", known bugs: {}", text::one_line(&bugs)) };
        let done = format!("{}/{} checks{bugs}", self.checks - self.open.len(), self.checks);
        self.bar.iter().for_each(|bar| bar.advance(cost as u64, done.clone()));
    }

    pub(super) fn finish(self, cell: &CellReport) {
        if self.describes_the_cell {
            let told = self.notes.unwrap_or_default();
            let later = cell.notes.iter().filter(|note| !told.contains(note));
            later.for_each(|note| progress::say(&format!("  note: {}", text::inert(note))));
            progress::say("");
        }
    }
}

/// As the user would type it.
pub(super) fn relative(path: &Path) -> PathBuf {
    std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok()).unwrap_or(path).to_owned()
}
