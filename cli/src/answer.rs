//! What `inspect` and `verify` conclude, and how they and `why` print it.

use anyhow::Result;
use console::{measure_text_width, style};
use loadproof_harness::{exit::Exit, finding::Finding, judge::Judgement, progress, text};
use serde::Serialize;
use serde_json::Value;

/// What is wrong, what may be, and what we could not tell.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Answer {
    pub findings: Vec<Finding>,
    pub warnings: Vec<String>,
    pub doubts: Vec<String>,
}

impl Answer {
    pub(crate) fn add(&mut self, judgement: Judgement) {
        self.findings.extend(judgement.findings);
        self.doubts.extend(judgement.doubts);
    }

    pub(crate) fn exit(&self) -> Exit {
        exit(!self.findings.is_empty(), &self.doubts)
    }

    /// Prints each finding once, with what every node saw beneath it, and then the verdict.
    pub(crate) fn print(&self, all_is_well: &str) {
        let mut groups: Vec<Vec<&Finding>> = Vec::new();
        for finding in &self.findings {
            let is_same = |first: &Finding| {
                (first.id, &first.image, &first.message) == (finding.id, &finding.image, &finding.message)
            };
            match groups.iter_mut().find(|group| is_same(group[0])) {
                Some(group) => group.push(finding),
                None => groups.push(vec![finding]),
            }
        }
        for group in &groups {
            let Finding { id, image, message, .. } = group[0];
            let subject = image.as_ref().filter(|image| !message.contains(*image)).map(|image| format!("{image}: "));
            say("");
            say_labelled(style(id).red().bold(), &format!("{}{message}", subject.unwrap_or_default()));
            for finding in group {
                match (&finding.node, finding.evidence.join("; ")) {
                    (Some(node), evidence) if evidence.is_empty() => say(&format!("  on {node}")),
                    (Some(node), evidence) => say(&format!("  on {node}: {evidence}")),
                    (None, _) => finding.evidence.iter().for_each(|line| say(&format!("  {line}"))),
                }
            }
        }
        print_caveats(&self.warnings, &self.doubts);
        say("");
        say(&match self.exit() {
            Exit::Success => all_is_well.to_owned(),
            Exit::Failed => format!("{} found.", text::count(groups.len(), "fault")),
            _ => "No fault found, but not everything could be checked.".to_owned(),
        });
    }
}

/// A fault outranks a doubt, and a doubt is never a success.
pub(crate) fn exit(has_faults: bool, doubts: &[String]) -> Exit {
    match (has_faults, doubts) {
        (true, _) => Exit::Failed,
        (false, []) => Exit::Success,
        (false, _) => Exit::CouldNotTell,
    }
}

/// Prints the fields of `parts` as one object, with the schema's version and the exit code.
pub(crate) fn print_json(exit: Exit, parts: impl IntoIterator<Item = Value>) -> Result<()> {
    let mut all =
        serde_json::Map::from_iter([("schema".to_owned(), 1.into()), ("exit".to_owned(), exit.code().into())]);
    for part in parts {
        all.extend(serde_json::from_value::<serde_json::Map<_, _>>(part)?);
    }
    progress::say(&serde_json::to_string_pretty(&all)?);
    Ok(())
}

pub(crate) fn print_caveats(warnings: &[String], doubts: &[String]) {
    if !warnings.is_empty() || !doubts.is_empty() {
        say("");
    }
    warnings.iter().for_each(|warning| say_labelled(style("warning").yellow(), warning));
    doubts.iter().for_each(|doubt| say_labelled(style("cannot tell").yellow().bold(), doubt));
}

/// Prints rows in aligned columns. The first is the heading.
pub(crate) fn print_table(rows: &[Vec<String>]) {
    let plain = |cell: &String| text::printable(cell).replace(['\n', '\t'], " ");
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(plain).collect()).collect();
    let width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    for row in &rows {
        let cells =
            row.iter().zip(&widths).map(|(cell, width)| cell.clone() + &" ".repeat(width - measure_text_width(cell)));
        progress::say(cells.collect::<Vec<_>>().join("  ").trim_end());
    }
}

/// Prints a line that may hold text from an archive, a node or a pod.
pub(crate) fn say(line: &str) {
    progress::say(&text::printable(line));
}

pub(crate) fn say_labelled(label: impl std::fmt::Display, line: &str) {
    progress::say(&format!("{label}: {}", text::printable(line)));
}
