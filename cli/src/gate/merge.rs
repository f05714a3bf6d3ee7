//! Makes one report from those of a matrix and its shards.

use std::path::{Component, Path, PathBuf};

use loadproof_harness::report::{CellReport, CheckReport, Report, SCHEMA, Verdict};

use super::{Source, policy::Policy};

/// One cell for each name, in the policy's order. Of a check that ran twice, the worse result stays.
///
/// Paths of reproducers and logs are made relative to `out`.
pub(super) fn merge(sources: &[Source], policy: &Policy, out: Option<&Path>) -> Report {
    let mut cells: Vec<CellReport> = Vec::new();
    for source in sources {
        let folder = relative(source.path.parent().unwrap_or(Path::new("")), out.unwrap_or(Path::new("")));
        for mut cell in source.report.cells.iter().cloned() {
            for check in &mut cell.checks {
                for path in check.reproducer.iter_mut().chain(&mut check.evidence) {
                    *path = folder.join(&path).to_string_lossy().into_owned();
                }
            }
            match cells.iter_mut().find(|merged| merged.name() == cell.name()) {
                Some(merged) => absorb(merged, cell),
                None => cells.push(cell),
            }
        }
    }
    cells.sort_by_key(|cell| policy.cells.iter().position(|wanted| wanted.name == cell.name()).unwrap_or(usize::MAX));

    let reports = || sources.iter().map(|source| &source.report);
    let profile = reports().next().and_then(|first| first.profile);
    Report {
        schema: SCHEMA,
        complete: reports().all(|report| report.complete),
        wall_s: reports().map(|report| report.wall_s).fold(0.0, f64::max),
        loadproof: env!("CARGO_PKG_VERSION").to_owned(),
        started: reports().map(|report| report.started.clone()).min().unwrap_or_default(),
        profile: profile.filter(|_| reports().all(|report| report.profile == profile)),
        cells,
        ..Report::default()
    }
}

fn absorb(merged: &mut CellReport, part: CellReport) {
    merged.keeper &= part.keeper;
    merged.left_out = merged.left_out.min(part.left_out);
    merged.spans.extend(part.spans);
    for (known, told) in [(&mut merged.lab_reasons, part.lab_reasons), (&mut merged.notes, part.notes)] {
        let new: Vec<String> = told.into_iter().filter(|line| !known.contains(line)).collect();
        known.extend(new);
    }
    merged.stand_ins.extend(part.stand_ins);
    // A shard with no checks boots no cluster, and so knows nothing of the nodes.
    if merged.architecture.is_empty() {
        merged.architecture = part.architecture;
    }
    if merged.kubernetes_version.is_empty() {
        (merged.kubernetes_version, merged.containerd_version) = (part.kubernetes_version, part.containerd_version);
    }
    for (scenario, size) in part.scenario_sizes {
        merged.scenario_sizes.entry(scenario).and_modify(|known| *known = size.max(*known)).or_insert(size);
    }
    for check in part.checks {
        match merged.checks.iter_mut().find(|known| known.id() == check.id()) {
            Some(known) if badness(&check) > badness(known) => *known = check,
            Some(_) => {}
            None => merged.checks.push(check),
        }
    }
}

fn badness(check: &CheckReport) -> impl Ord + use<> {
    let is = |verdict| check.verdict == verdict;
    (check.is_new_failure(), check.flaky, is(Verdict::Error), is(Verdict::Fail), is(Verdict::Pass))
}

/// The way from one folder to another, by their names alone.
fn relative(to: &Path, from: &Path) -> PathBuf {
    let whole = |path: &Path| {
        let path = Path::new(".").join(path);
        path.canonicalize().or_else(|_| std::path::absolute(&path)).unwrap_or(path)
    };
    let (to, from) = (whole(to), whole(from));
    let shared = to.components().zip(from.components()).take_while(|(a, b)| a == b).count();
    from.components().skip(shared).map(|_| Component::ParentDir).chain(to.components().skip(shared)).collect()
}
