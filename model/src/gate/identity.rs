//! The reports must be about one thing, and that must be what the policy and `--candidate` say.

use super::{Policy, RequiredCell, Terms};
use crate::{
    cell::NodeOrigin,
    known_faults::release_of,
    report::CellReport,
    runs::{
        Part,
        words::{candidate, loaders},
    },
    text,
};

pub(super) fn of_a_cell(cell: &CellReport, parts: &[Part], terms: &Terms) -> Vec<String> {
    let (name, required) = (cell.name(), terms.policy.cell(&cell.name()));
    let mut objections = Vec::from_iter(required.and_then(|required| wrong_set_up(required, cell)));
    if !terms.policy.allow_lab && parts.iter().any(|(_, part)| part.used_the_lab()) {
        objections.push(format!("lab cell: {name} used the lab, and the policy lacks `allow-lab = true`"));
    }
    let tests_a_candidate = !terms.candidates.is_empty() && required.is_some_and(|own| own.version.is_none());
    if tests_a_candidate && terms.candidates.iter().all(|given| given.sha256 != cell.provider_sha256) {
        objections.push(format!("other candidate: {name} tested {}, which is no --candidate", candidate(cell)));
    }
    objections
}

pub(super) fn across_cells(cells: &[CellReport], terms: &Terms) -> Vec<String> {
    let required = || cells.iter().filter(|cell| terms.policy.cell(&cell.name()).is_some());
    let untested = terms.candidates.iter().filter(|given| required().all(|cell| cell.provider_sha256 != given.sha256));
    let untested = untested.map(|given| {
        format!("untested candidate: no required cell ran {} (SHA-256 {})", given.name, text::short_id(&given.sha256))
    });
    untested.chain(unlike_candidates(terms.policy, cells)).collect()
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
    } else if loaders(required.loader.as_deref()) != loaders(cell.loader.as_deref()) {
        (loaders(required.loader.as_deref()), loaders(cell.loader.as_deref()))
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
