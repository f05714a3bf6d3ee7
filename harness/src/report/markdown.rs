//! A report as Markdown, for a job's summary or a comment.

use std::path::Path;

use super::{
    CheckReport, Report,
    describe::{self, Standing},
};

/// GitHub drops a step's summary of more than 1 MiB.
const DETAILS_LIMIT: usize = 700_000;

pub(super) fn render(report: &Report) -> String {
    let mut blocks = vec![format!("## loadproof: {}", describe::conclusion(report).1)];
    blocks.push(format!("{}.", describe::counts(report)));
    blocks.extend(describe::caveats(report).iter().map(|caveat| escape(caveat)));
    for cell in &report.cells {
        let facts: String = describe::cell_facts(cell).iter().map(|fact| format!("\n  - {}", escape(fact))).collect();
        blocks.push(format!("- **{}**{facts}", escape(&describe::cell_title(cell))));
    }
    if report.checks().next().is_some() {
        blocks.push(table(report));
    }

    let mut checks: Vec<_> = report.cells.iter().flat_map(|cell| cell.checks.iter().map(move |c| (cell, c))).collect();
    checks.retain(|(_, check)| Standing::of(check).needs_attention());
    checks.sort_by_key(|(_, check)| std::cmp::Reverse(Standing::of(check)));
    let mut size = 0;
    for (cell, check) in checks {
        let details = describe::check_details(check, Path::new("")).join("\n");
        size += details.len();
        if size > DETAILS_LIMIT {
            blocks.push("The rest is in report.html.".to_owned());
            break;
        }
        let title = escape(&format!("{} in {}", check.id(), cell.name()));
        blocks.push(format!("### {} {title}\n\n{}", Standing::of(check), fenced(&details)));
    }
    blocks.join("\n\n") + "\n"
}

/// One line of text in which nothing is markup.
pub(super) fn escape(text: &str) -> String {
    let escape = |character: char| match character {
        '\n' => " ".to_owned(),
        _ if r"\`*_[]<>|&~#!$@".contains(character) => format!("\\{character}"),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}

fn table(report: &Report) -> String {
    let names: String = report.cells.iter().map(|cell| format!(" {} |", escape(&cell.name()))).collect();
    let mut lines = vec![format!("| check |{names}"), format!("|---|{}", "---|".repeat(report.cells.len()))];
    for (first, results) in describe::matrix(report) {
        let results: String =
            results.iter().map(|check| format!(" {} |", check.map(result).unwrap_or_default())).collect();
        lines.push(format!("| {} |{results}", escape(&first.id())));
    }
    lines.join("\n")
}

fn result(check: &CheckReport) -> String {
    match Standing::of(check) {
        Standing::Pass if !check.provoked => "pass".to_owned(),
        standing if standing.needs_attention() => {
            format!("**{standing}** {}", escape(&describe::check_brief(check)))
        }
        standing => format!("{standing} ({})", escape(&describe::check_brief(check))),
    }
}

/// A code block whose fence is longer than any in the text.
pub(super) fn fenced(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{text}\n{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::samples;

    #[test]
    fn a_run_with_every_outcome() {
        insta::assert_snapshot!(render(&samples::varied()));
    }

    #[test]
    fn foreign_text_is_no_markup() {
        assert_eq!(escape("a|b\n<img> [x](y)"), r"a\|b \<img\> \[x\](y)");
        assert_eq!(fenced("```\n# out"), "````text\n```\n# out\n````");
    }
}
