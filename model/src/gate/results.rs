//! What the checks of a cell came to. Every report's own results are judged, so no order or repeat can hide one.

use jiff::civil::Date;

use super::{Policy, Terms, waivers};
use crate::{
    known_faults::KnownFaults,
    report::{CellReport, CheckReport, Verdict},
    runs::{Part, words::findings},
};

/// The objections, and those that the baseline has too.
pub(super) fn of_a_cell(cell: &CellReport, parts: &[Part], terms: &Terms) -> (Vec<String>, Vec<String>) {
    let name = cell.name();
    let checks = || parts.iter().flat_map(|(_, part)| &part.checks);
    let (mut objections, mut no_worse) = (Vec::new(), Vec::new());
    for check in checks() {
        let is_old = expired(check, terms.today).is_none() && waivers::is_in_the_baseline(check, cell, terms.baseline);
        let list = if is_old { &mut no_worse } else { &mut objections };
        list.extend(bad_result(terms.policy, &name, check, terms.today));
    }
    objections.extend(checks().filter_map(|check| uncontrolled(cell, check, terms.built_in)));
    (objections, no_worse)
}

fn uncontrolled(cell: &CellReport, check: &CheckReport, built_in: &KnownFaults) -> Option<String> {
    let expected = built_in.expected(cell, &check.id());
    let fault = expected.iter().rfind(|fault| check.known_fault.as_ref() == Some(&fault.id))?;
    let control = fault.control.as_ref().filter(|control| !cell.has_passed(control))?;
    Some(format!("no control: {} in {} has {}, but {control} did not pass", check.id(), cell.name(), fault.id))
}

fn bad_result(policy: &Policy, name: &str, check: &CheckReport, today: Date) -> Option<String> {
    let place = format!("{} in {name}", check.id());
    let reason = check.reason.as_deref().and_then(|reason| reason.lines().next());
    let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
    match (check.verdict, &check.known_fault) {
        _ if check.flaky => Some(format!("flaky check: {place} varied between rounds")),
        (Verdict::Error, _) => Some(format!("could not tell: {place} ended in an error{reason}")),
        (Verdict::Fail, None) => {
            let reproduce = check.reproducer.as_ref().map(|path| format!("; reproduce: {path}")).unwrap_or_default();
            Some(format!("new failure: {place}{}{reason}{reproduce}", findings(check)))
        }
        (Verdict::Fail, Some(fault)) if policy.strict => {
            Some(format!("known fault: {place} has {fault}, and the policy is strict"))
        }
        (Verdict::Fail, Some(fault)) => expired(check, today)
            .map(|last_day| format!("expired known fault: {place} has {fault}, whose last day was {last_day}")),
        (Verdict::Pass | Verdict::Skip, _) => None,
    }
}

/// The last day of its known fault, if that has passed.
fn expired(check: &CheckReport, today: Date) -> Option<&String> {
    let last_day = check.known_fault_details.as_ref()?.expires.as_ref();
    last_day.filter(|last_day| !last_day.parse::<Date>().is_ok_and(|last_day| today <= last_day))
}
