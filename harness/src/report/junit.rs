//! A report as JUnit XML: one suite for each cell, one case for each check.

use std::{path::Path, time::Duration};

use anyhow::Result;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{
    CellReport, CheckReport, Report,
    describe::{self, Standing},
};

pub(super) fn render(report: &Report) -> Result<String> {
    let mut junit = quick_junit::Report::new("loadproof");
    junit.set_time(seconds(report.wall_s)).add_test_suites(report.cells.iter().map(suite));
    // A viewer must not show green for a run that broke off, or for a gate that misses a cell.
    if !report.complete || !report.errors.is_empty() {
        junit.add_test_suite(trouble("run", "the run did not come to its end", &report.errors));
    }
    if let Some(objections) = report.objections.as_ref().filter(|objections| !objections.is_empty()) {
        junit.add_test_suite(trouble("gate", "the gate is red", objections));
    }
    // quick-junit writes an attribute on the root that the common schema lacks, and keeps two characters that XML forbids.
    let xml = junit.to_string()?.replacen(&format!(" skipped=\"{}\"", junit.skipped), "", 1);
    Ok(xml.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
}

fn trouble(name: &str, message: &str, reasons: &[String]) -> TestSuite {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_message(message).set_description(reasons.join("\n"));
    let mut case = TestCase::new(name, status);
    case.set_classname("loadproof");
    let mut suite = TestSuite::new(name);
    suite.add_test_case(case);
    suite
}

fn suite(cell: &CellReport) -> TestSuite {
    let mut suite = TestSuite::new(cell.name());
    suite.add_property(("cell", describe::cell_title(cell).as_str()));
    suite.add_property(("nodes", cell.nodes.to_string().as_str()));
    suite.set_time(seconds(cell.checks.iter().map(|check| check.wall_s).sum()));
    suite.set_system_out(describe::cell_facts(cell).join("\n"));
    suite.add_test_cases(cell.checks.iter().map(|check| case(cell, check)));
    suite
}

fn case(cell: &CellReport, check: &CheckReport) -> TestCase {
    let brief = describe::check_brief(check);
    let details = describe::check_details(check, Path::new("")).join("\n");
    let standing = Standing::of(check);
    let (mut status, message) = match standing {
        Standing::Pass | Standing::Fixed => (TestCaseStatus::success(), brief),
        Standing::Skip => (TestCaseStatus::skipped(), brief),
        // JUnit has no expected failure. A skip is neither a pass nor a reason to stop a build.
        Standing::Known => (TestCaseStatus::skipped(), format!("known fault: {brief}")),
        Standing::Error => (TestCaseStatus::non_success(NonSuccessKind::Error), brief),
        Standing::Flaky => (TestCaseStatus::non_success(NonSuccessKind::Failure), format!("flaky: {brief}")),
        Standing::Fail => (TestCaseStatus::non_success(NonSuccessKind::Failure), brief),
    };
    status.set_message(message);
    if standing > Standing::Known {
        status.set_type(standing.to_string().to_lowercase()).set_description(details.as_str());
    }
    let name = if check.provoked { format!("{} (provoked)", check.check) } else { check.check.clone() };
    let mut case = TestCase::new(name, status);
    case.set_classname(format!("{}.{}", cell.name(), check.scenario)).set_time(seconds(check.wall_s));
    if standing <= Standing::Known && !details.is_empty() {
        case.set_system_out(details);
    }
    case
}

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::samples;

    #[test]
    fn a_run_with_every_outcome() {
        insta::assert_snapshot!(render(&samples::varied()).unwrap());
    }

    #[test]
    fn a_run_that_broke_off_is_an_error() {
        let xml = render(&Report { complete: false, ..samples::minimal() }).unwrap();
        assert!(xml.contains(r#"<error message="the run did not come to its end""#), "{xml}");
    }
}
