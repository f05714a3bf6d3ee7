//! Decides which cluster the user means.

use anyhow::{Result, bail};
use kube::config::Kubeconfig;
use loadproof_model::{Error::BadInput, cell::ProviderKind, text};

use super::Selection;
use crate::{cluster::Cluster, provider, setting};

/// A local cluster by its index, a context, or both.
#[derive(Debug, PartialEq)]
pub(super) struct Choice {
    pub local: Option<usize>,
    pub context: Option<String>,
}

/// A provider's own variable that names one of its clusters, such as `KIND_CLUSTER_NAME`.
#[derive(Debug)]
pub(super) struct Variable {
    pub name: &'static str,
    pub value: String,
    provider: ProviderKind,
}

impl Variable {
    /// The one that is set, unless a flag says which cluster is meant.
    pub(super) fn beside(selection: &Selection) -> Option<Self> {
        let set = provider::all().find_map(|(provider, tool)| {
            let name = tool.facts().name_variable?;
            Some(Self { name, value: setting(name)?, provider })
        });
        set.filter(|_| selection.cluster.is_none() && selection.context.is_none())
    }

    pub(super) fn names(&self, cluster: &Cluster) -> bool {
        cluster.provider == self.provider && cluster.name == self.value
    }

    fn refusal(&self, clusters: &[Cluster]) -> loadproof_model::Error {
        let own = clusters.iter().filter(|cluster| cluster.provider == self.provider).map(|cluster| &*cluster.name);
        let unknown = unknown(&format!("{} cluster", self.provider), &self.value, own.collect());
        BadInput(format!("{} names an {unknown}\nunset it, or give --cluster or --context", self.name))
    }
}

pub(super) fn choose(
    selection: &Selection,
    variable: Option<&Variable>,
    clusters: &[Cluster],
    kubeconfig: &Kubeconfig,
) -> Result<Choice> {
    let contexts = || kubeconfig.contexts.iter().map(|context| context.name.as_str());
    let behind = |context: &str| {
        let server = entry_of(kubeconfig, context)?.server.as_deref()?;
        clusters.iter().position(|cluster| cluster.is_served_at(server))
    };
    let by_context = |context: &str| Choice { local: behind(context), context: Some(context.to_owned()) };
    let current = kubeconfig.current_context.as_deref().filter(|current| contexts().any(|name| name == *current));

    if let Some(context) = &selection.context {
        if !contexts().any(|name| name == context) {
            bail!(BadInput(unknown("context", context, contexts().collect())));
        }
        return Ok(by_context(context));
    }
    let mut candidates: Vec<usize> = (0..clusters.len()).collect();
    if let Some(name) = &selection.cluster {
        let is_meant = |one: &Cluster| one.name == *name || format!("{}-{}", one.provider, one.name) == *name;
        candidates.retain(|index| is_meant(&clusters[*index]));
        if candidates.is_empty() {
            bail!(BadInput(unknown("cluster", name, clusters.iter().map(|cluster| cluster.name.as_str()).collect())));
        }
    }
    if let Some(variable) = variable {
        candidates.retain(|index| variable.names(&clusters[*index]));
        if candidates.is_empty() {
            // One provider's variable that leads nowhere says nothing against another provider's cluster.
            let is_anothers =
                |context: &&str| behind(context).is_some_and(|at| clusters[at].provider != variable.provider);
            return current.filter(is_anothers).map(by_context).ok_or_else(|| variable.refusal(clusters).into());
        }
    }
    let is_named = selection.cluster.is_some() || variable.is_some();
    if let Some(current) = current {
        // A local tool's context is meant even if we cannot find its nodes: another cluster's would mislead.
        let is_meant = match behind(current) {
            Some(index) => candidates.contains(&index),
            None => !is_named && (clusters.is_empty() || is_a_local_tools(kubeconfig, current)),
        };
        if is_meant {
            return Ok(by_context(current));
        }
    }
    match candidates[..] {
        [] => bail!("found no kind, k3d or minikube cluster, and no current context"),
        [only] => Ok(Choice {
            local: Some(only),
            context: contexts().find(|name| behind(name) == Some(only)).map(str::to_owned),
        }),
        _ => {
            let lines: String = candidates.iter().map(|index| format!("\n  {}", clusters[*index])).collect();
            bail!(BadInput(format!("there are several clusters; choose one with --cluster or --context:{lines}")))
        }
    }
}

fn is_a_local_tools(kubeconfig: &Kubeconfig, context: &str) -> bool {
    // minikube names a context after its profile, and signs the entry.
    let mut extensions = entry_of(kubeconfig, context).into_iter().flat_map(|entry| entry.extensions.iter().flatten());
    ["kind-", "k3d-"].iter().any(|start| context.starts_with(start))
        || ["minikube", "docker-desktop"].contains(&context)
        || extensions.any(|named| named.extension["provider"] == "minikube.sigs.k8s.io")
}

/// What the kubeconfig says of a context's cluster.
pub(super) fn entry_of<'a>(kubeconfig: &'a Kubeconfig, context: &str) -> Option<&'a kube::config::Cluster> {
    let name = &kubeconfig.contexts.iter().find(|named| named.name == context)?.context.as_ref()?.cluster;
    kubeconfig.clusters.iter().find(|named| named.name == *name)?.cluster.as_ref()
}

fn unknown(what: &str, typed: &str, known: Vec<&str>) -> String {
    if known.is_empty() {
        format!("unknown {what} `{typed}`; there is none")
    } else {
        text::unknown(what, typed, known)
    }
}

#[cfg(test)]
mod tests {
    use loadproof_model::cell::RuntimeKind;
    use rstest::rstest;
    use serde_json::json;

    use super::{super::local, *};

    /// The kind cluster `dev` and the k3d cluster `edge`, or only the first.
    fn clusters(count: usize) -> Vec<Cluster> {
        let container = |name: &str, labels, ip: &str, port: &str| {
            let ports = json!({"6443/tcp": [{"HostIp": ip, "HostPort": port}]});
            json!({"Name": name, "Config": {"Labels": labels}, "State": {"Status": "running"}, "NetworkSettings": {"Ports": ports}})
        };
        let containers = vec![
            container(
                "/dev-control-plane",
                json!({"io.x-k8s.kind.cluster": "dev", "io.x-k8s.kind.role": "control-plane"}),
                "127.0.0.1",
                "1001",
            ),
            container("k3d-edge-serverlb", json!({"k3d.cluster": "edge", "k3d.role": "loadbalancer"}), "", "1002"),
            json!({"Name": "k3d-edge-server-0", "Config": {"Labels": {"k3d.cluster": "edge", "k3d.role": "server"}}}),
        ];
        let host = crate::runtime::Runtime::of_client(RuntimeKind::Docker, "unused");
        local::group(&host, containers).unwrap().into_iter().take(count).collect()
    }

    fn kubeconfig(current: &str) -> Kubeconfig {
        let servers = [
            ("renamed", "https://localhost:1001"),
            ("k3d-edge", "https://0.0.0.0:1002"),
            ("kind-dev", "https://127.0.0.1:999"),
            ("minikube", "https://192.168.49.2:8443"),
            ("production", "https://example.test:1001"),
        ];
        let contexts = servers.map(|(name, _)| json!({"name": name, "context": {"cluster": name}}));
        let clusters = servers.map(|(name, server)| json!({"name": name, "cluster": {"server": server}}));
        serde_json::from_value(json!({"current-context": current, "contexts": contexts, "clusters": clusters})).unwrap()
    }

    #[rstest]
    #[case::current(2, "k3d-edge", None, None, Ok((Some(1), "k3d-edge")))]
    #[case::named(2, "k3d-edge", Some("dev"), None, Ok((Some(0), "renamed")))]
    #[case::only_one(1, "production", None, None, Ok((Some(0), "renamed")))]
    #[case::nothing_local(0, "production", None, None, Ok((None, "production")))]
    #[case::remote_by_name(2, "", None, Some("production"), Ok((None, "production")))]
    #[case::outlived_context(1, "kind-dev", None, None, Ok((None, "kind-dev")))]
    #[case::minikube_beside_kind(1, "minikube", None, None, Ok((None, "minikube")))]
    #[case::ambiguous(2, "production", None, None, Err("kind cluster dev on docker\n  k3d cluster edge on docker"))]
    #[case::mistyped(2, "", Some("edgy"), None, Err("did you mean `edge`?"))]
    #[case::no_such_context(2, "", None, Some("zzz"), Err("unknown context"))]
    #[case::nothing(0, "", None, None, Err("found no kind, k3d or minikube cluster"))]
    fn the_cluster_that_is_meant_is_chosen(
        #[case] count: usize,
        #[case] current: &str,
        #[case] cluster: Option<&str>,
        #[case] context: Option<&str>,
        #[case] expected: Result<(Option<usize>, &str), &str>,
    ) {
        let selection = Selection { cluster: cluster.map(str::to_owned), context: context.map(str::to_owned) };
        let chosen = choose(&selection, None, &clusters(count), &kubeconfig(current));
        match expected {
            Ok((local, context)) => assert_eq!(chosen.unwrap(), Choice { local, context: Some(context.to_owned()) }),
            Err(words) => assert!(chosen.unwrap_err().to_string().contains(words)),
        }
    }

    #[rstest]
    #[case::over_a_k3d_context("dev", "k3d-edge", Ok(0))]
    #[case::over_minikube("dev", "minikube", Ok(0))]
    #[case::among_several("dev", "", Ok(0))]
    #[case::unknown_beside_k3d("gone", "k3d-edge", Ok(1))]
    #[case::unknown_beside_kind("devv", "renamed", Err("KIND_CLUSTER_NAME names an unknown kind cluster `devv`; did"))]
    #[case::never_k3ds_name("edge", "production", Err("unknown kind cluster `edge`"))]
    fn kinds_variable_names_only_kinds_clusters(
        #[case] value: &str,
        #[case] current: &str,
        #[case] expected: Result<usize, &str>,
    ) {
        let variable = Variable { name: "KIND_CLUSTER_NAME", value: value.to_owned(), provider: ProviderKind::Kind };
        let chosen = choose(&Selection::default(), Some(&variable), &clusters(2), &kubeconfig(current));
        match expected {
            Ok(local) => assert_eq!(chosen.unwrap().local, Some(local)),
            Err(words) => assert!(chosen.unwrap_err().to_string().contains(words)),
        }
    }

    #[test]
    fn minikubes_nodes_are_one_cluster_at_its_control_planes_own_address() {
        let node = |name: &str, address: &str| {
            let labels = json!({"name.minikube.sigs.k8s.io": name, "role.minikube.sigs.k8s.io": ""});
            let settings = json!({"Networks": {"minikube": {"IPAddress": address}}});
            json!({"Name": name, "Config": {"Labels": labels}, "State": {"Status": "running"}, "NetworkSettings": settings})
        };
        let containers = vec![node("minikube-m02", "192.168.49.3"), node("minikube", "192.168.49.2")];
        let host = crate::runtime::Runtime::of_client(RuntimeKind::Docker, "unused");
        let found = local::group(&host, containers).unwrap();
        assert_eq!((found.len(), found[0].nodes().len(), &*found[0].usual_context()), (1, 2, "minikube"));
        assert_eq!(choose(&Selection::default(), None, &found, &kubeconfig("minikube")).unwrap().local, Some(0));
    }

    #[test]
    fn a_load_balancer_is_no_node_and_a_stopped_node_is_remembered() {
        let edge = &clusters(2)[1];
        let stopped = edge.nodes_that_are(crate::cluster::State::Stopped);
        assert_eq!((edge.nodes().len(), stopped.len(), stopped[0].name.as_str()), (0, 1, "k3d-edge-server-0"));
    }
}
