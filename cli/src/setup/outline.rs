//! Decides where each part of each cell comes from, without fetching or starting anything.

use anyhow::Result;
use loadproof_harness::{
    cache::Cache,
    plan::{ProviderKind, RuntimeKind},
};

use super::{
    Choices, NodesFrom,
    providers::{self, ProviderSource},
    runtimes::{self, RuntimeSource},
    upstream, web,
};

/// What a run would use.
#[derive(Debug)]
pub(crate) struct Outline {
    pub runtimes: Vec<(RuntimeKind, RuntimeSource)>,
    pub providers: Vec<(ProviderKind, ProviderSource)>,
    pub cells: Vec<CellOutline>,
    /// Whether a registry answers, or why none does. `None` if no decision depends on it, so that we did not ask.
    pub registry: Option<Result<(), String>>,
}

#[derive(Debug)]
pub(crate) struct CellOutline {
    pub runtime: RuntimeKind,
    pub provider: ProviderKind,
    pub nodes: NodeSource,
}

/// Where a cell's node image comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum NodeSource {
    Upstream,
    Custom(String),
    /// The lab's, for this reason.
    Lab(String),
}

impl Outline {
    pub(crate) async fn draw(choices: &Choices, cache: &Cache) -> Result<Self> {
        choices.check()?;
        let mut providers = Vec::new();
        for kind in choices.chosen_providers() {
            providers.push((kind, providers::choose(kind, choices.program_flag(kind)).await?));
        }
        let runtimes = runtimes::choose(choices).await;
        let used = || runtimes.iter().filter(|(_, source)| source.is_used());
        let may_pull = used().any(|(kind, source)| !matches!(forced(choices, *kind, source), Some(NodeSource::Lab(_))));
        let registry = if may_pull { Some(web::probe_registry().await) } else { None };

        let mut cells = Vec::new();
        for (runtime, source) in used() {
            for (provider, program) in &providers {
                let nodes = match (forced(choices, *runtime, source), &registry) {
                    (Some(nodes), _) => nodes,
                    (None, Some(Err(why))) if !holds_default_image(source, *provider, program, cache).await => {
                        NodeSource::Lab(why.clone())
                    }
                    (None, _) => NodeSource::Upstream,
                };
                cells.push(CellOutline { runtime: *runtime, provider: *provider, nodes });
            }
        }
        Ok(Self { runtimes, providers, cells, registry })
    }

    /// The sources of one of this outline's cells.
    pub(crate) fn sources_of(&self, cell: &CellOutline) -> (&RuntimeSource, &ProviderSource) {
        let runtime = self.runtimes.iter().find(|(kind, _)| *kind == cell.runtime);
        let provider = self.providers.iter().find(|(kind, _)| *kind == cell.provider);
        (&runtime.expect("a cell of this outline").1, &provider.expect("a cell of this outline").1)
    }

    /// A machine that runs lab nodes alone is taken to have no way out, so no download is tried.
    pub(crate) fn tries_release(&self) -> bool {
        self.cells.iter().any(|cell| self.pulls_helpers(cell.runtime))
    }

    /// Whether this runtime takes sidecars and k3d's helper from a registry, and not from the lab.
    pub(super) fn pulls_helpers(&self, runtime: RuntimeKind) -> bool {
        let is_lab =
            self.runtimes.iter().any(|(kind, source)| *kind == runtime && matches!(source, RuntimeSource::Lab(_)));
        let can_pull = self.registry == Some(Ok(())) && !(is_lab && runtime == RuntimeKind::Docker);
        self.cells.iter().filter(|cell| cell.runtime == runtime).any(|cell| match cell.nodes {
            NodeSource::Upstream => true,
            NodeSource::Custom(_) => can_pull,
            NodeSource::Lab(_) => false,
        })
    }
}

/// The nodes that the flags or the runtime call for, whether or not a registry answers.
fn forced(choices: &Choices, kind: RuntimeKind, runtime: &RuntimeSource) -> Option<NodeSource> {
    let lab = |reason: &str| Some(NodeSource::Lab(reason.to_owned()));
    match (&choices.node_image, choices.nodes) {
        (Some(image), _) => Some(NodeSource::Custom(image.clone())),
        (None, Some(NodesFrom::Upstream)) => Some(NodeSource::Upstream),
        (None, Some(NodesFrom::Lab)) => lab("asked for with --nodes or LOADPROOF_NODES"),
        (None, None) if choices.containerd.is_some() => lab("asked for with --containerd"),
        (None, None) if matches!(runtime, RuntimeSource::Lab(_)) => {
            lab(&format!("the lab's {kind} has no route to a registry"))
        }
        (None, None) => None,
    }
}

/// A laptop that is offline today still has the nodes that it pulled yesterday.
async fn holds_default_image(
    runtime: &RuntimeSource,
    kind: ProviderKind,
    source: &ProviderSource,
    cache: &Cache,
) -> bool {
    let Some(image) = source.default_node_image(kind, cache).await else { return false };
    runtime.holds(&image).await
        && (kind == ProviderKind::Kind || runtime.holds(&upstream::tools_image(source.version())).await)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("", false, "None")]
    #[case("", true, "Some(Lab(\"the lab's podman has no route")]
    #[case("--nodes upstream", true, "Some(Upstream")]
    #[case("--nodes lab", false, "Some(Lab(\"asked for")]
    #[case("--containerd 1.7", false, "Some(Lab(\"asked for")]
    #[case("--node-image mine:v1", true, "Some(Custom")]
    fn the_registry_decides_only_when_nothing_else_does(
        #[case] flags: &str,
        #[case] is_lab: bool,
        #[case] start: &str,
    ) {
        let runtime =
            if is_lab { RuntimeSource::Lab(String::new()) } else { RuntimeSource::UserWithOurService("podman".into()) };
        let nodes = format!("{:?}", forced(&Choices::parse(flags).unwrap(), RuntimeKind::Podman, &runtime));
        assert!(nodes.starts_with(start), "{nodes}");
    }

    #[tokio::test]
    async fn lab_nodes_need_no_network() {
        let choices = Choices::parse("--nodes lab --runtime-from lab --kind 0.19.0").unwrap();
        let outline = Outline::draw(&choices, &Cache::at("unused")).await.unwrap();
        assert_eq!((outline.cells.len(), &outline.registry, outline.tries_release()), (2, &None, false));
    }
}
