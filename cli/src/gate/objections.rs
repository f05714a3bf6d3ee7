//! Every reason for which a gate is red. Each objection begins with the name of its kind.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use loadproof_harness::{
    known_faults::release_of,
    plan::NodeOrigin,
    report::{CellReport, CheckReport, Report, Shard, Verdict},
    text,
};

use super::{
    Source,
    policy::{Policy, RequiredCell},
};

/// One report's share of a cell.
type Part<'a> = (&'a Source, &'a CellReport);

/// Cells that the policy does not name need not be there, but what went wrong in them counts.
pub(super) fn all(policy: &Policy, sources: &[Source], merged: &Report, today: Date) -> Vec<String> {
    let mut objections: Vec<String> = sources.iter().filter_map(incomplete).collect();
    for required in &policy.cells {
        match merged.cells.iter().find(|cell| cell.name() == required.name) {
            Some(cell) => objections.extend(required.scenarios.iter().filter_map(|name| uncovered(cell, name))),
            None => objections.push(format!("missing cell: no report holds {}", required.name)),
        }
    }
    for cell in &merged.cells {
        let name = cell.name();
        let parts = sources.iter().flat_map(|source| source.report.cells.iter().map(move |part| (source, part)));
        let parts: Vec<Part> = parts.filter(|(_, part)| part.name() == name).collect();
        objections.extend(missing_shards(&name, &parts));
        objections.extend(unlike_parts(&name, &parts));
        objections.extend(contradictions(&name, &parts));
        objections.extend(policy.cell(&name).and_then(|required| wrong_set_up(required, cell)));
        if !policy.allow_lab && parts.iter().any(|(_, part)| part.used_the_lab()) {
            objections.push(format!("lab cell: {name} used the lab, and the policy lacks `allow-lab = true`"));
        }
        objections.extend(cell.checks.iter().filter_map(|check| bad_result(policy, &name, check, today)));
    }
    objections.extend(unlike_candidates(policy, &merged.cells));
    objections
}

fn incomplete(Source { path, report }: &Source) -> Option<String> {
    let why = match report.errors.first() {
        Some(error) => error.lines().next().unwrap_or_default(),
        None if report.complete => return None,
        None => "the run did not come to its end",
    };
    Some(format!("incomplete report: {}: {why}", path.display()))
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

fn missing_shards(name: &str, parts: &[Part]) -> Vec<String> {
    let seen: Vec<Shard> = parts.iter().filter_map(|(source, _)| source.report.shard).collect();
    let counts: BTreeSet<usize> = seen.iter().map(|shard| shard.count).collect();
    let all = counts.into_iter().flat_map(|count| (1..=count).map(move |index| Shard { index, count }));
    let missing = all.filter(|shard| !seen.contains(shard)).take(100);
    missing.map(|Shard { index, count }| format!("missing shard: no report holds {index}/{count} of {name}")).collect()
}

/// The shards of a cell must have tested one and the same thing.
fn unlike_parts(name: &str, parts: &[Part]) -> Option<String> {
    let identity = |(source, cell): &Part| {
        [
            candidate(cell),
            format!("{} nodes {}", cell.nodes, cell.node_image),
            format!("{}{}", if cell.rootless { "rootless " } else { "" }, cell.runtime),
            cell.loader.as_ref().map_or("the provider's loaders".to_owned(), |loader| format!("the loader `{loader}`")),
            format!("loadproof {}", source.report.loadproof),
        ]
    };
    let (first, rest) = parts.split_first()?;
    rest.iter().find_map(|other| {
        let (one, another) = identity(first).into_iter().zip(identity(other)).find(|(one, another)| one != another)?;
        let (here, there) = (first.0.path.display(), other.0.path.display());
        Some(format!("different candidates: {name} has {one} in {here}, but {another} in {there}"))
    })
}

/// Cells whose version or node image the policy leaves free all test the candidate, so they must agree on it.
fn unlike_candidates(policy: &Policy, cells: &[CellReport]) -> Vec<String> {
    let differ = |one: &CellReport, other: &CellReport| {
        let required = || [one, other].into_iter().filter_map(|cell| policy.cell(&cell.name()));
        if required().any(|cell| cell.version.is_some()) {
            return None;
        }
        // One candidate is a different file on each architecture.
        let is_other_build = one.architecture == other.architecture && one.provider_sha256 != other.provider_sha256;
        if one.provider_version != other.provider_version || is_other_build {
            return Some((candidate(one), candidate(other)));
        }
        let is_candidate_image =
            [one.nodes, other.nodes].contains(&NodeOrigin::Custom) && required().all(|cell| cell.node_image.is_none());
        (is_candidate_image && one.node_image != other.node_image)
            .then(|| (one.node_image.clone(), other.node_image.clone()))
    };
    let objection = |(index, cell): (usize, &CellReport)| {
        cells[..index].iter().filter(|earlier| earlier.provider == cell.provider).find_map(|earlier| {
            let (one, other) = differ(earlier, cell)?;
            Some(format!("different candidates: {} has {one}, but {} has {other}", earlier.name(), cell.name()))
        })
    };
    cells.iter().enumerate().filter_map(objection).collect()
}

fn candidate(cell: &CellReport) -> String {
    match text::short_id(&cell.provider_sha256) {
        "" => format!("{} {}", cell.provider, cell.provider_version),
        digits => format!("{} {} (SHA-256 {digits})", cell.provider, cell.provider_version),
    }
}

/// A second run that passes must not cover up a first that failed.
fn contradictions(name: &str, parts: &[Part]) -> Vec<String> {
    let mut first_seen = BTreeMap::new();
    let mut objections = Vec::new();
    for (source, cell) in parts {
        for check in &cell.checks {
            let (path, first) = *first_seen.entry(check.id()).or_insert((&source.path, check));
            if (first.verdict, first.finding_ids()) != (check.verdict, check.finding_ids()) {
                let (id, here, there) = (check.id(), path.display(), source.path.display());
                let (one, other) = (result(first), result(check));
                objections
                    .push(format!("different results: {id} in {name} is {one} in {here}, but {other} in {there}"));
            }
        }
    }
    objections
}

fn wrong_set_up(required: &RequiredCell, cell: &CellReport) -> Option<String> {
    let is_version = |wanted: &String| match wanted.contains(['-', '+']) {
        true => *wanted == cell.provider_version,
        false => release_of(wanted).is_some_and(|release| release.to_string() == cell.provider_version),
    };
    let rootless = |is: bool| if is { "a rootless runtime" } else { "a rootful runtime" }.to_owned();
    let (wanted, found) = if (required.provider, required.runtime) != (cell.provider, cell.runtime) {
        (format!("{} on {}", required.provider, required.runtime), format!("{} on {}", cell.provider, cell.runtime))
    } else if let Some(version) = required.version.as_ref().filter(|version| !is_version(version)) {
        (format!("version {version}"), cell.provider_version.clone())
    } else if let Some(image) = required.node_image.as_ref().filter(|image| !is_same_image(image, &cell.node_image)) {
        (image.clone(), cell.node_image.clone())
    } else if required.rootless == Some(!cell.rootless) {
        (rootless(!cell.rootless), rootless(cell.rootless))
    } else {
        let architecture = required.architecture?.to_string();
        (architecture != cell.architecture).then(|| (architecture, cell.architecture.clone()))?
    };
    Some(format!("wrong set-up: {} must have {wanted}, but has {found}", required.name))
}

fn is_same_image(one: &str, other: &str) -> bool {
    one.trim_start_matches("docker.io/") == other.trim_start_matches("docker.io/")
}

fn bad_result(policy: &Policy, name: &str, check: &CheckReport, today: Date) -> Option<String> {
    let place = format!("{} in {name}", check.id());
    let reason = check.reason.as_deref().and_then(|reason| reason.lines().next());
    let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
    let expiry = check.known_fault_details.as_ref().and_then(|fault| fault.expires.as_ref());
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
        (Verdict::Fail, Some(fault)) => expiry
            .filter(|last_day| !last_day.parse::<Date>().is_ok_and(|last_day| today <= last_day))
            .map(|last_day| format!("expired known fault: {place} has {fault}, whose last day was {last_day}")),
        (Verdict::Pass | Verdict::Skip, _) => None,
    }
}

fn result(check: &CheckReport) -> String {
    format!("{}{}", check.verdict, findings(check))
}

fn findings(check: &CheckReport) -> String {
    let ids: Vec<String> = check.finding_ids().iter().map(ToString::to_string).collect();
    if ids.is_empty() { String::new() } else { format!(" ({})", ids.join(", ")) }
}
