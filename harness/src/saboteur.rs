//! Deliberately broken loaders, which prove on a live cluster that a check can fail.
//!
//! Most run the real loader and then do on the nodes what a faulty one would have left there.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use loadproof_cluster::{command::Command, node::Node, store};
use loadproof_model::{
    finding::FindingId,
    judge::{self, Expectation, Wanted, lookup_name},
    word,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray, VariantNames};

use crate::fixture::{Archive, Fixture, Image};

/// Prints the folder of the unpacked layer whose marker holds `$2`, among those that match `$1`.
const FIND_LAYER: &str = r#"file=$(grep -lxF "$2" $1/marker | head -n 1) && echo "${file%/marker}""#;

word! {
    /// One way for a loader or a node to be broken. All loaders exit 0 unless they say otherwise.
    #[non_exhaustive]
    pub enum Saboteur {
        /// Loads nothing.
        DoNothing,
        /// Drops the last image.
        DropLast,
        /// Loads onto the first node only.
        FirstNodeOnly,
        /// Loads onto every node, whichever were chosen.
        EveryNode,
        /// Swaps two images' names.
        SwapNames,
        /// Points every name at the first image.
        Merge,
        /// Keeps the old content of a tag.
        KeepOld,
        /// Cuts the name short.
        CutName,
        /// Stores the image under `localhost/`.
        Rename,
        /// Stores the image of the other architecture.
        OtherPlatform,
        /// Deletes a layer's blob and its snapshot.
        DeleteLayer,
        /// Changes the marker in an unpacked layer, which no listing shows.
        TamperWithFiles,
        /// Removes the image seconds later.
        RemoveLater,
        /// Removes an image that an earlier load brought.
        RemoveBystander,
        /// Exits 0 whatever happened.
        #[strum(serialize = "lie-with-exit-0")]
        #[serde(rename = "lie-with-exit-0")]
        LieWithExit0,
        /// Exits 1 whatever happened.
        #[strum(serialize = "lie-with-exit-1")]
        #[serde(rename = "lie-with-exit-1")]
        LieWithExit1,
        /// Never ends.
        Hang,
        /// A node that forgets a registry's mirror.
        DropMirror,
        /// A node that reaches a registry by a name that `NO_PROXY` does not list.
        MissNoProxy,
        /// A node that lacks the name of a preloaded image.
        DropPreloaded,
        /// A node that pulls a preloaded image.
        PullPreloaded,
        /// Changes a file of an unpacked layer, and leaves the marker.
        ChangeFile,
        /// Removes a file of an unpacked layer, and leaves the marker.
        LoseFile,
    }
}

/// What is done to a check to see whether it can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Mode {
    /// Nothing.
    Honest,
    /// Its loader is broken.
    Sabotaged(Saboteur),
    /// It is a provoked check, and its cause is taken away.
    WithoutCause,
}

impl Mode {
    /// What tells this run of a check from its others, in folders, names and markers.
    pub(crate) fn suffix(self) -> String {
        match self {
            Self::Honest => String::new(),
            Self::Sabotaged(saboteur) => format!(".{saboteur}"),
            Self::WithoutCause => ".without-cause".to_owned(),
        }
    }
}

/// A load that a saboteur has its hands on.
pub(crate) struct Scene<'a> {
    pub(crate) nodes: &'a [Node],
    pub(crate) images: &'a [Image],
    pub(crate) wanted: &'a [Wanted],
    /// All that the check has made.
    pub(crate) fixtures: Vec<Fixture>,
    pub(crate) folder: &'a Path,
}

impl Scene<'_> {
    fn archive_of(&self, image: Image) -> Result<PathBuf> {
        let path = self.folder.join("saboteurs.tar");
        Archive::oci(&[image]).write(&path)?;
        Ok(path)
    }
}

impl Saboteur {
    /// The finding that a check must give in order to have caught it.
    pub(crate) fn finding(self) -> FindingId {
        match self {
            Self::DoNothing | Self::DropLast | Self::FirstNodeOnly => FindingId::Missing,
            Self::EveryNode => FindingId::Unexpected,
            Self::SwapNames => FindingId::Swapped,
            Self::Merge => FindingId::Merged,
            Self::KeepOld => FindingId::Stale,
            Self::CutName => FindingId::Truncated,
            Self::Rename => FindingId::Misnamed,
            Self::OtherPlatform => FindingId::WrongPlatform,
            Self::DeleteLayer => FindingId::Incomplete,
            Self::TamperWithFiles | Self::ChangeFile | Self::LoseFile => FindingId::WrongContent,
            Self::RemoveLater | Self::RemoveBystander => FindingId::Removed,
            Self::LieWithExit0 => FindingId::FalseSuccess,
            Self::LieWithExit1 => FindingId::FalseFailure,
            Self::Hang => FindingId::Hung,
            Self::DropMirror | Self::MissNoProxy => FindingId::PullMisrouted,
            Self::DropPreloaded => FindingId::PreloadedUnresolvable,
            Self::PullPreloaded => FindingId::PulledAnyway,
        }
    }

    /// What it runs in place of the real loader.
    pub(crate) fn command(self, real: Command) -> Command {
        match self {
            Self::DoNothing => Command::new("true"),
            Self::Hang => Command::of(["sleep", "600"]).deadline(Duration::from_secs(3)),
            _ => {
                let script = if self == Self::LieWithExit1 { r#""$@"; exit 1"# } else { r#""$@"; exit 0"# };
                let wrapper = Command::of(["/bin/sh", "-c", script, &self.to_string()]).args(&real.words);
                Command { words: wrapper.words, ..real }
            }
        }
    }

    /// What it does before it exits.
    pub(crate) async fn sabotage(self, scene: &Scene<'_>) -> Result<()> {
        if self == Self::RemoveBystander {
            let bystanders = scene.wanted.iter().filter(|one| one.expectation == Expectation::Stays);
            return remove_everywhere(scene.nodes, bystanders.map(Wanted::lookup_name).collect()).await;
        }
        let names: Vec<String> = scene.images.iter().map(|image| lookup_name(&image.name)).collect();
        let (Some(last), Some(name)) = (scene.images.last(), names.last()) else { return Ok(()) };
        let id = last.fixture.id();
        let other = || {
            let other = scene
                .wanted
                .iter()
                .find_map(|one| Some((one.lookup_name(), &one.content.as_ref().filter(|own| own.id != id)?.id)));
            other.with_context(|| format!("{self} needs two images"))
        };
        for (index, node) in scene.nodes.iter().enumerate() {
            // An ID can be tagged only once the CRI has caught up.
            let store = store::of(node);
            let seen = store.observe(node, &judge::focus(scene.wanted)).await?;
            let (tag, remove) = (|id: &str, name: &str| store.retag(id, name), |name: &str| store.untag(name));
            let commands = match self {
                Self::DropLast => vec![remove(name)],
                Self::FirstNodeOnly if index > 0 => names.iter().map(|name| remove(name)).collect(),
                Self::SwapNames => {
                    other().map(|(other_name, other_id)| vec![tag(other_id, name), tag(id, &other_name)])?
                }
                Self::Merge => vec![tag(other()?.1, name)],
                Self::KeepOld => {
                    match scene.wanted.iter().find_map(|one| Some((one.lookup_name(), one.earlier.last()?))) {
                        Some((name, old)) if seen.names.contains(&old.id) => vec![tag(&old.id, &name)],
                        // minikube removes the old image before it loads the new one.
                        Some((name, old)) => {
                            let old =
                                scene.fixtures.iter().find(|fixture| fixture.id() == old.id).context("no fixture")?;
                            vec![store.import().stdin(scene.archive_of(old.named(name))?)]
                        }
                        None => Vec::new(),
                    }
                }
                Self::CutName => vec![tag(id, &name[..name.len() - 1]), remove(name)],
                Self::Rename => {
                    let path = name.split_once('/').map_or("", |(_, path)| path);
                    vec![tag(id, &format!("localhost/elsewhere/{path}")), remove(name)]
                }
                Self::OtherPlatform => {
                    let foreign = last.fixture.for_architecture(last.fixture.architecture().other());
                    vec![store.import_foreign().stdin(scene.archive_of(foreign.named(name))?)]
                }
                Self::DeleteLayer => match seen.details.get(name) {
                    Some(arrived) => store.delete_top_layer(node, &arrived.target, id).await?,
                    None => Vec::new(),
                },
                Self::TamperWithFiles => vec![rewrite(&format!("{}/marker", top_layer(node, last).await?))],
                Self::ChangeFile => vec![rewrite(&own_file(node, last).await?)],
                Self::LoseFile => vec![Command::of(["rm", &own_file(node, last).await?])],
                _ => Vec::new(),
            };
            for command in commands {
                node.output(command).await?;
            }
        }
        Ok(())
    }

    /// What it does once the load has been found good.
    pub(crate) async fn sabotage_later(self, scene: &Scene<'_>) -> Result<()> {
        if self != Self::RemoveLater {
            return Ok(());
        }
        remove_everywhere(scene.nodes, scene.images.iter().map(|image| lookup_name(&image.name)).collect()).await
    }
}

async fn remove_everywhere(nodes: &[Node], names: Vec<String>) -> Result<()> {
    for node in nodes {
        for name in &names {
            node.output(store::of(node).untag(name)).await?;
        }
    }
    Ok(())
}

async fn top_layer(node: &Node, image: &Image) -> Result<String> {
    let snapshots = store::of(node).folders(node).await?.unpacked_layers;
    let found = node.output(Command::of(["sh", "-c", FIND_LAYER, "-", &snapshots, image.fixture.marker()])).await?;
    ensure!(!found.trim().is_empty(), "{} is not unpacked on {}", image.name, node.name);
    Ok(found.trim().to_owned())
}

/// The file that only the image's top layer has, beside the marker.
async fn own_file(node: &Node, image: &Image) -> Result<String> {
    Ok(format!("{}/layer-{}", top_layer(node, image).await?, image.fixture.diff_ids().len()))
}

fn rewrite(file: &str) -> Command {
    Command::of(["sh", "-c", r#"echo tampered >"$1""#, "-", file])
}
