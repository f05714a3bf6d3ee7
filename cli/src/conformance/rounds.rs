//! Folds the rounds of `--repeat` into one verdict for each check.

use loadproof_harness::report::{CheckReport, Verdict};

/// The worst round, marked as flaky if the rounds differ in verdict or findings.
pub(super) fn fold(rounds: Vec<CheckReport>) -> Option<CheckReport> {
    // Only a known fault that is a race may pass without being announced as fixed.
    let is_as_expected = |round: &CheckReport| {
        round.known_fault.is_some() || (round.verdict == Verdict::Pass && round.fixed_fault.is_none())
    };
    let is_a_known_race = rounds.iter().any(|round| round.known_fault.is_some()) && rounds.iter().all(is_as_expected);
    let result = |round: &CheckReport| (round.verdict, round.finding_ids());
    let flaky = rounds.windows(2).any(|pair| result(&pair[0]) != result(&pair[1])) && !is_a_known_race;
    let verdicts = if rounds.len() > 1 { rounds.iter().map(|round| round.verdict).collect() } else { Vec::new() };
    let worst = rounds.into_iter().max_by_key(|round| {
        (round.is_new_failure(), round.verdict == Verdict::Error, round.verdict == Verdict::Fail)
    })?;
    Some(CheckReport { flaky, rounds: verdicts, ..worst })
}

#[cfg(test)]
mod tests {
    use loadproof_harness::report::Verdict::{Error, Fail, Pass};
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::a_race(None, false)]
    #[case::meant_to_fail_every_time(Some("k#1"), true)]
    fn a_known_fault_may_come_and_go_only_if_it_is_a_race(#[case] fixed: Option<&str>, #[case] flaky: bool) {
        let known = CheckReport { known_fault: Some("k#1".to_owned()), ..CheckReport::new("s", "c", Fail) };
        let passed = CheckReport { fixed_fault: fixed.map(str::to_owned), ..CheckReport::new("s", "c", Pass) };
        assert_eq!(fold(vec![known, passed]).unwrap().flaky, flaky);
    }

    #[rstest]
    #[case(&[Pass], Pass, false)]
    #[case(&[Pass, Pass], Pass, false)]
    #[case(&[Fail, Pass], Fail, true)]
    #[case(&[Pass, Error, Pass], Error, true)]
    #[case(&[Fail, Error], Fail, true)]
    fn a_later_pass_never_hides_an_earlier_failure(
        #[case] rounds: &[Verdict],
        #[case] verdict: Verdict,
        #[case] flaky: bool,
    ) {
        let folded = fold(rounds.iter().map(|verdict| CheckReport::new("s", "c", *verdict)).collect()).unwrap();
        assert_eq!((folded.verdict, folded.flaky), (verdict, flaky));
    }
}
