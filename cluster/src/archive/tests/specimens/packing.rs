//! Archives that were compressed, cut, repacked or written in the wrong format.

use serde_json::json;
use tar::EntryType::{Link, Symlink};

use super::{Answer::*, Specimen, both, builder::*, each};

fn docker() -> Tar {
    Tar::docker(&[NAME], &layers())
}

fn oci() -> Tar {
    Tar::oci(NAME, &layers())
}

/// Docker writes a layer that is repeated as a link to its first copy.
fn linked() -> Tar {
    Tar::docker(&[NAME], &[layer("a"), layer("b"), layer("a")]).put("2/layer.tar", Symlink, "../0/layer.tar")
}

fn cut_after(files: usize, mut tar: Tar) -> Vec<u8> {
    tar.0.truncate(files);
    let bytes = tar.bytes();
    bytes[..bytes.len() - 1024].to_vec()
}

pub fn all() -> Vec<Specimen> {
    let mut listing_first = oci();
    listing_first.0.reverse();
    let blob = gzip(&layer("first"));
    let linked_blob = oci().holding("elsewhere", "other").put(&blob_path(&blob), Symlink, "../../elsewhere");
    let mut dotted = docker();
    dotted.0[3].2 = String::from_utf8_lossy(&dotted.0[3].2).replace("0/layer", "./0/layer").into();
    let mut followed = docker();
    followed.0[3].2.extend(b"\n[]");
    let deep: String = ["[".repeat(300), "]".repeat(300)].concat();
    let mut nested = oci();
    nested.0.last_mut().unwrap().2.splice(..1, format!(r#"{{"extra": {deep},"#).bytes());
    let dangling = linked().put("2/layer.tar", Symlink, "../9");
    let is_gzip = Refused("load-failed: the archive is compressed with gzip");
    let is_zstd = Warned("with containerd 1.7, the archive is compressed with zstd");
    let short_name = Warned("a pod must ask for localhost/userx-a:v1");
    vec![
        both("docker", docker(), Sound),
        both("oci", oci(), Sound),
        both("oci-repacked", oci().under("./"), Sound),
        both("json-300-deep", nested, Sound),
        both("json-with-more-after-it", followed, Sound),
        each("gzip", gzip(&docker().bytes()), is_gzip, Warned("`invalid tar header`; decompress it first")),
        each("zstd", zstd(&oci().bytes()), Refused("with `zstd -d`"), is_zstd),
        both("joined", oci().bytes().repeat(2), Taken("missing: more data follows")),
        both("no-end-mark", cut_after(4, docker()), Warned("may be cut off")),
        both("cut-before-the-listing", cut_after(3, docker()), BadInput("it is cut off after 3 files")),
        both("cut-before-a-blob", cut_after(4, listing_first), BadInput("it is cut off after 4 files")),
        both("cut-in-a-file", &docker().bytes()[..2000], BadInput("at 0/layer.tar: it is cut off")),
        both("cut-in-a-header", &docker().bytes()[..1300], BadInput("it is cut off after 1 file")),
        both("links", linked(), Sound),
        both("links-repacked", linked().under("./"), Refused("2/layer.tar was repacked as the link ./2/layer.tar")),
        both("hard-link", linked().put("2/layer.tar", Link, "0/layer.tar"), Refused("repacked as a hard link")),
        both("needed-link-dangles", dangling, Refused("2/layer.tar is a link to 9")),
        both("spare-link-dangles", docker().put("spare", Symlink, "gone"), Refused("spare is a link to gone")),
        both("spare-link-in-a-layout", oci().put("spare", Symlink, "gone"), Sound),
        both("blob-is-a-link", linked_blob, Refused("was packed as a link")),
        both("dot-in-the-listing", dotted, Refused("knows it only as 0/layer.tar")),
        both("real-docker-26", gunzip(include_bytes!("../../samples/docker-26.tar.gz")), Sound),
        both("real-skopeo-zstd", gunzip(include_bytes!("../../samples/skopeo-zstd.tar.gz")), Sound),
        both("real-podman-merged", gunzip(include_bytes!("../../samples/podman-4-merged.tar.gz")), short_name),
        both("real-podman-multi", gunzip(include_bytes!("../../samples/podman-4-multi.tar.gz")), short_name),
        both("real-podman-oci", gunzip(include_bytes!("../../samples/podman-4-oci.tar.gz")), short_name),
    ]
}

pub fn mistakes() -> Vec<Specimen> {
    let only = |path: &str, content: &[u8]| Tar::default().holding(path, content);
    let skopeo = only("manifest.json", json!({"schemaVersion": 2, "layers": []}).to_string().as_bytes());
    let skopeo = skopeo.holding("version", "Directory Transport Version: 1.1\n");
    let malformed = BadInput("its manifest.json is malformed");
    let utf16: Vec<u8> =
        [0xff, 0xfe].into_iter().chain(docker().bytes().into_iter().flat_map(|byte| [byte, 0])).collect();
    vec![
        both("empty", [], BadInput("it is empty")),
        both("text", "hello", BadInput("not a tar file")),
        both("gzip-of-text", gzip(&b"hello\n".repeat(200)), BadInput("not a tar file")),
        both("gzip-twice", gzip(&gzip(&docker().bytes())), BadInput("compressed twice")),
        both("xz", *b"\xfd7zXZ\0\0\0", BadInput("compressed with xz")),
        both("bzip2-fastest", *b"BZh11AY&SY", BadInput("compressed with bzip2")),
        both("powershell", utf16, BadInput("PowerShell")),
        both("exported", only("etc/passwd", b"").holding("app/manifest.json", "{}"), BadInput("not `export`")),
        both("wrapped", only("image.tar", &docker().bytes()), BadInput("only wraps image.tar")),
        both("oci-in-a-folder", oci().under("./my app/"), BadInput("under my app/, and a node looks only at the top")),
        both("docker-in-a-folder", docker().under("out/image/"), BadInput("(cd out/image && tar -cf")),
        both("skopeo-dir", skopeo, BadInput("skopeo's `dir:`")),
        both("before-docker-1.10", only("repositories", b"{}"), BadInput("Docker before 1.10")),
        both("no-oci-layout", oci().without("oci-layout"), BadInput("lacks the file oci-layout")),
        both("no-index", oci().without("index.json"), BadInput("but no index.json")),
        both("later-layout", oci().holding("oci-layout", r#"{"imageLayoutVersion":"2"}"#), BadInput("has version 2")),
        both("broken-listing", only("manifest.json", b"[{"), malformed),
        both("broken-listing-beside-a-layout", oci().holding("manifest.json", "{}"), malformed),
        both("marked-listing", only("manifest.json", b"\xef\xbb\xbf[]"), BadInput("byte-order mark")),
        both("null-listing", only("manifest.json", b"null"), BadInput("holds only `null`")),
        both("lists-nothing", only("manifest.json", b"[]"), Refused("missing: the archive holds no image")),
    ]
}

fn gunzip(packed: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(packed), &mut plain).unwrap();
    plain
}
