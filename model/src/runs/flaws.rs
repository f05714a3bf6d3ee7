//! What is lacking in a set of reports, or cannot be true, whatever a policy asks.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use strum::VariantArray;

use super::{
    Part, Source,
    words::{candidate, findings, loaders},
};
use crate::{
    known_faults::KnownFaults,
    report::{CellReport, CheckReport, Shard, Verdict},
    verdict::strikes,
};

/// One reason not to trust the reports. It is shown as `kind: detail`.
#[derive(Clone, Debug)]
pub struct Flaw {
    /// Its kind.
    pub kind: FlawKind,
    /// Where it is.
    pub about: About,
    /// What was seen.
    pub(crate) detail: String,
}

/// The kinds of flaws, by the names that a red gate gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, VariantArray)]
pub enum FlawKind {
    /// A run broke off, or its file is cut short.
    #[strum(serialize = "incomplete report")]
    Incomplete,
    /// A result that no run gives.
    #[strum(serialize = "invalid report")]
    Invalid,
    /// Some shards of a cell are there, and not all.
    #[strum(serialize = "missing shard")]
    MissingShard,
    /// The reports of a cell are about different things.
    #[strum(serialize = "different candidates")]
    DifferentCandidates,
    /// The reports of a cell disagree on a check.
    #[strum(serialize = "different results")]
    DifferentResults,
    /// More is put down to a race than a race does.
    #[strum(serialize = "too many strikes")]
    TooManyStrikes,
}

/// Where a flaw is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum About {
    /// In the report at this place among the sources.
    Source(usize),
    /// In the cell of this name.
    Cell(String),
}

impl fmt::Display for Flaw {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}", self.kind, self.detail)
    }
}

/// What a gate merged no longer shows the flaws of its parts, but for what the gate said of them.
pub(super) fn of_a_source((index, source): (usize, &Source)) -> Vec<Flaw> {
    let notes = source.report.cells.iter().flat_map(|cell| &cell.notes);
    let waived = notes.filter_map(|note| Some(note.strip_prefix(CellReport::WAIVED)?.split_once(": ")?.1));
    let objections = source.report.objections.iter().flatten().map(String::as_str).chain(waived);
    let said = objections.filter_map(|objection| {
        let (name, detail) = objection.split_once(": ")?;
        Some((*FlawKind::VARIANTS.iter().find(|kind| kind.to_string() == name)?, detail.to_owned()))
    });
    let all = incomplete(source).map(|detail| (FlawKind::Incomplete, detail)).into_iter().chain(said);
    all.map(|(kind, detail)| Flaw { kind, about: About::Source(index), detail }).collect()
}

pub(super) fn of_a_cell(cell: &CellReport, parts: &[Part], built_in: &KnownFaults) -> Vec<Flaw> {
    let name = &cell.name();
    let flaw = |kind| move |detail| Flaw { kind, about: About::Cell(name.clone()), detail };
    let mut flaws = Vec::from_iter(missing_shards(name, parts).into_iter().map(flaw(FlawKind::MissingShard)));
    flaws.extend(unlike_parts(name, parts).map(flaw(FlawKind::DifferentCandidates)));
    flaws.extend(contradictions(name, parts).into_iter().map(flaw(FlawKind::DifferentResults)));
    flaws.extend(parts.iter().flat_map(|part| nonsense(name, part)).map(flaw(FlawKind::Invalid)));
    flaws.extend(too_many_strikes(cell, parts, built_in).map(flaw(FlawKind::TooManyStrikes)));
    flaws
}

fn incomplete(Source { name, report }: &Source) -> Option<String> {
    let why = match report.errors.first() {
        Some(error) => error.lines().next().unwrap_or_default(),
        None if report.complete => return None,
        None => "the run did not come to its end",
    };
    Some(format!("{name}: {why}"))
}

fn missing_shards(name: &str, parts: &[Part]) -> Vec<String> {
    let seen: Vec<Shard> = parts.iter().filter_map(|(source, _)| source.report.shard).collect();
    let counts: BTreeSet<usize> = seen.iter().map(|shard| shard.count).collect();
    let all = counts.into_iter().flat_map(|count| (1..=count).map(move |index| Shard { index, count }));
    let missing = all.filter(|shard| !seen.contains(shard)).take(100);
    missing.map(|Shard { index, count }| format!("no report holds {index}/{count} of {name}")).collect()
}

/// The shards of a cell must have tested one and the same thing.
fn unlike_parts(name: &str, parts: &[Part]) -> Option<String> {
    // A shard with no checks boots no cluster, and so knows nothing of the nodes.
    let if_known = |what: &str, value: &str| (!value.is_empty()).then(|| format!("{what} {value}"));
    let facets = |(source, cell): &Part| {
        [
            Some(candidate(cell)),
            Some(format!("{} nodes {}", cell.nodes, cell.node_image)),
            Some(format!("{}{}", if cell.rootless { "rootless " } else { "" }, cell.runtime)),
            Some(loaders(cell.loader.as_deref())),
            Some(format!("loadproof {}", source.report.loadproof)),
            if_known(&cell.runtime.to_string(), &cell.runtime_version),
            cell.image_store.map(|store| format!("the {store} image store")),
            if_known("the architecture", &cell.architecture),
            if_known("Kubernetes", &cell.kubernetes_version),
            if_known("containerd", &cell.containerd_version),
        ]
    };
    let all: Vec<(&str, [Option<String>; 10])> = parts.iter().map(|part| (&*part.0.name, facets(part))).collect();
    (0..all.first()?.1.len()).find_map(|facet| {
        let mut known = all.iter().filter_map(|(file, facets)| Some((file, facets[facet].as_ref()?)));
        let (here, one) = known.next()?;
        let (there, another) = known.find(|(_, another)| *another != one)?;
        Some(format!("{name} has {one} in {here}, but {another} in {there}"))
    })
}

/// What no run writes.
fn nonsense(name: &str, (source, cell): &Part) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let of_one = |check: &CheckReport| {
        let what = match (check.verdict, check.findings.is_empty()) {
            _ if !seen.insert(check.id()) => "is listed more than once",
            (Verdict::Pass, false) if !check.provoked => "passed, but has findings",
            (Verdict::Skip, false) => "was skipped, but has findings",
            (Verdict::Fail, true) if check.known_fault.is_some() => "is a known fault, but has no findings",
            (Verdict::Pass | Verdict::Skip, _) if check.known_fault.is_some() => "is a known fault, but did not fail",
            _ if check.is_only_struck() && !check.provoked && !check.unstruck_ids().is_empty() => {
                "is put down to a race, but also failed where that did not strike"
            }
            (Verdict::Pass, _) if check.rounds.iter().any(|round| *round != Verdict::Pass) && !check.flaky => {
                "passed, but not in every round"
            }
            _ => return None,
        };
        Some(format!("{} in {name} {what} in {}", check.id(), source.name))
    };
    cell.checks.iter().filter_map(of_one).collect()
}

/// A second run that passes must not cover up a first that failed.
fn contradictions(name: &str, parts: &[Part]) -> Vec<String> {
    let result = |check: &CheckReport| format!("{}{}", check.verdict, findings(check));
    let mut first_seen = BTreeMap::new();
    let mut objections = Vec::new();
    for (source, cell) in parts {
        for check in &cell.checks {
            let (here, first) = *first_seen.entry(check.id()).or_insert((&source.name, check));
            if first.settled() != check.settled() {
                let (id, one, other, there) = (check.id(), result(first), result(check), &source.name);
                objections.push(format!("{id} in {name} is {one} in {here}, but {other} in {there}"));
            }
        }
    }
    objections
}

fn too_many_strikes(cell: &CellReport, parts: &[Part], built_in: &KnownFaults) -> Option<String> {
    let struck = parts.iter().flat_map(|(_, part)| &part.checks).map(|check| strikes_in(check, built_in)).sum();
    let runs = cell.checks.iter().map(strikes::runs).sum();
    (struck > strikes::most(runs)).then(|| format!("{} has {}", cell.name(), strikes::rate(struck, runs)))
}

/// Reports of release 0.1.0 may name a race and keep no attempts.
fn strikes_in(check: &CheckReport, built_in: &KnownFaults) -> usize {
    let names_a_race =
        built_in.iter().any(|race| race.strikes_anywhere() && check.known_fault.as_ref() == Some(&race.id));
    check.strikes().len().max(names_a_race.into())
}
