//! Lists of upstream bugs that are expected in certain cells, and recognised by their exact findings.

mod entry;
#[cfg(test)]
mod tests;

use anyhow::Result;
pub use entry::{EngineSign, KnownFault, release_of};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::{
    report::{CellReport, CheckReport, Report},
    text,
    user_file::UserFile,
};

/// The entries of one or more files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownFaults {
    #[serde(default, rename = "fault")]
    faults: Vec<KnownFault>,
}

impl KnownFaults {
    /// Parses a list. `known_checks` holds every `scenario/check` of the catalogue.
    pub fn parse(text: &str, file_name: &str, known_checks: &[String]) -> Result<Self> {
        let file = UserFile::new(file_name, text);
        let list: Self = file.parse()?;
        for (fault, places) in list.iter().zip(file.parse::<Places>()?.fault) {
            let named = places.checks.get_ref().iter().filter(|id| id.get_ref() != entry::ANY_CHECK);
            if let Some(id) = named.chain(&places.control).find(|id| !known_checks.contains(id.get_ref())) {
                let known = known_checks.iter().map(String::as_str);
                return Err(file.error_at(id.span(), text::unknown("check", id.get_ref(), known)));
            }
            let own_control = places.control.filter(|control| fault.checks.contains(control.get_ref()));
            let has_evidence = fault.loader_says.is_some() || fault.engine_shows.is_some();
            let (span, mistake) = if fault.id.trim().is_empty() {
                (places.id.span(), "`id` is empty; name the fault, as in \"kind#3306\"")
            } else if fault.checks.is_empty() {
                (places.checks.span(), "`checks` is empty; name at least one, as \"scenario/check\"")
            } else if fault.strikes_anywhere() && !(fault.intermittent && has_evidence) {
                (
                    places.checks.span(),
                    "`*` is for a race that leaves evidence; set `intermittent`, and `loader-says` or `engine-shows`",
                )
            } else if fault.engine_shows.is_some() && !fault.strikes_anywhere() {
                (
                    places.checks.span(),
                    "`engine-shows` is for a race that can strike any check; write `checks = [\"*\"]`",
                )
            } else if fault.findings.is_empty() {
                (places.findings.span(), "`findings` is empty; a known fault is recognised by its findings")
            } else if let Some(control) = own_control {
                (control.span(), "the control is among `checks`; name a check that passes")
            } else {
                continue;
            };
            return Err(file.error_at(span, mistake));
        }
        Ok(list)
    }

    /// Adds another list. Where two entries match a failure, the later one counts, so a project can set its own expiry.
    pub fn extend(&mut self, other: Self) {
        self.faults.extend(other.faults);
    }

    /// Every entry, in the files' order.
    pub fn iter(&self) -> impl Iterator<Item = &KnownFault> {
        self.faults.iter()
    }

    /// The entries that name this check and hold in this cell.
    pub fn expected(&self, cell: &CellReport, check_id: &str) -> Vec<&KnownFault> {
        let names_it = |fault: &KnownFault| fault.strikes_anywhere() || fault.checks.iter().any(|id| id == check_id);
        self.iter().filter(|fault| names_it(fault) && fault.holds_in(cell)).collect()
    }

    /// The entries that name this check itself, and may hold once the cell's cluster is up.
    pub fn may_expect(&self, cell: &CellReport, check_id: &str) -> Vec<&KnownFault> {
        self.iter().filter(|fault| fault.checks.iter().any(|id| id == check_id) && fault.may_hold_in(cell)).collect()
    }
}

/// Entries that would make each new failure of this report a known fault, in its own cell only. Empty if there is none.
pub fn entries_for_new_failures(report: &Report) -> String {
    let is_listable = |check: &&CheckReport| check.is_new_failure() && !check.provoked && !check.findings.is_empty();
    let mut faults = Vec::new();
    for cell in &report.cells {
        faults.extend(cell.checks.iter().filter(is_listable).map(|check| KnownFault::for_failure(cell, check)));
    }
    if faults.is_empty() {
        return String::new();
    }
    toml::to_string(&KnownFaults { faults }).expect("entries hold only what TOML can")
}

/// Where in the file the values stand that only the catalogue can judge.
#[derive(Deserialize)]
struct Places {
    #[serde(default)]
    fault: Vec<EntryPlaces>,
}

#[derive(Deserialize)]
struct EntryPlaces {
    id: Spanned<String>,
    checks: Spanned<Vec<Spanned<String>>>,
    findings: Spanned<Vec<String>>,
    control: Option<Spanned<String>>,
}
