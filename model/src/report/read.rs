//! Parses a stored report, and cleans one for storing.

use anyhow::Result;
use serde::Deserialize;

use super::{Report, SCHEMA};
use crate::{Error::BadInput, reference::Reference, text};

/// The name of the file from which all others are made.
pub const REPORT_FILE: &str = "report.json";

impl Report {
    /// Parses the text of a `report.json`, which errors call `name`.
    pub fn parse(json: &str, name: &str) -> crate::Result<Self> {
        let explain = |error: serde_json::Error| match error.is_eof() {
            true => BadInput(format!("{name} is cut short: {error}")),
            false => BadInput(format!("{name} is not a loadproof report: {error}")),
        };
        let Header { schema } = serde_json::from_str(json).map_err(explain)?;
        if schema > SCHEMA {
            let ours = env!("CARGO_PKG_VERSION");
            return Err(BadInput(format!(
                "{name} has schema {schema}, but loadproof {ours} reads only up to schema {SCHEMA}: use a newer loadproof"
            )));
        }
        serde_json::from_str(json).map_err(explain)
    }

    /// The schema that a file claims, even if the rest of it is unknown to this release.
    pub fn schema_in(json: &str) -> Option<u32> {
        serde_json::from_str::<Header>(json).ok().map(|header| header.schema)
    }

    /// The same report with every string changed, so that no field can be forgotten.
    pub fn with_text(&self, change: fn(&str) -> String) -> Result<Self> {
        Ok(text::in_every_string(self, change)?)
    }

    /// The same report without secrets. The names of a cell and its node image hold none, and a gate compares them.
    pub fn without_secrets(&self) -> Result<Self> {
        let mut clean = self.with_text(text::without_secrets)?;
        for (clean, cell) in clean.cells.iter_mut().zip(&self.cells) {
            if cell.node_image.parse::<Reference>().is_ok() {
                clean.node_image.clone_from(&cell.node_image);
            }
            if cell.label.as_ref().is_some_and(|label| !label.contains([':', '=', ' ', '\n'])) {
                clean.label.clone_from(&cell.label);
            }
        }
        Ok(clean)
    }
}

#[derive(Deserialize)]
struct Header {
    schema: u32,
}
