//! The page's account of each check, with the expected and the actual listing side by side.

use std::{cmp::Reverse, path::Path};

use loadproof_model::text;
use maud::{Markup, html};
use similar::ChangeTag;

use super::{anchor, badge, class, percent_encoded, with_code, words};
use crate::report::{
    CheckReport, Report,
    describe::{self, Standing},
    story,
};

/// The worst come first. Those that need no attention show only when the matrix links to them.
pub(super) fn section(report: &Report) -> Markup {
    let mut checks = Vec::from_iter(story::with_columns(report));
    checks.sort_by_key(|(_, check)| Reverse(Standing::of(check)));
    html! {
        @if report.checks().any(|check| Standing::of(check).needs_attention()) { h2 { "Details" } }
        @for (column, check) in checks {
            @let standing = Standing::of(check);
            article.(class(standing)).quiet[!standing.needs_attention()] id=(anchor(column, check))
                data-words=(words(check)) data-attention[standing.needs_attention()] {
                h3 { (badge(standing)) " " (check.id()) " " span.muted { "in " (report.cells[column].name()) } }
                p.muted { (with_code(&check.claim)) " " span.brief { (describe::check_brief(check)) } }
                (account(check))
            }
        }
    }
}

fn account(check: &CheckReport) -> Markup {
    let is_web_address = |link: &mut String| link.starts_with("https://") || link.starts_with("http://");
    // Files and the upstream report get links of their own.
    let mut told = CheckReport { reproducer: None, evidence: Vec::new(), ..check.clone() };
    let link = told.known_fault_details.as_mut().and_then(|fault| fault.link.take_if(is_web_address));
    let lines = describe::check_details(&told, Path::new(""));
    html! {
        @if !lines.is_empty() { pre { (lines.join("\n")) } }
        (listings(check))
        @for load in check.loads.iter().filter(|load| !load.output.trim().is_empty()) {
            details { summary { "Output of " code { (load.command) } } pre { (load.output) } }
        }
        p.links {
            @if let Some(link) = link { a href=(link) rel="noreferrer" { "Upstream report" } }
            @for path in check.reproducer.iter().chain(&check.evidence) {
                a href={ "./" (percent_encoded(path)) } title=(path) { (path.rsplit('/').next().unwrap_or(path)) }
            }
        }
    }
}

fn listings(check: &CheckReport) -> Markup {
    let (expected, actual) = (check.expected_listing.as_deref(), check.actual_listing.as_deref());
    let changes = text::line_changes(expected.or(actual).unwrap_or(""), actual.or(expected).unwrap_or(""));
    let side = |title: &str, other_side: ChangeTag| {
        html! {
            figure {
                figcaption { (title) }
                pre {
                    @for (tag, line) in changes.iter().filter(|(tag, _)| *tag != other_side) {
                        @match tag {
                            ChangeTag::Equal => span { (line) },
                            ChangeTag::Delete => del { (line) },
                            ChangeTag::Insert => ins { (line) },
                        }
                    }
                }
            }
        }
    };
    html! {
        div.listings {
            @if expected.is_some() { (side("Expected listing", ChangeTag::Insert)) }
            @if actual.is_some() { (side("Actual listing", ChangeTag::Delete)) }
        }
    }
}
