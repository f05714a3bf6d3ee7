//! `loadproof why`: why a pod does not get its image, and the commands that fix it.

mod absent;
mod api_only;
mod diagnosis;
mod facts;
mod placed;
mod present;
mod proxy;
mod pull;
mod pull_error;
mod pull_secret;
mod report;
mod rollout;
mod start;
#[cfg(test)]
mod tests;
mod threshold;

use std::collections::BTreeSet;

use anyhow::Result;
use loadproof_cluster::find::Found;

pub use self::report::{Cause, Diagnosis, Report};
pub use crate::workload::{Pods, Question, Scope, Target};
use crate::{fix::nodes::Nodes, workload};

/// Looks at the pods that a question means. Gives the namespace too, unless it looked in all.
pub async fn answer(cluster: &Found, question: &Question) -> Result<(Option<String>, Report)> {
    let client = cluster.client().await?;
    let namespace = match &question.scope {
        Scope::Current => Some(client.default_namespace().to_owned()),
        Scope::Namespace(name) => Some(name.clone()),
        Scope::Everywhere => None,
    };
    let pods = workload::pods(&client, namespace.as_deref(), &question.pods).await?;
    let mut subjects = workload::describe(&client, pods).await?;
    if namespace.is_none() {
        subjects.iter_mut().for_each(|subject| subject.label = format!("{}/{}", subject.namespace, subject.name));
    }

    let pods = subjects.iter().map(|subject| subject.label.clone()).collect();
    let mut report = Report { pods, warnings: cluster.warnings.clone(), ..Report::default() };
    if !subjects.is_empty() {
        let facts = facts::gather(cluster, &client, &subjects).await?;
        report.warnings.extend(facts.survey.warnings.clone());
        report.doubts.extend(facts.survey.doubts.clone());
        diagnosis::diagnose(&subjects, &facts, Nodes::of(cluster, &facts.survey), &cluster.kubectl(), &mut report);
    }
    if let Some(local) = &cluster.local {
        let nodes: BTreeSet<&str> = subjects.iter().filter_map(|subject| subject.node.as_deref()).collect();
        report.warnings.extend(threshold::warning(local, &client, nodes).await);
    }
    report.tidy();
    Ok((namespace, report))
}
