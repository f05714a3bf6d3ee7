//! Made-up reports for tests. The files are of schema 1 and must keep opening: never edit them to fit the code.

use super::Report;

/// Text that would be markup or a command in one format or another, and a password.
const HOSTILE: &str =
    "x\n::add-mask::a\n ##[error]b \x1b[2J\r<script>alert(1)</script> ]]> ``` | http://me:hunter2@proxy \u{ffff}";

/// Only the fields that the contract promises.
pub fn minimal() -> Report {
    serde_json::from_str(include_str!("minimal.json")).unwrap()
}

/// A check of every outcome.
pub fn varied() -> Report {
    serde_json::from_str(include_str!("varied.json")).unwrap()
}

/// [`varied`], with [`HOSTILE`] in every field that a tool or a user can fill.
pub fn hostile() -> Report {
    let hostile = || HOSTILE.to_owned();
    let mut report = Report { errors: vec![hostile()], ..varied() };
    let cell = &mut report.cells[0];
    (cell.label, cell.loader, cell.provider_version) = (Some(hostile()), Some(hostile()), hostile());
    cell.stand_ins.insert(hostile(), hostile());
    for check in &mut cell.checks {
        (check.check, check.summary, check.reason) = (check.check.clone() + HOSTILE, hostile(), Some(hostile()));
        (check.actual_listing, check.reproducer) = (Some(hostile()), Some("javascript:alert(1)".into()));
        for finding in &mut check.findings {
            (finding.message, finding.evidence) = (hostile(), vec![hostile()]);
        }
        check.loads.iter_mut().for_each(|load| (load.command, load.output) = (hostile(), hostile()));
        if let Some(fault) = &mut check.known_fault_details {
            (fault.summary, fault.avoid, fault.link) = (hostile(), hostile(), Some("javascript:alert(1)".into()));
        }
    }
    report
}
