//! Makes each cause happen on one live cluster, has `why` name it, runs its mend, and sees the pod start.
//!
//! It runs on podman, where names are really merged and really get `localhost/`.
//! `LOADPROOF_TEST_RUNTIME=docker` runs the mends that Docker's users get.

mod own_cluster;
mod unchanged;
mod workload;

use std::{slice::from_ref, time::Instant};

use anyhow::{Context, Result, ensure};
use futures::future::{join_all, try_join_all};
use loadproof_cluster::wait;
use loadproof_harness::fixture::{Archive, Image};
use loadproof_model::cell::Architecture;
use own_cluster::{
    Cluster, HostImages, all_went_well, image, in_lab, loadproof, put_on_host, run, runtime, unique, write,
};
use serde_json::json;
use unchanged::Everything;
use workload::{Kind, PATIENCE, Site, Workload};

/// Nothing listens there. Inside a node it is the node's own loopback, as in kind#4084, so no pull leaves the node.
const DEAD_PROXY: &str = "http://127.0.0.1:9";

#[test]
#[ignore = "needs a live cluster: run cargo xtask test"]
fn every_cause_is_named_and_mended() {
    let runtime = std::env::var("LOADPROOF_TEST_RUNTIME").unwrap_or("podman".to_owned());
    in_lab(&[&runtime], "every_cause_is_named_and_mended", async {
        let (started, _images) = (Instant::now(), HostImages);
        // One after the other, as kind's commands on podman can end the log stream that k3d's boot follows.
        let (k3d, kind) = (Cluster::k3d().await?, Cluster::kind(1, &[("HTTPS_PROXY", DEAD_PROXY)]).await?);
        println!("{:.0?}: the clusters are up", started.elapsed());
        let (site, k3d_site) = tokio::try_join!(Site::kind(&kind, "worker"), Site::k3d(&k3d))?;

        let mut workloads = collected(&kind, &site).await?;
        workloads.extend(causes(&kind, &k3d, &site).await?);
        try_join_all(workloads.iter().map(|workload| site.start(workload))).await?;
        let before = Everything::now(&kind.name).await?;
        println!("{:.0?}: the causes are set up", started.elapsed());
        let outcomes = join_all(workloads.iter().map(|workload| site.check(workload)));
        let (outcomes, on_k3d) = tokio::join!(outcomes, k3ds_threshold_is_told(&k3d_site));
        let own = Vec::from_iter(workloads.iter().flat_map(Workload::own_names).chain([unique("edge")]));
        let nothing_else = before.is_as_it_was(&kind.name, &own).await;
        all_went_well(outcomes.into_iter().map(|outcome| outcome.map(drop)).chain([on_k3d, nothing_else]))?;
        the_text_says_it_too().await
    });
}

/// Comes first, as the kubelet takes every idle image with it.
async fn collected(kind: &Cluster, site: &Site) -> Result<Vec<Workload>> {
    let images = [image("collected", "collected"), image("forgotten", "forgotten")];
    put_on_host(&images[..1]).await?;
    kind.load(&["image-archive", &write(Archive::docker(&images))?]).await?;

    let config = "/var/lib/kubelet/config.yaml";
    let eager = "-e '/^imageM..imumGCAge/d' -e '$a imageMinimumGCAge: 1ns' -e '$a imageMaximumGCAge: 2ns'";
    site.shell(&format!("sed -i.usual {eager} {config} && systemctl restart kubelet")).await?;
    wait::until("the kubelet to collect", PATIENCE, || async {
        let names = site.shell("ctr -n k8s.io images ls -q").await?;
        ensure!(images.iter().all(|image| !names.contains(&image.name)), "{names}");
        Ok(())
    })
    .await?;
    site.shell(&format!("mv {config}.usual {config} && systemctl restart kubelet")).await?;
    Ok(images.iter().map(|image| Workload::of(image, &["collected"])).collect())
}

async fn causes(kind: &Cluster, k3d: &Cluster, site: &Site) -> Result<Vec<Workload>> {
    let [never, elsewhere, strayed, first, merged, broken, pinned, sound, always] =
        ["never", "elsewhere", "strayed", "first", "merged", "broken", "pinned", "sound", "always"]
            .map(|name| image(name, name));
    let [stale, outdated] = ["stale", "outdated"].map(|name| image(name, name));
    let [old_stale, old_outdated] = ["stale", "outdated"].map(|name| image(name, &format!("old-{name}")));
    let latest = image("latest", "latest").named(format!("example.test/{}:latest", unique("latest")));
    let short = image("short", "short").named(format!("{}:v1", unique("short")));
    let local = short.named(format!("localhost/{}", short.name));
    let foreign = image("foreign", "foreign");
    let foreign = foreign.fixture.for_architecture(Architecture::HOST.other()).named(foreign.name);
    let by_digest =
        |image: &Image| image.named(image.name.replace(":v1", &format!("@{}", image.fixture.manifest_digest())));
    let named_by_digest = by_digest(&image("digest", "digest"));

    let built = [&never, &strayed, &first, &merged, &broken, &sound, &stale, &outdated, &local].map(Image::clone);
    put_on_host(&built).await?;
    let loaded = [&broken, &pinned, &sound, &always, &latest, &old_stale, &old_outdated].map(Image::clone);
    for images in [&loaded[..], from_ref(&foreign), from_ref(&named_by_digest)] {
        kind.load(&["image-archive", &write(Archive::oci(images))?]).await?;
    }
    let archive = write(Archive::docker(from_ref(&elsewhere)))?;
    kind.load(&["image-archive", &archive, "--nodes", &kind.node("control-plane")]).await?;
    kind.load(&["docker-image", if runtime() == "podman" { &short.name } else { &local.name }]).await?;
    kind.load_merged(&first, &merged).await?;
    run(&["k3d", "image", "import", &strayed.name, "--cluster", &k3d.name]).await?;
    run(&[&runtime(), "rmi", &strayed.name]).await?;
    let layer = &broken.fixture.diff_ids()[0];
    site.shell(&format!("ctr -n k8s.io content rm {layer} && ctr -n k8s.io snapshots rm {layer}")).await?;

    let reload = write(Archive::docker(from_ref(&outdated)))?;
    let reload = ["kind", "load", "image-archive", &reload, "--name", &kind.name].map(str::to_owned).to_vec();
    let pulled = |policy| json!({"imagePullPolicy": policy});
    Ok(vec![
        Workload::of(&never, &["never-loaded"]),
        Workload::of(&elsewhere, &["other-nodes-only"]).a(Kind::Job),
        Workload::of(&strayed, &["other-cluster"]).a(Kind::Deployment),
        Workload::of(&short, &["near-name"]),
        Workload::of(&latest, &["pull-always"]).with(pulled(None)),
        Workload::of(&always, &["pull-always"]).with(pulled(Some("Always"))).a(Kind::Job),
        Workload::of(&always, &["pull-always"]).with(pulled(Some("Always"))).a(Kind::Deployment),
        Workload::of(&stale, &["stale"]).a(Kind::Deployment),
        Workload { once_started: Some(reload), ..Workload::of(&outdated, &["pod-outdated"]) },
        Workload::of(&merged, &["merged"]).a(Kind::Job),
        Workload { has_been_tried: workload::has_failed, ..Workload::of(&foreign, &["wrong-platform"]).without_mend() },
        Workload::of(&broken, &["missing-content"]),
        Workload::of(&by_digest(&pinned), &["digest-not-kept"]),
        Workload::of(&named_by_digest, &["digest-not-kept"]).without_mend(),
        Workload::of(&image("remote", "remote"), &["proxy"]).with(pulled(Some("IfNotPresent"))).without_mend(),
        Workload::of(&sound, &[]).with(json!({"envFrom": [{"configMapRef": {"name": "absent"}}]})).without_mend(),
        Workload::of(&sound, &["program-missing"])
            .with(json!({"command": ["/mistyped"]}))
            .a(Kind::Deployment)
            .without_mend(),
    ])
}

async fn the_text_says_it_too() -> Result<()> {
    let cases = [("never", "The image is not the problem."), ("sound", "has not started"), ("remote", "proxy: ")];
    for (name, words) in cases {
        let text = loadproof(&["why", &format!("{name}-pod")]).await?.stdout;
        ensure!(text.contains(words), "{text}");
    }
    Ok(())
}

async fn k3ds_threshold_is_told(site: &Site) -> Result<()> {
    let image = image("edge", "edge");
    put_on_host(from_ref(&image)).await?;
    let workload = Workload::of(&image, &["never-loaded"]);
    site.start(&workload).await?;
    let answer = site.check(&workload).await.context("on k3d")?;
    ensure!(answer["warnings"].to_string().contains("disk is 85 % full"), "no word of the threshold: {answer:#}");
    Ok(())
}
