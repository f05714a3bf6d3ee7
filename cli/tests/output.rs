//! What the binary prints of other people's text, and what it does when it cannot print.

use std::{fs::File, path::Path, process::Command};

use loadproof_harness::fixture::{Architecture, Archive, Fixture, Shape};
use rstest::rstest;

const FORGED: &str = "x\n::error::x\n  fix it:\n    true ##[group]";

fn loadproof() -> Command {
    Command::new(env!("CARGO_BIN_EXE_loadproof"))
}

fn write_archive(path: &Path, name: &str) {
    Archive::oci(&[Fixture::new("app", Shape::OneLayer, Architecture::Amd64).named(name)]).write(path).unwrap();
}

#[rstest]
#[case::a_name(&["inspect", "named.tar"])]
#[case::a_name_in_json(&["inspect", "named.tar", "--json"])]
#[case::an_error(&["inspect", FORGED])]
#[case::an_image(&["verify", FORGED])]
#[case::a_pod(&["why", FORGED])]
#[case::a_subcommand(&[FORGED])]
fn foreign_text_gives_no_command_and_forges_no_mend(#[case] words: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    write_archive(&folder.path().join("named.tar"), FORGED);
    let output = loadproof().args(words).current_dir(&folder).env_clear().env("HOME", folder.path()).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(printed.contains("::error::x") && !printed.contains("##["), "{printed}");
    assert!(printed.lines().map(str::trim).all(|line| !line.starts_with("::") && line != "fix it:"), "{printed}");
}

#[cfg(target_os = "linux")]
#[rstest]
#[case(&["inspect", "app.tar", "--json"])]
#[case(&["inspect", "app.tar"])]
#[case(&["list"])]
fn an_answer_that_was_lost_is_no_success(#[case] words: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    write_archive(&folder.path().join("app.tar"), "example.test/app:v1");
    let full = File::options().write(true).open("/dev/full").unwrap();
    let output = loadproof().args(words).current_dir(&folder).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write to standard output: No space left"));
}
