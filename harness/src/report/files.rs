//! Writes a report's folder, and reads a report back.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::Value;

use super::{Report, SCHEMA, html, junit, markdown};
use crate::{exit::BadInput, text, user_file};

/// The name of the file from which all others are made.
pub const REPORT_FILE: &str = "report.json";

/// Writes `report.json`, `junit.xml`, `summary.md` and `report.html`, each in one step and without secrets.
///
/// One that fails does not keep the others from being written.
pub fn write_all(report: &Report, dir: impl AsRef<Path>) -> Result<()> {
    let dir = dir.as_ref();
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let report = report.with_text(text::without_secrets)?;
    let shown = report.with_text(text::printable)?;
    let outputs = [
        (REPORT_FILE, serde_json::to_string_pretty(&report).map(|json| json + "\n").map_err(Into::into)),
        ("junit.xml", junit::render(&shown)),
        ("summary.md", Ok(markdown::render(&shown))),
        ("report.html", Ok(html::render(&shown))),
    ];
    let write = |(name, contents): (&str, Result<String>)| {
        let written = contents.and_then(|contents| write_whole(dir, name, &contents));
        written.err().map(|error| format!("cannot write {}: {error:#}", dir.join(name).display()))
    };
    let failures: Vec<String> = outputs.into_iter().filter_map(write).collect();
    if !failures.is_empty() {
        bail!(failures.join("\n"));
    }
    Ok(())
}

impl Report {
    /// Reads a `report.json`, or the one in a folder. Every error is a [`BadInput`].
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = Self::file_at(path.as_ref());
        let json = user_file::read_text(&path)?;
        let name = path.display();
        let explain = |error: serde_json::Error| match error.is_eof() {
            true => BadInput(format!("{name} is cut short: {error}")),
            false => BadInput(format!("{name} is not a loadproof report: {error}")),
        };
        let Header { schema } = serde_json::from_str(&json).map_err(explain)?;
        if schema > SCHEMA {
            let ours = env!("CARGO_PKG_VERSION");
            bail!(BadInput(format!(
                "{name} has schema {schema}, but loadproof {ours} reads only up to schema {SCHEMA}: use a newer loadproof"
            )));
        }
        Ok(serde_json::from_str(&json).map_err(explain)?)
    }

    /// The schema that a file claims, even if the rest of it is unknown to this release.
    pub fn schema_of(path: impl AsRef<Path>) -> Option<u32> {
        let json = user_file::read_text(&Self::file_at(path.as_ref())).ok()?;
        serde_json::from_str::<Header>(&json).ok().map(|header| header.schema)
    }

    /// The same report with every string changed, so that no field can be forgotten.
    pub(super) fn with_text(&self, change: fn(&str) -> String) -> Result<Self> {
        Ok(serde_json::from_value(change_strings(serde_json::to_value(self)?, change))?)
    }

    fn file_at(path: &Path) -> std::path::PathBuf {
        if path.is_dir() { path.join(REPORT_FILE) } else { path.to_owned() }
    }
}

#[derive(Deserialize)]
struct Header {
    schema: u32,
}

fn change_strings(value: Value, change: fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(&text).into(),
        Value::Array(items) => items.into_iter().map(|item| change_strings(item, change)).collect(),
        Value::Object(map) => map.into_iter().map(|(key, item)| (change(&key), change_strings(item, change))).collect(),
        other => other,
    }
}

fn write_whole(dir: &Path, name: &str, contents: &str) -> Result<()> {
    let part = dir.join(format!(".{name}.{}", std::process::id()));
    let written = fs::write(&part, contents).and_then(|()| fs::rename(&part, dir.join(name)));
    Ok(written.inspect_err(|_| drop(fs::remove_file(&part)))?)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::{exit::Exit, report::samples};

    #[test]
    fn the_published_schema_is_current() {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/report.schema.json");
        let current = schemars::schema_for!(Report).to_value();
        if std::env::var_os("UPDATE_SCHEMA").is_some() {
            fs::write(&path, format!("{current:#}\n")).unwrap();
        }
        let published: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        assert!(published == current, "run `UPDATE_SCHEMA=1 cargo test --workspace --lib published_schema`");
    }

    #[test]
    fn a_report_reads_back_the_same() {
        let dir = tempfile::tempdir().unwrap();
        write_all(&samples::varied(), &dir).unwrap();
        assert_eq!(Report::read(&dir).unwrap(), samples::varied());
    }

    #[test]
    fn no_file_holds_a_secret_or_an_escape() {
        let dir = tempfile::tempdir().unwrap();
        write_all(&samples::hostile(), &dir).unwrap();
        let files: Vec<_> = fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert_eq!(files.len(), 4);
        for file in files {
            let contents = fs::read_to_string(&file).unwrap();
            assert!(contents.contains("add-mask"), "{}", file.display());
            assert!(!contents.contains("hunter2") && !contents.contains('\x1b'), "{}", file.display());
        }
    }

    #[test]
    fn one_blocked_output_does_not_stop_the_rest() {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("junit.xml")).unwrap();
        assert!(write_all(&samples::varied(), &dir).unwrap_err().to_string().contains("junit.xml"));
        assert!([REPORT_FILE, "summary.md", "report.html"].iter().all(|name| dir.path().join(name).is_file()));
    }

    #[rstest]
    #[case(r#"{"schema": 2, "cells": "of another shape"}"#, "has schema 2, but")]
    #[case(r#"{"schema": 1, "complete": tr"#, "is cut short")]
    #[case("", "is cut short")]
    #[case(r#"{"name": "something else"}"#, "is not a loadproof report")]
    fn what_cannot_be_read_is_refused_by_name(#[case] json: &str, #[case] words: &str) {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(REPORT_FILE), json).unwrap();
        let error = Report::read(&dir).unwrap_err();
        assert!(error.to_string().contains(&format!("report.json {words}")), "{error}");
        assert_eq!(Exit::of_error(&error), Exit::BadInput);
    }
}
