//! What `images` shows, and what `unload` takes and spares.

use std::{fs, slice, time::Instant};

use anyhow::{Context, Result, ensure};
use loadproof_harness::fixture::Archive;
use serde_json::{Value, json};

use super::{
    MIB, Site, images_on,
    inputs::{archive, deployment, scaled_down},
    names_on,
    paused::Running,
    pins::are_pinned,
};
use crate::own_cluster::{answer, each, file, image, loadproof, objects::apply, unique, write};

pub async fn a_name_goes_unless_it_is_in_use(site: &Site) -> Result<()> {
    let (named, [first, second]) = (image("named", "named"), &site.nodes);
    let spare = named.named(named.name.replace(":v1", ":spare"));
    answer(&["load", "--archive", &write(Archive::docker(&[named.clone(), spare.clone()]))?], 0).await?;
    apply(&[scaled_down(deployment("named", &named, second))]).await?;
    let listed = answer(&["images", "--nodes", second], 0).await?;
    let mut images = listed["nodes"][0]["images"].as_array().into_iter().flatten();
    let shown = images.find(|image| image["id"] == named.fixture.id()).with_context(|| format!("not in {listed:#}"))?;
    let expected = json!({"pin": "loadproof", "source": "loadproof", "unused": false, "pods": []});
    ensure!(expected.as_object().into_iter().flatten().all(|(key, value)| shown[key] == *value), "{shown:#}");
    ensure!(shown["named_by"][0] == "default/deployment/named" && shown["loaded_by"].is_string(), "{shown:#}");
    ensure!(shown["bytes"].as_u64() > Some(0) && shown["since"].is_string(), "{shown:#}");

    let refused = answer(&["unload", &named.name, &spare.name], 1).await?;
    ensure!(refused["refusals"].to_string().contains("default/deployment/named"), "{refused:#}");
    ensure!(loadproof(&["unload", &spare.name, "example.test/absent:v1"]).await?.status == Some(2));
    answer(&["unload", &spare.name], 0).await?;
    answer(&["unload", "--force", "--nodes", first, &named.name], 0).await?;
    let (emptied, kept) = (names_on(first).await?, names_on(second).await?);
    ensure!(!emptied.contains(&unique("named")) && !emptied.contains(named.fixture.id()), emptied);
    ensure!(kept.contains(&named.name) && !kept.contains(&spare.name), kept);
    Ok(())
}

pub async fn only_what_nothing_needs_goes(site: &Site) -> Result<()> {
    let node = &site.nodes[1];
    let [nightly, replaced] = ["nightly", "replaced"].map(|role| image(role, role));
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": nightly.name}]});
    let spec = json!({"schedule": "@yearly", "suspend": true, "jobTemplate": {"spec": {"template": {"spec": pod}}}});
    apply(&[json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": spec})])
        .await?;
    site.load_as_the_provider(&write(Archive::docker(&[nightly.clone(), replaced.clone()]))?).await?;
    let (newer, newer_id) = archive(&replaced.name, &[(70, 4)])?;
    site.load_as_the_provider(&newer).await?;
    println!("{}", loadproof(&["images"]).await?.into_stdout()?);
    let before = names_on(node).await?;

    let planned = answer(&["unload", "--unused", "--dry-run"], 0).await?;
    ensure!(each(&planned["nodes"][1]["removed"], "id").contains(&&*newer_id), "{planned:#}");
    let no_server = fs::read_to_string(file("kubeconfig"))?
        .replace("client-key-data", "unread")
        .replace("client-certificate-data", "unseen");
    fs::write(file("anonymous"), no_server)?;
    let record = loadproof(&["unload", "--unused", "--kubeconfig", &file("anonymous").to_string_lossy()]).await?;
    ensure!(record.status == Some(3) && record.stderr.contains("nothing was removed"), "{record:?}");
    ensure!(names_on(node).await? == before, "a dry run, or one that could not ask the API server, removed a name");

    answer(&["unload", "--untagged"], 0).await?;
    let names = names_on(node).await?;
    let tags = |names: &str| names.lines().filter(|name| name.contains('/') && !name.contains('@')).count();
    ensure!(!names.contains(replaced.fixture.id()) && tags(&names) == tags(&before), names);
    let blobs = super::on(node, "ctr -n k8s.io content ls -q").await?;
    ensure!(!blobs.contains(replaced.fixture.id()), "a name still holds the build that was replaced");

    let kept_by_host = format!("docker.io/library/{}:v1", unique("layered"));
    let replaceable = answer(&["unload", "--unused", "--replaceable", "--dry-run"], 0).await?["nodes"][1].to_string();
    ensure!(replaceable.contains(&kept_by_host) && !replaceable.contains(&newer_id), replaceable);

    let late = image("late", "late");
    let (disk, late_file) = (site.settled_disk().await?, write(Archive::docker(slice::from_ref(&late)))?);
    let loading = Running::held_at_a_layer(&["load", "--archive", &late_file]).await?;
    let unloading = Running::start(&["unload", "--unused"])?;
    unloading.says("waiting for").await?;
    loading.ends_with(Some(0)).await?;
    println!("{}", unloading.ends_with(Some(0)).await?);
    let freed = disk[1].saturating_sub(site.disk().await?[1]);
    let promised = planned["nodes"][1]["freed_bytes"].as_u64().context("no size")?;
    ensure!(freed > 8 * MIB && freed.abs_diff(promised) < promised / 20 + MIB, "{freed} bytes went, not {promised}");

    ensure!(images_on(node).await?.iter().all(|image| image.id != newer_id), "the kubelet is still told of it");
    let names = names_on(node).await?;
    let is_needed = |name: &&str| !name.contains('@') && name.contains('/') && !name.contains(&unique(""));
    let spared =
        [late.name, nightly.name.clone(), image("web", "").name, format!("example.test/{}:1", unique("tagged"))];
    let needed = before.lines().filter(is_needed).chain(spared.iter().map(String::as_str));
    let lost = Vec::from_iter(needed.filter(|name| !names.contains(name)));
    ensure!(lost.is_empty() && !names.contains(&newer_id), "it lost {lost:?}, and has {names}");
    answer(&["verify", "--run", "--archive", &write(Archive::docker(&[nightly]))?], 0).await.map(drop)
}

/// Each build has a tag and 1 MiB of its own, on the base of the one that a workload names.
pub async fn many_builds_leave_nothing(site: &Site, builds: u64) -> Result<()> {
    let repository = format!("example.test/{}", unique("daily"));
    let name = |build: u64| format!("{repository}:{build}");
    let load = async |build: u64| {
        answer(&["load", "--archive", &archive(&name(build), &[(999, 16), (1000 + build, 1)])?.0], 0).await
    };
    load(0).await?;
    apply(&[scaled_down(deployment("daily", &image("daily", "").named(name(0)), &site.nodes[1]))]).await?;
    let (needed, mut loaded) = (site.settled_disk().await?, Value::Null);
    for build in 1..=builds {
        let started = Instant::now();
        loaded = load(build).await?;
        if build % 10 == 0 {
            println!("build {build} took {:.1?}; unused: {}", started.elapsed(), loaded["unused"]);
            are_pinned(site, &repository, &[build - 2, build - 1, build]).await?;
        }
    }
    let (full, started) = (site.disk().await?, Instant::now());
    let unloaded = answer(&["unload", "--unused"], 0).await?;
    let (elapsed, freed) = (started.elapsed(), &unloaded["nodes"][0]["freed_bytes"]);
    let after = site.disk().await?;
    println!("the disks had {needed:?}, then {full:?}, and {after:?} after {elapsed:.1?}; one freed {freed}");
    site.has_nothing_left_since(needed).await?;
    let (hinted, gone) =
        (loaded["unused"]["bytes"].as_u64().context("no hint")?, full[0] + full[1] - needed[0] - needed[1]);
    ensure!(hinted.abs_diff(gone) < gone / 20, "the load spoke of {hinted} bytes, and {gone} went");
    ensure!(images_on(&site.nodes[0]).await?.iter().any(|image| image.has_name(&name(0))), "the named build is gone");
    Ok(())
}
