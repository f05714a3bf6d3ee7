//! Finds the user's own cluster, and only reads it.

mod choice;
mod client;
mod local;

use std::{
    env, fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};
use futures::future::join_all;
use kube::config::Kubeconfig;
use loadproof_model::{Error::BadInput, cell::RuntimeKind, exit::Exit};

pub use self::client::is_loopback;
use crate::{
    api,
    cluster::Cluster,
    command::Command,
    provider,
    runtime::{Runtime, discovery::Discovery},
};

/// What the user said of the cluster that they mean.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Its provider's name for it.
    pub cluster: Option<String>,
    /// A context of the kubeconfig.
    pub context: Option<String>,
}

/// The cluster that the user means, and what else is on the machine.
pub struct Found {
    /// `None` if its nodes cannot be entered.
    pub local: Option<Cluster>,
    /// The context that leads to it, if the user has one.
    pub context: Option<String>,
    /// The machine's other clusters.
    pub other_clusters: Vec<Arc<Cluster>>,
    /// The runtimes that answer, the cluster's own first.
    pub hosts: Vec<Runtime>,
    /// What the user should know about how it was chosen.
    pub warnings: Vec<String>,
    kubeconfig: Kubeconfig,
    /// The file that the user named in place of the usual ones.
    kubeconfig_file: Option<PathBuf>,
}

impl Found {
    /// A cluster that need not be looked for, with a kubeconfig whose current context leads to it.
    pub fn of(cluster: Cluster, kubeconfig: Kubeconfig) -> Self {
        let (hosts, context) = (vec![cluster.runtime.clone()], kubeconfig.current_context.clone());
        Self {
            local: Some(cluster),
            context,
            other_clusters: Vec::new(),
            hosts,
            warnings: Vec::new(),
            kubeconfig,
            kubeconfig_file: None,
        }
    }

    /// Looks at every runtime, and at this kubeconfig or else the usual one.
    pub async fn find(selection: &Selection, kubeconfig_file: Option<&Path>) -> Result<Self> {
        let kubeconfig = read_kubeconfig(kubeconfig_file)?;
        let look = |kind| async move {
            let Some(host) = Discovery::for_reading(kind).await? else { return Ok(None) };
            anyhow::Ok(Some((local::on(&host).await?, host)))
        };
        let (mut clusters, mut hosts, mut refusals) = (Vec::new(), Vec::<Runtime>::new(), Vec::new());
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
        let variable = choice::Variable::beside(selection);
        let choice = match choice::choose(selection, variable.as_ref(), &clusters, &kubeconfig) {
            // The cluster may well exist, on the runtime that we cannot ask.
            Err(error) if clusters.is_empty() && !refusals.is_empty() && selection.context.is_none() => {
                Err(anyhow!("{error}\n{}", refusals.join("\n")))
            }
            choice => choice,
        }?;

        let local = choice.local.map(|index| clusters.remove(index));
        hosts.sort_by_key(|host| local.as_ref().is_none_or(|local| local.runtime.kind != host.kind));
        let mut warnings = if local.is_none() { refusals } else { Vec::new() };
        let current = kubeconfig.current_context.as_ref().filter(|current| !current.is_empty());
        if let (Some(current), None, None) = (current, &selection.cluster, &selection.context)
            && choice.context.as_ref() != Some(current)
        {
            let chosen = variable.as_ref().map(|variable| format!("{} chose this cluster, so ", variable.name));
            warnings.push(format!(
                "{}this is not the cluster of the current context; for that, add --context {current}",
                chosen.unwrap_or_default()
            ));
        }
        if let Some(variable) = variable.filter(|variable| !local.as_ref().is_some_and(|local| variable.names(local))) {
            let choice::Variable { name, value, .. } = variable;
            warnings.push(format!("{name}={value} names no cluster of its provider, so the current context's is used"));
        }
        Ok(Self {
            local,
            context: choice.context,
            other_clusters: clusters.into_iter().map(Arc::new).collect(),
            hosts,
            warnings,
            kubeconfig,
            kubeconfig_file: kubeconfig_file.map(Path::to_owned),
        })
    }

    /// The cluster, for a command that cannot do with its API alone.
    pub fn enterable(&self) -> Result<&Cluster> {
        let not_local =
            || BadInput(format!("the nodes of the {self} are no kind, k3d or minikube containers on this machine"));
        self.local.as_ref().with_context(not_local)
    }

    /// A client of its API server, which has answered. Each of its requests has a deadline.
    pub async fn client(&self) -> Result<kube::Client> {
        let kubeconfig = match (&self.context, &self.local) {
            (None, Some(local)) => kubeconfig_from_node(local).await?,
            _ => self.kubeconfig.clone(),
        };
        let connect = async {
            let client = client::connect(kubeconfig, self.context.clone(), self.local.as_ref()).await?;
            client.apiserver_version().await.map_err(api::in_words)?;
            anyhow::Ok(client)
        };
        connect.await.with_context(|| format!("cannot reach the API server of the {self}"))
    }

    /// `kubectl`, as the user must type it to reach this cluster.
    pub fn kubectl(&self) -> Command {
        let context = self.context.clone().or_else(|| self.local.as_ref().map(Cluster::usual_context));
        let other = context.filter(|context| self.kubeconfig.current_context.as_ref() != Some(context));
        let file = self.kubeconfig_file.as_ref().map(|file| format!("--kubeconfig={}", file.display()));
        Command::new("kubectl").args(file).args(other.map(|context| format!("--context={context}")))
    }

    /// Adds to an error which cluster it is about, where that may not be the one that the user had in mind.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let told = format!("{error:#}\nthat was the {self}: {}", self.warnings.join("\n"));
        match Exit::of_error(&error) {
            _ if self.warnings.is_empty() || self.local.is_none() => error,
            Exit::BadInput => BadInput(told).into(),
            Exit::CouldNotTell => anyhow!(told),
            _ => error,
        }
    }
}

impl fmt::Display for Found {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.local {
            Some(local) => local.fmt(formatter),
            None => write!(formatter, "cluster of the context {}", self.context.as_deref().unwrap_or_default()),
        }
    }
}

/// As kubectl reads it: files that are absent or empty do not count, but one that is named must be there.
fn read_kubeconfig(named: Option<&Path>) -> Result<Kubeconfig> {
    if let Some(path) = named {
        path.metadata().map_err(|error| BadInput(format!("cannot read the kubeconfig {}: {error}", path.display())))?;
    }
    let paths: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty()) {
        _ if named.is_some() => named.into_iter().map(Path::to_owned).collect(),
        Some(paths) => env::split_paths(&paths).collect(),
        None => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    let mut present = paths.iter().filter(|path| path.metadata().is_ok_and(|file| file.len() > 0 || !file.is_file()));
    present.try_fold(Kubeconfig::default(), |merged, path| {
        // The parser's own message quotes the lines around a mistake, which may hold a key.
        let unreadable =
            |_| BadInput(format!("cannot read the kubeconfig {}; `kubectl config view` says why", path.display()));
        Ok(Kubeconfig::read_from(path).and_then(|next| merged.merge(next)).map_err(unreadable)?)
    })
}

/// What `kind get kubeconfig` or `k3d kubeconfig get` would print. It stays in memory.
async fn kubeconfig_from_node(cluster: &Cluster) -> Result<Kubeconfig> {
    let path = provider::of(cluster.provider).facts().kubeconfig;
    for node in cluster.nodes() {
        let Ok(text) = node.output(Command::of(["cat", path])).await else { continue };
        let Ok(mut kubeconfig) = Kubeconfig::from_yaml(&text) else { continue };
        for entry in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
            entry.server = cluster.addresses.first().map(|address| format!("https://{address}"));
        }
        return Ok(kubeconfig);
    }
    Err(anyhow!("no context leads to the {cluster}, and no running node of it has a kubeconfig"))
}
