//! Loads that do not run straight to their end.

use anyhow::{Result, ensure};
use loadproof_cluster::wait;
use rustix::process::Signal;

use super::{
    MIB, PATIENCE, Site,
    inputs::{archive, build},
    on,
    paused::Running,
};
use crate::own_cluster::{answer, run, runtime, unique};

pub async fn a_failed_stopped_or_killed_load_changes_no_name(site: &Site) -> Result<()> {
    let (name, node) = (format!("example.test/{}:v1", unique("steady")), &site.nodes[1]);
    let [earlier, small, next] = [(4, 1), (5, 2), (6, 128)].map(|layer| archive(&name, &[layer]));
    let (earlier, small, next) = (earlier?.0, small?.0, next?.0);
    answer(&["load", "--archive", &earlier], 0).await?;
    let is_as_before = async || answer(&["verify", "--archive", &earlier], 0).await.map(drop);
    let disk = site.settled_disk().await?;

    let ingest = format!("{}/io.containerd.content.v1.content/ingest", site.root);
    on(node, &format!("mount -t tmpfs -o size=4k full {ingest}")).await?;
    on(node, &format!("dd if=/dev/zero of={ingest}/filler bs=4096 count=1")).await?;
    let failed = answer(&["load", "--archive", &small], 1).await;
    on(node, &format!("umount -l {ingest}")).await?;
    let finding = &failed?["findings"][0];
    ensure!(finding["node"] == *node && finding.to_string().contains("no space left"), "{finding}");
    is_as_before().await?;
    site.has_nothing_left_since(disk).await?;

    let watch = format!("until [ -n \"$(find {ingest} -name data -size +1024k)\" ]; do :; done");
    let in_mid_stream = async || {
        let loading = Running::start(&["load", "--archive", &next])?;
        run(&[&runtime(), "exec", node, "sh", "-c", &watch]).await.map(|_| loading)
    };
    let loading = in_mid_stream().await?;
    loading.signal(Signal::TERM)?;
    loading.ends_with(Some(143)).await?;
    site.has_nothing_left_since(disk).await?;
    let loading = in_mid_stream().await?;
    loading.kill_with_its_children()?;
    loading.ends_with(None).await?;
    is_as_before().await?;
    answer(&["load", "--archive", &next], 0).await?;
    answer(&["verify", "--archive", &next, "--run"], 0).await.map(drop)
}

pub async fn a_load_that_is_interrupted_takes_back_what_it_unpacked(site: &Site) -> Result<()> {
    let (path, _) = archive(&format!("example.test/{}:v1", unique("interrupted")), &[(7, 2)])?;
    let disk = site.settled_disk().await?;
    let interrupt = async |signal| {
        let loading = Running::held_at_a_layer(&["load", "--archive", &path]).await?;
        wait::until("the other node to have it", PATIENCE, async || {
            let now = site.disk().await?;
            ensure!((0..2).any(|node| now[node] >= disk[node] + 3 * MIB), "no node has both blob and layer");
            Ok(())
        })
        .await?;
        loading.signal(signal).map(|()| loading)
    };
    let loading = interrupt(Signal::INT).await?;
    loading.says("stopping").await?;
    loading.ends_with(Some(130)).await?;
    site.has_nothing_left_since(disk).await?;

    // What a killed load has left goes with the next load of anything.
    interrupt(Signal::KILL).await?.ends_with(None).await?;
    let (other, _) = archive(&format!("example.test/{}:v1", unique("next")), &[(8, 0)])?;
    answer(&["load", "--archive", &other], 0).await?;
    wait::until("containerd to collect", PATIENCE, || site.has_nothing_left_since(disk)).await
}

/// It stands for an engine that never closes the input of a killed load, as podman may not.
pub async fn a_load_that_falls_silent_loses_the_lock(site: &Site) -> Result<()> {
    let name = format!("example.test/{}:v1", unique("silent"));
    let ((silent, _), (next, _)) = (archive(&name, &[(13, 0)])?, archive(&name, &[(14, 0)])?);
    let loading = Running::held_at_a_layer(&["load", "--nodes", &site.nodes[0], "--archive", &silent]).await?;
    answer(&["load", "--archive", &next], 0).await?;
    ensure!(loading.ends_with(Some(1)).await?.contains("the connection to its store has ended"));
    answer(&["verify", "--archive", &next], 0).await.map(drop)
}

/// podman pushes without a name.
pub async fn a_stopped_push_leaves_no_name_on_the_host() -> Result<()> {
    if runtime() != "docker" {
        return Ok(());
    }
    let name = format!("{}:v1", unique("pushed"));
    build(&name, &[(11, 33)]).await?;
    answer(&["load", &name], 0).await?;
    build(&name, &[(11, 33), (12, 1)]).await?;
    let loading = Running::held_at("/push?", &["load", &name]).await?;
    loading.signal(Signal::INT)?;
    loading.says("stopping").await?;
    loading.ends_with(Some(130)).await?;
    let names = run(&["docker", "images"]).await?;
    ensure!(!names.contains("loadproof-load-"), names);
    Ok(())
}

pub async fn a_base_that_is_removed_meanwhile_is_kept(site: &Site) -> Result<()> {
    let [base, app] = ["base", "above"].map(|name| format!("example.test/{}:v1", unique(name)));
    let (base_path, path) = (archive(&base, &[(9, 2)])?.0, archive(&app, &[(9, 2), (10, 2)])?.0);
    let disk = site.settled_disk().await?;
    answer(&["load", "--archive", &base_path], 0).await?;
    let loading = Running::held_at_a_layer(&["load", "--json", "--archive", &path]).await?;
    site.on_each(&format!("crictl --timeout 60s rmi {base}")).await?;
    site.settled_disk().await?;
    let loaded: serde_json::Value = serde_json::from_str(&loading.ends_with(Some(0)).await?)?;
    ensure!((0..2).all(|node| loaded["nodes"][node]["sent_layers"] == 1), "{loaded:#}");
    answer(&["verify", "--archive", &path], 0).await?;
    answer(&["unload", &app], 0).await?;
    site.has_nothing_left_since(disk).await
}
