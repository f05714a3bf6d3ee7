//! Archives that real tools wrote, and ones with a single fault each.

use rstest::rstest;
use serde_json::json;

use super::{
    testing::{INDEX, Tar, blob_path, gzip, named},
    *,
};
use crate::exit::Exit;

const NAME: &str = "example.test/app:v1";

fn layers() -> Vec<Vec<u8>> {
    vec![b"first".to_vec(), b"second".to_vec()]
}

fn sample(name: &str) -> Archive {
    let path = format!("{}/src/archive/samples/{name}.tar.gz", env!("CARGO_MANIFEST_DIR"));
    read(std::fs::File::open(path).unwrap()).unwrap()
}

#[track_caller]
fn check(tar: &Tar, id: FindingId, words: &str) {
    let findings = read(tar.bytes().as_slice()).unwrap().findings;
    assert!(matches!(findings.as_slice(), [only] if only.id == id && only.message.contains(words)), "{findings:?}");
}

#[track_caller]
fn check_refused(input: impl Read, cause: &str) {
    let error = read(input).unwrap_err();
    assert_eq!(Exit::of_error(&error), Exit::BadInput);
    assert!(format!("{error:#}").contains(cause), "{error:#}");
}

/// The IDs are the ones that each tool reported for the image.
#[rstest]
#[case("docker-26", Format::Oci, &["docker.io/library/userx-a:v1 138257962399", "docker.io/library/userx-b:v1 9bcd0c9f1b2e"])]
#[case("podman-4-multi", Format::Podman, &["localhost/userx-a:v1 abbf6a70ea2a", "localhost/userx-b:v1 b77681e2e5ec"])]
#[case("podman-4-oci", Format::Oci, &["localhost/userx-a:v1 abbf6a70ea2a"])]
#[case("skopeo-zstd", Format::Oci, &["example.test/app:v1 abbf6a70ea2a"])]
fn real_archives_are_sound(#[case] name: &str, #[case] format: Format, #[case] images: &[&str]) {
    let archive = sample(name);
    let line = |image: &Image| format!("{} {}", image.names.join(" "), text::short_id(&image.variants[0].id));
    assert_eq!(archive.images.iter().map(line).collect::<Vec<_>>(), images);
    assert_eq!((archive.format, archive.maybe_merged(), archive.findings.as_slice()), (format, None, &[][..]));
}

#[test]
fn only_podman_is_suspected_of_merging() {
    assert_eq!(sample("podman-4-merged").maybe_merged().unwrap().names.len(), 2);
    assert_eq!(read(Tar::docker(&["a:v1", "b:v1"], &layers()).bytes().as_slice()).unwrap().maybe_merged(), None);
}

#[test]
fn docker_names_are_completed() {
    let archive = read(Tar::docker(&["app", "team/app:v1"], &layers()).bytes().as_slice()).unwrap();
    assert_eq!(archive.images[0].names, ["docker.io/library/app:latest", "docker.io/team/app:v1"]);
    assert_eq!(archive.findings, []);
}

#[rstest]
#[case(Tar::oci("app:v1", &layers()), FindingId::Misnamed, "looks for docker.io/library/app:v1")]
#[case(Tar::oci("v1", &layers()), FindingId::Misnamed, "only by the tag `v1`")]
#[case(Tar::oci(&format!("{NAME}@sha256:{}", "a".repeat(64)), &layers()), FindingId::Misnamed, "looks for example.test/app@")]
#[case(Tar::oci(&format!("example.test/app@sha256:{}", "a".repeat(64)), &layers()), FindingId::WrongContent, "claims")]
#[case(Tar::oci("", &layers()), FindingId::Misnamed, "no name")]
#[case(Tar::docker(&[], &layers()), FindingId::Misnamed, "no name")]
#[case(Tar::docker(&[NAME, "App:v1"], &layers()), FindingId::MalformedName, "lower-case")]
fn a_name_that_no_pod_can_use_is_found(#[case] tar: Tar, #[case] id: FindingId, #[case] words: &str) {
    check(&tar, id, words);
}

#[test]
fn one_name_for_two_images_is_found() {
    let mut tar = Tar::default();
    let images = ["amd64", "arm64"].map(|architecture| named(tar.oci_image(architecture, &layers()), NAME));
    tar.oci_index(&images);
    check(&tar, FindingId::WrongContent, "only for the last");
}

#[test]
fn a_sparse_index_names_the_platform_that_it_lacks() {
    let mut tar = Tar::default();
    let manifests = [tar.oci_image("amd64", &layers()), Tar::default().oci_image("arm64", &layers())];
    let index = tar.blob(INDEX, json!({"manifests": manifests}).to_string());
    tar.oci_index(&[named(index, NAME)]);
    check(&tar, FindingId::Incomplete, "sparse index: it lists linux/arm64,");
}

#[test]
fn platforms_are_kept_and_attestations_are_not() {
    let mut tar = Tar::default();
    let mut attestation = tar.oci_image("unknown", &[]);
    attestation["annotations"] = json!({"vnd.docker.reference.type": "attestation-manifest"});
    tar.blob("application/vnd.in-toto+json", format!(r#"{{"sbom": "{}"}}"#, "x".repeat(5 << 20)));
    let manifests = [tar.oci_image("amd64", &layers()), tar.oci_image("arm64", &layers()), attestation];
    let index = tar.blob(INDEX, json!({"manifests": manifests}).to_string());
    tar.oci_index(&[named(index, NAME)]);

    let archive = read(tar.bytes().as_slice()).unwrap();
    let image = &archive.images[0];
    assert_eq!((image.variants.len(), archive.findings.len()), (2, 0));
    assert_eq!(image.variant_for("linux/arm64"), Some(&image.variants[1]));
    assert_eq!(image.variant_for("linux/arm"), None);
}

#[test]
fn faulty_layers_are_told_apart() {
    let mut missing = Tar::oci(NAME, &layers());
    missing.0.retain(|(path, _)| *path != blob_path(&gzip(b"second")));
    check(&missing, FindingId::Incomplete, "layer 2 of 2 for linux/amd64 is missing");

    let mut tar = Tar::docker(&[NAME], &layers());
    tar.0[1].1 = b"second".to_vec();
    check(&tar, FindingId::Incomplete, "layer 1 of 2 for linux/amd64 is out of order");
    tar.0[1].1 = b"other".to_vec();
    check(&tar, FindingId::Incomplete, "is corrupt: its digest is");
    tar.0[1].1 = gzip(b"first")[..12].to_vec();
    check(&tar, FindingId::Incomplete, "does not decompress");
}

#[test]
fn joined_archives_lose_the_second() {
    let joined = Tar::oci(NAME, &layers()).bytes().repeat(2);
    assert_eq!(read(joined.as_slice()).unwrap().findings[0].id, FindingId::Missing);
}

#[rstest]
#[case(Vec::new(), "it is empty")]
#[case(b"hello".to_vec(), "not a tar file")]
#[case(gzip(&b"hello\n".repeat(200)), "not a tar file")]
#[case(b"\xfd7zXZ\0\0\0".to_vec(), "compressed with xz")]
#[case(Tar(vec![("etc/passwd".into(), Vec::new())]).bytes(), "not `export`")]
#[case(Tar(vec![("manifest.json".into(), b"[{".to_vec())]).bytes(), "at manifest.json: its JSON is malformed")]
#[case(Tar(vec![("manifest.json".into(), vec![b' '; 5 << 20])]).bytes(), "limit of 4 MiB")]
#[case(Tar(vec![("a".repeat(2000), Vec::new())]).bytes(), "limit of 1024 bytes")]
#[case(Tar(vec![("a".repeat(2 << 20), Vec::new())]).bytes(), "limit of 1 MiB")]
#[case(Tar::docker(&[NAME], &layers()).bytes()[..600].to_vec(), "cut off")]
fn bad_input_is_refused_with_its_cause(#[case] bytes: Vec<u8>, #[case] cause: &str) {
    check_refused(bytes.as_slice(), cause);
}

#[test]
fn too_many_entries_are_refused() {
    let mut folder = tar::Header::new_gnu();
    folder.set_entry_type(tar::EntryType::Directory);
    folder.set_size(0);
    folder.set_cksum();
    check_refused(folder.as_bytes().repeat(scan::MOST_ENTRIES + 1).as_slice(), "limit of 50000 entries");
}

#[rstest]
#[case(20, 1, "nest deeper than the limit")]
#[case(7, 30, "more than the limit of 200000 times")]
fn nested_indexes_are_bounded(#[case] depth: usize, #[case] width: usize, #[case] cause: &str) {
    let mut tar = Tar::default();
    let image = tar.oci_image("amd64", &layers());
    let top = (0..depth).fold(image, |inner, _| tar.blob(INDEX, json!({"manifests": vec![inner; width]}).to_string()));
    tar.oci_index(&[top]);
    check_refused(tar.bytes().as_slice(), cause);
}
