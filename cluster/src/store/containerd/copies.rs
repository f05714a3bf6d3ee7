//! Where containerd got an image from, in which namespace it holds it, and whether it could export it.

use anyhow::Result;
use loadproof_model::{reference::Reference, witness::store::rows};

use super::{NAMESPACE, read::filters};
use crate::{command::Command, node::Node, store::StoredCopy};

/// A pull puts this label, with the registry's host after it, on all that it fetches.
const SOURCE_LABEL: &str = "containerd.io/distribution.source.";

pub(super) async fn of(node: &Node, names: &[String]) -> Result<Vec<StoredCopy>> {
    let mut copies = Vec::new();
    for namespace in node.look(Command::of(["ctr", "namespaces", "ls", "-q"])).await?.into_stdout()?.lines() {
        let ctr = || Command::of(["ctr", "-n", namespace]);
        let (check, pulled) = (ctr().args(["images", "check"]).args(filters(names)), ctr().args(["content", "ls"]));
        let [checks, contents] = node.look_at_all([check, pulled]).await?;
        let contents = contents.into_stdout()?;
        for row in rows(&checks.stdout) {
            let [name, _, target, status, ..] = row[..] else { continue };
            // A name with an index's digest may lead to one of its manifests, and no loader would believe that.
            let is_true = name.split_once('@').is_none_or(|(_, digest)| digest == target);
            copies.push(StoredCopy {
                name: name.to_owned(),
                other_namespace: (namespace != NAMESPACE).then(|| namespace.to_owned()),
                is_pulled: is_pulled(name, target, &contents),
                export: (status == "complete" && is_true).then(|| ctr().args(["images", "export", "-", name])),
            });
        }
    }
    Ok(copies)
}

/// Whether the manifest came from this very repository. One label lists all of a registry's, with commas between.
fn is_pulled(name: &str, target: &str, contents: &str) -> bool {
    let Ok(Reference { registry, path, .. }) = name.parse() else { return false };
    // The label's key has no port.
    let key = format!("{SOURCE_LABEL}{}=", registry.rsplit_once(':').map_or(&*registry, |(host, _)| host));
    let labels = rows(contents).find(|row| row.first() == Some(&target)).and_then(|row| row.last().copied());
    let listed = labels.and_then(|labels| labels.split_once(&key)).map_or("", |(_, rest)| rest);
    listed.split(',').take_while(|item| !item.contains('=')).any(|repository| repository == path)
}

#[cfg(test)]
mod tests {
    #[rstest::rstest]
    #[case("docker.io/library/db:16", "sha256:1", true)]
    #[case("docker.io/team/db:16", "sha256:1", true)]
    #[case("docker.io/library/mine:16", "sha256:1", false)]
    #[case("docker.io/library/db:16", "sha256:2", false)]
    #[case("r.test:5000/db:16", "sha256:3", true)]
    fn only_a_pull_from_the_names_own_repository_counts(#[case] name: &str, #[case] target: &str, #[case] is: bool) {
        let contents = "DIGEST SIZE AGE LABELS\n\
            sha256:1 1kB 2 minutes containerd.io/distribution.source.docker.io=library/db,team/db,containerd.io/gc.ref=a\n\
            sha256:2 1kB 2 minutes containerd.io/gc.ref=a\n\
            sha256:3 1kB 2 minutes containerd.io/gc.ref=a,containerd.io/distribution.source.r.test=db\n";
        assert_eq!(super::is_pulled(name, target, contents), is);
    }
}
