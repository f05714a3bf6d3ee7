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

/// An image whose entry in `index.json` has this field.
fn listed_with(key: &str, value: impl Into<Value>) -> Tar {
    Tar::layout(|tar| [with(named(own(tar), NAME), key, value)])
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
    let index_as_manifest = Tar::of(|tar| {
        let image = own(tar);
        with(tar.index(&[image]), "mediaType", MANIFEST)
    });
    let nested = Tar::indexed(|tar| {
        let children = [other(tar), own(tar)];
        [tar.index(&children)]
    });
    let manifest = |json: &str| Tar::of(|tar| tar.blob(MANIFEST, json));
    let with_windows = |media_type| Tar::indexed(|tar| [own(tar), hollow(tar, "windows", media_type)]);
    let unmarked = |descriptor| with(descriptor, "platform", Value::Null);
    let sparse = Tar::indexed(|tar| [own(tar), other(&mut Tar::default())]);
    let other_is_hollow = Tar::indexed(|tar| [own(tar), other(tar)]).without(&blob_path(&gzip(&layer("other"))));
    let own_is_foreign = Tar::indexed(|tar| [hollow(tar, "linux", FOREIGN)]);
    let child_as_json = Tar::indexed(|tar| [with(own(tar), "mediaType", "application/json")]);
    let numbered = listed_with("annotations", json!({"build": 7}));
    let (no_image, first_only) = ("takes it for no image", "tries only its first entry");
    let (unopened, no_offer) = (Warned("does not open it"), Refused("wrong-platform: its index offers nothing"));
    vec![
        both("two-platforms", Tar::indexed(|tar| [other(tar), own(tar)]), Sound),
        both("nested-index", nested, Sound),
        both("index-and-children", with_children, Sound),
        both("sparse", sparse, Refused("sparse index: it lists linux/s390x,")),
        each("other-processor-lacks-a-layer", other_is_hollow, unopened, Refused("for linux/s390x is missing")),
        both("windows-with-a-foreign-layer", with_windows(FOREIGN), Sound),
        both("windows-lacks-a-layer", with_windows(GZIP), unopened),
        both("own-foreign-layer", own_is_foreign, Refused("an import fetches nothing")),
        both("other-processor-alone", Tar::of(other), Sound),
        each("index-of-another-processor", Tar::indexed(|tar| [other(tar)]), no_offer, Warned("with containerd 1.7")),
        both("unmarked-own-first", Tar::indexed(|tar| [own(tar), other(tar)].map(unmarked)), Sound),
        taken_by_2("unmarked-own-last", Tar::indexed(|tar| [other(tar), own(tar)].map(unmarked)), first_only),
        taken_by_2("empty-index", Tar::indexed(|_| []), "offers nothing"),
        taken_by_2("listed-as-json", listed_with("mediaType", "application/json"), no_image),
        taken_by_2("child-listed-as-json", child_as_json, no_image),
        both("listed-without-a-type", listed_with("mediaType", ""), Refused("with no media type")),
        both("listed-without-a-size", listed_with("size", 0), Refused("without a valid size")),
        both("manifest-listed-as-an-index", listed_with("mediaType", INDEX), Refused("is listed as an index")),
        both("index-listed-as-a-manifest", index_as_manifest, Refused("but is an index")),
        both("version-in-quotes", manifest(r#"{"schemaVersion": "2"}"#), Refused("invalid type: string")),
        both("number-as-an-annotation", numbered, BadInput("index.json is malformed")),
        both("schema-1", manifest(r#"{"schemaVersion": 1, "fsLayers": []}"#), Refused("schema 1")),
        both("manifest-missing", Tar::of(|_| own(&mut Tar::default())), Refused("the manifest is missing")),
    ]
}
