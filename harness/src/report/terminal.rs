//! A run as text for a terminal or a CI log. No string ends in a newline: print each with `progress::say`.

use std::path::Path;

use console::Style;

use super::{
    CellReport, CheckReport, Report, Verdict,
    describe::{self, Standing},
};
use loadproof_model::text::inert;

const DETAIL_INDENT: &str = "         ";

/// A cell's first lines: its parts, and which of them are not the real thing. A blank line follows.
pub(crate) fn heading(cell: &CellReport) -> String {
    let title = Style::new().bold().apply_to(title(cell));
    format!("{title}{}\n", indented(&describe::cell_facts(cell), "  "))
}

/// The first line of the heading, without colour.
pub fn title(cell: &CellReport) -> String {
    inert(&describe::cell_title(cell))
}

/// A check's line, and its details below. Paths are shown below `out_dir`, the report's folder.
pub fn check(check: &CheckReport, out_dir: &Path) -> String {
    let standing = Standing::of(check);
    let label = style(standing).apply_to(format!("{standing:<6}"));
    let time = if check.verdict == Verdict::Skip { String::new() } else { format!("{:.1}s", check.wall_s) };
    let line = format!("{:<44} {:<28} {time:>6}", check.id(), describe::check_brief(check));
    let details = indented(&describe::check_details(check, out_dir), DETAIL_INDENT);
    format!("  {label} {}{details}", inert(line.replace('\n', " ").trim_end()))
}

/// A run's last lines, after a blank one: the counts, what they come to, and what limits that.
pub fn summary(report: &Report) -> String {
    let (standing, conclusion) = describe::conclusion(report);
    let conclusion = style(standing).apply_to(conclusion);
    format!("\n  {}. {conclusion}{}", describe::counts(report), indented(&describe::caveats(report), "  "))
}

/// Foreign lines, made inert, to stand below another. Each begins with a line break.
pub(crate) fn indented(lines: &[String], indent: &str) -> String {
    inert(&lines.join("\n")).lines().map(|line| format!("\n{indent}{line}")).collect()
}

fn style(standing: Standing) -> Style {
    match standing {
        Standing::Pass => Style::new().green(),
        Standing::Skip => Style::new().dim(),
        Standing::Fixed => Style::new().cyan().bold(),
        Standing::Known => Style::new().yellow().bold(),
        Standing::Error => Style::new().magenta().bold(),
        Standing::Flaky | Standing::Fail => Style::new().red().bold(),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::report::samples;

    fn whole(report: &Report) -> String {
        console::set_colors_enabled(false);
        let cell = &report.cells[0];
        let checks = cell.checks.iter().map(|one| check(one, Path::new("out")));
        [heading(cell)].into_iter().chain(checks).chain([summary(report)]).collect::<Vec<_>>().join("\n")
    }

    #[test]
    fn a_run_with_every_outcome() {
        insta::assert_snapshot!(whole(&samples::varied()));
    }

    #[test]
    fn foreign_text_gives_no_commands() {
        let text = whole(&samples::hostile());
        assert!(text.contains("add-mask"));
        assert!(!text.contains(['\x1b', '\r']) && !text.contains("##[") && !text.contains("hunter2"), "{text}");
        assert!(!text.lines().any(|line| line.trim_start().starts_with("::")), "{text}");
    }

    #[rstest]
    #[case::pass(|_: &mut Report| {}, "Conformant.")]
    #[case::left_out(|report: &mut Report| report.cells[0].left_out = 3, "Conformant in all that ran.")]
    #[case::chosen(|report: &mut Report| report.cells[0].scenario_sizes = [("a".into(), 2)].into(), "Conformant in all that ran.")]
    #[case::provoked(|report: &mut Report| report.cells[0].checks[0].provoked = true, "No check of your tools ran.")]
    #[case::cut_short(|report: &mut Report| report.complete = false, "Could not check: the run did not come to its end.")]
    #[case::set_up_failed(|report: &mut Report| report.errors.push("no runtime".into()), "Could not check.")]
    fn only_a_whole_run_of_passes_is_conformant(#[case] change: fn(&mut Report), #[case] conclusion: &str) {
        let mut report = samples::minimal();
        report.cells[0].checks = vec![CheckReport::new("a", "b", Verdict::Pass)];
        change(&mut report);
        assert_eq!(describe::conclusion(&report).1, conclusion);
    }
}
