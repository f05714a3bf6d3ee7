//! The step's summary and annotations on GitHub Actions.

use std::{env, fs::File, io::Write, path::Path};

use loadproof_cluster::progress;
use loadproof_model::text;

use super::{
    Report,
    describe::{self, Standing},
    markdown,
};

/// Under GitHub Actions, adds the report to the step's summary and annotates what needs attention. Elsewhere, nothing.
pub fn publish_to_github(report: &Report) {
    if env::var_os("GITHUB_ACTIONS").is_none_or(|value| value != "true") {
        return;
    }
    // The runner reads commands from both streams, and standard output may be on its way into a file.
    annotations(report).iter().for_each(|line| progress::note(line));
    let Some(path) = env::var_os("GITHUB_STEP_SUMMARY") else { return };
    if let Err(error) = add_to_summary(report, Path::new(&path)) {
        progress::note(&format!("warning: cannot write the step's summary: {error:#}"));
    }
}

fn add_to_summary(report: &Report, file: &Path) -> anyhow::Result<()> {
    let summary = markdown::render(&report.with_text(|foreign| text::printable(&text::without_secrets(foreign)))?);
    Ok(File::options().create(true).append(true).open(file)?.write_all(summary.as_bytes())?)
}

fn annotations(report: &Report) -> Vec<String> {
    if let Some(objections) = &report.objections {
        // The runs have annotated their own checks.
        return objections.iter().map(|objection| annotation("error", "loadproof gate", objection)).collect();
    }
    let mut lines: Vec<String> = report.errors.iter().map(|error| annotation("error", "loadproof", error)).collect();
    for cell in &report.cells {
        for check in &cell.checks {
            let standing = Standing::of(check);
            let level = match standing {
                Standing::Pass | Standing::Skip => continue,
                Standing::Fixed => "notice",
                Standing::Known => "warning",
                Standing::Error | Standing::Flaky | Standing::Fail => "error",
            };
            let title = format!("{standing} {} in {}", check.id(), cell.name());
            let details = describe::check_details(check, Path::new("")).join("\n");
            lines.push(annotation(level, &title, &format!("{}\n{details}", describe::check_brief(check))));
        }
    }
    lines
}

fn annotation(level: &str, title: &str, message: &str) -> String {
    let data = |foreign: &str| text::inert(foreign).replace('%', "%25").replace('\n', "%0A");
    format!("::{level} title={}::{}", data(title).replace(':', "%3A").replace(',', "%2C"), data(message))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::samples;

    #[test]
    fn each_outcome_has_its_level() {
        let lines = annotations(&samples::varied());
        let starts: Vec<&str> = lines.iter().filter_map(|line| line.split(" in ").next()).collect();
        let expected = [
            "::warning title=KNOWN multi-image-merge/batch",
            "::error title=FAIL archives/junk",
            "::notice title=FIXED archives/stdin",
            "::error title=ERROR restart/node",
            "::error title=FLAKY restart/runtime",
        ];
        assert_eq!(starts, expected);
    }

    #[test]
    fn foreign_text_stays_inside_its_annotation() {
        assert_eq!(annotation("error", "a,b::c", "1%0A\n::x::\r"), r"::error title=a%2Cb%3A%3Ac::1%250A%0A\::x::\r");
    }
}
