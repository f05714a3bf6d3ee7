//! What `inspect`, `verify` and `why` answer on a machine with no runtime and no cluster.

mod mock_cluster;
mod mock_http;

use std::fs;

use loadproof_harness::fixture::{Architecture, Archive, Compression, Fixture, Image, Index, Shape};
use mock_cluster::machine::{Answer, Machine};
use rstest::rstest;

fn app(name: &str) -> [Image; 1] {
    [Fixture::new("app", Shape::Layers(3), Architecture::Amd64).named(name)]
}

fn bytes(archive: Archive) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    archive.write(file.path()).unwrap();
    fs::read(file).unwrap()
}

fn merged_by_podman() -> Vec<u8> {
    include_bytes!("../../cluster/src/archive/samples/podman-4-merged.tar.gz").to_vec()
}

/// Runs loadproof with `input` as the file `input` and on standard input.
fn loadproof(words: &str, input: &[u8]) -> Answer {
    let machine = Machine::with(&[]);
    machine.write("input", input);
    Answer::of(machine.loadproof(words).stdin(fs::File::open(machine.path("input")).unwrap()))
}

#[rstest]
#[case("inspect input", bytes(Archive::docker(&app("app:v1"))), 0, "docker.io/library/app:v1")]
#[case("inspect -", bytes(Archive::docker(&app("localhost/app")).compressed(Compression::Zstd)), 0, "will not find app:latest")]
#[case("inspect -", bytes(Archive::oci_with(&app("a.test/b:c"), Compression::Gzip, Index::Attested)), 0, "linux/amd64")]
#[case("inspect -", bytes(Archive::oci_with(&app("a.test/b:c"), Compression::None, Index::Sparse)), 1, "sparse index")]
#[case("inspect -", bytes(Archive::oci(&app("app:v1"))), 1, "misnamed: ")]
#[case("inspect -", bytes(Archive::oci(&app("a/\x1b[2J"))), 1, r"a/\u{1b}[2J")]
#[case("inspect -", merged_by_podman(), 1, "merged: ")]
#[case("inspect -", b"junk".to_vec(), 2, "cannot read standard input: it is not a tar file")]
#[case("inspect -", bytes(Archive::docker(&app("localhost/app"))), 0, "\nNo fault found, but see the ")]
#[case("inspect - --containerd v1.7.24", bytes(Archive::docker(&app("app")).compressed(Compression::Gzip)), 1, "load-failed: ")]
#[case("inspect - --containerd 1.6", vec![], 2, "choose containerd 1.7 or 2")]
#[case("inspect - --platform linux/arm64", bytes(Archive::docker(&app("app"))), 1, "wrong-platform: ")]
#[case("inspect - --platform linux/arm64", bytes(Archive::oci_with(&app("a.test/b:c"), Compression::None, Index::Full)), 0, "\nAll that this node needs")]
#[case("inspect - --platform arm64", vec![], 2, "as in linux/amd64")]
#[case("inspect input -", bytes(Archive::oci(&app("app:v1"))), 1, "\n  in standard input\n")]
#[case("inspect - -", vec![], 2, "only one archive")]
#[case("inspect app:v1", vec![], 2, "no image of Docker or podman")]
#[case("inspect absent.tar", vec![], 2, "cannot open absent.tar")]
#[case("inspect .", vec![], 2, "is a folder")]
#[case("verify App:v1", vec![], 2, "is not an image reference")]
#[case("verify -f -", vec![], 2, "name no image")]
#[case("verify -f input", b"a: [".to_vec(), 2, "input: cannot read it as YAML or JSON")]
#[case("verify -f - --archive -", vec![], 2, "only one file")]
#[case("verify --run", vec![], 2, "--run needs an image")]
#[case("verify app:v1", vec![], 3, "found no kind, k3d or minikube cluster")]
#[case("why web --context absent", vec![], 2, "unknown context")]
#[case("why deplyo/web", vec![], 2, "did you mean `deployment`")]
fn the_exit_code_and_the_words_fit(#[case] words: &str, #[case] input: Vec<u8>, #[case] exit: i32, #[case] said: &str) {
    loadproof(words, &input).is(exit, &[said]);
}

#[test]
fn json_gives_the_config_digest_as_the_id() {
    let images = app("example.test/app:v1");
    let archive = bytes(Archive::oci_with(&images, Compression::Zstd, Index::Full));
    let answer = loadproof("inspect input --json", &archive).json();
    assert_eq!((&answer["schema"], &answer["exit"]), (&1.into(), &0.into()));
    assert_eq!(answer["images"][0]["variants"][1]["id"], images[0].fixture.id());
}

#[test]
fn archives_that_undo_each_other_get_warnings() {
    let machine = Machine::with(&[]);
    for build in ["old", "new"] {
        let image = Fixture::new(build, Shape::OneLayer, Architecture::HOST).named("app:v1");
        machine.write(&format!("{build}/app.tar"), bytes(Archive::docker(&[image])));
    }
    let answer = machine.run("inspect old/app.tar new/app.tar --json").json();
    assert_eq!((&answer["exit"], &answer["archives"][1]["source"]), (&0.into(), &"new/app.tar".into()));
    assert_ne!(answer["images"][0], answer["images"][1]);
    let warnings = answer["warnings"].to_string();
    assert!(warnings.contains("the later load wins") && warnings.contains("may drop the first"), "{warnings}");
}

#[test]
fn an_oci_folder_is_read_in_place() {
    let (machine, archive) = (Machine::with(&[]), bytes(Archive::oci(&app("example.test/app:v1"))));
    tar::Archive::new(archive.as_slice()).unpack(machine.path("layout")).unwrap();
    let answer = machine.run("inspect layout");
    assert_eq!(answer.is(0, &["example.test/app:v1", "takes no folder"]).text, answer.stdout);
}

#[test]
#[cfg(target_os = "linux")]
fn an_image_of_the_host_is_read_as_its_runtime_saves_it() {
    const STAND_IN_FOR_PODMAN: &str = r#"#!/bin/sh
case "$1 $2" in
images*) echo 'aa localhost/app:v1 <none>@<none>' ;;
'save localhost/app:v1') PATH=/usr/bin:/bin cat saved.tar ;;
*) exit 1 ;;
esac"#;
    let (machine, images) = (Machine::with(&[("podman", STAND_IN_FOR_PODMAN)]), app("localhost/app:v1"));
    machine.write("saved.tar", bytes(Archive::docker(&images)));
    // With settings, root's podman is not taken for the lab's.
    let text = Answer::of(machine.loadproof("inspect app:v1").env("CONTAINERS_CONF", "none")).text;
    assert!(text.starts_with("app:v1, as podman saves it") && text.contains(&images[0].fixture.id()[7..19]), "{text}");
}
