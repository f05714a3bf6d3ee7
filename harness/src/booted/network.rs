//! A cluster's own network, whose labels lead to its keeper.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, Result};
use bollard::{
    Docker,
    models::{Ipam, IpamConfig, NetworkCreateRequest},
};
use loadproof_cluster::{api, plan::CellPlan, provider, wait};

use crate::keeper::{
    Home,
    sweep::{CLUSTER_LABEL, HOME_LABEL},
};

pub(super) async fn create(plan: &CellPlan, cluster: &str, home: &Home) -> Result<()> {
    let labels = [(CLUSTER_LABEL, cluster.to_owned()), (HOME_LABEL, home.0.display().to_string())];
    let network = NetworkCreateRequest {
        name: cluster.to_owned(),
        driver: Some("bridge".to_owned()),
        labels: Some(HashMap::from(labels.map(|(key, value)| (key.to_owned(), value)))),
        ..Default::default()
    };
    let api = api::runtime(&plan.runtime)?;
    if !provider::of(plan.provider.kind).facts().chooses_addresses {
        return Ok(api.create_network(network).await.map(drop)?);
    }
    // Another run may take the subnet in the moment in which it is free.
    wait::until("a subnet", Duration::from_secs(10), || with_room_for_nodes(&api, network.clone())).await
}

/// Docker takes a chosen address only in a subnet that was named, so the engine's own choice is made a named one.
/// Sidecars get their addresses far from the gateway, where the provider counts from.
async fn with_room_for_nodes(api: &Docker, mut network: NetworkCreateRequest) -> Result<()> {
    api.create_network(network.clone()).await?;
    let chosen = api.inspect_network(&network.name, None).await?.ipam.and_then(|ipam| ipam.config);
    api.remove_network(&network.name).await?;
    let mut pools = chosen.into_iter().flatten();
    let pool = pools.find(|pool| pool.subnet.as_ref().is_some_and(|subnet| subnet.contains('.')));
    let pool = pool.context("the engine gave the network no IPv4 subnet")?;
    let ip_range = pool.subnet.as_ref().and_then(|subnet| Some(format!("{}.128/25", subnet.rsplit_once(".0/")?.0)));
    network.ipam = Some(Ipam { config: Some(vec![IpamConfig { ip_range, ..pool }]), ..Default::default() });
    Ok(api.create_network(network).await.map(drop)?)
}
