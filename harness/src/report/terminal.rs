//! A run as text for a terminal or a CI log. No string ends in a newline: print each with `progress::say`.

use std::path::Path;

use console::Style;

use super::{
    CellReport, CheckReport, Report, Verdict,
    describe::{self, Standing},
    story,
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

/// A check's line.
pub(crate) fn line(check: &CheckReport) -> String {
    let time = if check.verdict == Verdict::Skip { String::new() } else { format!("{:.1}s", check.wall_s) };
    let line = format!("{:<44} {:<28} {time:>6}", check.id(), describe::check_brief(check));
    format!("  {} {}", label(Standing::of(check)), in_one_line(&line))
}

/// A check's line, and its details below. Paths are shown below `out_dir`, the report's folder.
pub fn check(check: &CheckReport, out_dir: &Path) -> String {
    line(check) + &indented(&describe::check_details(check, out_dir), DETAIL_INDENT)
}

/// A run's last lines: what is new, the known bugs, what limits the result, and whether the run passed.
pub fn summary(report: &Report, page: Option<&Path>) -> String {
    let (new, known) = story::troubles(report);
    let mut lines = Vec::new();
    for one in new {
        let told = format!("{} in {}: {}", one.name, one.extent(report), one.what);
        lines.push(format!("{} {}", label(one.standing), in_one_line(&told)));
    }
    lines.extend((!known.is_empty()).then(|| story::about_known_bugs(report)));
    for bug in known {
        let (name, told) = (in_one_line(&bug.name), in_one_line(&format!("({}): {}.", bug.extent(report), bug.what)));
        lines.push(format!("  {} {told}", style(Standing::Known).apply_to(name)));
        let advice =
            bug.way_round().map(|way| format!("To avoid it, {way}.")).into_iter().chain(bug.link().map(str::to_owned));
        let advice = in_one_line(&Vec::from_iter(advice).join(" "));
        lines.extend((!advice.is_empty()).then(|| format!("    {}", Style::new().dim().apply_to(advice))));
    }
    let page = page.map(|page| format!("The whole report is {}", page.display()));
    lines.extend(story::caveats(report).into_iter().chain(page).map(|line| inert(&line)));
    let (standing, headline) = story::headline(report);
    lines.push(format!("{} {}", style(standing).bold().apply_to(headline), story::counts(report)));
    lines.join("\n")
}

fn label(standing: Standing) -> String {
    style(standing).apply_to(format!("{standing:<6}")).to_string()
}

fn in_one_line(foreign: &str) -> String {
    inert(foreign.replace('\n', " ").trim_end())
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
    use super::*;
    use crate::report::samples;

    fn whole(report: &Report) -> String {
        console::set_colors_enabled(false);
        let cell = &report.cells[0];
        let checks = cell.checks.iter().map(|one| check(one, Path::new("out")));
        let end = summary(report, Some(Path::new("out/report.html")));
        format!("{}\n{}\n{end}", heading(cell), Vec::from_iter(checks).join("\n"))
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
}
