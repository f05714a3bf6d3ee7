//! Archives that real tools wrote, and ones with a single fault each.

mod fuzz;
mod limits;
mod properties;
mod specimens;

use std::fs;

use rstest::rstest;

use self::specimens::{
    Answer,
    builder::{NAME, OTHER, OWN, Tar, layers},
};
use super::*;

fn sample(name: &str) -> Archive {
    let path = format!("{}/src/archive/samples/{name}.tar.gz", env!("CARGO_MANIFEST_DIR"));
    read(fs::File::open(path).unwrap()).unwrap()
}

fn is_answered(answer: Answer, read: &loadproof_model::Result<Archive>) -> bool {
    let Ok(Archive { findings, warnings, import, .. }) = read else {
        return matches!((answer, read), (Answer::BadInput(words), Err(error)) if error.to_string().contains(words));
    };
    let is_found = |words| matches!(&findings[..], [only] if format!("{}: {}; {}", only.id, only.message, only.evidence.join("; ")).contains(words));
    match answer {
        Answer::Sound => import.succeeds && findings.is_empty() && warnings.is_empty(),
        Answer::Warned(words) => {
            import.succeeds && findings.is_empty() && warnings.iter().any(|said| said.contains(words))
        }
        Answer::Taken(words) => import.succeeds && is_found(words),
        Answer::Refused(words) => !import.succeeds && is_found(words),
        Answer::BadInput(_) => false,
    }
}

#[test]
fn every_specimen_gets_its_answer() {
    let mut wrong = Vec::new();
    for specimen in specimens::all() {
        for (containerd, answer) in [Containerd::V1, Containerd::V2].into_iter().zip(specimen.answers) {
            let read = Importer::new(containerd, Platform::of_this_machine()).read(specimen.bytes.as_slice());
            if !is_answered(answer, &read) {
                wrong.push(format!("{} on containerd {containerd} is {answer:?}, not {read:?}", specimen.name));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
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

#[test]
fn each_platform_has_its_own_content() {
    let tar = Tar::indexed(|tar| [tar.image(OWN, &layers()), tar.image(OTHER, &layers())]);
    let image = &read(tar.bytes().as_slice()).unwrap().images[0];
    assert_eq!(image.variant_for("linux/s390x"), Some(&image.variants[1]));
    assert_eq!(image.variant_for("linux/ppc64le"), None);
    assert!(image.runs_on(&"linux/s390x".parse().unwrap()) && !image.runs_on(&"linux/ppc64le".parse().unwrap()));
}

#[test]
fn a_folder_reads_as_its_archive() {
    let (tar, folder) = (Tar::oci(NAME, &layers()).bytes(), tempfile::tempdir().unwrap());
    tar::Archive::new(tar.as_slice()).unpack(folder.path().join("layout")).unwrap();
    let importer = Importer::default();
    assert_eq!(importer.read_folder(&folder.path().join("layout")).unwrap(), read(tar.as_slice()).unwrap());
    assert!(importer.read_folder(folder.path()).unwrap_err().to_string().contains("further down"));
    ["manifest.json", "version"].iter().for_each(|name| fs::write(folder.path().join(name), "{}").unwrap());
    assert!(importer.read_folder(folder.path()).unwrap_err().to_string().contains("skopeo's `dir:`"));
}
