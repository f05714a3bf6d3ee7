//! Images with one odd layer or config.

use serde_json::{Value, json};
use tar::EntryType;

use super::{Answer::*, Specimen, both, builder::*, each, taken_by_2};

const DOCKER_PLAIN: &str = "application/vnd.docker.image.rootfs.diff.tar";
const DOCKER_ZSTD: &str = "application/vnd.docker.image.rootfs.diff.tar.zstd";
const SQUASHFS: &str = "application/vnd.oci.image.layer.v1.squashfs";

/// An image whose config names these layers, and whose manifest has these blobs.
fn image(layers: &[Vec<u8>], blobs: &[(&str, Vec<u8>)]) -> Tar {
    configured(&config(OWN, layers), blobs)
}

fn configured(config: &Value, blobs: &[(&str, Vec<u8>)]) -> Tar {
    Tar::of(|tar| {
        let config = tar.blob(CONFIG, config.to_string());
        let blobs: Vec<Value> = blobs.iter().map(|(media_type, blob)| tar.blob(media_type, blob.clone())).collect();
        tar.manifest(config, &blobs)
    })
}

fn typed(media_type: &str, pack: fn(&[u8]) -> Vec<u8>) -> Tar {
    image(&[layer("only")], &[(media_type, pack(&layer("only")))])
}

fn of(content: &[u8]) -> Tar {
    Tar::oci(NAME, &[content.to_vec()])
}

pub fn all() -> Vec<Specimen> {
    let docker = || Tar::docker(&[NAME], &layers());
    let [first, second] = [layer("first"), layer("second")];
    let mut sized_folder = Vec::new();
    append(&mut sized_folder, header("folder/", EntryType::Directory, 4096), &[]);
    sized_folder.extend(&first);
    let sparse = Tar::default().put("holes", EntryType::GNUSparse, []).bytes();
    let one_unknown = image(&layers(), &[(PLAIN, first.clone()), ("text/plain", second.clone())]);
    let encrypted = typed(&format!("{GZIP}+encrypted"), |_| vec![7; 600]);
    let named_by_its_blob = image(&[gzip(&first)], &[(GZIP, gzip(&first))]);
    let uncounted = "unrunnable: a layer for";
    vec![
        both("plain-layer", typed(PLAIN, <[u8]>::to_vec), Sound),
        both("gzip-called-plain", typed(PLAIN, gzip), Refused("is gzip, but its media type says plain tar")),
        both("zstd-called-plain", typed(PLAIN, zstd), Refused("layer.v1.tar+zstd")),
        both("plain-called-gzip", typed(GZIP, <[u8]>::to_vec), Sound),
        both("zstd-called-gzip", typed(GZIP, zstd), Sound),
        both("gzip-called-dockers-plain", typed(DOCKER_PLAIN, gzip), Sound),
        each("dockers-zstd", typed(DOCKER_ZSTD, zstd), Refused(uncounted), Warned("with containerd 1.7")),
        taken_by_2("unknown-layer-type", typed("application/octet-stream", gzip), uncounted),
        taken_by_2("empty-layer-type", typed("", gzip), "has no media type"),
        both("one-unknown-layer-type", one_unknown, Refused(uncounted)),
        both("spare-blob", image(&layers()[..1], &[(PLAIN, first.clone()), ("text/plain", b"notes".to_vec())]), Sound),
        both("unknown-oci-layer-type", typed(SQUASHFS, gzip), Refused("cannot unpack")),
        both("encrypted", encrypted, Refused("+encrypted`, which a node cannot")),
        both("layer-is-text", of(&b"words\n".repeat(300)), Refused("is not a tar file")),
        both("layer-is-json", Tar::docker(&[NAME], &[b"{}".to_vec()]), Refused("is not a tar file")),
        both("layer-is-xz", of(b"\xfd7zXZ\0\0\0"), Refused("is compressed with xz")),
        both("layer-gzip-twice", of(&gzip(&first)), Refused("is compressed twice")),
        both("layer-cut-in-a-file", of(&first[..514]), Refused("is cut off")),
        both("layer-damaged-later", of(&[&first[..1024], &[b'x'; 512]].concat()), Refused("has a damaged header")),
        both("layer-with-a-sparse-file", of(&sparse), Refused("holds a sparse file")),
        both("layer-without-padding", of(&first[..517]), Sound),
        both("layer-with-a-sized-folder", of(&sized_folder), Sound),
        both("layer-with-a-long-name", of(&layer(&"long".repeat(40))), Sound),
        both("layer-that-starts-as-json", Tar::docker(&[NAME], &[layer("{braces}")]), Sound),
        both("layers-of-nothing", Tar::docker(&[NAME], &[Vec::new(), vec![0; 1024]]), Sound),
        both("no-layers", Tar::oci(NAME, &[]), Sound),
        both("gzip-layer-in-docker", docker().holding("0/layer.tar", gzip(&first)), Sound),
        both("layer-missing", Tar::oci(NAME, &layers()).without(&blob_path(&gzip(&second))), Refused("layer 2 of 2")),
        both("layer-file-missing", docker().without("1/layer.tar"), Refused("has no file 1/layer.tar")),
        both("layer-out-of-order", docker().holding("0/layer.tar", second), Refused("is out of order")),
        both("layer-replaced", docker().holding("0/layer.tar", layer("other")), Refused("is corrupt: its digest is")),
        both("layer-gzip-cut", docker().holding("0/layer.tar", &gzip(&first)[..30]), Refused("does not decompress")),
        both("layer-named-by-its-blob", named_by_its_blob, Refused("before decompression")),
    ]
}

pub fn configs() -> Vec<Specimen> {
    let (sound, blobs) = (config(OWN, &layers()), [(PLAIN, layer("first")), (PLAIN, layer("second"))]);
    let edited = |config: Value| {
        let mut tar = Tar::docker(&[NAME], &layers());
        tar.0[0].2 = config.to_string().into();
        tar
    };
    let set = |key, value| with(sound.clone(), key, value);
    let bare_command = set("config", json!({"Cmd": "/app"}));
    let missing = configured(&sound, &blobs).without(&blob_path(sound.to_string().as_bytes()));
    let expects_list = "is malformed: invalid type: string \"/app\"";
    let wrong_size = Tar::of(|tar| with(tar.image(OWN, &layers()), "size", 7));
    vec![
        both("config-edited", edited(set("config", json!({"Cmd": ["/app"]}))), Warned("was changed after")),
        taken_by_2("config-edited-wrongly", edited(bare_command.clone()), expects_list),
        taken_by_2("config-with-a-bare-command", configured(&bare_command, &blobs), expects_list),
        both("config-with-nulls", configured(&set("config", json!({"Cmd": null, "Labels": null})), &blobs), Sound),
        both("config-from-year-one", configured(&set("created", json!("0001-01-01T00:00:00Z")), &blobs), Sound),
        both("config-is-no-json", edited("words".into()), Refused("the config is malformed")),
        both("config-without-rootfs", configured(&json!({}), &blobs), Refused("is not an image's config")),
        both("config-missing", missing, Refused("the config is missing")),
        both("config-lists-too-few", image(&layers()[..1], &blobs), Refused("lists 1 layer, but the manifest has 2")),
        taken_by_2("manifest-lists-none", image(&layers(), &[]), "but the manifest has 0"),
        both("wrong-size", wrong_size, Warned("wrong size")),
    ]
}
