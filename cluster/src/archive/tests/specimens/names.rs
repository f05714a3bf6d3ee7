//! Sound content under names that a pod can or cannot use.

use serde_json::{Value, json};

use super::{Answer::*, Specimen, both, builder::*, each};

fn as_ctr_names(descriptor: &Value, name: &str) -> Value {
    with(descriptor.clone(), "annotations", json!({"io.containerd.image.name": name}))
}

pub fn all() -> Vec<Specimen> {
    let oci = |name: &str| Tar::oci(name, &layers());
    let (false_digest, config) = (format!("sha256:{}", "a".repeat(64)), config(OWN, &layers()).to_string());
    let exported = |names: &[&str]| {
        let mut tar = Tar::default();
        let image = tar.image(OWN, &layers());
        let entries =
            names.iter().map(|name| as_ctr_names(&image, &name.replace("DIGEST", image["digest"].as_str().unwrap())));
        let index = json!({"manifests": Vec::from_iter(entries)}).to_string();
        Tar([tar.0, Tar::layout(|_| []).0].concat()).holding("index.json", index)
    };
    let id = digest(config.as_bytes());
    let twice = Tar::layout(|tar| ["a", "b"].map(|content| named(tar.image(OWN, &[layer(content)]), NAME)));
    let by_id = json!([{"Config": "by-id", "RepoTags": null, "Layers": []}]).to_string();
    let saved_by_id = |tar: Tar| tar.holding("by-id", r#"{"rootfs": {}}"#).holding("manifest.json", by_id.clone());
    let no_name = Taken("it has no name");
    vec![
        both("short-names-in-docker", Tar::docker(&["app", "team/app:v1"], &layers()), Sound),
        both("no-name-in-docker", Tar::docker(&[], &layers()), Taken("`docker-archive:FILE:app:v1`")),
        both("capital-in-docker", Tar::docker(&[NAME, "App:v1"], &layers()), Refused("malformed-name: `App:v1`")),
        both("capital-in-oci", oci("example.test/App:v1"), Taken("malformed-name")),
        both("no-name-in-oci", oci(""), Taken("misnamed: it has no name")),
        both("short-name-in-oci", oci("app:v1"), Taken("looks for docker.io/library/app:v1")),
        both("only-a-tag", oci("v1"), Taken("only by the tag `v1`")),
        both("tag-and-digest", oci(&format!("{NAME}@{false_digest}")), Taken("looks for example.test/app@")),
        both("false-digest", oci(&format!("example.test/app@{false_digest}")), Taken("wrong-content: the name claims")),
        both("one-name-twice", twice, Taken("only for the last")),
        both("exported-with-every-name", exported(&[NAME, &id, "import-2026-01-31@DIGEST"]), Sound),
        both("exported-with-its-digest", exported(&[NAME, "example.test/app@DIGEST"]), Warned("is named by digest")),
        both("exported-by-id", exported(&[&id]), no_name),
        each("one-word-for-ctr", exported(&["app"]), Taken("looks for docker.io/library/app:latest"), no_name),
        both("docker-25-by-id", saved_by_id(Tar::layout(|_| [])), Refused("early Docker 25")),
        both("docker-25-by-tag-and-id", saved_by_id(oci(NAME)), Taken("missing: index.json leaves it out")),
    ]
}
