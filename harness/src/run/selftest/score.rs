//! Decides, from what each attempt gave, whether every saboteur was caught and every check was seen to fail.

use std::{collections::BTreeMap, fmt};

use loadproof_model::{exit::Exit, text};

use crate::{
    catalogue::Case,
    report::{CheckReport, Verdict, terminal},
    saboteur::{Mode, Saboteur},
};

/// One run of one check.
pub(super) struct Tried {
    pub(super) mode: Mode,
    pub(super) report: CheckReport,
}

/// What one cell's attempts prove.
#[derive(Debug, Default)]
pub(super) struct Score {
    /// Each saboteur that was set on a check, and the checks that caught it.
    catches: BTreeMap<Saboteur, Vec<String>>,
    proved: usize,
    skipped: usize,
    /// Each check that was never seen to fail, with what its attempts gave instead.
    unproved: Vec<String>,
    has_errors: bool,
}

impl Tried {
    /// Whether it ended as it must in order to prove something. A saboteur must have made a real run exit 1.
    fn is_telling(&self) -> bool {
        let report = &self.report;
        match self.mode {
            Mode::Sabotaged(saboteur) => report.is_new_failure() && report.finding_ids().contains(&saboteur.finding()),
            Mode::WithoutCause => report.is_new_failure(),
            _ if report.provoked => report.settled().0 == Verdict::Pass,
            _ => report.known_fault.is_some() && !report.is_only_struck(),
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
            Verdict::Fail if self.mode == Mode::Honest && self.is_telling() => "seen",
            _ if self.is_telling() => "caught",
            Verdict::Skip => "skip",
            Verdict::Error => "ERROR",
            _ if report.known_fault.is_some() => "masked",
            _ => "-",
        };
        let findings: Vec<String> = report.finding_ids().iter().map(ToString::to_string).collect();
        let found = if findings.is_empty() { report.verdict.to_string() } else { findings.join(", ") };
        let outcome = report.reason.clone().unwrap_or(found);
        let excuse =
            report.known_fault.as_ref().filter(|_| !self.is_telling()).map(|fault| format!(", taken for {fault}"));
        format!("  {mark:6} {:52} {against:22} {outcome}{}", report.id(), excuse.unwrap_or_default())
    }
}

impl Score {
    pub(super) fn of(cases: &[Case], attempts: &[Tried]) -> Self {
        let mut score = Self::default();
        for case in cases {
            let id = case.id();
            let own: Vec<&Tried> = attempts.iter().filter(|attempt| attempt.report.id() == id).collect();
            if !own.is_empty() && own.iter().all(|attempt| attempt.report.verdict == Verdict::Skip) {
                score.skipped += 1;
                continue;
            }
            for saboteur in &case.check.saboteurs {
                let has_caught =
                    own.iter().any(|attempt| attempt.mode == Mode::Sabotaged(*saboteur) && attempt.is_telling());
                score.catches.entry(*saboteur).or_default().extend(has_caught.then(|| id.clone()));
            }
            let telling: Vec<Mode> = own.iter().filter(|one| one.is_telling()).map(|attempt| attempt.mode).collect();
            // Any check fails when nothing is loaded, so that proves nothing about what this one is for.
            let is_its_own =
                |saboteur: &Saboteur| *saboteur != Saboteur::DoNothing && telling.contains(&Mode::Sabotaged(*saboteur));
            // Or it saw its provoked cause or its known fault, and something else turned it red.
            let is_proved =
                case.check.saboteurs.iter().any(is_its_own) || (telling.contains(&Mode::Honest) && telling.len() > 1);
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

    pub(super) fn exit(scores: &[Self], errors: &[String]) -> Exit {
        if scores.iter().any(|score| !score.is_perfect() && !score.has_errors) {
            Exit::Failed
        } else if !errors.is_empty() || scores.iter().any(|score| !score.is_perfect()) {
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
        let Self { proved, skipped, .. } = self;
        let caught = self.catches.values().filter(|checks| !checks.is_empty()).count();
        let saboteurs = text::count(self.catches.len(), "saboteur");
        let checks = text::count(proved + self.unproved.len(), "check");
        write!(formatter, "\n  {caught} of {saboteurs} caught; {proved} of {checks} seen to fail; {skipped} skipped.")
    }
}

#[cfg(test)]
mod tests {
    use loadproof_model::{
        cell::{ProviderKind, RuntimeKind},
        finding::{Finding, FindingId},
    };
    use rstest::rstest;

    use super::*;
    use crate::catalogue::{Check, Scenario};

    fn tried(mode: Mode, verdict: Verdict, id: FindingId) -> Tried {
        let findings = vec![Finding::new(id, "wrong")];
        Tried { mode, report: CheckReport { findings, ..CheckReport::new("s", "c", verdict) } }
    }

    fn known_merge(mode: Mode) -> Tried {
        let mut attempt = tried(mode, Verdict::Fail, FindingId::Merged);
        attempt.report.known_fault = Some("kind#3306".to_owned());
        attempt
    }

    fn score(check: Check, attempts: &[Tried]) -> Score {
        let checks = vec![check];
        let scenario = Scenario { name: "s", story: "", cause: "", advice: "", links: &[], is_seed: false, checks };
        Score::of(&scenario.cases(ProviderKind::Kind, RuntimeKind::Docker), attempts)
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
        let score = score(check().catching(saboteur), &[tried(Mode::Sabotaged(saboteur), verdict, id)]);
        assert_eq!(Score::exit(&[score], &[]), expected);
    }

    #[test]
    fn a_saboteur_that_a_known_fault_masks_is_not_caught() {
        let masked = known_merge(Mode::Sabotaged(Saboteur::Merge));
        assert!(masked.line().contains("masked") && masked.line().ends_with("taken for kind#3306"));
        let score = score(check().catching(Saboteur::Merge), &[masked]);
        assert!(score.to_string().contains("NOT CAUGHT") && score.to_string().contains("merged: wrong"), "{score}");
        assert_eq!(Score::exit(&[score], &[]), Exit::Failed);
    }

    #[test]
    fn a_known_fault_proves_a_check_only_beside_a_failure_that_is_new() {
        let attempts =
            [known_merge(Mode::Honest), tried(Mode::Sabotaged(Saboteur::Hang), Verdict::Fail, FindingId::Hung)];
        let proved = |attempts| score(check(), attempts).proved;
        assert_eq!([proved(&attempts[..1]), proved(&attempts[1..]), proved(&attempts)], [0, 0, 1]);
    }

    #[rstest]
    #[case(Verdict::Fail, Exit::Success)]
    #[case(Verdict::Pass, Exit::Failed)]
    fn a_provoked_check_must_fail_without_its_cause(#[case] without_cause: Verdict, #[case] expected: Exit) {
        let mut attempts = [(Mode::Honest, Verdict::Pass), (Mode::WithoutCause, without_cause)]
            .map(|(mode, verdict)| tried(mode, verdict, FindingId::Removed));
        attempts.iter_mut().for_each(|attempt| attempt.report.provoked = true);
        assert_eq!(Score::exit(&[score(check().provoking([FindingId::Removed]), &attempts)], &[]), expected);
    }
}
