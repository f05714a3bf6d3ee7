//! Loads at the same time, from caches that know nothing of each other.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use loadproof_cluster::command::Command;
use rustix::process::Signal;

use super::{Site, images_on, inputs::archive, names_on, on, paused::Running};
use crate::own_cluster::{LOADPROOF, answer, file, loadproof, run, runtime, unique};

pub async fn loads_at_the_same_moment_all_arrive() -> Result<()> {
    let archives =
        (20..24).map(|seed| Ok(archive(&format!("example.test/{}:v{seed}", unique("many")), &[(19, 8), (seed, 1)])?.0));
    let archives: Vec<String> = archives.collect::<Result<_>>()?;
    for command in ["load", "verify"] {
        try_join_all(archives.iter().map(async |archive| answer(&[command, "--archive", archive], 0).await)).await?;
    }
    Ok(())
}

/// Each user keeps a build for two rounds, so that in every other round one of them may find theirs already there.
pub async fn the_nodes_agree_on_one_tag(site: &Site, rounds: u64) -> Result<()> {
    let (name, started) = (format!("example.test/{}:dev", unique("same")), Instant::now());
    for round in 0..rounds {
        let ids = race(&name, 100 + round / 2 % 2 * 4, &[]).await.with_context(|| format!("in round {round}"))?;
        let (first, second) = tokio::try_join!(id_on(&site.nodes[0], &name), id_on(&site.nodes[1], &name))?;
        ensure!(first == second && ids.contains(&first), "after round {round} the nodes have {first} and {second}");
        if (round + 1) % 10 == 0 {
            println!("the nodes agreed in {} rounds, in {:.0?}", round + 1, started.elapsed());
        }
    }
    Ok(())
}

pub async fn a_load_waits_for_the_nodes_that_it_needs(site: &Site) -> Result<()> {
    let (name, [first, second]) = (format!("example.test/{}:v1", unique("turns")), &site.nodes);
    let [(old, _), (held, _), (new, id)] =
        [archive(&name, &[(30, 0)])?, archive(&name, &[(31, 0)])?, archive(&name, &[(32, 0)])?];
    answer(&["load", "--archive", &new], 0).await?;
    let holder = Running::held_at_a_layer(&["load", "--nodes", second, "--archive", &held]).await?;
    answer(&["load", "--nodes", first, "--archive", &new], 0).await?;
    // Both nodes have its build as it starts, and one will not by the time that its turn comes.
    let waiter = Running::start(&["load", "--archive", &new])?;
    let quitter = Running::start(&["load", "--nodes", second, "--archive", &old])?;
    tokio::try_join!(waiter.says("waiting for `loadproof load` of"), quitter.says("waiting for"))?;
    quitter.signal(Signal::TERM)?;
    quitter.ends_with(Some(143)).await?;
    holder.ends_with(Some(0)).await?;
    waiter.ends_with(Some(0)).await?;
    ensure!(id_on(first, &name).await? == id && id_on(second, &name).await? == id, "the last load did not win");
    Ok(())
}

pub async fn no_lock_means_no_import(Site { nodes, .. }: &Site) -> Result<()> {
    let (path, id) = archive(&format!("example.test/{}:v1", unique("unlocked")), &[(33, 0)])?;
    on(&nodes[1], "rm /run/loadproof.lock").await?;
    on(&nodes[1], "mkdir /run/loadproof.lock").await?;
    let record = loadproof(&["load", "--archive", &path]).await;
    on(&nodes[1], "rmdir /run/loadproof.lock").await?;
    let record = record?;
    ensure!(record.status == Some(3) && record.stderr.contains(&format!("cannot lock {}", nodes[1])), "{record:?}");
    for node in nodes {
        ensure!(!names_on(node).await?.contains(&id), "{node} got the image");
    }
    Ok(())
}

pub async fn the_first_node_may_be_stopped(Site { nodes: [first, second], .. }: &Site) -> Result<()> {
    let name = format!("example.test/{}:dev", unique("alone"));
    run(&[&runtime(), "stop", "--time=0", first]).await?;
    let ids = race(&name, 40, &["--nodes", second]).await?;
    ensure!(ids.contains(&id_on(second, &name).await?));
    Ok(())
}

/// Four users load a build each, and all must succeed. Gives the IDs.
async fn race(name: &str, first_seed: u64, flags: &[&str]) -> Result<Vec<String>> {
    let builds: Vec<_> = (0..4).map(|user| archive(name, &[(first_seed + user, 0)])).collect::<Result<_>>()?;
    let loads = builds.iter().enumerate().map(|(user, (path, _))| {
        let load = Command::of([LOADPROOF, "load", "--archive", path]).args(flags);
        load.env("LOADPROOF_CACHE", file(&format!("cache-{user}"))).output()
    });
    try_join_all(loads).await?;
    Ok(builds.into_iter().map(|(_, id)| id).collect())
}

async fn id_on(node: &str, name: &str) -> Result<String> {
    let image = images_on(node).await?.into_iter().find(|image| image.has_name(name));
    Ok(image.with_context(|| format!("{node} lacks {name}"))?.id)
}
