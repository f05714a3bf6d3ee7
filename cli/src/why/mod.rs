//! `loadproof why`: why a pod does not get its image, and the command that mends it.

mod absent;
mod diagnosis;
mod facts;
mod mend;
mod proxy;
mod report;
mod subject;
#[cfg(test)]
mod tests;
mod threshold;

use std::collections::BTreeSet;

use anyhow::Result;
use console::style;
use loadproof_harness::exit::Exit;
use serde_json::json;

use self::report::{Diagnosis, Report};
use crate::{
    answer::{self, say, say_labelled},
    own_cluster::{OwnCluster, Selection},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A pod, or deploy/NAME, job/NAME, statefulset/NAME or daemonset/NAME
    #[arg(value_name = "POD")]
    target: subject::Target,
    /// The namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    selection: Selection,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args) -> Result<Exit> {
    let cluster = OwnCluster::find(&args.selection).await?;
    let client = cluster.client().await?;
    let namespace = args.namespace.as_deref().unwrap_or(client.default_namespace());
    let subjects = subject::find(&client, namespace, &args.target).await?;

    let mut report = Report { warnings: cluster.warnings.clone(), ..Report::default() };
    let facts = facts::gather(&cluster, &client, &subjects, &mut report).await?;
    for subject in &subjects {
        let mender = mend::Mender { kubectl: cluster.kubectl(), cluster: cluster.local.as_ref(), subject };
        diagnosis::diagnose(&mender, &facts, &mut report);
    }
    if let Some(local) = &cluster.local {
        let nodes: BTreeSet<&str> = subjects.iter().filter_map(|subject| subject.node.as_deref()).collect();
        report.warnings.extend(threshold::warning(local, &client, nodes).await);
    }
    report.tidy();

    let exit = answer::exit(!report.causes.is_empty(), &report.doubts);
    if args.json {
        answer::print_json(exit, [cluster.to_json(), json!(report)])?;
    } else {
        say(&format!("{} in namespace {namespace}, {cluster}", args.target));
        print(&report, exit);
    }
    Ok(exit)
}

fn print(report: &Report, exit: Exit) {
    for Diagnosis { cause, message, pods, container, evidence, advice, mend, .. } in &report.causes {
        say("");
        say_labelled(style(cause).red().bold(), message);
        say(&format!("  container {container} of {}", pods.join(", ")));
        evidence.iter().chain(advice).for_each(|line| say(&format!("  {line}")));
        if !mend.is_empty() {
            say("  mend it:");
            mend.iter().for_each(|line| say(&format!("    {line}")));
        }
    }
    if !report.notes.is_empty() {
        say("");
        report.notes.iter().for_each(|note| say(note));
    }
    answer::print_caveats(&report.warnings, &report.doubts);
    if exit == Exit::Success {
        say("\nThe image is not the problem.");
    }
}
