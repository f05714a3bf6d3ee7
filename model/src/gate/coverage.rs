//! A gate needs reasons to be green: every required check must have run, or be accounted for.

use super::{Listed, RequiredCell};
use crate::{
    report::{CellReport, CheckReport, Profile, SkipKind, Verdict},
    text,
};

pub(super) fn gaps(required: &RequiredCell, cell: &CellReport, catalogue: &[Listed]) -> Vec<String> {
    let mut gaps: Vec<String> = required.scenarios.iter().filter_map(|name| uncovered(cell, name)).collect();
    let is_in_profile = |listed: &&Listed| required.profile.is_some_and(|own| listed.profiles.contains(&own));
    let in_profile = Vec::from_iter(catalogue.iter().filter(|listed| listed.is_in(cell)).filter(is_in_profile));
    gaps.extend(required.profile.and_then(|profile| left_out(cell, profile, &in_profile)));

    let is_required = |check: &&CheckReport| {
        required.scenarios.contains(&check.scenario) || in_profile.iter().any(|listed| listed.id == check.id())
    };
    let skipped = cell.checks.iter().filter(|check| check.verdict == Verdict::Skip);
    for check in skipped.filter(is_required).filter(|check| !is_accounted_for(check, required)) {
        let why = check.reason.as_deref().unwrap_or("no reason is given");
        gaps.push(format!("skipped check: {} in {} is not in `allow-skips`: {why}", check.id(), cell.name()));
    }
    if !cell.checks.iter().any(|check| !check.provoked && check.settled().0 == Verdict::Pass) {
        gaps.push(format!("nothing passed: no check in {} shows that your tools load an image", cell.name()));
    }
    gaps
}

/// Whether the policy or the cell's nature explains a skip.
fn is_accounted_for(check: &CheckReport, required: &RequiredCell) -> bool {
    let is_natural = match check.kind_of_skip() {
        SkipKind::NothingToCheck => true,
        SkipKind::NotForThisLoader => required.loader.is_some(),
        SkipKind::NoUpgradeController => required.upgrade_controller.is_none(),
        SkipKind::Other => false,
    };
    is_natural || required.allow_skips.iter().any(|name| *name == check.scenario || *name == check.id())
}

fn left_out(cell: &CellReport, profile: Profile, in_profile: &[&Listed]) -> Option<String> {
    // A report of an earlier release may hold all of a scenario that has grown since.
    let is_whole = |scenario: &String| {
        let ran = cell.checks.iter().filter(|check| check.scenario == *scenario).count();
        cell.scenario_sizes.get(scenario).is_some_and(|size| ran >= *size)
    };
    let missing =
        Vec::from_iter(in_profile.iter().filter(|one| !is_whole(&one.scenario) && cell.check(&one.id).is_none()));
    let (first, number) = (&missing.first()?.id, text::count(missing.len(), "check"));
    Some(format!("checks left out: {} lacks {number} of the {profile} profile, such as {first}", cell.name()))
}

fn uncovered(cell: &CellReport, scenario: &str) -> Option<String> {
    let checks: Vec<&CheckReport> = cell.checks.iter().filter(|check| check.scenario == scenario).collect();
    let own: Vec<&&CheckReport> = checks.iter().filter(|check| !check.provoked).collect();
    let place = format!("{scenario} in {}", cell.name());
    match cell.scenario_sizes.get(scenario) {
        _ if checks.is_empty() => Some(format!("missing scenario: {place} did not run")),
        _ if own.is_empty() => Some(format!("only provoked checks: {place} did not test your tools")),
        _ if own.iter().all(|check| check.verdict == Verdict::Skip) => {
            let why = own[0].reason.as_deref().unwrap_or("no reason is given");
            let provoked = if own.len() < checks.len() { ", but for its provoked checks" } else { "" };
            Some(format!("skipped scenario: {place} was skipped{provoked}: {why}"))
        }
        Some(size) if checks.len() < *size => {
            Some(format!("checks left out: {place} ran {} of its {size} checks", checks.len()))
        }
        None if cell.left_out > 0 => {
            Some(format!("checks left out: {place} may lack some of the {} that were left out", cell.left_out))
        }
        _ => None,
    }
}
