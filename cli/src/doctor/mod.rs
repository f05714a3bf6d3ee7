//! `loadproof doctor`: what was found, what a run would use and why, and how to mend what is missing.

mod host;

use anyhow::Result;
use console::style;
use loadproof_harness::{
    cache::Cache,
    discovery::{self, Obstacle},
    exit::Exit,
    plan::{ProviderKind, RuntimeKind},
    progress, text,
};
use loadproof_lab::{Containerd, Lab, SurveyLine};

use crate::setup::{self, Choices, NodeSource, Outline, ProviderSource, RuntimeSource};

/// One thing that the doctor looked at.
#[derive(Debug, PartialEq)]
struct Line {
    health: Health,
    text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Health {
    Ready,
    /// A run fetches or starts it by itself.
    Later,
    /// Worth knowing; it stops no run.
    Note,
    /// A run with these choices would fail.
    Broken,
}

/// Prints the report. Exits 3 if something would keep a run with these choices from starting.
pub(crate) async fn run(choices: &Choices) -> Result<Exit> {
    let cache = Cache::locate()?;
    let outline = Outline::draw(choices, &cache).await?;
    let survey = Lab::new(cache.clone(), choices.setup()).survey();
    let sections = [
        ("Runtimes", outline.runtimes.iter().map(|(kind, source)| runtime(*kind, source, &survey)).collect()),
        (
            "Providers",
            outline.providers.iter().map(|(kind, source)| provider(*kind, source, &outline, &cache, &survey)).collect(),
        ),
        ("Cells", cells(choices, &outline, &cache, &survey).await),
        ("Host", host::examine(&outline, &cache).await),
        ("Lab", if uses_lab(&outline) { survey.iter().map(lab_part).collect() } else { Vec::new() }),
    ];
    for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
        progress::say(&style(title).bold().to_string());
        lines.iter().for_each(Line::print);
        progress::say("");
    }
    let broken = sections.iter().flat_map(|(_, lines)| lines).filter(|line| line.health == Health::Broken).count();
    if broken > 0 {
        progress::say(&format!("{} to mend before a run.", text::count(broken, "thing")));
        return Ok(Exit::CouldNotTell);
    }
    progress::say(&format!("A run would use {}.", text::count(outline.cells.len(), "cell")));
    Ok(Exit::Success)
}

impl Health {
    fn line(self, text: impl Into<String>) -> Line {
        Line { health: self, text: text.into() }
    }
}

impl Line {
    fn print(&self) {
        let word = match self.health {
            Health::Ready => style("ok   ").green(),
            Health::Later => style("later").cyan(),
            Health::Note => style("note ").yellow(),
            Health::Broken => style("MEND ").red().bold(),
        };
        progress::say(&format!("  {word}  {}", setup::shown(&self.text).replace('\n', "\n       ")));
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

fn provider(
    kind: ProviderKind,
    source: &ProviderSource,
    outline: &Outline,
    cache: &Cache,
    survey: &[SurveyLine],
) -> Line {
    let name = format!("{kind} {}", source.version());
    match source.program(kind, cache) {
        Some(program) => Health::Ready.line(format!("{name} at {}", program.display())),
        None if outline.tries_release() => {
            Health::Later.line(format!("{name}: the official release, else built from its Go module"))
        }
        None => from_lab(format!("{name}, built from its Go module"), survey, &name),
    }
}

async fn cells(choices: &Choices, outline: &Outline, cache: &Cache, survey: &[SurveyLine]) -> Vec<Line> {
    let mut lines = Vec::new();
    for cell in &outline.cells {
        let name = format!("{}-{}", cell.provider, cell.runtime);
        let (runtime, provider) = outline.sources_of(cell);
        if let RuntimeSource::User(runtime) = runtime
            && let Some(obstacle) = discovery::obstacle(runtime, cell.provider)
        {
            lines.push(Health::Broken.line(format!("{name}: {obstacle}")));
            continue;
        }
        let (origin, image) = match &cell.nodes {
            NodeSource::Lab(why) => {
                let containerd = choices.containerd_for(cell.provider, provider.version());
                let version = if containerd == Containerd::V1 { "1.7" } else { "2" };
                let text = format!("{name}: lab nodes with containerd {version}: {why}");
                lines.push(from_lab(text, survey, &node_image(cell.provider, containerd)));
                continue;
            }
            NodeSource::Custom(image) => ("custom", Some(image.clone())),
            NodeSource::Upstream => ("upstream", provider.default_node_image(cell.provider, cache).await),
        };
        let text = format!("{name}: {origin} nodes, {}", image.as_deref().unwrap_or("the provider's default"));
        let is_at_hand = match &image {
            Some(image) => runtime.holds(image).await,
            None => false,
        };
        let is_lab = matches!(runtime, RuntimeSource::Lab(_));
        lines.push(match &outline.registry {
            _ if is_at_hand => Health::Ready.line(text),
            _ if is_lab && cell.runtime == RuntimeKind::Docker => {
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
    match survey.iter().find(|line| line.what.contains(words)) {
        Some(SurveyLine { present: true, .. }) => Health::Ready.line(text),
        Some(SurveyLine { mend: Some(mend), .. }) => broken(text, mend),
        _ => Health::Later.line(text),
    }
}

/// How the lab's survey names a node image.
fn node_image(provider: ProviderKind, containerd: Containerd) -> String {
    format!("{provider}-node-containerd{}", if containerd == Containerd::V1 { 1 } else { 2 })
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
        for words in [&kind, "private docker", &node_image(ProviderKind::K3d, Containerd::V1)] {
            assert_eq!(from_lab(String::new(), &survey, words).health, Health::Broken, "{words}");
        }
    }
}
