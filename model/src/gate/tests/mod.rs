//! A made-up catalogue of one scenario, and reports of kind on both runtimes that a gate finds green.

mod excuses;
mod objections;
mod policies;
mod properties;
mod waivers;

use super::*;
use crate::{
    cell::{ImageStore, NodeOrigin, ProviderKind, RuntimeKind},
    finding::{Finding, FindingId, Strike},
    report::{CheckReport, FaultDetails, Profile, Shard, Verdict, samples},
    user_file::UserFile,
};

const POLICY: &str = "cells = ['kind-docker', 'kind-podman']\nscenarios = ['s']\n";

const ONLY_PODMAN: &str = "cells = ['kind-podman']\nscenarios = ['s']\n";

const FAULTS: &str = "[[fault]]\nid = 'k#1'\nsummary = ''\nchecks = ['s/1']\nfindings = ['merged']\ncontrol = 's/0'\nruntime = 'podman'\n\
    [[fault]]\nid = 'race'\nsummary = ''\nchecks = ['*']\nfindings = ['missing']\nintermittent = true\nloader-says = 'a'";

const SIZE: usize = 12;

type Change<T> = fn(&mut T);

/// The scenario `s`, which is quick, and one slow check, `t/slow`. k3d has one more.
fn catalogue() -> Vec<Listed> {
    let listed = |id: &str, cell, profiles: &[Profile]| Listed {
        id: id.into(),
        scenario: id[..1].into(),
        cell,
        profiles: profiles.into(),
    };
    let mut all = vec![listed("u/k3d", (ProviderKind::K3d, RuntimeKind::Docker), &[Profile::Full])];
    for cell in [RuntimeKind::Docker, RuntimeKind::Podman].map(|runtime| (ProviderKind::Kind, runtime)) {
        all.extend((0..SIZE).map(|number| listed(&format!("s/{number}"), cell, &[Profile::Quick, Profile::Full])));
        all.push(listed("t/slow", cell, &[Profile::Full]));
    }
    all
}

fn cell(runtime: RuntimeKind) -> CellReport {
    let mut cell = CellReport { runtime, nodes: NodeOrigin::Upstream, ..samples::minimal().cells.remove(0) };
    (cell.provider_version, cell.provider_sha256, cell.architecture) = ("0.33.0".into(), "aaaa".into(), "amd64".into());
    (cell.runtime_version, cell.image_store) = ("1".into(), Some(ImageStore::Classic));
    (cell.kubernetes_version, cell.containerd_version) = ("1.33".into(), "2".into());
    cell.scenario_sizes = [("s".into(), SIZE)].into();
    cell.checks = (0..SIZE).map(|number| CheckReport::new("s", &number.to_string(), Verdict::Pass)).collect();
    cell
}

fn source(name: &str, cell: CellReport) -> Source {
    Source { name: name.into(), report: Report { complete: true, cells: vec![cell], ..Report::default() } }
}

fn podman(change: impl FnOnce(&mut CellReport)) -> CellReport {
    let mut cell = cell(RuntimeKind::Podman);
    change(&mut cell);
    cell
}

fn beside_docker(mut sources: Vec<Source>) -> Vec<Source> {
    sources.insert(0, source("docker", cell(RuntimeKind::Docker)));
    sources
}

fn with_podman(change: impl FnOnce(&mut CellReport)) -> Vec<Source> {
    beside_docker(vec![source("podman", podman(change))])
}

/// Check `n` goes to shard `places[n] % count`.
fn sharded(cell: &CellReport, count: usize, places: &[usize]) -> Vec<Source> {
    let shard = |index: usize| {
        let own = cell.checks.iter().zip(places).filter(|(_, place)| *place % count == index);
        let part = CellReport { checks: own.map(|(check, _)| check.clone()).collect(), ..cell.clone() };
        let mut source = source(&format!("{}-{}", cell.runtime, index + 1), part);
        source.report.shard = Some(Shard { index: index + 1, count });
        source
    };
    (0..count).map(shard).collect()
}

fn gate(policy: &str, sources: &[Source], candidates: &[&str]) -> Report {
    gate_with(policy, sources, candidates, "", &[])
}

fn gate_with(policy: &str, sources: &[Source], candidates: &[&str], users: &str, baseline: &[CellReport]) -> Report {
    let catalogue = catalogue();
    let ids: Vec<String> = catalogue.iter().map(|listed| listed.id.clone()).collect();
    let candidates = candidates.iter().map(|sha256| Candidate { name: "bin".into(), sha256: (*sha256).into() });
    let terms = Terms {
        policy: &Policy::parse(&UserFile::new("policy.toml", policy), &catalogue).unwrap(),
        catalogue: &catalogue,
        built_in: &KnownFaults::parse(FAULTS, "faults.toml", &ids).unwrap(),
        users: &KnownFaults::parse(users, "own.toml", &ids).unwrap(),
        baseline,
        candidates: &Vec::from_iter(candidates),
        today: jiff::civil::date(2027, 1, 1),
    };
    judge(sources, &terms)
}

fn fail(check: &mut CheckReport) {
    (check.verdict, check.known_fault) = (Verdict::Fail, None);
    check.findings.push(Finding::new(FindingId::Merged, ""));
}

fn known(check: &mut CheckReport, expires: &str) {
    fail(check);
    check.known_fault = Some("k#1".into());
    check.known_fault_details = Some(FaultDetails { expires: Some(expires.into()), ..FaultDetails::default() });
}

fn strike(check: &mut CheckReport) {
    let strike = Strike { race: "race".into(), round: 1, attempt: check.findings.len() + 1, evidence: Vec::new() };
    check.findings.push(Finding { strike: Some(strike), ..Finding::new(FindingId::Missing, "") });
    if check.verdict == Verdict::Pass {
        (check.verdict, check.known_fault) = (Verdict::Fail, Some("race".into()));
    }
}

fn skip(check: &mut CheckReport, reason: &str) {
    (check.verdict, check.reason) = (Verdict::Skip, Some(reason.into()));
}
