//! A report as Markdown, for a job's summary or a comment.

use std::path::Path;

use super::{
    Report, describe,
    story::{self, Trouble},
};

/// GitHub drops a step's summary of more than 1 MiB.
const DETAILS_LIMIT: usize = 700_000;

pub(super) fn render(report: &Report) -> String {
    let mut blocks = vec![format!("## loadproof: {}", story::headline(report).1), story::counts(report)];
    let (new, known) = story::troubles(report);
    let mut size = 0;
    for one in new {
        let details = describe::check_details(one.checks[0].1, Path::new("")).join("\n");
        size += details.len();
        if size > DETAILS_LIMIT {
            blocks.push("The rest is in report.html.".to_owned());
            break;
        }
        let title = escape(&format!("{} in {}: {}", one.name, one.extent(report), one.what));
        blocks.push(format!("### {} {title}\n\n{}", one.standing, fenced(&details)));
    }
    if !known.is_empty() {
        let rows = String::from_iter(known.iter().map(row));
        blocks.push(story::about_known_bugs(report));
        blocks.push(format!("| bug | what happens | to avoid it | checks |\n|---|---|---|---|{rows}"));
    }
    blocks.extend(story::caveats(report).iter().map(|caveat| with_code(caveat)));
    let cell = |cell| {
        let facts =
            String::from_iter(describe::cell_facts(cell).iter().map(|fact| format!("\n  - {}", with_code(fact))));
        format!("- **{}**{facts}", escape(&describe::cell_title(cell)))
    };
    blocks.extend((!report.cells.is_empty()).then(|| Vec::from_iter(report.cells.iter().map(cell)).join("\n")));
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

/// As [`escape`], for a sentence in which backticks mark commands and names.
fn with_code(sentence: &str) -> String {
    if !sentence.matches('`').count().is_multiple_of(2) {
        return escape(sentence);
    }
    let part = |(index, part): (usize, &str)| match index % 2 == 1 && !part.is_empty() && !part.contains(['\n', '|']) {
        true => format!("`{part}`"),
        false => escape(part),
    };
    // Two spans with nothing between them would read as one with a longer fence.
    sentence.replace("``", "").split('`').enumerate().map(part).collect()
}

fn row(bug: &Trouble) -> String {
    let is_plain =
        |link: &&str| link.chars().all(|letter| letter.is_ascii_alphanumeric() || ":/.-_#?=".contains(letter));
    let name = escape(&bug.name);
    let name = bug.link().filter(is_plain).map_or(name.clone(), |link| format!("[{name}]({link})"));
    let way_round = with_code(bug.way_round().unwrap_or_default());
    format!("\n| {name} | {} | {way_round} | {} |", with_code(&bug.what), bug.checks.len())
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
        assert_eq!(with_code("`<a>` `|<b>` `x``<c>`"), r"`<a>` \|\<b\> `x<c>`");
        assert_eq!(fenced("```\n# out"), "````text\n```\n# out\n````");
    }
}
