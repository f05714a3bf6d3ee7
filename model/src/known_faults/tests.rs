use rstest::rstest;

use super::*;
use crate::{
    exit::Exit,
    finding::{Finding, FindingId, FindingId::*, Witness},
    report::{LoadReport, Verdict, samples},
    verdict::{Control, Rules, reconsider},
};

const ENTRY: &str = r#"[[fault]]
id = "kind#3306"
summary = "two images become one"
checks = ["merge/batch"]
findings = ["merged"]
"#;

fn parse(text: &str) -> Result<KnownFaults> {
    KnownFaults::parse(text, "faults.toml", &["merge/batch".into(), "merge/one-by-one".into()])
}

fn cell() -> CellReport {
    CellReport {
        provider_version: "0.34.0-alpha.3+1f2e".into(),
        containerd_version: "1.7.24~ds1".into(),
        node_image: "docker.io/kindest/node:v1.26.3@sha256:61b92f38".into(),
        ..samples::minimal().cells.remove(0)
    }
}

/// As the gate holds a stored failure to a user's list.
fn applied(list: &KnownFaults, cell: &CellReport, mut check: CheckReport) -> CheckReport {
    let rules = Rules { cell, built_in: &KnownFaults::default(), users: list, snapshot: |_, _| None };
    reconsider(&mut check, &rules, &|_| Control::Passed);
    check
}

fn failed(findings: Vec<Finding>, loads: usize) -> CheckReport {
    let load = LoadReport { command: "load".into(), status: Some(0), output: "content digest not found".into() };
    CheckReport { findings, loads: vec![load; loads], ..CheckReport::new("merge", "batch", Verdict::Fail) }
}

fn with(ids: &[FindingId], loads: usize) -> CheckReport {
    failed(ids.iter().map(|id| Finding::new(*id, "")).collect(), loads)
}

#[rstest]
#[case("", true)]
#[case("provider = 'kind'\nruntime = 'podman'\nnodes = 'lab'", true)]
#[case("provider = 'k3d'", false)]
#[case("runtime = 'docker'", false)]
#[case("nodes = 'upstream'", false)]
#[case("image-store = 'containerd'", false)]
#[case("versions = '>=0.34.0'", true)]
#[case("versions = '<0.34.0'", false)]
#[case("containerd = '<2'", true)]
#[case("containerd = '>=2'", false)]
#[case("node-image = 'kindest/node:v1.26'", true)]
#[case("node-image = 'kindest/node:v1.27'", false)]
#[case("node-image = 'sha256:61b92f38'", true)]
#[case("node-image = 'sha256:b7d12ed6'", false)]
#[case("loader = './load.sh'", false)]
fn an_entry_holds_only_where_it_says(#[case] conditions: &str, #[case] holds: bool) {
    let list = parse(&format!("{ENTRY}{conditions}")).unwrap();
    assert_eq!(list.expected(&cell(), "merge/batch").len(), usize::from(holds));
    assert!(list.expected(&cell(), "merge/one-by-one").is_empty());
}

#[test]
fn a_users_loader_is_not_excused_by_the_providers_fault() {
    let cell = CellReport { loader: Some("./load.sh".into()), ..cell() };
    assert!(parse(ENTRY).unwrap().expected(&cell, "merge/batch").is_empty());
    assert_eq!(parse(&format!("{ENTRY}loader = './load.sh'")).unwrap().expected(&cell, "merge/batch").len(), 1);
}

/// An entry that may show any part of its findings.
fn race(key: &str) -> String {
    ENTRY.replace("\"merged\"", "'merged', 'missing', 'load-failed', 'false-success'") + "intermittent = true\n" + key
}

fn lost(image: &str) -> Finding {
    Finding::new(Missing, "").about(image)
}

fn of_a_pod(said: &str) -> Finding {
    lost("app").because("a line").because(said).seen_by(Witness::Pod)
}

#[rstest]
#[case(ENTRY, with(&[Merged, Merged], 1), true)]
#[case(ENTRY, with(&[Merged, Missing], 1), false)]
#[case(ENTRY, with(&[Missing], 1), false)]
#[case(ENTRY, with(&[], 1), false)]
#[case(ENTRY, CheckReport { verdict: Verdict::Error, ..with(&[Merged], 1) }, false)]
#[case(&format!("{ENTRY}loader-says = 'content digest'"), with(&[Merged], 1), true)]
#[case(&format!("{ENTRY}loader-says = 'no space left'"), with(&[Merged], 1), false)]
#[case(&race(""), with(&[Missing], 1), true)]
#[case(&race(""), with(&[Merged, Missing, LoadFailed, FalseSuccess], 1), true)]
#[case(&race(""), with(&[Missing, Stale], 1), false)]
#[case(&race(""), with(&[], 1), false)]
#[case(&race("must-arrive = ['d']"), failed(vec![lost("x.test/d/a:v1")], 1), true)]
#[case(&race("must-arrive = ['d']"), failed(vec![lost("x.test/c/a:v1"), lost("x.test/c/d:v1")], 1), false)]
#[case(&race("must-arrive = ['d']"), with(&[LoadFailed], 1), false)]
#[case(&race("most-lost = 1"), failed(vec![lost("a").on("one"), lost("b").on("other")], 1), true)]
#[case(&race("most-lost = 1"), failed(vec![lost("a").on("one"), lost("b").on("one")], 1), false)]
#[case(&race("good-loads = 1"), with(&[LoadFailed, FalseSuccess], 3), true)]
#[case(&race("good-loads = 1"), with(&[LoadFailed, FalseSuccess], 2), false)]
#[case(&race("kubelet-says = 'import-'"), failed(vec![of_a_pod("no import-1"), lost("app")], 1), true)]
#[case(&race("kubelet-says = 'import-'"), failed(vec![of_a_pod("no import-1"), of_a_pod("no snapshot")], 1), false)]
#[case(&race("kubelet-says = 'import-'"), failed(vec![lost("app")], 1), false)]
#[case::a_report_cannot_show_what_the_engine_saw(&race("engine-shows = 'unawaited-exec'").replace("merge/batch", "*"), with(&[Merged], 1), false)]
fn only_what_the_entry_describes_is_known(#[case] entry: &str, #[case] check: CheckReport, #[case] known: bool) {
    let check = applied(&parse(entry).unwrap(), &cell(), check);
    assert_eq!((check.known_fault.is_some(), check.fixed_fault), (known, None));
}

#[rstest]
#[case("2027-03-01")]
#[case("'2027-03-01'")]
fn a_later_list_sets_the_expiry(#[case] date: &str) {
    let mut list = parse(ENTRY).unwrap();
    list.extend(parse(&format!("{ENTRY}expires = {date}")).unwrap());
    let details = applied(&list, &cell(), with(&[Merged], 1)).known_fault_details.unwrap();
    assert_eq!(details.expires.as_deref(), Some("2027-03-01"));
}

#[rstest]
#[case(ENTRY.replace("checks", "cheks"), "faults.toml:4: unknown key `cheks`; did you mean `checks`?")]
#[case(ENTRY.replace("[[fault]]", "[[faults]]"), "faults.toml:1: unknown key `faults`; did you mean `fault`?")]
#[case(ENTRY.replace("merge/", "marge/"), "faults.toml:4: unknown check `marge/batch`; did you mean `merge/batch`?")]
#[case(ENTRY.replace("merged", "merge"), "faults.toml:5: unknown value `merge`; did you mean `merged`?")]
#[case(ENTRY.replace("\"merged\"", ""), "faults.toml:5: `findings` is empty")]
#[case(ENTRY.replace("merge/batch", "*"), "faults.toml:4: `*` is for a race")]
#[case(ENTRY.replace("merge/batch", "*") + "intermittent = true", "faults.toml:4: `*` is for a race")]
#[case(ENTRY.replace("merge/batch", "*") + "loader-says = 'a'", "faults.toml:4: `*` is for a race")]
#[case(format!("{ENTRY}engine-shows = 'unawaited-exec'"), "faults.toml:4: `engine-shows` is for a race")]
#[case(format!("{ENTRY}control = 'merge/batch'"), "faults.toml:6: the control is among `checks`")]
#[case(format!("{ENTRY}versions = 'old'"), "faults.toml:6: `old` is not a range of versions")]
#[case(format!("{ENTRY}expires = '01/02/2027'"), "faults.toml:6: `01/02/2027` is not a date")]
fn a_mistake_names_its_line(#[case] text: String, #[case] start: &str) {
    let error = parse(&text).unwrap_err();
    assert!(error.to_string().starts_with(start), "{error}");
    assert_eq!(Exit::of_error(&error), Exit::BadInput);
}

#[test]
fn printed_entries_make_the_new_failures_known() {
    let mut report = samples::varied();
    let ids: Vec<String> = report.checks().map(CheckReport::id).collect();
    let list = KnownFaults::parse(&entries_for_new_failures(&report), "printed", &ids).unwrap();
    assert_eq!(list.iter().count(), 1);

    let cell = report.cells[0].clone();
    for check in report.cells[0].checks.iter_mut().filter(|check| check.is_new_failure()) {
        *check = applied(&list, &cell, check.clone());
    }
    assert!(!report.checks().any(CheckReport::is_new_failure));
    assert_eq!(entries_for_new_failures(&report), "");
}

#[rstest]
#[case(CheckReport::new("merge", "batch", Verdict::Pass))]
#[case(with(&[Merged], 1))]
fn a_list_with_nothing_to_say_leaves_a_report_as_it_is(#[case] check: CheckReport) {
    let stored = applied(&parse(ENTRY).unwrap(), &cell(), check);
    assert_eq!(applied(&KnownFaults::default(), &cell(), stored.clone()), stored);
}

#[rstest]
#[case("containerd = '>=2'", 1)]
#[case("provider = 'k3d'", 0)]
fn only_containerd_is_unknown_before_the_boot(#[case] condition: &str, #[case] expected: usize) {
    assert_eq!(parse(&format!("{ENTRY}{condition}")).unwrap().may_expect(&cell(), "merge/batch").len(), expected);
}

#[test]
fn a_printed_entry_holds_only_where_it_was_seen() {
    let mut report = Report { cells: vec![cell()], ..Report::default() };
    let cell = &mut report.cells[0];
    (cell.nodes, cell.loader) = (crate::cell::NodeOrigin::Custom, Some("./load.sh".into()));
    cell.image_store = Some(crate::cell::ImageStore::Classic);
    let failure = failed(vec![Finding::new(Merged, ""), Finding::new(Missing, "is\ngone")], 1);
    cell.checks =
        vec![CheckReport { flaky: true, ..failure.clone() }, CheckReport { provoked: true, ..failure }, with(&[], 1)];
    let expected = "[[fault]]\nid = 'kind-podman:merge/batch'\nsummary = 'is gone'\nchecks = ['merge/batch']\n\
        findings = ['missing', 'merged']\nintermittent = true\nprovider = 'kind'\nversions = '=0.34.0'\nruntime = 'podman'\n\
        image-store = 'classic'\nnode-image = 'docker.io/kindest/node:v1.26.3@sha256:61b92f38'\nnodes = 'custom'\nloader = './load.sh'";
    assert_eq!(parse(&entries_for_new_failures(&report)).unwrap(), parse(expected).unwrap());
}
