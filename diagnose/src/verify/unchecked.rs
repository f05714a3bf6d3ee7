//! Tells of the fields that may name an image, and that were not checked.

use std::collections::BTreeSet;

use loadproof_cluster::command::quote;

use crate::{
    answer::Answer,
    manifests::{Reason, Unchecked},
};

/// A container whose image is unknown is a doubt. A field that only looks like an image is a warning.
pub(super) fn tell(fields: &[Unchecked], answer: &mut Answer) {
    let mut told = BTreeSet::new();
    for field in fields {
        let is_doubt = field.reason == Reason::NotAName;
        if told.insert((&field.text, is_doubt)) {
            let lines = if is_doubt { &mut answer.doubts } else { &mut answer.warnings };
            lines.push(describe(field));
        }
    }
}

pub(super) fn describe(Unchecked { file, text, reason, object, field, line }: &Unchecked) -> String {
    let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
    let why = match reason {
        Reason::NotAName => &format!(
            "it is not an image's name; if a controller fills it in, add the real name and --ignore {}",
            quote(text)
        ),
        Reason::InParts => "a chart or a controller completes it; add the whole name to check it",
        Reason::Unsure => "if pods run it, add it as an argument",
        Reason::Replaced => "a later key of the same name replaces it",
    };
    format!("`{text}` in {field} of {object} ({file}{line}) is not checked: {why}")
}
