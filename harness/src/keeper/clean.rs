//! Removes what runs have left: clusters kept with `--keep`, and the remains of a run whose keeper was killed too.

use std::{collections::BTreeSet, fs};

use anyhow::Result;
use bollard::Docker;
use loadproof_cluster::{api, cache::Cache, runtime::Runtime};

use crate::keeper::{
    self, Home, container,
    sweep::{self, HOME_LABEL, Kind, Leftover},
};

/// What became of one cluster's things.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cleaned {
    /// These were removed.
    Removed(Vec<Leftover>),
    /// Its run is alive, so nothing was touched.
    Spared,
}

/// Cleans one runtime, and says what it did about each cluster.
pub async fn runtime(runtime: &Runtime, cache: &Cache) -> Result<Vec<(String, Cleaned)>> {
    let api = api::runtime(runtime)?;
    let all = sweep::leftovers(&api).await?;
    let mut done = Vec::new();
    for cluster in all.iter().map(|thing| &thing.cluster).collect::<BTreeSet<&String>>() {
        let things: Vec<Leftover> = all.iter().filter(|thing| &thing.cluster == cluster).cloned().collect();
        let home = home_of(&api, cluster, cache).await;
        let keeper = things.iter().find(|thing| thing.kind == Kind::Keeper);
        if home.is_in_use() || is_running(&api, keeper).await {
            done.push((cluster.clone(), Cleaned::Spared));
            continue;
        }
        sweep::cluster(&api, cluster, &home.literal_images()).await?;
        if let Some(keeper) = keeper {
            sweep::remove(&api, Kind::Keeper, &keeper.name).await?;
        }
        done.push((cluster.clone(), Cleaned::Removed(things)));
    }
    Ok(done)
}

/// Removes the folders of keepers that have ended. Call it after every runtime is clean.
pub fn homes(cache: &Cache) -> Result<()> {
    for entry in fs::read_dir(keeper::homes(cache)).into_iter().flatten() {
        let home = Home(entry?.path());
        if !home.is_in_use() {
            fs::remove_dir_all(&home.0)?;
        }
    }
    Ok(())
}

/// The run may have another cache than ours; its network says where.
async fn home_of(api: &Docker, cluster: &str, cache: &Cache) -> Home {
    let labelled = api.inspect_network(cluster, None).await.ok().and_then(|network| network.labels?.remove(HOME_LABEL));
    Home(labelled.map_or_else(|| keeper::homes(cache).join(cluster), Into::into))
}

async fn is_running(api: &Docker, keeper: Option<&Leftover>) -> bool {
    let Some(keeper) = keeper else { return false };
    container::is_running(api, &keeper.name).await
}
