//! What the rstest cases share: one cell for the whole process, and the one helper that they all call.

use std::{collections::BTreeSet, fs, path::Path, sync::LazyLock};

use futures::future::join_all;
use loadproof_cluster::progress;
use loadproof_harness::{
    catalogue::Scenario,
    cell::{Cell, Ran},
    job::Job,
    report::{Verdict, terminal},
    saboteur::Mode,
};

/// The cell is never closed: the process's end frees the leases, and the keepers do the rest.
static LIVE: LazyLock<(tokio::runtime::Runtime, Job, Cell)> = LazyLock::new(|| {
    let job = Job::of_this_process().unwrap();
    let expectations = crate::expectations().unwrap();
    let cell = Cell::new(job.clone(), expectations, crate::catalogue(), None, |step| progress::note(&step)).unwrap();
    (tokio::runtime::Runtime::new().unwrap(), job, cell)
});

/// Declares a scenario's rstest cases, one for each of its checks, and a test that none is forgotten.
macro_rules! rstest_cases {
    ($($check:ident),* $(,)?) => {
        #[cfg(test)]
        mod tests {
            #[rstest::rstest]
            $(#[case::$check(stringify!($check))])*
            #[ignore = "needs a live cluster: run cargo xtask test"]
            fn live(#[case] check: &str) {
                crate::live::check(&super::scenario(), check);
            }

            #[test]
            fn every_check_has_a_case() {
                crate::live::assert_covers(&super::scenario(), &[$(stringify!($check)),*]);
            }
        }
    };
}
pub(crate) use rstest_cases;

/// Runs a check through each of the cell's loaders. Each must pass, or fail exactly as a known fault.
#[track_caller]
pub(crate) fn check(scenario: &Scenario, name: &str) {
    let (runtime, job, cell) = &*LIVE;
    let mut cases = scenario.cases(job.plan.provider.kind, job.plan.runtime.kind);
    cases.retain(|case| case.check.name == name.replace('_', "-"));
    assert!(!cases.is_empty(), "{name} does not apply to this cell, and `cargo xtask test` leaves it out");
    let all: Vec<Ran> = runtime.block_on(join_all(cases.iter().map(|case| cell.run(case, Mode::Honest))));
    all.iter().for_each(|ran| println!("{}", terminal::check(&ran.report, &job.settings.out)));

    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(Path::new(env!("CARGO_MANIFEST_DIR")).join("../snapshots").join(scenario.name));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    for ran in &all {
        if let Some((name, listing)) = ran.snapshot.as_deref().zip(ran.report.actual_listing.as_deref()) {
            settings.bind(|| insta::assert_snapshot!(name, listing));
        }
    }
    for Ran { report, .. } in &all {
        assert_eq!(report.fixed_fault, None, "{} no longer has this known fault: correct the list", report.id());
        match report.verdict {
            Verdict::Skip => {
                say_skipped(job, &format!("{}: {}", report.id(), report.reason.as_deref().unwrap_or_default()))
            }
            verdict => assert!(verdict == Verdict::Pass || report.known_fault.is_some(), "{}: {verdict}", report.id()),
        }
    }
}

#[track_caller]
pub(crate) fn assert_covers(scenario: &Scenario, cases: &[&str]) {
    let declared: BTreeSet<String> = scenario.checks.iter().map(|check| check.name.replace('-', "_")).collect();
    assert_eq!(declared, cases.iter().map(|case| (*case).to_owned()).collect());
}

/// libtest cannot skip a test that has begun, so the reason goes past its capture, and into a file that is counted.
fn say_skipped(job: &Job, why: &str) {
    use std::io::Write;
    progress::note(&format!("skipped {why}"));
    fs::create_dir_all(&job.settings.out).unwrap();
    let mut file = fs::File::options().create(true).append(true).open(job.settings.out.join("skipped.txt")).unwrap();
    file.write_all(format!("{why}\n").as_bytes()).unwrap();
}
