//! `loadproof verify`: whether images are on every node of the user's own cluster, as the host has them.

mod api_only;
mod choice;
mod compare;
mod ignored;
mod listing;
mod mend;
mod probe;
mod requests;
mod table;
#[cfg(test)]
mod tests;
mod unchecked;

use std::path::PathBuf;

use loadproof_cluster::find::Found;
use loadproof_model::{Result, exit::Exit, finding::FindingId};

use crate::{
    answer::Answer,
    fix::nodes::Nodes,
    manifests::Unchecked,
    survey::{Request, survey},
};

pub use self::{mend::Mend, table::Table};

/// The images to look for. With none, the nodes' images are listed and their names audited.
#[derive(Clone, Debug, Default)]
pub struct Question {
    /// Names, whose content is the host's.
    pub images: Vec<String>,
    /// Archives, whose names and content count. `-` is standard input.
    pub archives: Vec<PathBuf>,
    /// Files or folders of Kubernetes objects. `-` is standard input.
    pub manifests: Vec<PathBuf>,
    /// Folders that Kustomize renders.
    pub kustomizations: Vec<PathBuf>,
    /// Patterns of names that are left out, in which `*` stands for any text.
    pub ignore: Vec<String>,
    /// Whether images that the host lacks, and that nodes may pull, are left out.
    pub local_only: bool,
    /// Whether each node also makes a container of each image.
    pub run: bool,
    /// Whether an image with nothing to compare with is right if the nodes agree on it.
    pub any_content: bool,
}

/// What was seen, and what comes of it.
pub struct Verified {
    /// The cluster.
    pub cluster: Found,
    /// Each image on each node.
    pub table: Table,
    /// The findings.
    pub answer: Answer,
    /// Whether the question named no image.
    pub is_listing: bool,
    /// What to do about each fault on the nodes.
    pub mends: Vec<Mend>,
    /// The names that were left out on request.
    pub left_out: Vec<String>,
    /// The manifests' fields that may name more images.
    pub unchecked: Vec<Unchecked>,
}

/// Reads the question's files, then finds the cluster and looks. `stop` is awaited only while our pods exist.
pub async fn verify(
    question: &Question,
    cluster: impl Future<Output = anyhow::Result<Found>>,
    stop: impl Future<Output = Exit>,
) -> Result<Verified> {
    let mut answer = Answer::default();
    let mut asked = requests::gather(question, &mut answer).await?;
    let cluster = cluster.await?;
    if question.local_only {
        choice::keep_local(&mut asked, &cluster.hosts).await?;
    }
    answer.warnings.extend(asked.images.iter().flat_map(|image| image.warnings.clone()));
    unchecked::tell(&asked.unchecked, &mut answer);
    answer.warnings.extend(cluster.warnings.clone());
    let of_archives = answer.findings.len();

    let requests: Vec<Request> = asked.images.iter().map(|image| image.request.clone()).collect();
    let mut survey = match &cluster.local {
        Some(local) => survey(local, &cluster.hosts, &requests).await,
        None => api_only::survey(&cluster, &requests).await?,
    };
    if question.run {
        let names = Vec::from_iter(requests.iter().map(|request| &request.name));
        probe::observe(&cluster, &names, &mut survey, stop).await?;
    }
    answer.warnings.append(&mut survey.warnings);
    answer.doubts.append(&mut survey.doubts);
    let mut table = match (&cluster.local, requests.is_empty()) {
        (None, _) => api_only::check(&cluster, &survey, &mut answer).await?,
        (Some(_), true) => listing::audit(Nodes::of(&cluster, &survey), &mut answer),
        (Some(_), false) => compare::check(&requests, &survey, question, &mut answer),
    };
    table.mark(&answer.findings);
    if let Some(local) = &cluster.local {
        let missing =
            answer.findings.iter().filter(|found| matches!(found.id, FindingId::Missing | FindingId::Incomplete));
        let is_from_an_archive = |name: &&str| requests.iter().any(|one| one.archived.is_some() && one.name == *name);
        let names = missing.filter_map(|found| found.image.as_deref()).filter(|name| !is_from_an_archive(name));
        survey.ask_registries(local, names).await;
    }
    let mends = mend::of(&answer.findings[of_archives..], Nodes::of(&cluster, &survey), &asked.images);
    let (left_out, unchecked) = (Vec::from_iter(asked.left_out), asked.unchecked);
    Ok(Verified { cluster, table, answer, is_listing: requests.is_empty(), mends, left_out, unchecked })
}
