//! Archives, as the loader reads them.

use std::collections::HashSet;

use oci_spec::image::Descriptor;
use rstest::rstest;

use super::{ArchiveFiles, DigestNames, Image, Runs};
use crate::archive::{
    Blob,
    write::{Compression, Content, Files},
};

fn nodes() -> Runs {
    Runs::only(&"linux/amd64".parse().unwrap())
}

fn content(architecture: &str, layers: &[&str]) -> Content {
    let layers = layers.iter().map(|text| Blob::of(text.as_bytes().to_vec()));
    Content::new(Content::settings_for(architecture), layers.collect())
}

fn bytes(files: &Files) -> Vec<u8> {
    let mut bytes = Vec::new();
    files.stream(&mut bytes).unwrap();
    bytes
}

fn images(kept: &ArchiveFiles) -> anyhow::Result<Vec<Image>> {
    Ok(kept.named_images(&nodes(), &DigestNames::default())?.0)
}

fn read(bytes: &[u8]) -> anyhow::Result<Vec<Image>> {
    images(&ArchiveFiles::of_stream(bytes, &HashSet::new())?)
}

fn add(files: &mut Files, image: &Content) -> Descriptor {
    files.add_image(image, Compression::None, &Compression::None.media_type()).unwrap()
}

fn oci(name: &str, image: &Content) -> (Files, String) {
    let mut files = Files::default();
    let manifest = files.add_image(image, Compression::Gzip, &Compression::Gzip.media_type()).unwrap();
    let digest = manifest.digest().to_string();
    files.name(vec![(&name.replace("DIGEST", &digest), manifest)]);
    (files, digest)
}

#[rstest]
#[case("app:v1", "docker.io/library/app:v1")]
#[case("x.test/app@DIGEST", "x.test/app@DIGEST")]
#[case("x.test/app:v1@DIGEST", "x.test/app:v1 x.test/app@DIGEST")]
fn a_name_becomes_those_that_a_node_looks_up(#[case] written: &str, #[case] names: &str) {
    let (files, digest) = oci(written, &content("amd64", &["a"]));
    let image = read(&bytes(&files)).unwrap().remove(0);
    assert_eq!(Vec::from_iter(image.names).join(" "), names.replace("DIGEST", &digest));
}

#[rstest]
fn a_file_gives_the_same_layers_however_it_is_compressed(
    #[values(Compression::None, Compression::Gzip, Compression::Zstd)] compression: Compression,
) {
    let [a, b] = [["base", "a"], ["base", "b"]].map(|layers| content("amd64", &layers));
    let file = tempfile::NamedTempFile::new().unwrap();
    Files::docker([("a:v1", &a), ("b:v1", &b)]).write(file.path(), compression).unwrap();
    let images = images(&ArchiveFiles::of_file(file.reopen().unwrap()).unwrap()).unwrap();
    let blobs = images.iter().flat_map(|image| &image.layers).map(|layer| layer.blob.as_ref().unwrap());
    assert_eq!(Vec::from_iter(blobs.flat_map(|blob| blob.bytes().unwrap())), b"baseabaseb");
    assert_eq!(images[1].id, b.config.digest().to_string());
}

#[test]
fn a_sparse_index_gives_the_nodes_platform_and_keeps_its_digest() {
    let mut files = Files::default();
    let [own, foreign] = ["amd64", "arm64"].map(|architecture| content(architecture, &[architecture]));
    let children = vec![add(&mut Files::default(), &foreign), add(&mut files, &own)];
    let index = files.add_index(children);
    files.name(vec![("app:v1", index.clone())]);
    let image = read(&bytes(&files)).unwrap().remove(0);
    assert_eq!(image.id, own.config.digest().to_string());
    assert_eq!((image.target.digest(), image.documents.len()), (index.digest(), 3));
}

#[test]
fn a_layer_that_no_node_needs_is_not_kept() {
    let image = content("amd64", &["base", "top"]);
    let unneeded = [image.layers[0].digest().to_string()].into();
    let kept = ArchiveFiles::of_stream(&bytes(&Files::docker([("app:v1", &image)]))[..], &unneeded).unwrap();
    let layers = images(&kept).unwrap().remove(0).layers;
    assert_eq!(Vec::from_iter(layers.iter().map(|layer| (layer.size, layer.blob.is_some()))), [(4, false), (3, true)]);
}

#[test]
fn what_cannot_be_loaded_is_refused_with_its_cause() {
    let good = bytes(&Files::docker([("app:v1", &content("amd64", &["the layer"]))]));
    let layer = good.windows(9).position(|window| window == b"the layer").unwrap();
    let mut corrupt = good.clone();
    corrupt[layer] = b'?';
    let named = |name: &str, architecture| bytes(&oci(name, &content(architecture, &["a"])).0);
    for (archive, cause) in [
        (Vec::new(), "empty"),
        ("text\n".repeat(200).into_bytes(), "not a tar file"),
        (good[..layer + 2].to_vec(), "cut off"),
        (corrupt, "a layer is corrupt"),
        (good.repeat(2), "cannot be joined"),
        (named("app:v1", "arm64"), "has content for linux/arm64, and the nodes are linux/amd64"),
        (named("v1", "amd64"), "has no whole name"),
        (named(&format!("app@sha256:{}", "0".repeat(64)), "amd64"), "a digest that its content does not have"),
    ] {
        let error = format!("{:#}", read(&archive).unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
}

/// A node's CRI takes a lone manifest of any platform, but finds nothing in an index that lacks its own.
#[rstest]
#[case::alone(&["arm64"], &["arm64"], "arm64")]
#[case::pulled_for_another_platform(&["amd64", "arm64"], &["arm64"], "arm64")]
#[case::beside_a_native_build(&["arm64", "amd64"], &["arm64", "amd64"], "amd64")]
fn an_emulated_build_is_taken_last_and_without_its_index(
    #[case] listed: &[&str],
    #[case] present: &[&str],
    #[case] taken: &str,
) {
    let (mut files, mut absent) = (Files::default(), Files::default());
    let children = listed.iter().map(|architecture| {
        let files = if present.contains(architecture) { &mut files } else { &mut absent };
        add(files, &content(architecture, &["a"]))
    });
    let children = children.collect();
    let index = files.add_index(children);
    files.name(vec![("app:v1", index.clone())]);
    let kept = ArchiveFiles::of_stream(&bytes(&files)[..], &HashSet::new()).unwrap();
    let with = |emulator: &str| {
        kept.named_images(&Runs { emulated: vec![emulator.parse().unwrap()], ..nodes() }, &DigestNames::default())
    };
    let (image, is_native) = (with("linux/arm64").unwrap().0.remove(0), taken == "amd64");
    assert_eq!(image.id, content(taken, &["a"]).config.digest().to_string());
    assert_eq!(image.digest, index.digest().to_string());
    let signs = [image.emulated.is_none(), image.target.digest() == index.digest(), with("linux/arm").is_ok()];
    assert_eq!(signs, [is_native; 3]);
}

#[test]
fn a_name_from_outside_goes_to_the_image_with_its_digest_and_earlier_builds_are_left_out() {
    let mut files = Files::default();
    let builds = ["old", "new"].map(|layer| add(&mut files, &content("amd64", &[layer])));
    files.name(builds.iter().map(|build| ("", build.clone())).collect());
    let folder = tempfile::tempdir().unwrap();
    tar::Archive::new(&bytes(&files)[..]).unpack(&folder).unwrap();
    let named = |digest: &str| {
        let names = vec![format!("x.test/app@{digest}").parse().unwrap()];
        let given = DigestNames { to_match: names.clone(), vouched_for: names };
        ArchiveFiles::of_folder(folder.path()).unwrap().named_images(&nodes(), &given)
    };
    let (images, warnings) = named(builds[1].digest().as_ref()).unwrap();
    assert_eq!((images.len(), images[0].target.digest(), warnings.len()), (1, builds[1].digest(), 0));
    assert_eq!(images[0].names, [format!("x.test/app@{}", builds[1].digest())].into());
    let refusal = named(&format!("sha256:{}", "0".repeat(64))).unwrap_err().to_string();
    assert!(refusal.contains("add the argument NAME@sha256:"), "{refusal}");
}

#[rstest]
#[case::the_only_one("a", true, Some(0))]
#[case::by_its_tag("b:v2", true, Some(2))]
#[case::one_of_two("b", true, None)]
#[case::not_typed("a", false, None)]
fn a_docker_archive_takes_a_digest_only_on_the_users_word(
    #[case] name: &str,
    #[case] is_typed: bool,
    #[case] named: Option<usize>,
) {
    let [a, b, c] = ["a", "b", "c"].map(|layer| content("amd64", &[layer]));
    let archive = bytes(&Files::docker([("a:v1", &a), ("b:v1", &b), ("b:v2", &c)]));
    let names = vec![format!("{name}@sha256:{}", "0".repeat(64)).parse().unwrap()];
    let given = DigestNames { vouched_for: if is_typed { names.clone() } else { Vec::new() }, to_match: names };
    let (images, warnings) =
        ArchiveFiles::of_stream(&archive[..], &HashSet::new()).unwrap().named_images(&nodes(), &given).unwrap();
    assert_eq!(images.iter().position(|image| image.names.len() == 2), named);
    assert_eq!(warnings.len(), usize::from(named.is_some() || !is_typed));
}
