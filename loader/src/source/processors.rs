//! What the nodes of a load can run. They are asked for their emulators only when an image is foreign.

use anyhow::Result;
use futures::future::try_join_all;
use loadproof_cluster::{
    archive::{
        Platform,
        contents::{ForTheNodes, Image, Runs},
    },
    node::Node,
    witness::emulation,
};

pub(crate) struct Processors {
    pub own: Platform,
    pub nodes: Vec<Node>,
}

impl Processors {
    /// What to read a source with, given what it holds for nodes with no emulator.
    pub(super) async fn to_read(&self, holds: impl FnOnce(&Runs) -> Result<Vec<ForTheNodes>>) -> Result<Runs> {
        let mut runs = Runs::only(&self.own);
        if holds(&runs)?.iter().any(|held| matches!(held, ForTheNodes::Foreign(_))) {
            let answers = try_join_all(self.nodes.iter().map(emulation::observe)).await?;
            let is_everywhere = |platform: &&String| answers.iter().all(|answer| answer.contains(platform));
            let shared = answers.iter().take(1).flatten().filter(is_everywhere);
            runs.emulated = shared.map(|platform| platform.parse()).collect::<Result<_, _>>()?;
        }
        Ok(runs)
    }
}

/// Says that an image is not for the nodes' own processor, if it is not.
pub(crate) fn emulation_warning(image: &Image) -> Option<String> {
    Some(format!("{} is for {}, so the nodes run it by emulation", image.names.first()?, image.emulated.as_ref()?))
}
