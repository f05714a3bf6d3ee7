//! Which builds are kept from the kubelet.

use anyhow::{Result, ensure};
use loadproof_cluster::wait;
use loadproof_harness::fixture::Archive;

use super::{
    PATIENCE, Site, images_on,
    inputs::{archive, deployment},
    names_on, on,
};
use crate::own_cluster::{answer, image, loadproof, objects::apply, run, runtime, unique, write};

pub async fn only_the_newest_and_the_used_stay_pinned(site: &Site) -> Result<()> {
    let repository = format!("example.test/{}", unique("tagged"));
    let name = |tag: u64| format!("{repository}:{tag}");
    let load = async |tags: &[u64]| {
        let flags = tags.iter().map(|&tag| Ok(format!("--archive={}", archive(&name(tag), &[(50 + tag, 1)])?.0)));
        let words = [vec!["load".to_owned()], flags.collect::<Result<_>>()?].concat();
        loadproof(&Vec::from_iter(words.iter().map(String::as_str))).await?.into_stdout()
    };
    let used = image("used", "used").named(name(0));
    answer(&["load", "--archive", &write(Archive::docker(std::slice::from_ref(&used)))?], 0).await?;
    apply(&[deployment("used", &used, &site.nodes[1])]).await?;
    site.load_as_the_provider(&archive(&name(1), &[(51, 1)])?.0).await?;
    site.on_each(&format!("ctr -n k8s.io images label {} io.cri-containerd.pinned=pinned", name(1))).await?;
    run(&["kubectl", "wait", "--for=condition=Available", "--timeout=200s", "deploy/used"]).await?;
    load(&[1, 2, 3, 4, 5, 6]).await?;
    are_pinned(site, &repository, &[0, 1, 2, 3, 4, 5, 6]).await?;

    // Release 0.1 left no stamp.
    let no_stamp = "dev.loadproof.loaded-at= dev.loadproof.loaded-by=";
    site.on_each(&format!("ctr -n k8s.io images label {} {no_stamp}", name(6))).await?;
    load(&[7, 8]).await?;
    let printed = load(&[9]).await?;
    are_pinned(site, &repository, &[0, 1, 7, 8, 9]).await?;
    let hint = format!("`loadproof unload --unused --cluster {}` would free", site.cluster.name);
    ensure!(printed.contains(&hint), printed);
    load(&[7]).await?;
    load(&[2]).await?;
    are_pinned(site, &repository, &[0, 1, 2, 7, 9]).await?;
    let names = names_on(&site.nodes[0]).await?;
    ensure!((0..10).all(|tag| names.contains(&name(tag))), "a load removed a tag: {names}");
    Ok(())
}

/// Only kind's kubelet can be restarted with other settings. On k3d, this shows what the kubelet is told.
pub async fn the_kubelet_takes_only_what_is_not_pinned(site: &Site) -> Result<()> {
    let node = &site.nodes[1];
    let [pinned, loose, by_provider] = ["pinned", "loose", "by-provider"].map(|role| image(role, role));
    let [pinned_file, loose_file, providers_file] =
        [&pinned, &loose, &by_provider].map(|image| write(Archive::docker(std::slice::from_ref(image))));
    let (pinned_file, loose_file) = (pinned_file?, loose_file?);
    answer(&["load", "--archive", &pinned_file, "--archive", &loose_file], 0).await?;
    answer(&["load", "--no-pin", "--archive", &loose_file], 0).await?;
    site.load_as_the_provider(&providers_file?).await?;
    let images = images_on(node).await?;
    let is_pinned = |name: &String| images.iter().any(|image| image.has_name(name) && image.pinned);
    ensure!([&pinned.name, &loose.name, &by_provider.name].map(is_pinned) == [true, false, false], "{images:#?}");
    if !site.is_kind {
        return Ok(());
    }
    let eager = "sed -i '/^imageM.*GCAge/d' $0 && printf 'imageMinimumGCAge: 1ns\\nimageMaximumGCAge: 2ns\\n' >>$0";
    run(&[&runtime(), "exec", node, "sh", "-c", eager, "/var/lib/kubelet/config.yaml"]).await?;
    on(node, "systemctl restart kubelet").await?;
    wait::until("the kubelet to collect", PATIENCE, || async {
        let names = names_on(node).await?;
        ensure!(!names.contains(&loose.name) && !names.contains(&by_provider.name), "they are still there");
        Ok(())
    })
    .await?;
    answer(&["verify", "--archive", &pinned_file], 0).await.map(drop)
}

/// The CRI hears of a label a moment after it is set.
pub(super) async fn are_pinned(site: &Site, repository: &str, tags: &[u64]) -> Result<()> {
    wait::until("the pins", PATIENCE / 10, async || {
        for node in &site.nodes {
            let names =
                images_on(node).await?.into_iter().filter(|image| image.pinned).flat_map(|image| image.repo_tags);
            let mut pinned: Vec<u64> =
                names.filter_map(|name| name.strip_prefix(repository)?[1..].parse().ok()).collect();
            pinned.sort();
            ensure!(pinned == tags, "{node} has {pinned:?} pinned, not {tags:?}");
        }
        Ok(())
    })
    .await
}
