//! Images for several platforms, and entries that are not what they say.

use serde_json::{Value, json};

use super::{Answer::*, Specimen, both, builder::*, each, taken_by_2};

const FOREIGN: &str = "application/vnd.docker.image.rootfs.foreign.diff.tar.gzip";

fn own(tar: &mut Tar) -> Value {
    tar.image(OWN, &layers())
}

fn other(tar: &mut Tar) -> Value {
    tar.image(OTHER, &[layer("other")])
}

fn indexed<const N: usize>(children: impl FnOnce(&mut Tar) -> [Value; N]) -> Tar {
    Tar::layout(|tar| {
        let children = children(tar);
        [named(tar.index(&children), NAME)]
    })
}

fn listed(change: impl FnOnce(Value) -> Value) -> Tar {
    Tar::layout(|tar| [change(named(own(tar), NAME))])
}

/// An image whose one layer is left out.
fn hollow(tar: &mut Tar, os: &str, media_type: &str) -> Value {
    let config = tar.blob(CONFIG, with(config(OWN, &[layer("base")]), "os", os).to_string());
    let manifest = tar.manifest(config, &[Tar::default().blob(media_type, gzip(&layer("base")))]);
    with(manifest, "platform", json!({"os": os, "architecture": OWN}))
}

pub fn all() -> Vec<Specimen> {
    let with_children = Tar::layout(|tar| {
        let children = [own(tar), other(tar)];
        [named(tar.index(&children), NAME), children[0].clone(), children[1].clone()]
    });
    let index_as_manifest = Tar::layout(|tar| {
        let image = own(tar);
        [with(named(tar.index(&[image]), NAME), "mediaType", MANIFEST)]
    });
    let nested = indexed(|tar| {
        let children = [other(tar), own(tar)];
        [tar.index(&children)]
    });
    let schema_1 = Tar::layout(|tar| [named(tar.blob(MANIFEST, r#"{"schemaVersion": 1, "fsLayers": []}"#), NAME)]);
    let unmarked = |descriptor| with(descriptor, "platform", Value::Null);
    let others_layer = blob_path(&gzip(&layer("other")));
    let (no_image, first_only) = ("takes it for no image", "tries only its first entry");
    vec![
        both("two-platforms", indexed(|tar| [other(tar), own(tar)]), Sound),
        both("nested-index", nested, Sound),
        both("index-and-children", with_children, Sound),
        both(
            "sparse",
            indexed(|tar| [own(tar), other(&mut Tar::default())]),
            Refused("sparse index: it lists linux/s390x,"),
        ),
        each(
            "other-processor-lacks-a-layer",
            indexed(|tar| [own(tar), other(tar)]).without(&others_layer),
            Warned("does not open it"),
            Refused("for linux/s390x is missing"),
        ),
        both("windows-with-a-foreign-layer", indexed(|tar| [own(tar), hollow(tar, "windows", FOREIGN)]), Sound),
        both(
            "windows-lacks-a-layer",
            indexed(|tar| [own(tar), hollow(tar, "windows", GZIP)]),
            Warned("does not open it"),
        ),
        both("own-foreign-layer", indexed(|tar| [hollow(tar, "linux", FOREIGN)]), Refused("an import fetches nothing")),
        both("other-processor-alone", Tar::layout(|tar| [named(other(tar), NAME)]), Sound),
        each(
            "index-of-another-processor",
            indexed(|tar| [other(tar)]),
            Refused("wrong-platform: its index offers nothing"),
            Warned("with containerd 1.7"),
        ),
        both("unmarked-own-first", indexed(|tar| [own(tar), other(tar)].map(unmarked)), Sound),
        taken_by_2("unmarked-own-last", indexed(|tar| [other(tar), own(tar)].map(unmarked)), first_only),
        taken_by_2("empty-index", indexed(|_| []), "offers nothing"),
        taken_by_2("listed-as-json", listed(|entry| with(entry, "mediaType", "application/json")), no_image),
        taken_by_2("child-listed-as-json", indexed(|tar| [with(own(tar), "mediaType", "application/json")]), no_image),
        both("listed-without-a-type", listed(|entry| with(entry, "mediaType", "")), Refused("with no media type")),
        both("listed-without-a-size", listed(|entry| with(entry, "size", 0)), Refused("without a valid size")),
        both(
            "manifest-listed-as-an-index",
            listed(|entry| with(entry, "mediaType", INDEX)),
            Refused("is listed as an index"),
        ),
        both("index-listed-as-a-manifest", index_as_manifest, Refused("but is an index")),
        both(
            "version-in-quotes",
            Tar::layout(|tar| [named(tar.blob(MANIFEST, r#"{"schemaVersion": "2"}"#), NAME)]),
            Refused("invalid type: string"),
        ),
        both(
            "number-as-an-annotation",
            listed(|entry| with(entry, "annotations", json!({"build": 7}))),
            BadInput("index.json is malformed"),
        ),
        both("schema-1", schema_1, Refused("schema 1")),
        both(
            "manifest-missing",
            Tar::layout(|_| [named(own(&mut Tar::default()), NAME)]),
            Refused("the manifest is missing"),
        ),
    ]
}
