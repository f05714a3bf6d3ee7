//! Folds the rounds of `--repeat` into one verdict for each check.

use crate::report::{CheckReport, Verdict};

/// The worst round, with the strikes of all, marked as flaky if the rounds differ in verdict or findings.
pub fn fold(mut rounds: Vec<CheckReport>) -> Option<CheckReport> {
    // Only a known fault that is a race may pass without being announced as fixed.
    let is_as_expected = |round: &CheckReport| {
        round.fixed_fault.is_none() && (round.known_fault.is_some() || round.verdict == Verdict::Pass)
    };
    let is_a_known_race = rounds.iter().any(|round| round.known_fault.is_some()) && rounds.iter().all(is_as_expected);
    let flaky = rounds.windows(2).any(|pair| pair[0].settled() != pair[1].settled()) && !is_a_known_race;
    let verdicts = if rounds.len() > 1 { rounds.iter().map(|round| round.verdict).collect() } else { Vec::new() };
    for (round, number) in rounds.iter_mut().zip(1..) {
        round.findings.iter_mut().filter_map(|finding| finding.strike.as_mut()).for_each(|own| own.round = number);
    }
    let mut worst = rounds.remove((0..rounds.len()).max_by_key(|index| rounds[*index].badness())?);
    worst.findings.extend(rounds.into_iter().flat_map(|round| round.findings).filter(|one| one.strike.is_some()));
    Some(CheckReport { flaky, rounds: verdicts, ..worst })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::report::Verdict::{Error, Fail, Pass};

    #[rstest]
    #[case::a_race(None, false)]
    #[case::meant_to_fail_every_time(Some("k#1"), true)]
    fn a_known_fault_may_come_and_go_only_if_it_is_a_race(#[case] fixed: Option<&str>, #[case] flaky: bool) {
        let known = CheckReport { known_fault: Some("k#1".to_owned()), ..CheckReport::new("s", "c", Fail) };
        let passed = CheckReport { fixed_fault: fixed.map(str::to_owned), ..CheckReport::new("s", "c", Pass) };
        assert_eq!(fold(vec![known, passed]).unwrap().flaky, flaky);
    }

    #[test]
    fn a_single_round_stays_as_it_is() {
        assert_eq!(fold(vec![CheckReport::new("s", "c", Pass)]), Some(CheckReport::new("s", "c", Pass)));
    }

    #[rstest]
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
