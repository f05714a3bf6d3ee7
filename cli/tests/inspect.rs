//! What `inspect`, `verify` and `why` answer on a machine with no runtime and no cluster.

use std::{fs, process::Output};

use loadproof_harness::{
    command::Command,
    fixture::{Architecture, Archive, Compression, Fixture, Image, Index, Shape},
};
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
    include_bytes!("../../harness/src/archive/samples/podman-4-merged.tar.gz").to_vec()
}

/// Runs loadproof with `input` as the file `input` and on standard input.
fn loadproof(words: &str, input: &[u8]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("input");
    fs::write(&path, input).unwrap();
    let mut process =
        Command::new(env!("CARGO_BIN_EXE_loadproof")).args(words.split(' ')).dir(folder.path()).to_process();
    process.env_clear().env("HOME", folder.path()).env("PATH", folder.path());
    process.env("DOCKER_HOST", format!("unix://{}/absent.sock", folder.path().display()));
    process.stdin(fs::File::open(path).unwrap()).output().unwrap()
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
#[case("inspect absent.tar", vec![], 2, "cannot open absent.tar")]
#[case("inspect .", vec![], 2, "is a folder")]
#[case("verify App:v1", vec![], 2, "is not an image reference")]
#[case("verify -f -", vec![], 2, "name no image")]
#[case("verify -f input", b"a: [".to_vec(), 2, "input: cannot read it as YAML or JSON")]
#[case("verify -f - --archive -", vec![], 2, "only one file")]
#[case("verify --run", vec![], 2, "--run needs an image")]
#[case("verify app:v1", vec![], 3, "found no kind or k3d cluster")]
#[case("why web --context absent", vec![], 2, "unknown context")]
#[case("why deplyo/web", vec![], 2, "did you mean `deployment`")]
fn the_exit_code_and_the_words_fit(#[case] words: &str, #[case] input: Vec<u8>, #[case] exit: i32, #[case] said: &str) {
    let output = loadproof(words, &input);
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.code() == Some(exit) && text.contains(said), "{}\n{text}", output.status);
}

#[test]
fn json_gives_the_config_digest_as_the_id() {
    let images = app("example.test/app:v1");
    let output = loadproof("inspect input --json", &bytes(Archive::oci_with(&images, Compression::Zstd, Index::Full)));
    let answer: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((&answer["schema"], &answer["exit"]), (&1.into(), &0.into()));
    assert_eq!(answer["images"][0]["variants"][1]["id"], images[0].fixture.id());
}
