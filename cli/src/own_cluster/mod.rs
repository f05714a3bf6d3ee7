//! The user's own cluster, which `verify` and `why` find and only read.

mod choice;
pub(crate) mod host;
pub(crate) mod local;
pub(crate) mod survey;

use std::{env, fmt, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow};
use futures::future::join_all;
use kube::config::Kubeconfig;
use loadproof_harness::{
    api,
    command::Command,
    exit::BadInput,
    plan::{ProviderKind, RuntimeKind},
};
use serde_json::{Value, json};

use self::{host::Host, local::LocalCluster};

const API_LIMIT: Duration = Duration::from_secs(20);

/// Said wherever an answer rests on the API alone.
pub(crate) const API_ONLY: &str = "the nodes are not kind or k3d containers on this machine, so only the API was asked, \
    which tells less: a node's status has no IDs, lags by up to 30 s, and stops at 50 images and 5 names for each";

/// The flags that choose a cluster.
#[derive(Debug, clap::Args)]
pub(crate) struct Selection {
    /// The kind or k3d cluster [default: the current context's, or else the only one]
    #[arg(long, value_name = "NAME", conflicts_with = "context")]
    cluster: Option<String>,
    /// The kubeconfig context whose cluster is meant
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

/// The cluster that the user means, and what else is on the machine.
pub(crate) struct OwnCluster {
    /// `None` if its nodes cannot be entered.
    pub local: Option<LocalCluster>,
    /// The context that leads to it, if the user has one.
    pub context: Option<String>,
    pub other_clusters: Vec<LocalCluster>,
    /// The runtimes that answer, the cluster's own first.
    pub hosts: Vec<Host>,
    /// What the user should know about how it was chosen.
    pub warnings: Vec<String>,
    kubeconfig: Kubeconfig,
}

impl OwnCluster {
    pub(crate) async fn find(selection: &Selection) -> Result<Self> {
        let kubeconfig = read_kubeconfig()?;
        let look = |kind| async move {
            let Some(host) = Host::find(kind).await? else { return Ok(None) };
            anyhow::Ok(Some((local::on(&host).await?, host)))
        };
        let (mut clusters, mut hosts, mut refusals) = (Vec::new(), Vec::<Host>::new(), Vec::new());
        for found in join_all([RuntimeKind::Docker, RuntimeKind::Podman].map(look)).await {
            match found {
                Ok(Some((own, host))) if hosts.iter().all(|known| known.kind != host.kind) => {
                    clusters.extend(own);
                    hosts.push(host);
                }
                Ok(_) => {}
                Err(refusal) => refusals.push(format!("{refusal:#}")),
            }
        }
        let choice = match choice::choose(selection, &clusters, &kubeconfig) {
            // The cluster may well exist, on the runtime that we cannot ask.
            Err(error) if clusters.is_empty() && !refusals.is_empty() && selection.context.is_none() => {
                Err(anyhow!("{error}\n{}", refusals.join("\n")))
            }
            choice => choice,
        }?;

        let local = choice.local.map(|index| clusters.remove(index));
        hosts.sort_by_key(|host| local.as_ref().is_none_or(|local| local.host.kind != host.kind));
        let mut warnings = if local.is_none() { refusals } else { Vec::new() };
        let current = kubeconfig.current_context.as_ref().filter(|current| !current.is_empty());
        if let (Some(current), None, None) = (current, &selection.cluster, &selection.context)
            && choice.context.as_ref() != Some(current)
        {
            warnings.push(format!("this is not the cluster of the current context; for that, add --context {current}"));
        }
        Ok(Self { local, context: choice.context, other_clusters: clusters, hosts, warnings, kubeconfig })
    }

    /// A client of its API server, which has answered.
    pub(crate) async fn client(&self) -> Result<kube::Client> {
        let kubeconfig = match (&self.context, &self.local) {
            (None, Some(local)) => kubeconfig_from_node(local).await?,
            _ => self.kubeconfig.clone(),
        };
        let connect = async {
            let client = api::kubernetes(kubeconfig, self.context.clone()).await?;
            tokio::time::timeout(API_LIMIT, client.apiserver_version()).await??;
            anyhow::Ok(client)
        };
        connect.await.with_context(|| format!("cannot reach the API server of the {self}"))
    }

    /// `kubectl`, as the user must type it to reach this cluster.
    pub(crate) fn kubectl(&self) -> Command {
        let context = self.context.clone().or_else(|| self.local.as_ref().map(LocalCluster::usual_context));
        let other = context.filter(|context| self.kubeconfig.current_context.as_ref() != Some(context));
        Command::new("kubectl").args(other.map(|context| format!("--context={context}")))
    }

    pub(crate) fn to_json(&self) -> Value {
        let local = self.local.as_ref();
        json!({"cluster": {
            "name": local.map(|local| &local.name),
            "provider": local.map(|local| local.provider),
            "runtime": local.map(|local| local.host.kind),
            "context": self.context,
        }})
    }
}

impl fmt::Display for OwnCluster {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.local {
            Some(local) => local.fmt(formatter),
            None => write!(formatter, "cluster of the context {}", self.context.as_deref().unwrap_or_default()),
        }
    }
}

/// As kubectl reads it: files that are absent or empty do not count.
fn read_kubeconfig() -> Result<Kubeconfig> {
    let paths: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty()) {
        Some(paths) => env::split_paths(&paths).collect(),
        None => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    let mut present = paths.iter().filter(|path| path.metadata().is_ok_and(|file| file.len() > 0));
    present.try_fold(Kubeconfig::default(), |merged, path| {
        // The parser's own message quotes the lines around a mistake, which may hold a key.
        let unreadable =
            |_| BadInput(format!("cannot read the kubeconfig {}; `kubectl config view` says why", path.display()));
        Ok(Kubeconfig::read_from(path).and_then(|next| merged.merge(next)).map_err(unreadable)?)
    })
}

/// What `kind get kubeconfig` or `k3d kubeconfig get` would print. It stays in memory.
async fn kubeconfig_from_node(cluster: &LocalCluster) -> Result<Kubeconfig> {
    let path = match cluster.provider {
        ProviderKind::Kind => "/etc/kubernetes/admin.conf",
        ProviderKind::K3d => "/output/kubeconfig.yaml",
    };
    for node in &cluster.nodes {
        let Ok(text) = node.output(Command::of(["cat", path])).await else { continue };
        let Ok(mut kubeconfig) = Kubeconfig::from_yaml(&text) else { continue };
        for entry in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
            entry.server = cluster.addresses.first().map(|address| format!("https://{address}"));
        }
        return Ok(kubeconfig);
    }
    Err(anyhow!("no context leads to the {cluster}, and no running node of it has a kubeconfig"))
}
