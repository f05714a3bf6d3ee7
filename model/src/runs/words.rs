//! How flaws and objections name what a report holds.

use crate::{
    report::{CellReport, CheckReport},
    text,
};

/// As a report keeps it, which is without secrets.
pub(crate) fn loaders(command: Option<&str>) -> String {
    command.map_or("the provider's loaders".to_owned(), |own| format!("the loader `{}`", text::without_secrets(own)))
}

pub(crate) fn candidate(cell: &CellReport) -> String {
    match text::short_id(&cell.provider_sha256) {
        "" => format!("{} {}", cell.provider, cell.provider_version),
        digits => format!("{} {} (SHA-256 {digits})", cell.provider, cell.provider_version),
    }
}

pub(crate) fn findings(check: &CheckReport) -> String {
    if check.findings.is_empty() { String::new() } else { format!(" ({})", text::joined(check.finding_ids())) }
}
