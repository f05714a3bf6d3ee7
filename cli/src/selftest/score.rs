//! Decides, from what each attempt gave, whether every saboteur was caught and every check was seen to fail.

use std::{collections::BTreeMap, fmt};

use loadproof_harness::{
    catalogue::Case,
    cell::Mode,
    exit::Exit,
    known_faults::KnownFaults,
    report::{CellReport, CheckReport, Verdict, terminal},
    saboteur::Saboteur,
    text,
};

/// One run of one check.
pub(super) struct Attempt {
    mode: Mode,
    report: CheckReport,
    is_spoiled: bool,
}

/// What one cell's attempts prove.
#[derive(Debug, Default)]
pub(super) struct Score {
    /// Each saboteur that was set on a check, and the checks that caught it.
    catches: BTreeMap<Saboteur, Vec<String>>,
    proved: usize,
    skipped: Vec<String>,
    /// Each check that was never seen to fail, with what its attempts gave instead.
    unproved: Vec<String>,
    has_errors: bool,
}

impl Attempt {
    /// An attempt that a known race spoiled says nothing about the check, so it is an error and not a miss.
    pub(super) fn new(mode: Mode, report: CheckReport, cell: &CellReport, faults: &KnownFaults) -> Self {
        // Not by the findings: a saboteur changes them, or cannot strike an image that is lost.
        let race = faults
            .iter()
            .find(|fault| fault.strikes_anywhere() && fault.holds_in(cell) && fault.is_given_away_in(&report));
        let went_wrong = matches!(report.verdict, Verdict::Fail | Verdict::Error);
        let mut attempt = Self { mode, report, is_spoiled: false };
        // Without its cause a check is proved by any failure, which must not be the race's.
        if let Some(race) = race
            && went_wrong
            && (mode == Mode::WithoutCause || !attempt.is_telling())
        {
            attempt.is_spoiled = true;
            attempt.report.verdict = Verdict::Error;
            attempt.report.reason = Some(format!("the real loader met {}, so this proves nothing", race.id));
        }
        attempt
    }

    /// What to run again, if a known race spoiled it.
    pub(super) fn task_to_repeat(&self) -> Option<(String, Mode)> {
        self.is_spoiled.then(|| (self.report.id(), self.mode))
    }

    /// Whether it ended as it must in order to prove something.
    fn is_telling(&self) -> bool {
        let report = &self.report;
        match self.mode {
            Mode::Sabotaged(saboteur) => {
                report.verdict == Verdict::Fail && report.finding_ids().contains(&saboteur.finding())
            }
            Mode::WithoutCause => report.verdict == Verdict::Fail,
            _ if report.provoked => report.verdict == Verdict::Pass,
            _ => report.known_fault.is_some(),
        }
    }

    /// The selftest keeps no files, so this is all that a person has to go on.
    fn details(&self) -> String {
        let CheckReport { reason, findings, loads, .. } = &self.report;
        let findings = findings.iter().map(|finding| format!("{}: {}", finding.id, finding.message));
        let said = loads.iter().flat_map(|load| load.output.lines()).map(|line| format!("| {line}"));
        let lines: Vec<String> = reason.iter().cloned().chain(findings).chain(said).collect();
        terminal::indented(&lines, "    ")
    }

    pub(super) fn line(&self) -> String {
        let report = &self.report;
        let against = match self.mode {
            Mode::Sabotaged(saboteur) => saboteur.to_string(),
            Mode::WithoutCause => "its cause taken away".to_owned(),
            _ if report.provoked => "its provoked cause".to_owned(),
            _ => report.known_fault.clone().unwrap_or_else(|| "the real loader".to_owned()),
        };
        let mark = match report.verdict {
            _ if self.is_telling() => "caught",
            Verdict::Skip => "skip",
            Verdict::Error => "ERROR",
            _ => "-",
        };
        let findings: Vec<String> = report.finding_ids().iter().map(ToString::to_string).collect();
        let outcome = report
            .reason
            .clone()
            .unwrap_or_else(|| if findings.is_empty() { report.verdict.to_string() } else { findings.join(", ") });
        format!("  {mark:6} {:52} {against:22} {outcome}", report.id())
    }
}

impl Score {
    pub(super) fn of(cases: &[Case], attempts: &[Attempt]) -> Self {
        let mut score = Self::default();
        for case in cases {
            let id = case.id();
            let own: Vec<&Attempt> = attempts.iter().filter(|attempt| attempt.report.id() == id).collect();
            if !own.is_empty() && own.iter().all(|attempt| attempt.report.verdict == Verdict::Skip) {
                score.skipped.push(id);
                continue;
            }
            for saboteur in &case.check.saboteurs {
                let has_caught =
                    own.iter().any(|attempt| attempt.mode == Mode::Sabotaged(*saboteur) && attempt.is_telling());
                score.catches.entry(*saboteur).or_default().extend(has_caught.then(|| id.clone()));
            }
            let mut telling = own.iter().filter(|attempt| attempt.is_telling());
            let is_proved = if case.check.is_provoked() {
                telling.count() == 2
            } else {
                // Any check fails when nothing is loaded, so that proves nothing about what this one is for.
                telling.any(|attempt| attempt.mode != Mode::Sabotaged(Saboteur::DoNothing))
            };
            if is_proved {
                score.proved += 1;
            } else {
                score.has_errors |=
                    own.is_empty() || own.iter().any(|attempt| attempt.report.verdict == Verdict::Error);
                let misses = own.iter().filter(|attempt| !attempt.is_telling());
                score.unproved.push(misses.fold(id, |text, attempt| text + &attempt.details()));
            }
        }
        score
    }

    pub(super) fn exit(scores: &[Self], was_all_set_up: bool) -> Exit {
        if scores.iter().any(|score| !score.is_perfect() && !score.has_errors) {
            Exit::Failed
        } else if !was_all_set_up || scores.iter().any(|score| !score.is_perfect()) {
            Exit::CouldNotTell
        } else if scores.iter().any(|score| score.proved > 0) {
            Exit::Success
        } else {
            Exit::NothingRan
        }
    }

    fn is_perfect(&self) -> bool {
        self.unproved.is_empty() && self.catches.values().all(|checks| !checks.is_empty())
    }
}

impl fmt::Display for Score {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (saboteur, checks) in &self.catches {
            let by = if checks.is_empty() { "NOT CAUGHT".to_owned() } else { checks.join(", ") };
            writeln!(formatter, "  {:18} {:15} {by}", saboteur.to_string(), saboteur.finding().to_string())?;
        }
        self.unproved.iter().try_for_each(|check| writeln!(formatter, "  NEVER SEEN TO FAIL: {check}"))?;
        let caught = self.catches.values().filter(|checks| !checks.is_empty()).count();
        let (saboteurs, checks) =
            (text::count(self.catches.len(), "saboteur"), text::count(self.proved + self.unproved.len(), "check"));
        write!(
            formatter,
            "\n  {caught} of {saboteurs} caught; {} of {checks} seen to fail; {} skipped.",
            self.proved,
            self.skipped.len()
        )
    }
}

#[cfg(test)]
mod tests {
    use loadproof_harness::{
        catalogue::{Check, Scenario},
        finding::{Finding, FindingId},
        plan::{ProviderKind, RuntimeKind},
        report::LoadReport,
    };
    use rstest::rstest;

    use super::*;

    fn exit(check: Check, attempts: &[(Mode, Verdict, FindingId)]) -> Exit {
        let provoked = check.is_provoked();
        let attempts = attempts.iter().map(|(mode, verdict, id)| Attempt {
            mode: *mode,
            is_spoiled: false,
            report: CheckReport {
                provoked,
                findings: vec![Finding::new(*id, "")],
                ..CheckReport::new("s", "c", *verdict)
            },
        });
        Score::exit(&[Score::of(&cases(check), &Vec::from_iter(attempts))], true)
    }

    fn cases(check: Check) -> Vec<Case> {
        Scenario { name: "s", story: "", cause: "", advice: "", links: &[], is_seed: false, checks: vec![check] }
            .cases(ProviderKind::Kind, RuntimeKind::Docker)
    }

    fn check() -> Check {
        Check::new("c", "", |_| async { Ok(()) })
    }

    #[rstest]
    #[case::caught(Saboteur::Merge, Verdict::Fail, FindingId::Merged, Exit::Success)]
    #[case::with_the_wrong_finding(Saboteur::Merge, Verdict::Fail, FindingId::Missing, Exit::Failed)]
    #[case::only_by_doing_nothing(Saboteur::DoNothing, Verdict::Fail, FindingId::Missing, Exit::Failed)]
    #[case::by_an_error(Saboteur::Merge, Verdict::Error, FindingId::Merged, Exit::CouldNotTell)]
    fn a_check_is_proved_only_by_its_own_finding(
        #[case] saboteur: Saboteur,
        #[case] verdict: Verdict,
        #[case] id: FindingId,
        #[case] expected: Exit,
    ) {
        assert_eq!(exit(check().catching(saboteur), &[(Mode::Sabotaged(saboteur), verdict, id)]), expected);
    }

    const RACE: &str = "ctr: open /k3d/images/a.tar: no such file";
    const DELETE_LAYER: Mode = Mode::Sabotaged(Saboteur::DeleteLayer);

    fn losing_an_image(mode: Mode, verdict: Verdict, loader_says: &str) -> Attempt {
        let cell = serde_json::from_value(serde_json::json!({
            "provider": "k3d", "provider_version": "5.9.0", "runtime": "docker", "nodes": "lab", "keeper": true, "checks": []
        }));
        let report = CheckReport {
            findings: vec![Finding::new(FindingId::Missing, "")],
            loads: vec![LoadReport { command: "k3d".into(), status: Some(0), output: loader_says.into() }],
            ..CheckReport::new("s", "c", verdict)
        };
        Attempt::new(mode, report, &cell.unwrap(), &loadproof_scenarios::expectations().unwrap().known_faults)
    }

    #[rstest]
    #[case::a_known_race(RACE, Exit::CouldNotTell, "met k3d-save-race")]
    #[case::anything_else("ctr: unexpected EOF", Exit::Failed, "ctr: unexpected EOF")]
    fn a_miss_is_shown_with_its_cause(#[case] loader_says: &str, #[case] expected: Exit, #[case] shown: &str) {
        let attempt = losing_an_image(DELETE_LAYER, Verdict::Fail, loader_says);
        let score = Score::of(&cases(check().catching(Saboteur::DeleteLayer)), &[attempt]);
        assert!(score.to_string().contains(shown), "{score}");
        assert_eq!(Score::exit(&[score], true), expected);
    }

    #[rstest]
    #[case::other_findings(DELETE_LAYER, Verdict::Fail, RACE, true)]
    #[case::nothing_to_strike(DELETE_LAYER, Verdict::Error, RACE, true)]
    #[case::a_false_proof(Mode::WithoutCause, Verdict::Fail, RACE, true)]
    #[case::a_blind_check(DELETE_LAYER, Verdict::Pass, RACE, false)]
    #[case::a_plain_miss(DELETE_LAYER, Verdict::Fail, "", false)]
    #[case::a_plain_error(DELETE_LAYER, Verdict::Error, "", false)]
    fn only_what_a_known_race_spoiled_is_repeated(
        #[case] mode: Mode,
        #[case] verdict: Verdict,
        #[case] loader_says: &str,
        #[case] is_repeated: bool,
    ) {
        let attempt = losing_an_image(mode, verdict, loader_says);
        assert_eq!(attempt.task_to_repeat(), is_repeated.then(|| ("s/c".to_owned(), mode)));
        assert!(!attempt.is_telling());
    }

    #[rstest]
    #[case(Verdict::Fail, Exit::Success)]
    #[case(Verdict::Pass, Exit::Failed)]
    fn a_provoked_check_must_fail_without_its_cause(#[case] without_cause: Verdict, #[case] expected: Exit) {
        let attempts = [
            (Mode::Honest, Verdict::Pass, FindingId::Removed),
            (Mode::WithoutCause, without_cause, FindingId::Removed),
        ];
        assert_eq!(exit(check().provoking([FindingId::Removed]), &attempts), expected);
    }
}
