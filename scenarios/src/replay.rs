//! Replays recorded runs through the verdict function, with each known fault as it is, fixed, and made worse.
//!
//! A recording tests the rules and the list of faults. It says nothing about today's kind or k3d.

use std::{collections::BTreeSet, fs, path::Path, sync::LazyLock};

use loadproof_harness::{
    catalogue::Case,
    cell::Expectations,
    report::{CellReport, CheckReport, Report, Verdict, terminal, write_all},
};
use loadproof_model::{
    finding::{Finding, FindingId},
    known_faults::KnownFault,
    runs::{Runs, Source},
    verdict::{self, Attempt, CellRecord, CheckRecord, Control},
};
use rstest::rstest;

use crate::{SNAPSHOTS, expectations, snapshot};

static EXPECTED: LazyLock<Expectations> = LazyLock::new(|| expectations().unwrap());

static RUNS: LazyLock<Vec<(String, CellRecord)>> = LazyLock::new(|| {
    let read = |path: &Path| {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        (name, serde_json::from_slice(&fs::read(path).unwrap()).unwrap())
    };
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("recorded")).unwrap();
    files.map(|file| read(&file.unwrap().path())).collect()
});

fn run(name: &str) -> CellRecord {
    RUNS.iter().find(|(own, _)| own == name).unwrap().1.clone()
}

fn verdict_of(run: &CellRecord, id: &str) -> CheckReport {
    let rules = EXPECTED.in_cell(&run.cell);
    let record = |id: &str| run.checks.iter().find(|record| record.id() == id);
    verdict::decide(record(id).unwrap(), &rules, &|control| Control::of(record(control), &rules)).report
}

/// The run, with the attempt that decided one check changed.
fn changed(run: &CellRecord, id: &str, change: impl FnOnce(&mut Attempt)) -> CellRecord {
    let mut run = run.clone();
    change(run.checks.iter_mut().find(|record| record.id() == id).unwrap().attempts.last_mut().unwrap());
    run
}

/// Each run and check in which this entry holds and showed.
fn sightings(fault: &KnownFault) -> Vec<(CellRecord, String)> {
    if fault.unverified {
        // Made up from the entry, as nobody has run it.
        let mut run = changed(&run("kind-docker"), &fault.checks[0], |attempt| {
            attempt.findings = fault.findings.iter().map(|id| Finding::new(*id, "")).collect();
        });
        run.cell.node_image = format!("kindest/node@{}", fault.node_image.as_ref().unwrap());
        return vec![(run, fault.checks[0].clone())];
    }
    let runs = RUNS.iter().map(|(_, run)| run).filter(|run| fault.holds_in(&run.cell));
    let checks = runs.flat_map(|run| run.checks.iter().map(move |record| (run, record.id())));
    let named = checks.filter(|(_, id)| fault.strikes_anywhere() || fault.checks.contains(id));
    let showed = named.filter(|(run, id)| verdict_of(run, id).known_fault.as_ref() == Some(&fault.id));
    showed.map(|(run, id)| (run.clone(), id)).collect()
}

fn mend(attempt: &mut Attempt, id: &str) {
    let (scenario, check) = id.split_once('/').unwrap();
    (attempt.findings, attempt.listing) = (Vec::new(), snapshot(scenario, check).map(str::to_owned));
}

fn remove(attempt: &mut Attempt) {
    attempt.findings.push(Finding::new(FindingId::Removed, "worse"));
}

/// Exit 0 from every load, and none of their images on a node.
fn lose_all(attempt: &mut Attempt) {
    attempt.findings.clear();
    for load in &mut attempt.loads {
        load.report.status = Some(0);
        attempt.findings.extend(load.images.iter().map(|image| Finding::new(FindingId::Missing, "").about(image)));
        attempt.findings.push(Finding::new(FindingId::FalseSuccess, ""));
    }
}

#[rstest]
fn every_check_of_every_cell_is_recorded(
    #[values("kind-docker", "kind-podman", "k3d-docker", "k3d-podman", "minikube-docker")] name: &str,
) {
    let CellRecord { cell, checks } = run(name);
    let ids = BTreeSet::from_iter(crate::suite().cases(cell.provider, cell.runtime).iter().map(Case::id));
    assert_eq!(BTreeSet::from_iter(checks.iter().map(CheckRecord::id)), ids, "see `cargo xtask record --help`");
}

#[test]
fn every_run_is_green_as_it_is() {
    for (name, run) in RUNS.iter() {
        for check in verdict::decide_all(&run.checks, &EXPECTED.in_cell(&run.cell)) {
            let is_green = !check.is_new_failure() && check.verdict != Verdict::Error && check.fixed_fault.is_none();
            assert!(is_green, "{name}: {check:#?}");
        }
    }
}

#[test]
fn the_end_of_the_main_job_fits_on_a_screen() {
    let cell = |run: CellRecord| {
        let checks = run.checks.iter().map(|record| verdict_of(&run, &record.id())).collect();
        CellReport { checks, ..run.cell }
    };
    let cells = ["kind-podman", "k3d-podman"].map(run).map(cell).into();
    let (report, out) =
        (Report { schema: 1, complete: true, cells, ..Report::default() }, tempfile::tempdir().unwrap());
    write_all(&report, out.path()).unwrap();
    let end = terminal::summary(&report, Some(Path::new("target/loadproof/report.html")));
    let markdown = fs::read_to_string(out.path().join("summary.md")).unwrap();
    // A terminal also keeps the line that each cell began with.
    assert!(end.lines().count() + report.cells.len() <= 40 && markdown.lines().count() <= 60, "{end}\n{markdown}");
    assert!(end.contains("kind#3306") && end.lines().last().unwrap().contains("The run passed."), "{end}");
}

#[test]
fn every_entry_is_believed_in_a_stored_report_but_not_with_a_further_finding() {
    for fault in EXPECTED.known_faults.iter() {
        for (run, id) in sightings(fault) {
            let flaws = |check: &CheckReport| {
                let cells = vec![CellReport { checks: vec![check.clone()], ..run.cell.clone() }];
                let source = Source { name: id.clone(), report: Report { complete: true, cells, ..Report::default() } };
                Runs::read(&[source], &EXPECTED.known_faults, &EXPECTED.users_faults).flaws
            };
            let mut check = verdict_of(&run, &id);
            assert!(flaws(&check).is_empty(), "{:#?}", flaws(&check));
            check.findings.push(Finding::new(FindingId::Recreated, "worse"));
            assert!(check.provoked || !flaws(&check).is_empty(), "{id}");
        }
    }
}

#[test]
fn every_entry_showed_and_is_announced_once_it_is_fixed() {
    for fault in EXPECTED.known_faults.iter() {
        let seen = sightings(fault);
        assert!(!seen.is_empty(), "no recording shows {fault:#?}");
        for (mut run, id) in seen {
            assert_eq!(verdict_of(&run, &id).known_fault.as_ref(), Some(&fault.id));
            let attempts = &mut run.checks.iter_mut().find(|record| record.id() == id).unwrap().attempts;
            attempts.drain(..attempts.len() - 1);
            let fixed = if fault.strikes_anywhere() { run } else { changed(&run, &id, |attempt| mend(attempt, &id)) };
            let check = verdict_of(&fixed, &id);
            assert_eq!((check.verdict, check.fixed_fault.is_some()), (Verdict::Pass, !fault.intermittent), "{id}");
        }
    }
}

#[test]
fn no_entry_excuses_anything_worse() {
    for fault in EXPECTED.known_faults.iter() {
        for (run, id) in sightings(fault) {
            let is_new = |how: &str, changed_check: &str, change: fn(&mut Attempt)| {
                let check = verdict_of(&changed(&run, changed_check, change), &id);
                assert!(check.is_new_failure(), "{} excuses {id} when {how}", fault.id);
            };
            is_new("an image is removed a moment later", &id, remove);
            if let Some(control) = &fault.control {
                is_new("the control fails", control, remove);
            }
            if fault.loader_says.is_some() {
                is_new("the loader is silent", &id, |one| {
                    one.loads.iter_mut().for_each(|load| load.report.output.clear())
                });
            }
            if fault.kubelet_says.is_some() {
                is_new("the kubelet says something else", &id, |one| {
                    one.findings[0].evidence = vec!["no layer".into()]
                });
            }
            if fault.intermittent {
                is_new("every image is lost", &id, lose_all);
            } else if !fault.unverified && verdict_of(&run, &id).actual_listing.is_some() {
                is_new("the listing differs", &id, |one| one.listing = Some("other".to_owned()));
            }
        }
    }
}

#[test]
fn words_about_the_image_volume_do_not_make_a_race() {
    let run = changed(&run("k3d-docker"), "reload/new-content", |attempt| {
        attempt.findings = vec![Finding::new(FindingId::Stale, "")];
        attempt.loads[1].report.output = "ctr: open /k3d/images/x: permission denied".to_owned();
    });
    let record = run.checks.iter().find(|record| record.id() == "reload/new-content").unwrap();
    assert!(!verdict::wants_another_attempt(record, &EXPECTED.in_cell(&run.cell)));
    assert!(verdict_of(&run, &record.id()).is_new_failure());
}

#[test]
fn a_remote_podman_does_not_merge_so_a_merge_is_new_and_a_pass_is_no_fix() {
    let (mut run, id) = (run("kind-podman"), "multi-image-merge/batch");
    run.cell.notes.push(CellReport::REMOTE_CLIENT.to_owned());
    assert!(verdict_of(&run, id).is_new_failure());
    let passed = verdict_of(&changed(&run, id, |attempt| mend(attempt, id)), id);
    assert_eq!((passed.verdict, passed.fixed_fault), (Verdict::Pass, None));
}

#[rstest]
#[case::keeps_the_archives_tag("app:v1", Verdict::Pass)]
#[case::leaves_it_out("", Verdict::Pass)]
#[case::adds_another_name("app:v2", Verdict::Fail)]
fn a_loader_that_keeps_a_digest_may_keep_the_tag_too(#[case] name: &str, #[case] verdict: Verdict) {
    let (mut run, id) = (run("kind-docker"), "digests/tag-and-digest");
    run.cell.loader = Some("builtin".to_owned());
    let loaded = changed(&run, id, |attempt| {
        mend(attempt, id);
        let lines = attempt.listing.iter().flat_map(|listing| listing.lines());
        let kept = lines.filter(|line| !name.is_empty() || !line.ends_with(verdict::NOT_ASKED_FOR));
        attempt.listing = Some(Vec::from_iter(kept).join("\n").replace("app:v1", name));
    });
    assert_eq!(verdict_of(&loaded, id).verdict, verdict);
}

#[test]
fn every_snapshot_is_a_live_listing_unless_no_cell_passes_its_check() {
    let mut compared = BTreeSet::new();
    for (_, run) in RUNS.iter() {
        for record in &run.checks {
            let name = verdict::decide(record, &EXPECTED.in_cell(&run.cell), &|_| Control::Passed).snapshot;
            compared.extend(name.map(|name| format!("{}/{name}.snap", record.scenario)));
        }
    }
    let files = SNAPSHOTS.dirs().flat_map(|folder| folder.files()).map(|file| file.path().to_str().unwrap());
    let unseen: BTreeSet<&str> = files.filter(|file| !compared.contains(*file)).collect();
    let passed_by_none = [
        "deep-path-truncation/upgrade-controller.snap",
        "digests/pod-pins-digest.snap",
        "digests/tag-and-digest.snap",
        "exit-status/no-manifest.snap",
        "exit-status/unknown-layer-type.snap",
        "host-setup/no-docker-program.snap",
        "host-setup/socket-elsewhere.snap",
        "names/short-name-in-oci.snap",
    ];
    assert_eq!(Vec::from_iter(unseen), passed_by_none);
}
