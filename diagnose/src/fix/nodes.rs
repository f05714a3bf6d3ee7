//! The fixes that change what nodes hold or where they pull from, and how a line reaches a node.

use std::env;

use loadproof_cluster::{
    cluster::{Cluster, State},
    command::Command,
    find::Found,
    node::{Node, StoreKind},
    provider,
    store::{self, NodeStore, Route},
};
use loadproof_model::{cell::RuntimeKind, judge::lookup_name};

use super::{Action, Fix, Step, desktop::Desktop, from_the_user};
use crate::survey::Survey;

/// Writes the fixes for one cluster's nodes.
#[derive(Clone, Copy)]
pub(crate) struct Nodes<'a> {
    /// `None` if they cannot be entered.
    pub cluster: Option<&'a Cluster>,
    /// Whether another cluster on this machine has the same name.
    pub has_a_namesake: bool,
    /// The tool whose cluster it is otherwise, with the node that is meant.
    pub desktop: Option<(&'a Desktop, &'a str)>,
    /// The runtime that the user would pull or build with.
    pub runtime: Option<RuntimeKind>,
    pub survey: &'a Survey,
}

impl<'a> Nodes<'a> {
    pub(crate) fn of(found: &'a Found, survey: &'a Survey) -> Self {
        let cluster = found.local.as_ref();
        let has_a_namesake = found.other_clusters.iter().any(|other| cluster.is_some_and(|own| own.name == other.name));
        Self { cluster, has_a_namesake, desktop: None, runtime: found.hosts.first().map(|host| host.kind), survey }
    }

    /// Those whose stores were read.
    pub(crate) fn all(&self) -> Vec<&'a str> {
        self.survey.evidence.iter().map(|evidence| &*evidence.node).collect()
    }

    /// Those that do not have a name.
    pub(crate) fn lacking(&self, name: &str) -> Vec<&'a str> {
        let name = lookup_name(name);
        let lacks = |node: &&str| self.survey.store(node).is_some_and(|store| !store.names.contains(&name));
        self.all().into_iter().filter(lacks).collect()
    }

    /// Gives the name that a pod looks up to what these nodes hold under a near one, if each has the right content.
    pub(crate) fn add_name(&self, name: &str, on: &[&str]) -> Fix {
        let add = |node: &&str| Some(self.tag(node, &self.survey.stored_as(node, name)?, &lookup_name(name)));
        on.iter().map(add).try_fold(Fix::default(), |all, one| Some(all.and(one?))).unwrap_or_default()
    }

    /// Gives an image on a node a name that is free.
    pub(crate) fn tag(&self, node: &str, stored: &str, name: &str) -> Fix {
        let line = self.exec(node, |store| store.tag(stored, name));
        line.map(|line| Step::new(Action::Supply, line, format!("gives {stored} the name {name} too")))
            .into_iter()
            .collect()
    }

    /// Removes a name that is no reference. CRI-O would remove the image with it.
    pub(crate) fn remove_name(&self, node: &str, name: &str) -> Fix {
        let line = self.exec(node, |store| store.untag(name)).filter(|_| self.has_containerd());
        let remove = |line| Step::new(Action::Other, line, format!("removes the name {name}"));
        let lost = format!("the name {name}, which no pod can use; the image stays under its ID and its other names");
        line.map(|line| remove(line).destroying(lost)).into_iter().collect()
    }

    /// Removes the unused images that can be had again, from one node or from all.
    pub(crate) fn free_the_disk(&self, node: Option<&str>) -> Fix {
        let unload = self.loadproof("unload", &node.map_or_else(|| self.all(), |node| vec![node]));
        let step = |unload: Command| {
            let lost =
                "unused images on the nodes: old builds with no tag, and those that the host or a registry still has";
            Step::new(Action::Other, unload.args(["--unused", "--replaceable"]), "frees the space of unused images")
                .destroying(lost.to_owned())
        };
        unload.filter(|_| self.has_containerd()).map(step).into_iter().collect()
    }

    /// The command that removes the builds which no tag leads to.
    pub(crate) fn line_to_free_old_builds(&self) -> Option<Command> {
        Some(self.loadproof("unload", &self.all())?.arg("--untagged"))
    }

    /// Lets every node pull from a registry without TLS.
    pub(crate) fn allow_http(&self, registry: &str) -> Fix {
        let allow = |node| {
            let store = store::of(&self.running(node)?);
            let route = store.route_pulls(self.registry_settings(), registry, Route::PlainHttp)?;
            let line = self.exec(node, |_| route.clone())?;
            Some(Step::new(Action::Other, line, format!("lets the nodes reach {registry} without TLS")))
        };
        self.all().into_iter().filter_map(allow).collect()
    }

    /// Has every node trust the user's authority, for this registry alone.
    pub(crate) fn trust(&self, registry: &str) -> Fix {
        let trust = |node| {
            let write = self.exec_reading(node, |store| store.trust(self.registry_settings(), registry))?;
            let changes = format!("has the nodes trust the authority in the file REGISTRY_CA for {registry}");
            let line = format!("{write} <{}", from_the_user("REGISTRY_CA"));
            Some(Step::new(Action::Other, line, changes).needing(&["REGISTRY_CA"]))
        };
        self.all().into_iter().filter_map(trust).collect()
    }

    /// One of our own commands, for these nodes.
    pub(super) fn loadproof(&self, command: &str, nodes: &[&str]) -> Option<Command> {
        let cluster = self.cluster.filter(|_| !nodes.is_empty())?;
        let name =
            if self.has_a_namesake { format!("{}-{}", cluster.provider, cluster.name) } else { cluster.name.clone() };
        let are_all = nodes.len() == cluster.nodes().len() && cluster.nodes_that_are(State::Stopped).is_empty();
        let chosen = (!are_all).then(|| format!("--nodes={}", nodes.join(",")));
        Some(Command::of([&own_program(), command, "--cluster", &name]).args(chosen))
    }

    /// A command for a running node's store, as the user types it on the host.
    pub(super) fn exec(&self, node: &str, command: impl Fn(&dyn NodeStore) -> Command) -> Option<Command> {
        let (cluster, node) = (self.cluster?, self.running(node)?);
        Some(Command::of([&cluster.runtime.kind.to_string(), "exec", &node.name]).args(command(store::of(&node)).words))
    }

    /// The same for one that reads its standard input.
    pub(super) fn exec_reading(&self, node: &str, command: impl Fn(&dyn NodeStore) -> Command) -> Option<Command> {
        let mut exec = self.exec(node, command)?;
        exec.words.insert(2, "-i".to_owned());
        Some(exec)
    }

    pub(super) fn has_containerd(&self) -> bool {
        self.cluster.is_some_and(|cluster| !cluster.has(StoreKind::Crio) && !cluster.has(StoreKind::Docker))
    }

    fn running(&self, name: &str) -> Option<Node> {
        self.cluster?.nodes().into_iter().find(|node| node.name == name)
    }

    fn registry_settings(&self) -> &'static str {
        self.cluster.map_or("", |cluster| provider::of(cluster.provider).facts().registry_settings)
    }
}

/// A plugin of kubectl, or a build in a clone, is not on `PATH` under our name. Any other program is a user's test.
fn own_program() -> String {
    let is_ours =
        |path: &std::path::PathBuf| ["loadproof", "kubectl-loadproof", "xtask"].iter().any(|name| path.ends_with(name));
    let path = env::current_exe().ok().filter(|path| is_ours(path) && which::which("loadproof").is_err());
    path.map_or("loadproof".to_owned(), |path| path.display().to_string())
}
