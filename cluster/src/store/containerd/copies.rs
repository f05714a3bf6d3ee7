//! Where containerd got an image from, in which namespace it holds it, and whether it could export it.

use anyhow::Result;
use loadproof_model::{known_faults::release_of, reference::Reference};

use super::{
    NAMESPACE, SOURCE_LABEL,
    client::Client,
    documents::{Build, Documents},
};
use crate::{
    command::Command,
    node::Node,
    store::{StoredCopy, cri, messages::Labels},
};

pub(super) async fn of(node: &Node, names: &[String]) -> Result<Vec<StoredCopy>> {
    let (platform, mut copies) = (format!("{}/", node.traits().await?.platform), Vec::new());
    let version = cri::store_version(node).await?;
    for client in Client::of(node).await?.in_each_namespace().await? {
        let mut targets = client.targets().await?;
        targets.retain(|name, _| names.contains(name));
        let (blobs, documents) =
            (client.blobs().await?, Documents::read(&client, targets.values().cloned().collect()).await?);
        let is_whole = |build: &Build| {
            let is_own = build.platform.as_ref().is_some_and(|own| format!("{own}/").starts_with(&platform));
            is_own && build.is_described() && build.layers().all(|(blob, _)| blobs.contains_key(blob))
        };
        for (name, target) in targets {
            // A name with an index's digest may lead to one of its manifests, and no loader would believe that.
            let is_true = name.split_once('@').is_none_or(|(_, digest)| digest == target);
            let export = export(&version, &client.namespace, &name);
            copies.push(StoredCopy {
                other_namespace: (client.namespace != NAMESPACE).then(|| client.namespace.clone()),
                is_pulled: blobs.get(&target).is_some_and(|blob| is_pulled(&name, &blob.labels)),
                export: (is_true && documents.builds(&target).iter().any(is_whole)).then_some(export),
                name,
            });
        }
    }
    Ok(copies)
}

/// Without `--local`, the `ctr` of containerd 2 can exit 0 before it has written the whole archive, or any of it.
/// That of 1.7 is local unasked, and that of 1.6 refuses the flag.
fn export(version: &str, namespace: &str, name: &str) -> Command {
    let local = release_of(version).is_none_or(|release| release.major >= 2).then_some("--local");
    Command::of(["ctr", "-n", namespace, "images", "export"]).args(local).args(["-", name])
}

/// Whether the manifest came from this very repository. One label lists all of a registry's, with commas between.
fn is_pulled(name: &str, labels: &Labels) -> bool {
    let Ok(Reference { registry, path, .. }) = name.parse() else { return false };
    // The label's key has no port.
    let key = format!("{SOURCE_LABEL}{}", registry.rsplit_once(':').map_or(&*registry, |(host, _)| host));
    labels.get(&key).is_some_and(|listed| listed.split(',').any(|repository| repository == path))
}

#[cfg(test)]
mod tests {
    #[rstest::rstest]
    #[case("1.6.21", "ctr -n k8s.io images export - app")]
    #[case("v1.7.3-k3s1", "ctr -n k8s.io images export - app")]
    #[case("v2.0.0-k3s1", "ctr -n k8s.io images export --local - app")]
    #[case("2.3.4+unknown", "ctr -n k8s.io images export --local - app")]
    fn an_export_is_never_left_to_the_transfer_service(#[case] version: &str, #[case] line: &str) {
        assert_eq!(super::export(version, "k8s.io", "app").to_string(), line);
    }

    #[rstest::rstest]
    #[case("docker.io/library/db:16", true)]
    #[case("docker.io/team/db:16", true)]
    #[case("docker.io/library/mine:16", false)]
    #[case("other.test/library/db:16", false)]
    #[case("r.test:5000/db:16", true)]
    fn only_a_pull_from_the_names_own_repository_counts(#[case] name: &str, #[case] is: bool) {
        let sources = [("docker.io", "library/db,team/db"), ("r.test", "db")];
        let labels = sources.map(|(host, paths)| (format!("containerd.io/distribution.source.{host}"), paths.into()));
        assert_eq!(super::is_pulled(name, &labels.into()), is);
    }
}
