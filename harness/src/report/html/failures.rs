//! The top of the page: what is new, and then each known bug, once for all the cells that have it.

use maud::{Markup, html};

use super::{anchor, badge, linked, with_code};
use crate::report::{
    Report,
    story::{self, Trouble},
};

pub(super) fn section(report: &Report) -> Markup {
    let (new, known) = story::troubles(report);
    html! {
        @if !new.is_empty() { h2 { "Needs attention" } }
        @for one in &new {
            p.failure {
                (badge(one.standing)) b { (one.name) } span { (with_code(&one.what)) }
                @for of_a_cell in one.checks.chunk_by(|one, next| one.0 == next.0) {
                    @let (cell, check) = of_a_cell[0];
                    a href={ "#" (anchor(cell, check)) } { (report.cells[cell].name()) }
                }
            }
        }
        @if !known.is_empty() { h2 { "Known bugs" } p.muted { (with_code(&story::about_known_bugs(report))) } }
        @for one in &known { (bug(one, report)) }
    }
}

fn bug(bug: &Trouble, report: &Report) -> Markup {
    let (cell, first) = bug.checks[0];
    html! {
        p.bug {
            b { (linked(&bug.name, bug.link())) }
            span {
                (with_code(&bug.what)) ". "
                @if let Some(way) = bug.way_round() { span.muted { "To avoid it, " (with_code(way)) "." } }
            }
            a href={ "#" (anchor(cell, first)) } { (bug.extent(report)) }
        }
    }
}
