//! Every name that a node lists must be a reference. The judge applies this to the listings of all other checks too.

use std::slice;

use k8s_openapi::api::core::v1::Node;
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use loadproof_cluster::witness::status;
use loadproof_model::{judge, witness::status::Status, witness::store::Store};
use serde_json::{Value, json};

use crate::prelude::*;

/// The three forms in the reports, for a repository in a registry with a port.
const CRI_O_NAMES: [&str; 3] = ["example.test:<none>", "example.test:5000/team/app@sha256:<none>", "<none>@<none>"];

pub(crate) fn scenario() -> Scenario {
    Scenario {
        name: "malformed-status-names",
        story: "`node.status.images` holds names such as `host:<none>`, `repo@sha256:<none>` and `<none>@<none>`, and \
                tools that read it fail.",
        cause: "CRI-O before 1.21 made up names for images that had lost their tag or had no digest. It cut at the last \
                colon, which also ate a registry's port and path. No such release has been run: the story runs on the \
                nodes' own store, and the provoked check writes the reported names into a Node that has no kubelet.",
        advice: "Use CRI-O 1.21 or later. Until then, remove untagged images with `crictl rmi --prune`, and let tools \
                 skip the names that do not parse.",
        links: &["https://github.com/cri-o/cri-o/pull/4673"],
        is_seed: true,
        checks: vec![
            Check::new("lost-tag", "all names stay well formed when an image loses its tag to a newer one", lost_tag)
                .catching(Saboteur::KeepOld),
            Check::new(
                "lost-tag-with-port",
                "the same holds for a pulled image in a registry with a port",
                lost_tag_with_port,
            )
            .needs(Sidecar::Registry)
            .catching(Saboteur::KeepOld),
            Check::new("pulled-by-digest", "an image that never had a tag is listed by its digest", pulled_by_digest)
                .needs(Sidecar::Registry)
                .catching(Saboteur::Rename),
            Check::new("cri-o-names", "each of CRI-O's three forms is found in a Node's status", cri_o_names)
                .provoking([FindingId::MalformedName]),
        ],
    }
}

async fn lost_tag(trial: Trial) -> Outcome {
    let older = trial.image("app");
    trial.prepare(slice::from_ref(&older)).await?;
    trial.load(&[newer(&trial, &older)]).await
}

async fn lost_tag_with_port(trial: Trial) -> Outcome {
    let registry = trial.registries().own().await?;
    trial.registries().set_mirror(&registry.address(), &registry.address()).await?;
    let older = trial.image("app").named(format!("{}/{}:v1", registry.address(), trial.fixtures().path("app")));
    trial.registries().pull(&registry, &older).await?;
    // Loaded, so that the newer has a tag and no digest, and the older a digest and no tag.
    trial.load(&[newer(&trial, &older)]).await
}

async fn pulled_by_digest(trial: Trial) -> Outcome {
    let registry = trial.registries().own().await?;
    trial.registries().set_mirror(&registry.address(), &registry.address()).await?;
    let fixture = trial.fixtures().fixture("app", Shape::OneLayer);
    let name = format!("{}/{}@{}", registry.address(), trial.fixtures().path("app"), fixture.manifest_digest());
    trial.registries().pull(&registry, &fixture.named(name)).await
}

async fn cri_o_names(trial: Trial) -> Outcome {
    trial.witnesses().beyond_the_reproducer("judges names that it writes itself");
    let malformed = if trial.provokes() { &CRI_O_NAMES[..] } else { &[] };
    let images = malformed.iter().chain(&["example.test:5000/team/app:v1"]).map(|name| json!({"names": [name]}));
    let node = trial.fixtures().object_name();
    let status = through_a_node_with_no_kubelet(&trial, &node, images.collect()).await?;

    let mut findings = judge::status::judge(&node, &[], &Store::default(), &status, None);
    findings.retain(|_| trial.witnesses().may_ask(Witness::Status));
    let found: Vec<&str> = findings.iter().filter_map(|finding| finding.image.as_deref()).collect();
    if found.len() != malformed.len() || !malformed.iter().all(|name| found.contains(name)) {
        // One form found must not pass for all three.
        trial.note(format!("the judge refused {found:?}, and not exactly {malformed:?}"));
        findings.clear();
    }
    trial.conclude(findings)
}

/// The status has no IDs, so only another size shows that it has moved the name.
fn newer(trial: &Trial, older: &Image) -> Image {
    trial.fixtures().shaped_image("newer", Shape::Layers(3)).named(&older.name)
}

/// Writes images into the status of a new Node, has the witness read them, and removes the Node at once.
async fn through_a_node_with_no_kubelet(trial: &Trial, name: &str, images: Value) -> Outcome<Status> {
    let client = &trial.cluster().client;
    let nodes = Api::<Node>::all(client.clone());
    // With no label for its system, the DaemonSets of upstream nodes pass it over.
    let node = serde_json::from_value(json!({"metadata": {"name": name}, "spec": {"unschedulable": true}}))?;
    nodes.create(&PostParams::default(), &node).await?;
    let status = async {
        let patch = Patch::Merge(json!({"status": {"images": images}}));
        nodes.patch_status(name, &PatchParams::default(), &patch).await?;
        status::observe(client, name).await
    };
    let status = status.await;
    nodes.delete(name, &DeleteParams::default()).await?;
    Ok(status?)
}

#[cfg(test)]
crate::live::rstest_cases!(lost_tag, lost_tag_with_port, pulled_by_digest, cri_o_names);
