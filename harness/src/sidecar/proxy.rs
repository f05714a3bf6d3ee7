//! A squid that refuses and records every request, and forwards none.

use std::collections::BTreeMap;

use anyhow::Result;
use loadproof_cluster::plan::CellPlan;
use loadproof_model::judge::route::Request;
use testcontainers::ImageExt;

use super::{Container, Registry, image};

const PORT: u16 = 3128;
const RECORD: &str = "/var/log/squid/requests";
const START: &str =
    r#"echo "$1" >/etc/squid/refusing.conf && exec /usr/sbin/squid -N -d 1 -f /etc/squid/refusing.conf"#;

/// What a node must reach directly in order to work at all. Names are not covered by these ranges.
const PRIVATE_ADDRESSES: &str = "localhost,127.0.0.1,0.0.0.0,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16";

/// A cluster's proxy.
#[derive(Clone, Debug)]
pub struct Proxy(Container);

impl Proxy {
    /// Every request so far, in order.
    pub async fn requests(&self) -> loadproof_model::Result<Vec<Request>> {
        let record = self.0.runtime.cli().args(["exec", &self.0.name, "cat", RECORD]).output().await?;
        Ok(record.lines().filter_map(Request::parse).collect())
    }

    /// The requests that no check made on purpose. Checks pull from hosts that hold the cluster's name.
    pub async fn requests_of_the_nodes(&self) -> loadproof_model::Result<Vec<Request>> {
        let mut requests = self.requests().await?;
        requests.retain(|request| !request.host().contains(&self.0.cluster));
        Ok(requests)
    }

    pub(crate) fn of(plan: &CellPlan, cluster: &str) -> Self {
        Self(Container::new(&plan.runtime, cluster, "proxy"))
    }

    /// Starts it, and gives the variables that send a node through it to all but the cluster's registry.
    pub(crate) async fn start(plan: &CellPlan, cluster: &str) -> Result<BTreeMap<String, String>> {
        let Self(container) = Self::of(plan, cluster);
        let shell = image("proxy", &plan.sidecars.proxy)?.with_entrypoint("/bin/sh");
        container.start(shell.with_cmd(["-c", START, "-", &configuration()])).await?;
        container.await_words("Accepting HTTP Socket connections").await?;

        let address = format!("http://{}:{PORT}", container.name);
        let exceptions = format!("{},{PRIVATE_ADDRESSES}", Registry::of(plan, cluster).name());
        let variables = [("HTTP_PROXY", address.clone()), ("HTTPS_PROXY", address), ("NO_PROXY", exceptions)];
        Ok(variables.map(|(name, value)| (name.to_owned(), value)).into())
    }
}

fn configuration() -> String {
    [
        &format!("http_port {PORT}"),
        "http_access deny all",
        "logformat requests %rm %ru",
        &format!("access_log stdio:{RECORD} requests"),
        "cache_effective_user proxy",
        "cache_mem 0",
        "pid_filename none",
        "visible_hostname proxy",
        // Not even a name is looked up outside.
        "dns_nameservers 127.0.0.1",
        "pinger_enable off",
        // It sets memory aside for each, and some runtimes allow a billion.
        "max_filedescriptors 1024",
    ]
    .join("\n")
}
