//! Which release to try next, and what the answers come to. It runs nothing.

use std::collections::{BTreeMap, BTreeSet};

use loadproof_model::finding::FindingId;

use crate::report::{CheckReport, Report, Verdict};

/// The findings of each failed check, by cell and check.
type Failures = BTreeMap<(String, String), BTreeSet<FindingId>>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Judgement {
    Good,
    /// With what failed.
    Bad(String),
    /// With the reason.
    SteppedOver(String),
}

/// A search through releases, of which the first is said to be good and the last bad. Both are tried, too.
pub(super) struct Search {
    judgements: Vec<Option<Judgement>>,
    /// What the good release fails already, and so cannot be what is sought.
    old: Failures,
    /// What the bad release fails beyond that. Empty until it is known.
    sought: Failures,
}

impl Judgement {
    /// Of a report by itself, in which every failure of the user's tools counts.
    pub(super) fn strict(report: &Report) -> Self {
        Search::new(0).judgement(report).0
    }
}

impl Search {
    pub(super) fn new(releases: usize) -> Self {
        Self { judgements: vec![None; releases], old: Failures::new(), sought: Failures::new() }
    }

    /// The two ends, then the release nearest the middle of what is left.
    pub(super) fn next(&self) -> Option<usize> {
        let is_untried = |index: &usize| self.judgements[*index].is_none();
        let (good, bad) = self.bounds();
        let (good, bad) = (good.unwrap_or(0), bad.unwrap_or(self.last()));
        let middle = || (good..bad).filter(is_untried).min_by_key(|index| (2 * index).abs_diff(good + bad));
        [0, self.last()].into_iter().find(is_untried).or_else(middle)
    }

    pub(super) fn judge(&mut self, index: usize, report: &Report) -> Judgement {
        if index == 0 {
            self.old = failures(report);
        }
        let (judgement, failures) = self.judgement(report);
        if index == self.last() {
            self.sought = failures;
        }
        self.judgements[index].insert(judgement).clone()
    }

    pub(super) fn step_over(&mut self, index: usize, reason: String) -> Judgement {
        self.judgements[index].insert(Judgement::SteppedOver(reason)).clone()
    }

    /// The answer in words, and the first bad release if one was seen to follow a good one.
    pub(super) fn conclusion(&self, name: impl Fn(usize) -> String) -> (String, Option<usize>) {
        let names = |range: std::ops::Range<usize>| range.map(&name).collect::<Vec<_>>().join(", ");
        let mut lines = Vec::new();
        if !self.old.is_empty() {
            lines.push(format!("Not counted, since {} fails it too: {}.", name(0), list(&self.old)));
        }
        let (good, bad) = self.bounds();
        lines.push(match (good, bad) {
            (Some(good), Some(bad)) if good + 1 == bad => {
                format!("The first bad release is {}. The last good one is {}.", name(bad), name(good))
            }
            (Some(good), Some(bad)) => format!(
                "The first bad release that could be run is {}. The last good one is {}.\n\
                 The fault may have begun in one that was stepped over: {}.",
                name(bad),
                name(good),
                names(good + 1..bad)
            ),
            (Some(good), None) if good == self.last() => {
                format!("Could not check: {} fails nothing that {} does not.", name(good), name(0))
            }
            (Some(good), None) => format!("Could not check: no release after {} could be run.", name(good)),
            (None, Some(bad)) => format!("Could not check: {} is bad, and none before it could be run.", name(bad)),
            (None, None) => "Could not check: no release could be run.".to_owned(),
        });
        (lines.join("\n"), good.and(bad))
    }

    fn judgement(&self, report: &Report) -> (Judgement, Failures) {
        let mut new = failures(report);
        new.retain(|place, findings| {
            self.old.get(place) != Some(findings) && (self.sought.is_empty() || self.sought.contains_key(place))
        });
        let judgement = match self.doubt(report) {
            _ if !new.is_empty() => Judgement::Bad(list(&new)),
            Some(reason) => Judgement::SteppedOver(reason),
            None => Judgement::Good,
        };
        (judgement, new)
    }

    /// Why a report with no failure that counts still does not show a good release.
    fn doubt(&self, report: &Report) -> Option<String> {
        let first_line = |text: &str| text.lines().next().unwrap_or_default().to_owned();
        let tested: BTreeSet<_> = tested(report).map(|(place, _)| place).collect();
        if let Some(error) = report.errors.first() {
            Some(first_line(error))
        } else if let Some(check) = report.checks().find(|check| check.verdict == Verdict::Error || check.flaky) {
            Some(format!("{}: {}", check.id(), first_line(check.reason.as_deref().unwrap_or("could not check"))))
        } else if !report.complete {
            Some("the run did not come to its end".to_owned())
        } else if tested.is_empty() {
            Some("no check of the tools ran".to_owned())
        } else {
            self.sought.keys().find(|place| !tested.contains(*place)).map(|(_, check)| format!("{check} did not run"))
        }
    }

    /// The last good release, and the first bad one.
    fn bounds(&self) -> (Option<usize>, Option<usize>) {
        let bad = self.judgements.iter().position(|judgement| matches!(judgement, Some(Judgement::Bad(_))));
        (self.judgements.iter().rposition(|judgement| *judgement == Some(Judgement::Good)), bad)
    }

    fn last(&self) -> usize {
        self.judgements.len() - 1
    }
}

fn tested(report: &Report) -> impl Iterator<Item = ((String, String), &CheckReport)> {
    let checks =
        report.cells.iter().flat_map(|cell| cell.checks.iter().map(|check| ((cell.name(), check.id()), check)));
    checks.filter(|(_, check)| check.tested_the_tools())
}

fn failures(report: &Report) -> Failures {
    let failed = tested(report).filter(|(_, check)| check.settled().0 == Verdict::Fail);
    failed.map(|(place, check)| (place, check.finding_ids())).collect()
}

fn list(failures: &Failures) -> String {
    let told = failures.iter().map(|((cell, check), findings)| {
        format!("{check} in {cell} ({})", findings.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
    });
    let more = if failures.len() > 2 { format!(" and {} more", failures.len() - 2) } else { String::new() };
    told.take(2).collect::<Vec<_>>().join(", ") + &more
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    /// Two checks: `g` passes both, `b` fails the first, `k` the second, `B` both; `s` skips the first, `e` errs in it.
    fn report(letter: char) -> Report {
        let check = |name: &str, verdict: &str| {
            let findings = if verdict == "fail" { json!([{"id": "missing"}]) } else { json!([]) };
            json!({"scenario": "s", "check": name, "verdict": verdict, "provoked": false, "findings": findings})
        };
        let first = match letter {
            'b' | 'B' => "fail",
            's' => "skip",
            'e' => "error",
            _ => "pass",
        };
        let checks = [check("first", first), check("second", if "kB".contains(letter) { "fail" } else { "pass" })];
        let cell = json!({"provider": "kind", "provider_version": "1.0.0", "runtime": "docker", "nodes": "upstream",
            "keeper": true, "checks": checks});
        serde_json::from_value(json!({"schema": 1, "complete": true, "wall_s": 1, "cells": [cell]})).unwrap()
    }

    /// One letter a release; `-` cannot be had. Returns the conclusion and the number of runs.
    fn search(releases: &str) -> ((String, Option<usize>), usize) {
        let mut search = Search::new(releases.len());
        let mut runs = 0;
        while let Some(index) = search.next() {
            runs += 1;
            match releases.chars().nth(index).unwrap() {
                '-' => search.step_over(index, "cannot be had".to_owned()),
                letter => search.judge(index, &report(letter)),
            };
        }
        (search.conclusion(|index| format!("r{index}")), runs)
    }

    #[test]
    fn every_place_is_found_in_a_logarithmic_number_of_runs() {
        for first_bad in 1..=32 {
            let ((_, found), runs) = search(&("g".repeat(first_bad) + &"b".repeat(33 - first_bad)));
            assert_eq!((found, runs), (Some(first_bad), 2 + 5));
        }
    }

    #[rstest]
    #[case::stepped_over_elsewhere("g--gb-b", Some(4), "The first bad release is r4. The last good one is r3.")]
    #[case::stepped_over_at_the_edge("gg-esbb", Some(5), "stepped over: r2, r3, r4.")]
    #[case::ends_cannot_be_had("-gb-", Some(2), "The first bad release is r2.")]
    #[case::an_old_fault_does_not_count("kkkBB", Some(3), "Not counted, since r0 fails it too: s/second")]
    #[case::a_passing_fault_does_not_count("gkkgb", Some(4), "The first bad release is r4.")]
    #[case::bad_is_good("gbg", None, "r2 fails nothing that r0 does not")]
    #[case::good_is_bad("bgb", None, "r2 fails nothing that r0 does not")]
    #[case::no_good_one("--bb", None, "r2 is bad, and none before it could be run")]
    #[case::no_bad_one("gg--", None, "no release after r1 could be run")]
    #[case::none("---", None, "no release could be run")]
    fn the_answer_claims_only_what_was_seen(
        #[case] releases: &str,
        #[case] first_bad: Option<usize>,
        #[case] words: &str,
    ) {
        let ((conclusion, found), _) = search(releases);
        assert_eq!(found, first_bad, "{conclusion}");
        assert!(conclusion.contains(words), "{conclusion}");
    }
}
