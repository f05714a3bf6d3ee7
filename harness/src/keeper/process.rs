//! The keeper's own side: create the cluster, wait until the harness lets go of the lease, remove everything.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result};
use bollard::Docker;
use loadproof_cluster::{cache, command::Command, runtime::engine_at};

use super::home::{ALIVE, CREATE, CREATED, FAREWELL, Home, LEASE, ORDERS, Orders, READY};
use crate::keeper::sweep;

const POLL: Duration = Duration::from_millis(100);
const LAST_LOADER: Duration = Duration::from_secs(5);

/// The whole life of a keeper whose folder is `home`.
pub async fn keep(home: &Path) -> Result<()> {
    let home = Home(home.to_owned());
    let _alive = cache::lock(&home.path(ALIVE), "remove this cluster").await?;
    let orders: Orders = home.receive(ORDERS)?.context("the keeper has no orders")?;
    let api = match probe(&orders).await {
        Ok(api) => api,
        Err(error) => return home.send(READY, &Err::<(), String>(format!("{error:#}"))),
    };
    home.send(READY, &Ok::<(), String>(()))?;

    // The kernel frees the lease when the harness dies, however it dies. Dropping the create kills it.
    let let_go = async {
        while home.is_locked(LEASE) {
            tokio::time::sleep(POLL).await;
        }
    };
    tokio::select! {
        () = let_go => {}
        () = create_when_told(&home) => {}
    }
    if !orders.keep {
        sweep::cluster(&api, &orders.cluster, &home.literal_images()).await?;
        if !home.path(FAREWELL).exists() {
            // A killed harness leaves its loaders running, and they may still add an image or a container.
            tokio::time::sleep(LAST_LOADER).await;
            sweep::cluster(&api, &orders.cluster, &home.literal_images()).await?;
        }
        fs::remove_dir_all(&home.0)?;
    }
    Ok(())
}

async fn probe(orders: &Orders) -> Result<Docker> {
    for command in &orders.probes {
        command.clone().output().await?;
    }
    let api = engine_at(&orders.socket)?;
    api.ping().await?;
    Ok(api)
}

/// Never ends by itself.
async fn create_when_told(home: &Home) {
    let creating = async {
        let commands: Vec<Command> = loop {
            match home.receive(CREATE).map_err(|error| format!("{error:#}"))? {
                Some(commands) => break commands,
                None => tokio::time::sleep(POLL).await,
            }
        };
        for command in commands {
            command.output().await.map_err(|error| format!("{error:#}"))?;
        }
        Ok::<(), String>(())
    };
    // If the answer cannot be written, the harness's own deadline ends its wait.
    let _ = home.send(CREATED, &creating.await);
    std::future::pending().await
}
