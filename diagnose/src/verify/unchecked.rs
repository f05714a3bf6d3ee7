//! Tells of the fields that may name an image, and that were not checked.

use std::{collections::BTreeSet, fmt};

use loadproof_cluster::command::quote;
use serde::Serialize;

use crate::{
    answer::Answer,
    manifests::{Reason, Unchecked},
};

/// A field of a manifest that was not checked.
#[derive(Clone, Debug, Serialize)]
pub struct UncheckedField {
    /// The file, the rendered folder or standard input.
    pub(crate) file: String,
    /// The field.
    #[serde(flatten)]
    pub(crate) field: Unchecked,
}

/// A container whose image is unknown is a doubt. A field that only looks like an image is a warning.
pub(super) fn tell(fields: &[UncheckedField], answer: &mut Answer) {
    let mut told = BTreeSet::new();
    for unchecked in fields {
        let is_doubt = unchecked.field.reason == Reason::NotAName;
        if told.insert((&unchecked.field.text, is_doubt)) {
            let lines = if is_doubt { &mut answer.doubts } else { &mut answer.warnings };
            lines.push(unchecked.to_string());
        }
    }
}

impl fmt::Display for UncheckedField {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Unchecked { text, reason, object, field, line } = &self.field;
        let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
        write!(formatter, "`{text}` in {field} of {object} ({}{line}) is not checked: ", self.file)?;
        match reason {
            Reason::NotAName => write!(
                formatter,
                "it is not an image's name; if a controller fills it in, add the real name and --ignore {}",
                quote(text)
            ),
            Reason::InParts => {
                formatter.write_str("a chart or a controller completes it; add the whole name to check it")
            }
            Reason::Unsure => formatter.write_str("if pods run it, add it as an argument"),
            Reason::Replaced => formatter.write_str("a later key of the same name replaces it"),
        }
    }
}
