use rstest::rstest;

use super::*;
use crate::finding::FindingId::{ListingChanged, Merged, Missing, Removed};

#[rstest]
#[case::a_pass(healthy(), "pass", None)]
#[case::findings(attempt(&[Missing], FAULTY), "fail", None)]
#[case::another_listing(attempt(&[], FAULTY), "fail", None)]
#[case::another_name(attempt(&[], "app  sha256:1\nold  not asked for"), "fail", None)]
#[case::no_listing(Attempt { listing: None, ..healthy() }, "pass", None)]
#[case::no_witness(Attempt { judgements: 0, ..healthy() }, "error", Some("the check asked no witness"))]
#[case::a_skip(Attempt::new(Ending::Skipped("why".into())), "skip", Some("why"))]
#[case::a_skip_with_findings(ended(Ending::Skipped("why".into()), faulty()), "fail", None)]
#[case::an_error_with_findings(ended(Ending::Error("why".into()), faulty()), "error", Some("why"))]
fn with_no_fault_expected(#[case] attempt: Attempt, #[case] expected: &str, #[case] reason: Option<&str>) {
    let check = Lists::new("", "").decide(&[attempt]);
    assert_eq!((told(&check).as_str(), check.reason.as_deref()), (expected, reason));
}

#[test]
fn the_report_has_all_that_the_attempt_recorded() {
    let span = crate::report::Span { name: "load".into(), start_s: 1.0, wall_s: 2.0 };
    let mut attempt =
        Attempt { summary: "1 image".into(), notes: vec!["note".into()], spans: vec![span.clone()], ..faulty() };
    (attempt.start_s, attempt.wall_s) = (1.0, 3.0);
    (attempt.reproducer, attempt.evidence) = (Some("reproduce.sh".into()), vec!["events.txt".into()]);
    let record = CheckRecord { claim: "it holds".into(), ..record("c", std::slice::from_ref(&attempt)) };
    let mut expected = CheckReport::new("s", "c", Verdict::Fail);
    (expected.claim, expected.summary, expected.notes) = ("it holds".into(), attempt.summary, attempt.notes);
    (expected.findings, expected.loads) = (attempt.findings, vec![attempt.loads[0].report.clone()]);
    (expected.start_s, expected.wall_s, expected.spans) = (1.0, 3.0, vec![span]);
    (expected.expected_listing, expected.actual_listing) = (Some(HEALTHY.into()), Some(FAULTY.into()));
    (expected.reproducer, expected.evidence) = (attempt.reproducer, attempt.evidence);
    let decision = decide(&record, &Lists::new("", "").rules(), &|_| Control::Passed);
    assert_eq!(decision, Decision { report: expected, snapshot: None });
}

#[rstest]
#[case::healthy("", healthy(), "c")]
#[case::fixed(FAULT, healthy(), "c")]
#[case::faulty(FAULT, faulty(), "c.k-1")]
fn the_snapshot_is_named(#[case] faults: &str, #[case] attempt: Attempt, #[case] name: &str) {
    let decision = decide(&record("c", &[attempt]), &Lists::new(faults, "").rules(), &|_| Control::Passed);
    assert_eq!(decision.snapshot.as_deref(), Some(name));
}

#[test]
fn a_listing_shows_its_changed_lines_and_needs_a_snapshot() {
    let lists = Lists::new("", "");
    let check = lists.decide(&[attempt(&[], FAULTY)]);
    assert_eq!(check.findings[0].evidence, ["- app  sha256:1", "+ app  sha256:2"]);
    let check = decide(&record("other", &[healthy()]), &lists.rules(), &|_| Control::Passed).report;
    assert_eq!((check.verdict, check.id().as_str()), (Verdict::Error, "s/other"));
    assert_eq!(lists.decide(&[Attempt { listing: None, ..faulty() }]).expected_listing, None);
}

#[rstest]
#[case::as_it_is("", faulty(), "fail, known as k#1")]
#[case::fixed("", healthy(), "pass, fixed k#1")]
#[case::fixed_with_another_name("", attempt(&[], "app  sha256:1\nold  not asked for"), "pass, fixed k#1")]
#[case::fixed_with_another_id("", attempt(&[], FAULTY), "fail")]
#[case::another_listing("", attempt(&[Merged], "app  absent"), "fail")]
#[case::removed_a_moment_later("", attempt(&[Merged, Removed], FAULTY), "fail")]
#[case::in_an_error("", ended(Ending::Error("why".into()), faulty()), "error")]
#[case::before_a_skip("", ended(Ending::Skipped("why".into()), faulty()), "fail")]
#[case::with_no_witness("", Attempt { judgements: 0, ..faulty() }, "error")]
#[case("intermittent = true", attempt(&[Merged], "any"), "fail, known as k#1")]
#[case("intermittent = true", healthy(), "pass")]
#[case("intermittent = true", attempt(&[], "app  sha256:1\nold  not asked for"), "fail")]
#[case("unverified = true", attempt(&[Merged], "any"), "fail, known as k#1")]
#[case("loader-says = 'other words'", faulty(), "fail")]
fn a_built_in_fault(#[case] key: &str, #[case] attempt: Attempt, #[case] expected: &str) {
    assert_eq!(told(&Lists::new(&format!("{FAULT}{key}"), "").decide(&[attempt])), expected);
}

#[rstest]
#[case::a_fault_with_no_snapshot(Lists::new(&FAULT.replace("k#1", "k#2"), ""), faulty(), "error")]
#[case::more_than_the_users_findings(Lists::new("", FAULT), attempt(&[Merged, Missing], FAULTY), "fail")]
#[case::a_fix_of_the_users_fault(Lists::new("", FAULT), healthy(), "pass, fixed k#1")]
fn with_other_lists(#[case] lists: Lists, #[case] attempt: Attempt, #[case] expected: &str) {
    assert_eq!(told(&lists.decide(&[attempt])), expected);
}

#[rstest]
#[case::passed(Some(healthy()), "fail, known as k#1", "")]
#[case::failed(Some(faulty()), "fail", "it looks like k#1, but its control, s/control, did not pass")]
#[case::skipped(Some(Attempt::new(Ending::Skipped("why".into()))), "fail", "did not pass")]
#[case::not_run(None, "fail", "did not pass")]
#[case::erred(Some(Attempt::new(Ending::Error("why".into()))), "error", "its control, s/control, ended in an error")]
fn a_fault_counts_only_beside_its_control(
    #[case] control: Option<Attempt>,
    #[case] expected: &str,
    #[case] says: &str,
) {
    let mut records = vec![record("c", &[faulty()])];
    records.extend(control.map(|attempt| record("control", &[attempt])));
    for lists in [Lists::new(FAULT, ""), Lists::new("", FAULT), Lists::new(FAULT, &FAULT.replace("control =", "#"))] {
        let check = decide_all(&records, &lists.rules()).remove(0);
        assert_eq!(told(&check), expected);
        assert!((check.notes.concat() + &check.reason.unwrap_or_default()).ends_with(says));
        assert_eq!((lists.rules().controls("s/c"), lists.rules().controls("s/other")), (vec!["s/control"], vec![]));
    }
}

#[rstest]
#[case::the_same_id("k#1", "https://k.test/1")]
#[case::an_id_of_their_own("mine", "")]
fn the_users_date_counts(#[case] id: &str, #[case] link: &str) {
    let users =
        format!("[[fault]]\nid = '{id}'\nsummary = ''\nchecks = ['s/c']\nfindings = ['merged']\nexpires = 2020-01-01");
    let check = Lists::new(FAULT, &users).decide(&[faulty()]);
    let details = check.known_fault_details.unwrap();
    assert_eq!((check.known_fault.as_deref(), details.expires.as_deref()), (Some(id), Some("2020-01-01")));
    assert_eq!((details.link.unwrap_or_default().as_str(), details.avoid.is_empty()), (link, link.is_empty()));
}

#[test]
fn the_user_can_accept_more_than_we_do() {
    let users = FAULT.replace("'merged'", "'merged', 'listing-changed'").replace("ours", "theirs");
    let check = Lists::new(FAULT, &users).decide(&[attempt(&[Merged], "any")]);
    assert_eq!((told(&check).as_str(), check.finding_ids()), ("fail, known as k#1", [Merged, ListingChanged].into()));
    assert_eq!(check.known_fault_details.unwrap().avoid, "theirs");
}

#[rstest]
#[case(&[Merged], "pass", None)]
#[case(&[], "fail", Some("we provoked merged, but the judge found nothing"))]
#[case(&[Missing, Removed], "fail", Some("we provoked merged, but the judge found missing, removed"))]
fn no_named_fault_touches_a_provoked_check(
    #[case] found: &[FindingId],
    #[case] expected: &str,
    #[case] reason: Option<&str>,
) {
    let record = CheckRecord { provokes: [Merged].into(), ..record("c", &[attempt(found, HEALTHY)]) };
    let lists = Lists::new(&FAULT.replace("'merged'", "'missing', 'removed'"), "");
    let check = decide(&record, &lists.rules(), &|_| Control::Passed).report;
    assert_eq!((told(&check).as_str(), check.reason.as_deref(), check.provoked), (expected, reason, true));
}
