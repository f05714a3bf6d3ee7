//! What a whole run comes to, by bug and not by check. The terminal, the Markdown and the page all tell it so.

use std::cmp::Reverse;

use loadproof_model::{cell::NodeOrigin, exit::Exit, text};

use super::{
    CellReport, CheckReport, Report,
    describe::{self, Standing},
};

/// The way round that nearly every bug has, which is told once.
const OUR_LOADER: &str = "use `loadproof load`";

/// One known bug, or one check that went wrong in another way, in all the cells that have it.
pub(super) struct Trouble<'a> {
    pub standing: Standing,
    /// The bug's id, or the check's.
    pub name: String,
    /// One sentence.
    pub what: String,
    /// Each with the index of its cell.
    pub checks: Vec<(usize, &'a CheckReport)>,
}

impl Trouble<'_> {
    pub(super) fn link(&self) -> Option<&str> {
        describe::upstream_link(self.checks[0].1)
    }

    /// The first of the ways round it.
    pub(super) fn way_round(&self) -> Option<&str> {
        let all = &self.checks[0].1.known_fault_details.as_ref()?.avoid;
        all.trim().split("; or ").next()?.split(", or ").next().filter(|first| !first.is_empty())
    }

    /// "4 checks", or for one that is not known, the cells that have it.
    pub(super) fn extent(&self, report: &Report) -> String {
        match self.standing {
            Standing::Known => text::count(self.checks.len(), "check"),
            _ => text::distinct(self.checks.iter().map(|(cell, _)| report.cells[*cell].name())).join(", "),
        }
    }
}

/// Every check, with the index of its cell.
pub(super) fn with_columns(report: &Report) -> impl Iterator<Item = (usize, &CheckReport)> {
    report.cells.iter().enumerate().flat_map(|(column, cell)| cell.checks.iter().map(move |check| (column, check)))
}

/// What is new, the worst first, and then the known bugs, those with the most checks first.
pub(super) fn troubles(report: &Report) -> (Vec<Trouble<'_>>, Vec<Trouble<'_>>) {
    let mut all: Vec<Trouble> = Vec::new();
    for (cell, check) in with_columns(report) {
        let standing = Standing::of(check);
        let (name, what) = match standing {
            Standing::Pass | Standing::Skip | Standing::Fixed => continue,
            Standing::Known => (check.known_fault.clone().unwrap_or_default(), describe::what_went_wrong(check)),
            Standing::Flaky => (check.id(), "its result varied between rounds".to_owned()),
            Standing::Error => (check.id(), check.reason.iter().flat_map(|why| why.lines()).take(1).collect()),
            Standing::Fail => (check.id(), describe::what_went_wrong(check)),
        };
        // A cluster that did not start gives all of its checks one reason.
        let is_same = |known: &&mut Trouble| match standing {
            _ if known.standing != standing => false,
            Standing::Known => known.name == name,
            Standing::Error => known.what == what,
            _ => (&known.name, &known.what) == (&name, &what),
        };
        match all.iter_mut().find(is_same) {
            Some(known) => known.checks.push((cell, check)),
            None => all.push(Trouble { standing, name, what, checks: vec![(cell, check)] }),
        }
    }
    for error in all.iter_mut().filter(|one| one.standing == Standing::Error) {
        let others = text::distinct(error.checks.iter().map(|(_, check)| check.id())).len() - 1;
        error.name.extend((others > 0).then(|| format!(" and {others} more")));
    }
    all.sort_by_key(|one| Reverse((one.standing, one.checks.len())));
    all.into_iter().partition(|one| one.standing != Standing::Known)
}

/// Says what the exit code does, with the standing whose colour it takes.
pub(super) fn headline(report: &Report) -> (Standing, &'static str) {
    match (&report.objections, report.exit_as_asked()) {
        (Some(objections), _) if objections.is_empty() => (Standing::Pass, "The gate is green."),
        (Some(_), _) => (Standing::Fail, "The gate is red."),
        (None, Exit::Success) => (Standing::Pass, "The run passed."),
        (None, Exit::Failed) => (Standing::Fail, "The run failed."),
        (None, Exit::NothingRan) => (Standing::Skip, "The run checked none of your tools."),
        (None, _) if !report.complete && report.errors.is_empty() => {
            (Standing::Error, "The run did not come to its end.")
        }
        (None, _) => (Standing::Error, "The run could not check everything."),
    }
}

/// As in "Of 190 checks, 157 passed and 33 met 16 known bugs."
pub(super) fn counts(report: &Report) -> String {
    let number = |standing| report.checks().filter(|check| Standing::of(check) == standing).count();
    let bugs = troubles(report).1.len();
    let refused = if report.strict { ", which --strict does not accept" } else { "" };
    let parts = [
        (number(Standing::Fail), "failed in a new way".to_owned()),
        (number(Standing::Flaky), "varied between rounds".to_owned()),
        (number(Standing::Error), "ended in an error".to_owned()),
        (number(Standing::Pass) + number(Standing::Fixed), "passed".to_owned()),
        (number(Standing::Skip), format!("{} skipped", if number(Standing::Skip) == 1 { "was" } else { "were" })),
        (number(Standing::Known), format!("met {}{refused}", text::count(bugs, "known bug"))),
    ];
    let parts =
        Vec::from_iter(parts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")));
    let all = text::count(report.checks().count(), "check");
    match parts.split_last() {
        None => "No check ran.".to_owned(),
        Some((only, [])) => format!("Of {all}, {only}."),
        Some((last, others)) => format!("Of {all}, {} and {last}.", others.join(", ")),
    }
}

/// What stands above the known bugs.
pub(super) fn about_known_bugs(report: &Report) -> String {
    let mut bugs = report.checks().filter(|check| check.known_fault.is_some()).map(|check| &check.known_fault_details);
    let spares_all = bugs.all(|bug| bug.as_ref().is_some_and(|bug| bug.avoid.contains(OUR_LOADER)));
    let advice = if spares_all { " `loadproof load` avoids them all." } else { "" };
    format!("These bugs are already known.{advice}")
}

/// What limits the conclusion. The use of the lab comes last.
pub(super) fn caveats(report: &Report) -> Vec<String> {
    let fixed = text::distinct(report.checks().filter_map(|check| check.fixed_fault.as_deref()));
    let mut lines: Vec<String> =
        report.objections.iter().flatten().map(|objection| format!("red: {objection}")).collect();
    let notes = report.cells.iter().flat_map(|cell| &cell.notes);
    lines.extend(notes.filter(|note| note.starts_with(CellReport::WAIVED)).cloned());
    lines.extend((!fixed.is_empty()).then(|| format!("No longer occurs: {}.", fixed.join(", "))));
    lines.extend(report.shard.map(|shard| format!("This is shard {} of {}.", shard.index, shard.count)));
    lines.extend(report.shuffle.map(|seed| format!("`--shuffle {seed}` repeats this order.")));
    let left_out: usize = report.cells.iter().map(|cell| cell.left_out).sum();
    if left_out > 0 {
        let profile = report.profile.map(|profile| format!("{profile} ")).unwrap_or_default();
        let checks = text::count(left_out, "check");
        lines.push(format!("The {profile}profile left out {checks}; `--profile full` runs all."));
    }
    lines.extend(report.errors.iter().map(|error| format!("error: {error}")));
    if report.cells.iter().any(|cell| cell.nodes == NodeOrigin::Lab) {
        lines.push(
            "The nodes were built from packages, so this says nothing about the providers' own node images.".to_owned(),
        );
    } else if report.cells.iter().any(CellReport::used_the_lab) {
        lines.push("The container runtime was one that loadproof set up, and not your own.".to_owned());
    }
    lines
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::report::{FaultDetails, Verdict, samples};

    fn known(report: &mut Report) {
        let check =
            |name| CheckReport { known_fault: Some("k#1".into()), ..CheckReport::new("a", name, Verdict::Fail) };
        report.cells[0].checks.extend(["c", "d"].map(check));
    }

    #[rstest]
    #[case::pass(|_: &mut Report| {}, "The run passed. Of 1 check, 1 passed.")]
    #[case::known(known, "The run passed. Of 3 checks, 1 passed and 2 met 1 known bug.")]
    #[case::strict(|report: &mut Report| { known(report); report.strict = true }, "The run failed. Of 3 checks, 1 passed and 2 met 1 known bug, which --strict does not accept.")]
    #[case::provoked(|report: &mut Report| report.cells[0].checks[0].provoked = true, "The run checked none of your tools.")]
    #[case::cut_short(|report: &mut Report| report.complete = false, "The run did not come to its end.")]
    #[case::set_up_failed(|report: &mut Report| report.errors.push("no runtime".into()), "The run could not check everything.")]
    fn the_last_line_says_what_the_exit_code_does(#[case] change: fn(&mut Report), #[case] start: &str) {
        let mut report = samples::minimal();
        report.cells[0].checks = vec![CheckReport::new("a", "b", Verdict::Pass)];
        change(&mut report);
        let line = format!("{} {}", headline(&report).1, counts(&report));
        assert!(line.starts_with(start), "{line}");
    }

    #[rstest]
    #[case::both_say_so(Some(OUR_LOADER), true)]
    #[case::one_has_another_way(Some("wait"), false)]
    #[case::one_has_no_details(None, false)]
    fn our_loader_is_advised_only_if_every_bug_names_it(#[case] second: Option<&str>, #[case] is_advised: bool) {
        let mut report = samples::minimal();
        report.cells[0].checks = vec![CheckReport::new("a", "b", Verdict::Pass)];
        known(&mut report);
        for (check, avoid) in report.cells[0].checks[1..].iter_mut().zip([Some(OUR_LOADER), second]) {
            check.known_fault_details = avoid.map(|avoid| FaultDetails { avoid: avoid.into(), ..Default::default() });
        }
        assert_eq!(about_known_bugs(&report).contains("avoids them all"), is_advised);
    }

    #[test]
    fn a_bug_is_told_once_for_all_its_checks_and_cells() {
        let mut report = samples::minimal();
        report.cells[0].checks = ["x", "y"].map(|name| CheckReport::new("a", name, Verdict::Error)).into();
        known(&mut report);
        report.cells.push(report.cells[0].clone());
        let (new, known) = troubles(&report);
        let told = [new, known].map(|all| Vec::from_iter(all.into_iter().map(|one| (one.name, one.checks.len()))));
        assert_eq!(told, [[("a/x and 1 more".to_owned(), 4)], [("k#1".to_owned(), 4)]]);
    }
}
