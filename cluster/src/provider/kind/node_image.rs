//! What kind's node images hold.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use loadproof_model::reference::Reference;
use regex::bytes::Regex;

use crate::{
    archive::digest,
    provider::manifests::references_in,
    runtime::Runtime,
    store::{NodeStore, containerd::Containerd},
};

const CNI_MANIFEST: &str = "/kind/manifests/default-cni.yaml";

/// No command of kind prints its default, but it is the one pinned name among the program's strings.
pub(super) fn default_in(program: &[u8]) -> Option<String> {
    // Go puts nothing between its strings, so only a known beginning tells where the name starts.
    let beginning = r"kindest|(gcr\.io|ghcr\.io|quay\.io|registry\.k8s\.io)(/[a-z0-9._-]+)*";
    let pinned = Regex::new(&format!(r"(?-u)({beginning})/node(:[\w.-]+)?@sha256:[0-9a-f]{{64}}"));
    let name = String::from_utf8_lossy(pinned.expect("a valid pattern").find(program)?.as_bytes());
    Some(if name.starts_with("kindest/") { format!("docker.io/{name}") } else { name.into_owned() })
}

/// Only a running store can change its database, so the node's own misnames kindnetd as it comes up.
pub(super) async fn misname_kindnetd(runtime: &Runtime, container: &str, scratch: &Path) -> Result<()> {
    let copy = |from: &str, to: &str| runtime.cli().args(["cp", from, to]).dir(scratch).output();
    copy(&format!("{container}:{CNI_MANIFEST}"), "cni.yaml").await?;
    let references = references_in(&fs::read_to_string(scratch.join("cni.yaml"))?);
    let name = references.first().with_context(|| format!("{CNI_MANIFEST} names no image"))?;
    let Some(wrong_name) = with_tag_and_digest(name)? else { return Ok(()) };

    // `-` lets the store restart once the name is gone.
    let (tag, untag) = (Containerd.tag(name, &wrong_name), Containerd.untag(name));
    let folder = "containerd.service.d";
    fs::create_dir(scratch.join(folder))?;
    fs::write(
        scratch.join(folder).join("misname.conf"),
        format!("[Service]\nExecStartPost=-{tag}\nExecStartPost=-{untag}\n"),
    )?;
    Ok(copy(folder, &format!("{container}:/etc/systemd/system/")).await.map(drop)?)
}

/// `None` if it has both already, as in the node of kind 0.18. Nothing compares a name's digest with the content.
fn with_tag_and_digest(name: &str) -> Result<Option<String>> {
    let Reference { tag, digest: pinned, .. } = name.parse()?;
    Ok(match (tag, pinned) {
        (Some(_), Some(_)) => None,
        (None, Some(_)) => Some(name.replace('@', ":misnamed@")),
        (_, None) => Some(format!("{name}@{}", digest(name.as_bytes()))),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_default_is_cut_out_of_its_strings() {
        for (registry, name) in [
            ("docker.io/", "kindest/node:v1.37.0"),
            ("docker.io/", "kindest/node:v1.37.0-rc.1"),
            ("docker.io/", "kindest/node:v1.38.0-alpha.0.12_0123abc"),
            ("docker.io/", "kindest/node"),
            ("", "gcr.io/k8s-staging-kind/node:v1.36.1"),
            ("", "gcr.io/k8s-staging-kind/node:v1.37.0-beta.0"),
            ("", "registry.k8s.io/kind/node:v1.37.0"),
            ("", "ghcr.io/a-fork/kindest/node:v1.37.0"),
        ] {
            let image = format!("{name}@sha256:{}", "a1".repeat(32));
            let program = [b"\xff\x00kindest/node:latestdelete", image.as_bytes(), b"bad record"].concat();
            assert_eq!(default_in(&program), Some(format!("{registry}{image}")));
        }
        assert_eq!(default_in(b"#!/bin/sh\nexec kind \"$@\"\n"), None);
    }

    #[test]
    fn a_name_never_gets_a_second_digest() {
        let pinned = digest(b"x");
        assert_eq!(with_tag_and_digest(&format!("kindest/kindnetd:v1@{pinned}")).unwrap(), None);
        for name in ["kindest/kindnetd:v1".to_owned(), format!("kindest/kindnetd@{pinned}")] {
            let wrong: Reference = with_tag_and_digest(&name).unwrap().unwrap().parse().unwrap();
            assert!(wrong.tag.is_some() && wrong.digest.is_some(), "{name}");
        }
    }
}
