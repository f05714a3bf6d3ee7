//! A Distribution registry that speaks plain HTTP.

use anyhow::Result;
use loadproof_cluster::{api, plan::CellPlan};
use loadproof_model::judge::route::Request;
use testcontainers::ImageExt;

use super::{Container, image};

const PORT: u16 = 5000;

/// A cluster's registry.
#[derive(Clone, Debug)]
pub struct Registry(Container);

impl Registry {
    /// Its name and port on the cluster's network. `NO_PROXY` lists this name.
    pub fn address(&self) -> String {
        format!("{}:{PORT}", self.name())
    }

    /// The same by its host name, which `NO_PROXY` does not list.
    pub fn unlisted_address(&self) -> String {
        format!("{}:{PORT}", self.host_name())
    }

    /// Every request so far, in order.
    pub async fn requests(&self) -> loadproof_model::Result<Vec<Request>> {
        let log = self.0.runtime.cli().args(["logs", &self.0.name]).output().await?;
        // The access log is in Apache's format, whose first quoted field is the request.
        Ok(log.lines().filter_map(|line| Request::parse(line.split('"').nth(1)?)).collect())
    }

    pub(super) fn of(plan: &CellPlan, cluster: &str) -> Self {
        Self(Container::new(&plan.runtime, cluster, "registry"))
    }

    pub(super) fn name(&self) -> &str {
        &self.0.name
    }

    /// Starts it, unless another check has.
    pub(crate) async fn ensure(plan: &CellPlan, cluster: &str) -> Result<Self> {
        static STARTING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let registry = Self::of(plan, cluster);
        let turn = STARTING.lock().await;
        match api::runtime(&plan.runtime)?.inspect_container(registry.name(), None).await {
            Err(error) if api::is_not_found(&error) => {
                let request = image("registry", &plan.sidecars.registry)?.with_hostname(registry.host_name());
                registry.0.start(request).await?;
            }
            found => drop(found?),
        }
        drop(turn);
        registry.0.await_words("listening on").await?;
        Ok(registry)
    }

    fn host_name(&self) -> String {
        format!("{}-unlisted", self.0.cluster)
    }
}
