//! The page of `loadproof history`.

use loadproof_model::{history::Series, text};
use maud::{Markup, html};

use super::{badge, by_scenario, linked, not_run, page, with_code};
use crate::report::{
    CheckReport, Report,
    describe::{self, Standing},
};

/// For each set-up, where each fault began and ended, and then checks down and releases across.
pub fn history_page(all: &[Series]) -> String {
    let body = html! {
        header { h1 { "Loading images, release by release" } }
        main { @for series in all { (section(series)) } }
    };
    page("release by release", &body)
}

fn section(series: &Series) -> Markup {
    let (episodes, report) = (series.episodes(), Report { cells: series.releases.clone(), ..Report::default() });
    let link = |fault: &String| {
        report.checks().find(|check| check.known_fault.as_ref() == Some(fault)).and_then(describe::upstream_link)
    };
    html! {
        h2 { (with_code(&series.title)) }
        p.muted {
            (text::count(series.releases.len(), "release")) ". Each fault is placed by the releases that were run."
            @if series.releases.iter().any(|cell| cell.used_the_lab()) {
                " The lab was used, and lab nodes say nothing about the providers' own node images."
            }
        }
        @if episodes.is_empty() { p { "No check failed in any release." } }
        @for episode in &episodes {
            article.known {
                h3 { (linked(&episode.fault, link(&episode.fault))) }
                p { b { "Began" } " " (episode.began) ". " b { "Ended" } " " (episode.ended) "." }
                p.muted { (episode.checks.join(", ")) }
            }
        }
        div.scroll { table.compact.releases {
            thead { tr {
                th scope="col" { "Check" small { "containerd" } }
                @for cell in &report.cells { th scope="col" { span { (cell.provider_version) } small { (cell.containerd_version) } } }
            } }
            (by_scenario(&report, row))
        } }
    }
}

fn row(heading: Markup, results: &[Option<&CheckReport>]) -> Markup {
    html! {
        tr {
            (heading)
            @for check in results {
                @match check {
                    Some(check) => td title=(describe::check_brief(check)) { (badge(Standing::of(check))) },
                    None => td { (not_run()) },
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::samples;

    #[test]
    fn a_known_fault_links_to_its_report() {
        let page = history_page(&Series::all_in(&[&samples::varied()]));
        assert!(page.contains(r#"/kind/issues/3306" rel="noreferrer">kind#3306</a>"#), "{page}");
    }

    #[test]
    fn foreign_text_is_no_markup_and_no_link() {
        let page = history_page(&Series::all_in(&[&samples::hostile()]));
        assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains("href=\"javascript"));
    }
}
