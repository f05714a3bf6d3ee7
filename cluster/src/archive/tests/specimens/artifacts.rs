//! Images beside signatures, SBOMs and attestations.

use serde_json::{Value, json};

use super::{Answer::*, Specimen, both, builder::*, each};

fn artifact(tar: &mut Tar, media_type: &str) -> Value {
    let (config, content) = (tar.blob("application/vnd.oci.empty.v1+json", "{}"), tar.blob(media_type, r#"{"a": 1}"#));
    tar.manifest(config, &[content])
}

/// cosign and buildx give theirs an image's config, which lists the payload as a layer.
fn like_an_image(tar: &mut Tar, system: &str, media_type: &str) -> Value {
    let payload = br#"{"critical": {}}"#.to_vec();
    let config = tar.blob(CONFIG, with(config(system, std::slice::from_ref(&payload)), "os", system).to_string());
    let payload = tar.blob(media_type, payload);
    tar.manifest(config, &[payload])
}

fn beside_an_image(add: impl FnOnce(&mut Tar) -> Value) -> Tar {
    Tar::layout(|tar| [named(tar.image(OWN, &layers()), NAME), add(tar)])
}

pub fn all() -> Vec<Specimen> {
    let sbom = |tar: &mut Tar| artifact(tar, "application/spdx+json");
    let signature = |tar: &mut Tar| {
        named(like_an_image(tar, "", "application/vnd.dev.cosign.simplesigning.v1+json"), "example.test/app:a.sig")
    };
    let attested = Tar::indexed(|tar| {
        let attestation = like_an_image(tar, "unknown", "application/vnd.in-toto+json");
        [with(attestation, "platform", json!({"os": "unknown", "architecture": "unknown"})), tar.image(OWN, &layers())]
    });
    let (breaks, warned) = (Refused("load-failed: the import fails when it tries"), Warned("with containerd 1.7, for"));
    vec![
        both("attested", attested, Sound),
        both("with-an-sbom", beside_an_image(sbom), Warned("1.6.20")),
        each("with-a-cosign-signature", beside_an_image(signature), breaks, warned),
        each("with-a-file-from-oras", beside_an_image(|tar| artifact(tar, PLAIN)), breaks, warned),
        each("with-an-unknown-entry", beside_an_image(|tar| tar.blob("application/xml", "<a/>")), breaks, warned),
        both("sbom-takes-the-name", beside_an_image(|tar| named(sbom(tar), NAME)), Taken("takes it from the image")),
        both("only-an-artifact", Tar::of(sbom), Taken("it holds only 1 artifact")),
    ]
}
