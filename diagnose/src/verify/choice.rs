//! `--local-only`: leaves out the images that nodes pull for themselves.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use loadproof_cluster::runtime::Runtime;
use loadproof_model::{reference::Reference, text};

use super::requests::Asked;
use crate::manifests::Reason;

/// Keeps the images that one of the runtimes has, and those that no node will pull.
pub(super) async fn keep_local(asked: &mut Asked, hosts: &[Runtime]) -> Result<()> {
    ensure!(!hosts.is_empty(), "--local-only asks the host for its images, but neither Docker nor podman answers");
    let listings = try_join_all(hosts.iter().map(Runtime::images)).await?;
    let is_on_host = |name: &str| listings.iter().any(|listing| listing.find(name).is_some());
    let named = asked.images.len();
    let pulled = asked.images.extract_if(.., |image| !image.must_be_loaded() && !is_on_host(&image.request.name));
    asked.left_out.extend(pulled.map(|image| image.request.name));
    // Only of a whole name can the host say that it is not local.
    let pulled = asked.unchecked.extract_if(.., |field| {
        let is_whole = field.text.parse::<Reference>().is_ok_and(|name| name.tag.is_some() || name.digest.is_some());
        is_whole && field.reason != Reason::InParts && !is_on_host(&field.text)
    });
    asked.left_out.extend(pulled.map(|field| field.text));
    ensure!(
        named == 0 || !asked.images.is_empty(),
        "--local-only leaves nothing to check, as the host has none of the {}; build yours first",
        text::count(named, "named image")
    );
    Ok(())
}
