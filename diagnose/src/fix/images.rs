//! The fixes that get an image onto nodes.

use std::path::Path;

use loadproof_cluster::{command::Command, find::is_loopback, node::StoreKind, runtime, store::cri::crictl};
use loadproof_model::{cell::RuntimeKind, judge::lookup_name, reference::Reference, text::short_id};

use super::{Action, Fix, Step, from_the_user, nodes::Nodes};
use crate::survey::{Kinship, Source};

impl Nodes<'_> {
    /// Gives these nodes the image from the host, from a node that has all of it, or from its registry.
    pub(crate) fn supply(&self, name: &str, to: &[&str]) -> Fix {
        // The host's build would leave the nodes with two.
        let is_the_registrys = !self.survey.nodes_that_pulled_another(name).is_empty();
        let load = if is_the_registrys { Fix::default() } else { self.load(name) };
        load.or(|| self.copy(name, to)).or(|| self.have_nodes_pull(name, to))
    }

    /// Loads the host's image, if it has one. A node that pulled another build keeps it.
    pub(crate) fn load(&self, name: &str) -> Fix {
        let Some(image) = self.survey.host_image(name) else { return Fix::default() };
        if let Some(obstacle) = self.cannot_run(name) {
            return obstacle;
        }
        let pulled = self.survey.nodes_that_pulled_another(name);
        let to = Vec::from_iter(self.all().into_iter().filter(|node| !pulled.contains(node)));
        self.load_from(image.host.kind, &image.name.to_string(), name, &to).after(self.keep_other_builds(name, &to))
    }

    /// Loads all that an archive holds, for the sake of one name.
    pub(crate) fn load_archive(&self, path: &Path, name: &str) -> Fix {
        let changes = format!("loads every image in {}", path.display());
        let load = match self.our_load(&self.all()) {
            _ if let Some(obstacle) = self.cannot_run(name) => obstacle,
            _ if !path.is_file() => Fix::withheld("save the archive as a file, and load that"),
            Some(load) => Step::new(Action::Supply, load.arg(format!("--archive={}", path.display())), changes).into(),
            None => self.import(&Command::new("cat").stdin(path), &self.all(), &changes),
        };
        load.after(self.keep_other_builds(name, &self.all()))
    }

    /// Pulls an image on the host, and loads it. The name must not be one that only looks like a registry's.
    pub(crate) fn pull_on_the_host(&self, name: &str) -> Fix {
        let may_be_a_slip = self.survey.nearest(name).is_some_and(|near| near.kinship != Kinship::FromARegistry);
        // A pull would replace the host's own build.
        let is_on_host = self.survey.host_image(name).is_some();
        let Some(runtime) = self.runtime.filter(|_| !may_be_a_slip && !is_on_host && !name.contains('@')) else {
            return Fix::default();
        };
        let name = lookup_name(name);
        // Docker does the same for this machine's own registries unasked.
        let is_own = name.split([':', '/']).next().is_some_and(is_loopback);
        let plain = runtime::of(runtime).plain_http_flag.filter(|_| is_own);
        let pull = client(runtime).arg("pull").args(plain).arg(&name);
        let pull = Step::new(Action::Other, pull, format!("pulls {name} into {runtime}"));
        self.load_from(runtime, &name, &name, &self.lacking(&name)).after(pull.into())
    }

    /// Builds an image on the host, and loads it.
    pub(crate) fn build(&self, name: &str, platform: Option<&str>) -> Fix {
        let on_host = self.survey.host_image(name);
        let runtime = on_host.map(|image| image.host.kind).or(self.runtime);
        let Some(runtime) = runtime.filter(|_| !name.contains('@')) else { return Fix::default() };
        let stored = on_host.map_or_else(|| lookup_name(name), |image| image.name.to_string());
        let platform = platform.map(|platform| format!("--platform={platform}"));
        let build = client(runtime).arg("build").args(platform).args(["-t", &stored]);
        let line = format!("{build} {}", from_the_user("BUILD_CONTEXT"));
        let build = Step::new(Action::Other, line, format!("builds {name} from the Dockerfile in BUILD_CONTEXT"));
        self.load_from(runtime, &stored, name, &self.all()).after(build.needing(&["BUILD_CONTEXT"]).into())
    }

    /// Gives the host's image an ID that no kubelet has pulled, and loads it.
    pub(crate) fn give_a_new_id(&self, name: &str, id: &str) -> Fix {
        let is_the_same = self.survey.expected_id(name) == Some(id) && !name.contains('@');
        let Some(image) = self.survey.host_image(name).filter(|_| is_the_same) else { return Fix::default() };
        let (runtime, stored) = (image.host.kind, image.name.to_string());
        let dockerfile = Command::of(["printf", r"FROM %s\nLABEL dev.loadproof.copy-of=%s\n", &stored, short_id(id)]);
        let line = format!("{dockerfile} | {}", client(runtime).args(["build", "-t", &stored, "-"]));
        let changes = format!("adds a label to {name} in {runtime}, which gives the same files a new ID");
        self.load_from(runtime, &stored, name, &self.all()).after(Step::new(Action::Other, line, changes).into())
    }

    /// Gives these nodes an image anew that they list, and cannot use.
    pub(crate) fn replace_broken(&self, name: &str, on: &[&str], supply: Fix) -> Fix {
        let name = lookup_name(name);
        // A removal takes every name of the image with it.
        let has_no_other_tag = |node: &&&str| {
            let image = self.survey.store(node).and_then(|store| store.resolve(&name));
            image.is_some_and(|image| image.repo_tags.iter().all(|tag| *tag == name))
        };
        let remove = |node: &&str| {
            let line = self.exec(node, |_| crictl().args(["rmi", &name]))?;
            let lost = format!("the broken {name} on {node}; a whole copy takes its place");
            Some(Step::new(Action::Other, line, format!("removes {name} from {node}")).destroying(lost))
        };
        supply.after(on.iter().filter(has_no_other_tag).filter_map(remove).collect())
    }

    /// A load takes the name from another build. One that is newer than the host's, or was pulled, may be the only copy.
    fn keep_other_builds(&self, name: &str, on: &[&str]) -> Fix {
        let keep = |node: &&str| {
            let id = self.survey.build_to_keep(node, name)?;
            let copy = format!("{}:replaced-{}", name.parse::<Reference>().ok()?.repository(), short_id(id));
            let line = self.exec(node, |store| store.retag(&lookup_name(name), &copy))?;
            let lost = format!("the nodes' own build of {name} under that name; it stays there as {copy}");
            Some(Step::new(Action::Other, line, "gives the nodes' build a second tag").destroying(lost))
        };
        on.iter().filter_map(keep).collect()
    }

    fn cannot_run(&self, name: &str) -> Option<Fix> {
        let (own, nodes) = (self.survey.foreign.get(name)?, &self.survey.evidence.first()?.platform);
        Some(Fix::withheld(format!(
            "a load would not help: it is for {own}, so build or pull it with --platform {nodes}"
        )))
    }

    fn copy(&self, name: &str, to: &[&str]) -> Fix {
        let is_its_own = |source: &Source| {
            source.copy.other_namespace.is_none() && source.cluster.is_none() && to.contains(&&*source.node)
        };
        let sources = Vec::from_iter(self.survey.sources(name).iter().filter(|source| !is_its_own(source)));
        match sources.iter().find_map(|source| Some((source, source.export()?))) {
            Some((source, export)) => {
                let changes = format!("copies {name} from {} to {}", source.node, to.join(", "));
                match self.our_load(to) {
                    Some(load) => Step::new(Action::Supply, format!("{export} | {load} --archive -"), changes).into(),
                    None => self.import(&export, to, &changes),
                }
            }
            None if sources.is_empty() => Fix::default(),
            None => Fix::withheld(format!(
                "{} cannot pass {name} on: it has the layers unpacked, but not all of them as files",
                sources[0].node
            )),
        }
    }

    fn have_nodes_pull(&self, name: &str, to: &[&str]) -> Fix {
        let pull = |node: &&str| {
            let line = self.exec(node, |_| crictl().args(["pull", &lookup_name(name)]))?;
            Some(Step::new(Action::Supply, line, format!("has the nodes pull {}", lookup_name(name))))
        };
        to.iter().filter(|_| self.survey.is_served(name)).filter_map(pull).collect()
    }

    /// `stored` is the runtime's name for the image, and `name` the pod's.
    fn load_from(&self, runtime: RuntimeKind, stored: &str, name: &str, to: &[&str]) -> Fix {
        let changes = format!("loads {name} from {runtime}");
        if let Some(load) = self.our_load(to) {
            return Step::new(Action::Load, load.arg(name), changes).into();
        }
        let whole = lookup_name(name);
        let load = match self.desktop {
            _ if name.contains('@') => Fix::default(),
            Some((desktop, node)) => Step::new(Action::Supply, desktop.load(runtime, &whole, node), changes).into(),
            None => self.import(&client(runtime).args(["save", &whole]), to, &changes),
        };
        let tag = Step::new(Action::Other, client(runtime).args(["tag", stored, &whole]), format!("tags it {whole}"));
        load.after((lookup_name(stored) != whole).then_some(tag).into_iter().collect())
    }

    /// `loadproof load` for these nodes, unless they run CRI-O, on which it is unproven.
    fn our_load(&self, to: &[&str]) -> Option<Command> {
        self.loadproof("load", to).filter(|_| self.cluster.is_some_and(|cluster| !cluster.has(StoreKind::Crio)))
    }

    /// Pipes an archive into each node's own store.
    fn import(&self, writer: &Command, to: &[&str], changes: &str) -> Fix {
        let import = |node: &&str| {
            let line = format!("{writer} | {}", self.exec_reading(node, |store| store.import())?);
            Some(Step::new(Action::Supply, line, changes))
        };
        to.iter().filter_map(import).collect()
    }
}

fn client(runtime: RuntimeKind) -> Command {
    Command::new(runtime.to_string())
}
