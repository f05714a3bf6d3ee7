//! Every `loadproof` command in the manual and in `--help` parses, and each that needs no cluster runs.

mod made_up;

use std::{fs, path::Path, process::Command};

use clap::{CommandFactory, Parser};
use loadproof::Cli;
use loadproof_harness::fixture::{Architecture, Archive, Compression, Fixture, Shape};
use made_up::{Folder, batch, control, podman_with, with};
use regex::Regex;
use serde_json::json;

const NEED_NO_CLUSTER: [&str; 8] = ["compare", "doctor", "gate", "history", "inspect", "list", "matrix", "report-bug"];

fn pages() -> String {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let files =
        fs::read_dir(top.join("docs")).unwrap().map(|entry| entry.unwrap().path()).chain([top.join("README.md")]);
    let pages = files.filter(|file| file.extension().is_some_and(|ending| ending == "md"));
    pages.map(|page| fs::read_to_string(page).unwrap()).collect()
}

fn blocks(language: &str) -> Vec<String> {
    let block = Regex::new(&format!("(?s)```{language}\n(.*?)```")).unwrap();
    block.captures_iter(&pages()).map(|found| found[1].to_owned()).collect()
}

fn commands_in(text: &str) -> Vec<Vec<String>> {
    let command = Regex::new(r"(?m)(?:^\s*|\| |kubectl )(loadproof .*?)(?: >.*)?$").unwrap();
    // The last line of a quoted script ends in a quote.
    let words = |line: &str| shlex::split(line).or_else(|| shlex::split(line.strip_suffix('\'')?)).unwrap();
    command.captures_iter(text).map(|found| words(&found[1])).collect()
}

fn examples(command: &clap::Command) -> Vec<Vec<String>> {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let mut all = commands_in(help.split_once("Example:").map_or("", |(_, lines)| lines));
    assert!(!all.is_empty(), "`{} --help` has no example", command.get_name());
    all.extend(command.get_subcommands().filter(|inner| !inner.is_hide_set()).flat_map(examples));
    all
}

/// What the manual's commands take for granted.
fn readers_folder() -> Folder {
    let folder = Folder::new();
    let policy = blocks("toml").into_iter().find(|block| block.starts_with("cells = [\"kind-podman\"]\n")).unwrap();
    for name in [".github/loadproof.toml", "loadproof.toml"] {
        folder.write(name, &policy);
    }
    folder.write("known-faults.toml", blocks("toml").iter().find(|block| block.starts_with("[[fault]]")).unwrap());
    folder.write("bin/kind", "a stand-in");
    let sum = loadproof_harness::fixture::digest(b"a stand-in").replace("sha256:", "");
    let script = "kind-podman/multi-image-merge/batch/reproduce.sh";
    let known = with(batch("fail merged"), json!({"known_fault": "kind#3306", "reproducer": script}));
    let run = podman_with(&[control(), known], json!({"provider_sha256": sum}));
    for place in ["report", "reports/a", "old", "new", "last-release", "target/loadproof"] {
        folder.write(&format!("{place}/report.json"), &run);
        folder.write(&format!("{place}/{script}"), "load loads 300 \"$provider\" load docker-image a b");
    }
    let image = [Fixture::new("app", Shape::OneLayer, Architecture::Amd64).named("a.test/b:c")];
    Archive::oci(&image).write(&folder.path("images.tar")).unwrap();
    Archive::oci(&image).compressed(Compression::Gzip).write(&folder.path("more.tar.gz")).unwrap();
    tar::Archive::new(fs::File::open(folder.path("images.tar")).unwrap()).unpack(folder.path("oci-folder")).unwrap();
    folder
}

#[test]
fn every_command_parses_and_each_that_needs_no_cluster_runs() {
    let (folder, mut ran) = (readers_folder(), Vec::new());
    for words in [commands_in(&blocks("sh").concat()), examples(&Cli::command())].concat() {
        Cli::try_parse_from(&words).unwrap_or_else(|error| panic!("{words:?}: {error}"));
        let needs_a_runtime = words[1] == "inspect" && words[2].contains(':');
        if !NEED_NO_CLUSTER.contains(&words[1].as_str()) || needs_a_runtime {
            continue;
        }
        let mut command = Command::new(env!("CARGO_BIN_EXE_loadproof"));
        command.args(&words[1..]).current_dir(&folder.0).env_remove("GITHUB_ACTIONS");
        command.env("LOADPROOF_NODES", "lab").env("LOADPROOF_RUNTIME_FROM", "lab");
        command.env("LOADPROOF_CACHE", folder.path("cache")).env("LOADPROOF_REGISTRY_PROBE", "http://127.0.0.1:0");
        let output = command.stdin(fs::File::open(folder.path("images.tar")).unwrap()).output().unwrap();
        // `doctor` may well have something to mend on this machine, and the archive is for one platform.
        let is_a_verdict = match output.status.code() {
            Some(3) => words[1] == "doctor",
            Some(1) => words.contains(&"linux/arm64".to_owned()),
            status => status == Some(0),
        };
        assert!(is_a_verdict, "{words:?}: {}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
        ran.push(words[1].clone());
    }
    assert!(NEED_NO_CLUSTER.iter().all(|name| ran.iter().any(|own| own == name)), "{ran:?}");
}

#[test]
fn the_plugin_calls_itself_by_the_name_that_was_typed() {
    let folder = Folder::new();
    let link = folder.path("kubectl-loadproof");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_loadproof"), &link).unwrap();
    let help = Command::new(link).args(["why", "--help"]).output().unwrap().stdout;
    assert!(String::from_utf8(help).unwrap().contains("Usage: kubectl loadproof why"));
}
