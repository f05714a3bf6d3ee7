use rstest::rstest;

use super::*;
use crate::{
    finding::FindingId::{Merged, Missing, Removed},
    witness::execs::Unawaited,
};

const RACE: &str = "[[fault]]\nid = 'race'\nsummary = ''\nchecks = ['*']\nfindings = ['missing']\nintermittent = true\n\
                    engine-shows = 'unawaited-exec'\n";

fn lost() -> Attempt {
    attempt(&[Missing], "app  absent")
}

fn raced_on(node: Option<&str>, mut attempt: Attempt) -> Attempt {
    attempt.loads[0].unawaited.push(Unawaited { node: node.map(str::to_owned), evidence: "it hung up".into() });
    attempt
}

fn struck() -> Attempt {
    raced_on(Some("a"), lost())
}

fn of_another_image(mut attempt: Attempt) -> Attempt {
    attempt.loads[0].images = vec!["other".into()];
    attempt
}

#[rstest]
#[case::nothing_yet(&[], true)]
#[case::on_its_node(&[struck()], true)]
#[case::in_the_helper(&[raced_on(None, lost())], true)]
#[case::twice(&[struck(), struck()], true)]
#[case::three_times(&[struck(), struck(), struck()], false)]
#[case::no_evidence(&[lost()], false)]
#[case::on_another_node(&[raced_on(Some("b"), lost())], false)]
#[case::in_another_load(&[of_another_image(struck())], false)]
#[case::with_other_harm(&[raced_on(None, attempt(&[Missing, Removed], ""))], false)]
#[case::only_the_listing(&[raced_on(None, attempt(&[], FAULTY))], false)]
#[case::no_harm(&[raced_on(None, healthy())], false)]
#[case::an_error(&[ended(Ending::Error("why".into()), struck())], false)]
#[case::a_skip(&[ended(Ending::Skipped("why".into()), struck())], false)]
fn only_evidence_that_accounts_for_all_harm_earns_another_attempt(#[case] attempts: &[Attempt], #[case] wanted: bool) {
    assert_eq!(wants_another_attempt(&record("c", attempts), &Lists::new(RACE, "").rules()), wanted);
}

#[rstest]
#[case::then_a_pass(&[struck(), healthy()], "fail, known as race", 1)]
#[case::twice_then_a_pass(&[struck(), struck(), healthy()], "fail, known as race", 2)]
#[case::untested(&[struck()], "fail", 1)]
#[case::every_time(&[struck(), struck(), struck()], "fail", 3)]
#[case::then_without_evidence(&[struck(), lost()], "fail", 1)]
#[case::then_an_error(&[struck(), Attempt::new(Ending::Error("why".into()))], "error", 1)]
#[case::then_a_skip(&[struck(), Attempt::new(Ending::Skipped("why".into()))], "error", 1)]
#[case::a_pass_after_no_evidence(&[lost(), healthy()], "fail", 0)]
#[case::never_run(&[], "error", 0)]
fn the_next_attempt_decides(#[case] attempts: &[Attempt], #[case] expected: &str, #[case] strikes: usize) {
    let check = Lists::new(RACE, "").decide(attempts);
    assert_eq!((told(&check).as_str(), check.strikes().len()), (expected, strikes));
    assert_eq!(check.settled().0 == Verdict::Pass, check.known_fault.is_some());
}

#[rstest]
#[case::beside_the_fault(&[raced_on(None, attempt(&[Merged, Missing], "")), faulty()], "fail, known as k#1", 1)]
#[case::then_fixed(&[struck(), healthy()], "fail, known as race, fixed k#1", 1)]
#[case::posing_as_a_fix(&[raced_on(None, healthy()), faulty()], "fail, known as k#1", 0)]
#[case::a_fix_all_the_same(&[raced_on(None, healthy()), healthy()], "pass, fixed k#1", 0)]
#[case::harmless(&[raced_on(None, faulty())], "fail, known as k#1", 0)]
fn a_race_in_a_check_with_a_fault(#[case] attempts: &[Attempt], #[case] expected: &str, #[case] strikes: usize) {
    let check = Lists::new(&format!("{FAULT}{RACE}"), "").decide(attempts);
    assert_eq!((told(&check).as_str(), check.strikes().len()), (expected, strikes));
    assert_eq!(check.finding_ids().contains(&Missing), check.is_only_struck());
}

#[test]
fn a_provoked_check_that_is_struck_is_tried_again() {
    let attempts = [raced_on(None, attempt(&[Removed, Missing], "")), attempt(&[Removed], HEALTHY)];
    let record = CheckRecord { provokes: [Removed].into(), ..record("c", &attempts) };
    let check = decide(&record, &Lists::new(RACE, "").rules(), &|_| Control::Passed).report;
    assert_eq!((told(&check).as_str(), check.settled()), ("fail, known as race", (Verdict::Pass, [Removed].into())));
}

#[rstest]
#[case::words("loader-says = 'done'", lost(), true)]
#[case::other_words("loader-says = 'early'", struck(), false)]
#[case::both("loader-says = 'done'\nengine-shows = 'unawaited-exec'", struck(), true)]
#[case::one_of_both("loader-says = 'done'\nengine-shows = 'unawaited-exec'", lost(), false)]
fn a_users_race_needs_all_the_evidence_that_it_names(#[case] keys: &str, #[case] first: Attempt, #[case] known: bool) {
    let users = RACE.replace("engine-shows = 'unawaited-exec'", keys);
    assert_eq!(Lists::new("", &users).decide(&[first, healthy()]).known_fault.is_some(), known);
}

#[test]
fn a_users_copy_of_our_race_sets_its_date_and_does_not_lower_its_bar() {
    let users = RACE.replace("engine-shows = 'unawaited-exec'", "loader-says = 'done'\nexpires = 2020-01-01");
    let lists = Lists::new(RACE, &users);
    assert_eq!(told(&lists.decide(&[lost(), healthy()])), "fail");
    assert_eq!(lists.decide(&[struck(), healthy()]).known_fault_details.unwrap().expires.unwrap(), "2020-01-01");
}

#[test]
fn the_report_keeps_every_attempt() {
    let timed = |start_s, wall_s, name: &str, attempt| Attempt {
        start_s,
        wall_s,
        reproducer: Some(name.into()),
        evidence: vec![name.into()],
        ..attempt
    };
    let attempts = [timed(1.0, 2.0, "1", struck()), timed(4.0, 3.0, "2", struck()), timed(9.0, 5.0, "3", healthy())];
    let check = Lists::new(RACE, "").decide(&attempts);
    assert_eq!((check.start_s, check.wall_s, check.loads.len(), check.evidence.len()), (1.0, 10.0, 3, 3));
    assert_eq!(check.reproducer.as_deref(), Some("1"));
    let notes = [1, 2].map(|number| format!("attempt {number} looks struck by race: it hung up"));
    assert_eq!(check.notes, [&notes[0], &notes[1], "attempt 3 passed, with fresh content"]);
}

#[test]
fn a_control_that_is_struck_and_then_passes_has_passed() {
    let records = [record("c", &[faulty()]), record("control", &[struck(), healthy()])];
    let checks = decide_all(&records, &Lists::new(&format!("{FAULT}{RACE}"), "").rules());
    assert_eq!(told(&checks[0]), "fail, known as k#1");
}

#[rstest]
#[case(3, 0, 3)]
#[case(4, 20, 0)]
#[case(4, 21, 4)]
#[case(7, 105, 7)]
#[case(8, 104, 0)]
fn strikes_are_bounded_over_the_cell(#[case] strikes: usize, #[case] passes: usize, #[case] known: usize) {
    let of = |attempts: &[Attempt], number| vec![record("c", attempts); number];
    let skips = of(&[Attempt::new(Ending::Skipped("why".into()))], 50);
    let records = [of(&[struck(), healthy()], strikes), of(&[healthy()], passes), skips].concat();
    let checks = decide_all(&records, &Lists::new(RACE, "").rules());
    assert_eq!(checks.iter().filter(|check| check.known_fault.is_some()).count(), known);
    assert_eq!(checks.iter().filter(|check| check.is_new_failure()).count(), strikes - known);
}

#[test]
fn the_strikes_of_all_rounds_count_and_touch_no_other_fault() {
    let lists = Lists::new(RACE, "");
    let (struck, passed) = (lists.decide(&[struck(), healthy()]), lists.decide(&[healthy()]));
    let folded = rounds::fold([vec![struck; 4], vec![passed]].concat()).unwrap();
    assert_eq!((told(&folded).as_str(), folded.flaky, folded.rounds.len()), ("fail, known as race", false, 5));

    let mut checks = [folded, Lists::new(FAULT, "").decide(&[faulty()])];
    assert_eq!(strikes::bound(&mut checks), ["s/c"]);
    assert_eq!(checks.each_ref().map(told), ["fail", "fail, known as k#1"]);
    assert_eq!(
        checks[0].notes.last().unwrap(),
        "this is too often for a race: 4 strikes in 6 checks, where at most 3 are accepted"
    );
    assert!(strikes::bound(&mut checks).is_empty());
}
