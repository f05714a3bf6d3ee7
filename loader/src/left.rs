//! The images of manifests that a load leaves to the nodes, as the host lacks them.

use anyhow::Result;
use futures::future::try_join_all;
use loadproof_cluster::{cluster::Cluster, runtime::Runtime, witness};
use loadproof_model::{
    Error::BadInput,
    finding::Finding,
    judge::{self, Wanted},
    reference::Reference,
};

use crate::{Loaded, Order, nodes, source::near::HostNames};

/// What podman and ko put before a name that is in no registry.
const NO_REGISTRIES: [&str; 3] = ["localhost", "ko.local", "kind.local"];

/// Adds a finding for each image that was left to a node which lacks it and will not pull it.
///
/// `never_pulled` has the images of containers with the policy `Never`. A load of nothing with no finding is an error.
pub async fn judge_what_is_left(
    order: &Order,
    never_pulled: &[String],
    (cluster, hosts): (&Cluster, &[Runtime]),
    loaded: &mut Loaded,
) -> Result<()> {
    let unpulled = loaded.not_on_host.iter().filter_map(|name| Some((name, why_not_pulled(name, never_pulled)?)));
    let unpulled: Vec<(&String, String)> = unpulled.collect();
    let wanted = Vec::from_iter(unpulled.iter().map(|(name, _)| Wanted::new(name, None)));
    let mut findings = Vec::new();
    if !wanted.is_empty() {
        let (nodes, _) = nodes::choose(cluster, &order.nodes)?;
        let focus = judge::focus(&wanted);
        let evidence = try_join_all(nodes.iter().map(|node| witness::store::evidence(node, &focus))).await?;
        findings = judge::judge(&wanted, None, &evidence).findings;
    }
    let has_nothing_to_show = loaded.images.is_empty() && loaded.findings.is_empty();
    if findings.is_empty() && !has_nothing_to_show {
        return Ok(());
    }
    let on_host = HostNames::of(hosts).await;
    for (name, why) in unpulled {
        let own = Vec::from_iter(findings.iter().filter(|finding| finding.image.as_ref() == Some(name)).cloned());
        let hint = on_host.hint(name).map(|hint| format!("; {hint}")).unwrap_or_default();
        let advice = format!("the host lacks it, and no node will pull it, as {why}; build or pull it first{hint}");
        let advice = own.first().map(|first| Finding::new(first.id, &first.message).about(name).because(advice));
        loaded.findings.extend(own.into_iter().chain(advice));
    }
    if has_nothing_to_show && loaded.findings.is_empty() {
        let line = |name: &String| {
            format!("\n{name}{}", on_host.hint(name).map_or(String::new(), |hint| format!(" ({hint})")))
        };
        let names: String = loaded.not_on_host.iter().map(line).collect();
        let cause = if names.is_empty() { "the manifests name no image" } else { "the host has none of these images:" };
        return Err(BadInput(format!("nothing was loaded, as {cause}{names}")).into());
    }
    Ok(())
}

fn why_not_pulled(name: &str, never_pulled: &[String]) -> Option<String> {
    let registry = name.parse::<Reference>().ok()?.registry;
    if never_pulled.iter().any(|never| never == name) {
        return Some("its pull policy is Never".to_owned());
    }
    NO_REGISTRIES.contains(&&*registry).then(|| format!("{registry}/ is no registry"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_policy_or_a_name_with_no_registry_rules_a_pull_out() {
        let names = ["never:v1", "localhost/app:v1", "ko.local/app:v1", "never:v2", "localhost:5001/app:v1"];
        let ruled_out = names.map(|name| why_not_pulled(name, &["never:v1".to_owned()]).is_some());
        assert_eq!(ruled_out, [true, true, true, false, false]);
    }
}
