//! Made-up reports in a scratch folder, for the commands that only read reports.

#![allow(dead_code, reason = "each test program uses a part")]

use std::{fs, path::PathBuf, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const POLICY: &str = "cells = ['kind-podman']\nscenarios = ['multi-image-merge']\n";

/// A user's list, in which the fault `x` explains a merge in `batch`.
pub const OWN_LIST: &str =
    "[[fault]]\nid = 'x'\nsummary = ''\nchecks = ['multi-image-merge/batch']\nfindings = ['merged']";

pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn write(&self, path: &str, contents: impl ToString) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents.to_string()).unwrap();
    }

    /// Runs loadproof here as a step on GitHub Actions, expects its exit status, and returns all that it printed.
    #[track_caller]
    pub fn run(&self, arguments: &str, status: i32) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_loadproof"));
        command.args(arguments.split(' ')).current_dir(&self.0).env("NO_COLOR", "1");
        let output = command.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", "step.md").output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{printed}");
        printed
    }

    /// As [`run`](Self::run), and expects these words.
    #[track_caller]
    pub fn says(&self, arguments: &str, status: i32, words: &str) {
        let printed = self.run(arguments, status);
        assert!(printed.contains(words), "{printed}");
    }
}

pub fn report(cells: &[Value]) -> Value {
    json!({"schema": 1, "complete": true, "wall_s": 1.0, "cells": cells})
}

/// A run of kind on podman, with some fields of its cell replaced.
pub fn podman_with(checks: &[Value], fields: Value) -> Value {
    report(&[with(cell("kind-podman", checks), fields)])
}

pub fn podman(checks: &[Value]) -> Value {
    podman_with(checks, json!({}))
}

/// A cell with a name such as `kind-docker`.
pub fn cell(name: &str, checks: &[Value]) -> Value {
    let (provider, runtime) = name.split_once('-').unwrap();
    json!({"provider": provider, "provider_version": "0.33.0", "runtime": runtime, "nodes": "upstream", "keeper": true,
        "checks": checks})
}

/// `result` is a verdict, then any findings, as in `fail merged missing`.
pub fn check(name: &str, result: &str) -> Value {
    let mut words = result.split(' ');
    let verdict = words.next();
    let findings: Vec<Value> = words.map(|id| json!({"id": id, "node": "worker", "image": "app"})).collect();
    json!({"scenario": "multi-image-merge", "check": name, "verdict": verdict, "provoked": false, "findings": findings})
}

pub fn batch(result: &str) -> Value {
    check("batch", result)
}

/// What the known fault of `batch` needs beside it.
pub fn control() -> Value {
    check("one-by-one", "pass")
}

/// The object with some fields replaced.
pub fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}
