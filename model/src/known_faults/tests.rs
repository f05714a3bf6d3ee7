use rstest::rstest;

use super::*;
use crate::{
    exit::Exit,
    finding::{Finding, FindingId},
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
fn apply(list: &KnownFaults, cell: &CellReport, check: &mut CheckReport) {
    let rules = Rules { cell, built_in: &KnownFaults::default(), users: list, snapshot: |_, _| None };
    reconsider(check, &rules, &|_| Control::Passed);
}

fn applied(list: &KnownFaults, verdict: Verdict, findings: &[FindingId]) -> CheckReport {
    let mut check = CheckReport::new("merge", "batch", verdict);
    check.findings = findings.iter().map(|id| Finding::new(*id, "wrong")).collect();
    apply(list, &cell(), &mut check);
    check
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

#[rstest]
#[case(Verdict::Fail, &[FindingId::Merged, FindingId::Merged], true)]
#[case(Verdict::Fail, &[FindingId::Merged, FindingId::Missing], false)]
#[case(Verdict::Fail, &[FindingId::Missing], false)]
#[case(Verdict::Fail, &[], false)]
#[case(Verdict::Error, &[FindingId::Merged], false)]
fn only_the_exact_findings_are_known(#[case] verdict: Verdict, #[case] findings: &[FindingId], #[case] known: bool) {
    let check = applied(&parse(ENTRY).unwrap(), verdict, findings);
    assert_eq!((check.known_fault.is_some(), check.fixed_fault), (known, None));
}

#[rstest]
#[case(&[FindingId::Missing], true)]
#[case(&[FindingId::Missing, FindingId::Merged], true)]
#[case(&[FindingId::Missing, FindingId::Stale], false)]
#[case(&[], false)]
fn a_race_may_show_any_part_of_its_findings_and_no_other(#[case] findings: &[FindingId], #[case] known: bool) {
    let race = parse(&(ENTRY.replace("\"merged\"", "'merged', 'missing'") + "intermittent = true")).unwrap();
    assert_eq!(applied(&race, Verdict::Fail, findings).known_fault.is_some(), known);
}

#[rstest]
#[case("content digest sha256:0 not found", true)]
#[case("no space left on device", false)]
fn a_loader_that_fails_in_other_words_is_not_excused(#[case] output: &str, #[case] known: bool) {
    let list = parse(&format!("{ENTRY}loader-says = 'content digest'")).unwrap();
    let mut check = applied(&list, Verdict::Fail, &[FindingId::Merged]);
    check.loads.push(LoadReport { command: "load".into(), status: Some(1), output: output.into() });
    apply(&list, &cell(), &mut check);
    assert_eq!(check.known_fault.is_some(), known);
}

#[rstest]
#[case("2027-03-01")]
#[case("'2027-03-01'")]
fn a_later_list_sets_the_expiry(#[case] date: &str) {
    let mut list = parse(ENTRY).unwrap();
    list.extend(parse(&format!("{ENTRY}expires = {date}")).unwrap());
    let details = applied(&list, Verdict::Fail, &[FindingId::Merged]).known_fault_details.unwrap();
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
    report.cells[0]
        .checks
        .iter_mut()
        .filter(|check| check.is_new_failure())
        .for_each(|check| apply(&list, &cell, check));
    assert!(!report.checks().any(CheckReport::is_new_failure));
    assert_eq!(entries_for_new_failures(&report), "");
}

fn failed(findings: Vec<Finding>, loads: usize) -> CheckReport {
    let load = LoadReport { command: "load".into(), status: Some(0), output: String::new() };
    CheckReport { findings, loads: vec![load; loads], ..CheckReport::new("merge", "batch", Verdict::Fail) }
}

fn lost(image: &str) -> Finding {
    Finding::new(FindingId::Missing, "").about(image)
}

fn claim(id: FindingId) -> Finding {
    Finding::new(id, "")
}

fn of_a_pod(said: &str) -> Finding {
    lost("app").because("a line").because(said).seen_by(crate::finding::Witness::Pod)
}

#[rstest]
#[case("must-arrive = ['d']", vec![lost("x.test/d/a:v1")], 1, true)]
#[case("must-arrive = ['d']", vec![lost("x.test/c/a:v1"), lost("x.test/c/d:v1")], 1, false)]
#[case("must-arrive = ['d']", vec![claim(FindingId::LoadFailed)], 1, false)]
#[case("good-loads = 1", vec![claim(FindingId::LoadFailed), claim(FindingId::FalseSuccess)], 3, true)]
#[case("good-loads = 1", vec![claim(FindingId::LoadFailed), claim(FindingId::FalseSuccess)], 2, false)]
#[case("kubelet-says = 'import-'", vec![of_a_pod("no import-1"), lost("app")], 1, true)]
#[case("kubelet-says = 'import-'", vec![of_a_pod("no import-1"), of_a_pod("no snapshot")], 1, false)]
#[case("kubelet-says = 'import-'", vec![lost("app")], 1, false)]
fn a_failure_that_is_worse_than_the_entry_is_new(
    #[case] key: &str,
    #[case] findings: Vec<Finding>,
    #[case] loads: usize,
    #[case] known: bool,
) {
    let entry = ENTRY.replace("\"merged\"", "'missing', 'load-failed', 'false-success'");
    let mut check = failed(findings, loads);
    apply(&parse(&format!("{entry}intermittent = true\n{key}")).unwrap(), &cell(), &mut check);
    assert_eq!(check.known_fault.is_some(), known);
}

#[test]
fn a_list_with_nothing_to_say_leaves_a_report_as_it_is() {
    for mut check in [
        applied(&parse(ENTRY).unwrap(), Verdict::Pass, &[]),
        applied(&parse(ENTRY).unwrap(), Verdict::Fail, &[FindingId::Merged]),
    ] {
        let before = check.clone();
        apply(&KnownFaults::default(), &cell(), &mut check);
        assert_eq!(check, before);
    }
}

#[test]
fn a_report_alone_cannot_show_what_the_engine_saw() {
    let race = parse(&(ENTRY.replace("merge/batch", "*") + "intermittent = true\nengine-shows = 'unawaited-exec'"));
    assert_eq!(applied(&race.unwrap(), Verdict::Fail, &[FindingId::Merged]).known_fault, None);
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
    let failure = failed(vec![claim(FindingId::Merged), Finding::new(FindingId::Missing, "is\ngone")], 1);
    cell.checks = vec![
        CheckReport { flaky: true, ..failure.clone() },
        CheckReport { provoked: true, ..failure },
        failed(Vec::new(), 1),
    ];
    let expected = "[[fault]]\nid = 'kind-podman:merge/batch'\nsummary = 'is gone'\nchecks = ['merge/batch']\n\
        findings = ['missing', 'merged']\nintermittent = true\nprovider = 'kind'\nversions = '=0.34.0'\nruntime = 'podman'\n\
        image-store = 'classic'\nnode-image = 'docker.io/kindest/node:v1.26.3@sha256:61b92f38'\nnodes = 'custom'\nloader = './load.sh'";
    assert_eq!(parse(&entries_for_new_failures(&report)).unwrap(), parse(expected).unwrap());
}
