//! A report as one page that loads nothing from elsewhere. Only its filter needs a script.

mod details;
mod failures;
mod history;
mod timeline;

use std::collections::BTreeSet;

use loadproof_model::text;
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub use self::history::history_page;
use super::{
    CellReport, CheckReport, Report,
    describe::{self, Standing},
    story,
};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// With more cells than this, a result shows only its outcome.
const MOST_WIDE_CELLS: usize = 2;

pub(super) fn render(report: &Report) -> String {
    let (standing, conclusion) = story::headline(report);
    let (waived, caveats): (Vec<String>, Vec<String>) =
        story::caveats(report).into_iter().partition(|caveat| caveat.starts_with(CellReport::WAIVED));
    let body = html! {
        header {
            p.muted { (byline(report)) }
            h1.(class(standing)) { (conclusion) }
            p.counts { (story::counts(report)) }
            @for caveat in caveats {
                p.caveat.fail[caveat.starts_with("red:") || caveat.starts_with("error:")] { (with_code(&caveat)) }
            }
            @if !waived.is_empty() {
                details {
                    summary { (text::count(waived.len(), "objection")) " waived" }
                    @for caveat in waived { p.caveat { (with_code(&caveat)) } }
                }
            }
        }
        main {
            (failures::section(report))
            (matrix(report))
            (details::section(report))
            (timeline::section(report))
            h2 { "What ran" }
            @for cell in &report.cells { (parts(cell)) }
        }
        script { (PreEscaped(include_str!("page.js"))) }
    };
    page(conclusion, &body)
}

fn page(title: &str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "loadproof: " (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { (body) }
        }
    };
    page.into_string()
}

fn byline(report: &Report) -> String {
    let started = report.started.parse::<jiff::Timestamp>().ok();
    let mut parts = vec![format!("loadproof {}", report.loadproof)];
    parts.extend(started.map(|started| started.strftime("%Y-%m-%d %H:%M UTC").to_string()));
    parts.extend(report.profile.map(|profile| format!("{profile} profile")));
    parts.push(format!("{:.0} s", report.wall_s));
    parts.join(" · ")
}

fn matrix(report: &Report) -> Markup {
    html! {
        h2 { "Checks" }
        div #filter hidden {
            input #words type="search" placeholder="Filter by check, finding or fault" aria-label="Filter";
            label { input #attention type="checkbox"; " Only what needs attention" }
        }
        div.scroll { table.compact[report.cells.len() > MOST_WIDE_CELLS] {
            thead { tr {
                th scope="col" { "Check" }
                @for cell in &report.cells {
                    th scope="col" { (cell.name()) small { (cell.provider_version) span.brief { ", " (cell.nodes) " nodes" } } }
                }
            } }
            (by_scenario(report, row))
        } }
        p #nothing .muted hidden { "No check matches." }
    }
}

/// Each check once, under the name of its scenario. `row` gets its heading, and its result in each cell.
fn by_scenario(report: &Report, row: fn(Markup, &[Option<&CheckReport>]) -> Markup) -> Markup {
    let mut seen = BTreeSet::new();
    let checks = Vec::from_iter(report.checks().filter(|check| seen.insert(check.id())));
    html! {
        @for scenario in text::distinct(checks.iter().map(|check| &check.scenario)) {
            tbody {
                tr.scenario { th scope="rowgroup" colspan=(report.cells.len() + 1) { span { (scenario) } } }
                @for check in checks.iter().filter(|check| check.scenario == *scenario) {
                    @let results = Vec::from_iter(report.cells.iter().map(|cell| cell.check(&check.id())));
                    (row(html! { th scope="row" title=(check.claim) { (check.check) } }, &results))
                }
            }
        }
    }
}

fn row(heading: Markup, results: &[Option<&CheckReport>]) -> Markup {
    let checks = || results.iter().flatten();
    html! {
        tr data-words=(checks().map(|check| words(check)).collect::<Vec<_>>().join(" "))
            data-attention[checks().any(|check| Standing::of(check).needs_attention())] {
            (heading)
            @for (column, check) in results.iter().enumerate() {
                td { @if let Some(check) = check { (result(column, check)) } @else { (not_run()) } }
            }
        }
    }
}

fn result(column: usize, check: &CheckReport) -> Markup {
    html! {
        a.result.provoked[check.provoked] href={ "#" (anchor(column, check)) } title=(describe::check_brief(check)) {
            (badge(Standing::of(check))) " " span.brief { (describe::check_brief(check)) }
        }
    }
}

fn not_run() -> Markup {
    html! { span.muted.absent title="not run" { "–" } }
}

fn parts(cell: &CellReport) -> Markup {
    html! {
        h3 { (describe::cell_title(cell)) }
        ul.facts {
            @for fact in describe::cell_facts(cell) { li { (with_code(&fact)) } }
            @if !cell.architecture.is_empty() { li { "architecture: " (cell.architecture) } }
            @if !cell.provider_sha256.is_empty() { li { "SHA-256 of " (cell.provider) ": " (cell.provider_sha256) } }
        }
    }
}

/// A sentence in which backticks mark commands and names.
fn with_code(sentence: &str) -> Markup {
    let is_paired = sentence.matches('`').count().is_multiple_of(2);
    html! {
        @for (index, part) in sentence.split(|character| is_paired && character == '`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

fn linked(name: &str, link: Option<&str>) -> Markup {
    html! { @if let Some(link) = link { a href=(link) rel="noreferrer" { (name) } } @else { (name) } }
}

fn badge(standing: Standing) -> Markup {
    html! { span.badge.(class(standing)) { (standing) } }
}

fn class(standing: Standing) -> String {
    standing.to_string().to_lowercase()
}

/// What the filter searches.
fn words(check: &CheckReport) -> String {
    let findings: String = check.finding_ids().iter().map(|id| format!(" {id}")).collect();
    format!("{} {} {}{findings}", check.id(), Standing::of(check), describe::check_brief(check)).to_lowercase()
}

fn anchor(column: usize, check: &CheckReport) -> String {
    format!("{}/{}", column + 1, percent_encoded(&check.id()))
}

fn percent_encoded(path: &str) -> String {
    let encode = |byte: u8| match byte.is_ascii_alphanumeric() || b"/.-_".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    path.bytes().map(encode).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::samples;

    #[test]
    fn foreign_text_is_no_markup_and_no_link() {
        let page = render(&samples::hostile());
        assert_eq!(page.matches("<script").count(), 1);
        assert!(page.contains("&lt;script&gt;alert(1)") && !page.contains("href=\"javascript"));
    }

    #[test]
    fn every_result_leads_to_its_details() {
        let report = samples::varied();
        let page = render(&report);
        for anchor in report.checks().map(|check| anchor(0, check)) {
            assert!(page.contains(&format!("href=\"#{anchor}\"")) && page.contains(&format!("id=\"{anchor}\"")));
        }
    }

    #[test]
    fn only_the_lines_that_differ_are_marked() {
        let page = render(&samples::varied());
        assert!(page.contains("<del>  app-b:v1 app-b</del>") && page.contains("<ins>  app-b:v1 app-a</ins>"));
        assert_eq!((page.matches("<del>").count(), page.matches("<ins>").count()), (1, 1));
    }

    #[test]
    fn a_failure_of_many_cells_comes_first_and_once_with_a_link_for_each() {
        let mut report = samples::varied();
        report.cells = vec![report.cells[0].clone(); 8];
        let (page, failed) = (render(&report), report.checks().find(|check| check.is_new_failure()).unwrap());
        let (top, rest) = page.split_once("<h2>Checks</h2>").unwrap();
        assert_eq!(top.matches(&format!(">{}<", failed.id())).count(), 1);
        assert!((0..8).all(|column| top.contains(&format!("href=\"#{}\"", anchor(column, failed)))));
        assert!(top.find("badge fail") < top.find("kind#3306") && rest.contains("<table class=\"compact\">"));
    }
}
