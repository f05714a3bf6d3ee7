//! Decides where each part of each cell comes from, without fetching or starting anything.

use std::collections::BTreeMap;

use anyhow::Result;
use loadproof_cluster::{
    cache::Cache,
    provider,
    runtime::{self, Runtime, discovery::Obstacle},
};
use loadproof_model::cell::{ProviderKind, RuntimeKind};

use super::{
    Choices, NodesFrom,
    providers::{self, ProviderSource},
    runtimes::{self, RuntimeSource},
    web,
};

/// What a run would use.
#[derive(Debug)]
pub(crate) struct Outline {
    pub runtimes: Vec<(RuntimeKind, RuntimeSource)>,
    pub providers: Vec<(ProviderKind, ProviderSource)>,
    pub cells: Vec<CellOutline>,
    /// For each cell that nobody named and that cannot work, while another on its runtime can: why.
    pub passed_over: Vec<String>,
    /// Whether a registry answers, or why none does. `None` if no decision depends on it, so that we did not ask.
    pub registry: Option<Result<(), String>>,
}

#[derive(Debug)]
pub(crate) struct CellOutline {
    pub runtime: RuntimeKind,
    pub provider: ProviderKind,
    pub nodes: NodeSource,
    /// Its runtime, as far as it is known before it has started.
    pub foreseen: Runtime,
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
            providers.push((kind, providers::choose(kind, choices.programs.of(kind)).await?));
        }
        let runtimes = runtimes::choose(choices).await;
        let used = || runtimes.iter().filter(|(_, source)| source.is_used());
        let may_pull = used().any(|(kind, source)| !matches!(forced(choices, *kind, source), Some(NodeSource::Lab(_))));
        let registry = if may_pull { Some(web::probe_registry().await) } else { None };

        let (mut cells, mut passed_over) = (Vec::new(), Vec::new());
        for (runtime, source) in &runtimes {
            let Some(foreseen) = source.foreseen(*runtime, choices.image_store).await else { continue };
            let left_out = to_pass_over(choices, |kind| provider::of(kind).obstacle(&foreseen));
            passed_over.extend(left_out.iter().map(|(kind, why)| format!("{kind}-{runtime} is left out: {why}")));
            for (provider, program) in providers.iter().filter(|(kind, _)| !left_out.contains_key(kind)) {
                let nodes = match (forced(choices, *runtime, source), &registry) {
                    (Some(nodes), _) => nodes,
                    (None, Some(Err(why))) if !holds_default_image(source, *provider, program, cache).await => {
                        NodeSource::Lab(why.clone())
                    }
                    (None, _) => NodeSource::Upstream,
                };
                cells.push(CellOutline { runtime: *runtime, provider: *provider, nodes, foreseen: foreseen.clone() });
            }
        }
        Ok(Self { runtimes, providers, cells, passed_over, registry })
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
        let can_pull = self.registry == Some(Ok(())) && (!is_lab || runtime::of(runtime).client_pulls);
        self.cells.iter().filter(|cell| cell.runtime == runtime).any(|cell| match cell.nodes {
            NodeSource::Upstream => true,
            NodeSource::Custom(_) => can_pull,
            NodeSource::Lab(_) => false,
        })
    }
}

/// As with runtimes: a provider that was not named does not spoil the verdicts of one that works.
fn to_pass_over(
    choices: &Choices,
    obstacle: impl Fn(ProviderKind) -> Option<Obstacle>,
) -> BTreeMap<ProviderKind, Obstacle> {
    let chosen = choices.chosen_providers();
    let is_named = !choices.providers.is_empty() || chosen.iter().any(|kind| choices.programs.of(*kind).is_some());
    let blocked: BTreeMap<_, _> = chosen.iter().filter_map(|&kind| Some((kind, obstacle(kind)?))).collect();
    if is_named || blocked.len() == chosen.len() { BTreeMap::new() } else { blocked }
}

/// The nodes that the flags or the runtime call for, whether or not a registry answers.
fn forced(choices: &Choices, kind: RuntimeKind, runtime: &RuntimeSource) -> Option<NodeSource> {
    let lab = |reason: &str| Some(NodeSource::Lab(reason.to_owned()));
    match (&choices.node_image, choices.nodes) {
        (Some(image), _) => Some(NodeSource::Custom(image.clone())),
        (None, Some(NodesFrom::Upstream)) => Some(NodeSource::Upstream),
        (None, Some(NodesFrom::Lab)) => lab("asked for with --nodes or LOADPROOF_NODES"),
        (None, None) if choices.containerd.is_some() => lab("asked for with --containerd"),
        (None, None) if choices.kubernetes.is_some() => lab("asked for with --kubernetes"),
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
    let helper = provider::of(kind).helper_image(source.version());
    runtime.holds(&image).await && runtime.holds(helper.as_ref().unwrap_or(&image)).await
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

    #[rstest]
    #[case::the_first_command("", &[ProviderKind::K3d], 1)]
    #[case::named("--provider kind,k3d", &[ProviderKind::K3d], 0)]
    #[case::a_candidate("--kind 0.33.0 --k3d 5.9.0", &[ProviderKind::K3d], 0)]
    #[case::none_works("", strum::VariantArray::VARIANTS, 0)]
    fn only_an_unnamed_provider_beside_one_that_works_is_left_out(
        #[case] flags: &str,
        #[case] blocked: &[ProviderKind],
        #[case] left_out: usize,
    ) {
        let obstacle = |kind| blocked.contains(&kind).then(|| Obstacle { why: String::new(), mend: String::new() });
        assert_eq!(to_pass_over(&Choices::parse(flags).unwrap(), obstacle).len(), left_out);
    }
}
