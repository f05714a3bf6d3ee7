//! Writes a report's folder.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use loadproof_model::{
    text,
    verdict::{CellRecord, CheckRecord},
};

use super::{CellReport, REPORT_FILE, Report, html, junit, markdown};

/// Writes `report.json`, `junit.xml`, `summary.md` and `report.html`, each in one step and without secrets.
///
/// One that fails does not keep the others from being written.
pub fn write_all(report: &Report, dir: impl AsRef<Path>) -> Result<()> {
    let dir = dir.as_ref();
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let report = report.without_secrets()?;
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
    ensure!(failures.is_empty(), failures.join("\n"));
    Ok(())
}

/// Writes `records.json` into the cell's folder below `dir`, without secrets.
pub(crate) fn write_records(cell: &CellReport, mut checks: Vec<CheckRecord>, dir: &Path) -> Result<()> {
    let dir = dir.join(cell.name());
    checks.sort_by_key(CheckRecord::id);
    let record = text::in_every_string(&CellRecord { cell: cell.clone(), checks }, text::without_secrets)?;
    let json = serde_json::to_string(&record)?;
    let written = fs::create_dir_all(&dir).map_err(Into::into).and_then(|()| write_whole(&dir, "records.json", &json));
    written.with_context(|| format!("cannot write {}", dir.join("records.json").display()))
}

fn write_whole(dir: &Path, name: &str, contents: &str) -> Result<()> {
    let part = dir.join(format!(".{name}.{}", std::process::id()));
    let written = fs::write(&part, contents).and_then(|()| fs::rename(&part, dir.join(name)));
    Ok(written.inspect_err(|_| drop(fs::remove_file(&part)))?)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::Value;

    use super::*;
    use crate::{report::samples, stored};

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
        assert_eq!(stored::report(&dir).unwrap(), samples::varied());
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
        let error = stored::report(&dir).unwrap_err();
        assert!(error.to_string().contains(&format!("report.json {words}")), "{error}");
    }
}
