//! What was found, what a run would use and why, and how to mend what is missing.

mod host;

use anyhow::Result;
use futures::future::join_all;
use loadproof_cluster::{
    cache::Cache,
    plan::{CellPlan, Nodes, ProviderProgram, Sidecars},
    provider,
    runtime::discovery::Obstacle,
};
use loadproof_lab::{Lab, SurveyLine};
use loadproof_model::cell::{NodeOrigin, ProviderKind, RuntimeKind};
use serde::Serialize;

use crate::setup::{Choices, NodeSource, Outline, ProviderSource, RuntimeSource, outline::CellOutline, shown};

/// One subject.
#[derive(Debug, Serialize)]
pub struct Section {
    /// As in `Runtimes`.
    pub title: &'static str,
    /// What was found.
    pub lines: Vec<Line>,
}

/// A cell of which nothing has been fetched or started. What is not known yet is empty.
pub(crate) struct ForeseenCell {
    pub plan: CellPlan,
    /// The version on its nodes, if they are the lab's.
    pub containerd: Option<String>,
}

/// One thing that the doctor looked at.
#[derive(Debug, PartialEq, Serialize)]
pub struct Line {
    /// Whether it stops a run.
    pub health: Health,
    /// What was found.
    pub text: String,
}

/// What a line means for a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    /// It is there.
    Ready,
    /// A run fetches or starts it by itself.
    Later,
    /// Worth knowing; it stops no run.
    Note,
    /// A run with these choices would fail.
    Broken,
}

/// Looks at the machine as a run with these choices would, and gives the cells of that run. Fetches and starts nothing.
pub(crate) async fn examine(choices: &Choices) -> Result<(Vec<Section>, Vec<ForeseenCell>)> {
    let cache = Cache::locate()?;
    let outline = Outline::draw(choices, &cache).await?;
    let lab = choices.lab(cache.clone());
    let survey = lab.survey();
    let foreseen = join_all(outline.cells.iter().map(|cell| foresee(cell, choices, &outline, &cache))).await;
    let sections = [
        ("Runtimes", outline.runtimes.iter().map(|(kind, source)| runtime(*kind, source, &survey)).collect()),
        ("Providers", providers(&outline, &cache, &survey)),
        ("Cells", cells(choices, &outline, &foreseen, &lab).await),
        ("Host", host::examine(&outline, &cache).await),
        ("Lab", if uses_lab(&outline) { survey.iter().map(lab_part).collect() } else { Vec::new() }),
    ];
    let sections = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
    Ok((sections.map(|(title, lines)| Section { title, lines }).collect(), foreseen))
}

async fn foresee(cell: &CellOutline, choices: &Choices, outline: &Outline, cache: &Cache) -> ForeseenCell {
    let (kind, source) = (cell.provider, outline.sources_of(cell).1);
    let (origin, image) = match &cell.nodes {
        NodeSource::Lab(_) => (NodeOrigin::Lab, None),
        NodeSource::Custom(image) => (NodeOrigin::Custom, Some(image.clone())),
        NodeSource::Upstream => (NodeOrigin::Upstream, source.default_node_image(kind, cache).await),
    };
    let (version, image) = (source.version().to_owned(), image.unwrap_or_default());
    let containerd = (origin == NodeOrigin::Lab).then(|| choices.containerd_for(kind, &version).to_string());
    let plan = CellPlan {
        runtime: cell.foreseen.clone(),
        provider: ProviderProgram { kind, program: Default::default(), version, sha256: String::new() },
        nodes: Nodes { origin, image, tools_image: None, pause_archive: None, lab_reason: None, stand_ins: [].into() },
        sidecars: Sidecars { registry: Err(String::new()), proxy: Err(String::new()) },
    };
    ForeseenCell { plan, containerd }
}

impl Health {
    fn line(self, text: impl Into<String>) -> Line {
        Line { health: self, text: shown(&text.into()) }
    }
}

fn runtime(kind: RuntimeKind, source: &RuntimeSource, survey: &[SurveyLine]) -> Line {
    match source {
        RuntimeSource::User(runtime) => Health::Ready.line(format!(
            "{kind} {}, yours, {}, {} image store, on {}",
            runtime.version,
            if runtime.rootless { "rootless" } else { "rootful" },
            runtime.image_store,
            runtime.socket.display()
        )),
        RuntimeSource::UserWithOurService(program) => Health::Ready
            .line(format!("{kind}, yours ({}); a run starts its API service on a private socket", program.display())),
        RuntimeSource::Lab(why) => from_lab(format!("{kind}, the lab's: {why}"), survey, &format!("private {kind}")),
        RuntimeSource::Blocked(obstacle) => Health::Broken.line(format!("{kind}: {obstacle}")),
        RuntimeSource::PassedOver(obstacle) => Health::Note.line(format!("{kind} is left out: {obstacle}")),
        RuntimeSource::Absent(why) => {
            Health::Note.line(format!("{kind} is left out: {why}\n  `--runtime {kind}` would use the lab's"))
        }
    }
}

fn providers(outline: &Outline, cache: &Cache, survey: &[SurveyLine]) -> Vec<Line> {
    let line = |(kind, source): &(ProviderKind, ProviderSource)| {
        let name = format!("{kind} {}", source.version());
        match source.program(*kind, cache) {
            Some(program) => Health::Ready.line(format!("{name} at {}", program.display())),
            None if outline.tries_release() => {
                Health::Later.line(format!("{name}: the official release, else built from its Go module"))
            }
            None => from_lab(format!("{name}, built from its Go module"), survey, &name),
        }
    };
    outline.providers.iter().map(line).collect()
}

async fn cells(choices: &Choices, outline: &Outline, foreseen: &[ForeseenCell], lab: &Lab) -> Vec<Line> {
    let mut lines: Vec<Line> = outline.passed_over.iter().map(|why| Health::Note.line(why)).collect();
    for (cell, ForeseenCell { plan, .. }) in outline.cells.iter().zip(foreseen) {
        let name = format!("{}-{}", cell.provider, cell.runtime);
        let (runtime, provider) = outline.sources_of(cell);
        if let Some(obstacle) = provider::obstacle(&cell.foreseen, cell.provider) {
            lines.push(Health::Broken.line(format!("{name}: {obstacle}")));
            continue;
        }
        if let NodeSource::Lab(why) = &cell.nodes {
            let containerd = choices.containerd_for(cell.provider, provider.version());
            let kubernetes = choices.kubernetes.unwrap_or_default();
            let text = format!("{name}: lab nodes with Kubernetes {kubernetes} and containerd {containerd}: {why}");
            lines.push(needed(text, Some(&lab.survey_node(cell.provider, containerd))));
            continue;
        }
        let Nodes { origin, image, .. } = &plan.nodes;
        let text =
            format!("{name}: {origin} nodes, {}", if image.is_empty() { "the provider's default" } else { image });
        let is_at_hand = !image.is_empty() && runtime.holds(image).await;
        let is_lab = matches!(runtime, RuntimeSource::Lab(_));
        lines.push(match &outline.registry {
            _ if is_at_hand => Health::Ready.line(text),
            _ if is_lab && !cell.foreseen.facts().client_pulls => {
                Health::Note.line(format!("{text}\n  the lab's docker cannot pull: it must hold the image already"))
            }
            _ if choices.no_setup && !is_lab => broken(text, "pull it, or drop --no-setup"),
            // The engine may have a mirror or a proxy that we do not see.
            Some(Err(why)) => Health::Note.line(format!("{text}\n  to be pulled, although {why}")),
            _ => Health::Later.line(format!("{text}, to be pulled")),
        });
    }
    lines
}

/// A line about something that the run needs from the lab, whose survey names it with `words`.
fn from_lab(text: String, survey: &[SurveyLine], words: &str) -> Line {
    needed(text, survey.iter().find(|line| line.what.contains(words)))
}

fn needed(text: String, part: Option<&SurveyLine>) -> Line {
    match part {
        Some(SurveyLine { present: true, .. }) => Health::Ready.line(text),
        Some(SurveyLine { mend: Some(mend), .. }) => broken(text, mend),
        _ => Health::Later.line(text),
    }
}

fn lab_part(SurveyLine { what, present, mend }: &SurveyLine) -> Line {
    match (present, mend) {
        (true, _) => Health::Ready.line(what),
        (false, None) => Health::Later.line(format!("{what}, when a run needs it")),
        (false, Some(mend)) => Health::Note.line(format!("{what} cannot be set up: {mend}")),
    }
}

fn broken(why: String, mend: &str) -> Line {
    Health::Broken.line(Obstacle { why, mend: mend.to_owned() }.to_string())
}

fn uses_lab(outline: &Outline) -> bool {
    outline.runtimes.iter().any(|(_, source)| matches!(source, RuntimeSource::Lab(_)))
        || outline.cells.iter().any(|cell| matches!(cell.nodes, NodeSource::Lab(_)))
}

#[cfg(test)]
mod tests {
    use loadproof_lab::{Setup, pinned_version};

    use super::*;

    #[test]
    fn a_part_that_the_lab_cannot_get_must_be_mended() {
        let folder = tempfile::tempdir().unwrap();
        let survey = Lab::new(Cache::at(folder.path()), Setup::Forbidden).survey();
        let kind = format!("kind {}", pinned_version(ProviderKind::Kind));
        for words in [&kind, "private docker", "k3d-node-containerd1"] {
            assert_eq!(from_lab(String::new(), &survey, words).health, Health::Broken, "{words}");
        }
    }
}
