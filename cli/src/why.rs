//! `loadproof why`: why a pod does not get its image, and the commands that fix it.

use anyhow::Result;
use console::style;
use loadproof_diagnose::why::{self, Diagnosis, Pods, Question, Report, Scope, Target};
use loadproof_model::{exit::Exit, text};
use serde_json::json;

use crate::answer::{self, ClusterFlags, say, say_labelled};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Pods, or a deployment, job, cronjob, statefulset, daemonset or replicaset as KIND/NAME or KIND NAME [default: every troubled pod]
    #[arg(value_name = "POD")]
    targets: Vec<String>,
    /// The pods that match this label selector, troubled or not
    #[arg(short = 'l', long, conflicts_with = "targets")]
    selector: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long, conflicts_with = "targets")]
    all_namespaces: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args) -> Result<Exit> {
    let targets = Target::all_in(&args.targets)?;
    let (asked, pods) = match args.selector {
        Some(selector) => (format!("pods with {selector}"), Pods::Labelled(selector)),
        None if targets.is_empty() => ("troubled pods".to_owned(), Pods::Troubled),
        None => (Vec::from_iter(targets.iter().map(Target::to_string)).join(", "), Pods::Of(targets)),
    };
    let scope = match args.namespace {
        _ if args.all_namespaces => Scope::Everywhere,
        Some(name) => Scope::Namespace(name),
        None => Scope::Current,
    };
    let cluster = args.cluster.find().await?;
    let (namespace, report) =
        why::answer(&cluster, &Question { pods, scope }).await.map_err(|error| cluster.explain(error))?;
    let exit = report.exit();
    if args.json {
        answer::print_json(exit, [answer::cluster_as_json(&cluster), json!(report)])?;
    } else {
        let place = namespace.map_or("all namespaces".to_owned(), |name| format!("namespace {name}"));
        say(&format!("{asked} in {place}, {cluster}"));
        print(&report, exit);
    }
    Ok(exit)
}

pub(crate) fn print(report: &Report, exit: Exit) {
    for Diagnosis { cause, message, pods, containers, nodes, evidence, advice, fix, .. } in &report.causes {
        say("");
        say_labelled(style(cause).red().bold(), message);
        let on = if nodes.len() > 1 { format!(", on {}", some_of(nodes, "node")) } else { String::new() };
        say(&format!("  container {} of {}{on}", containers.join(", "), some_of(pods, "pod")));
        evidence.iter().chain(advice).chain(&fix.describe()).for_each(|line| say(&format!("  {line}")));
    }
    if !report.notes.is_empty() {
        say("");
        report.notes.iter().for_each(|note| say(note));
    }
    answer::print_caveats(&report.warnings, &report.doubts);
    if exit == Exit::Success {
        say("");
        say(if report.pods.is_empty() { "No pod is in trouble." } else { "The image is not the problem." });
    }
}

fn some_of(names: &[String], noun: &str) -> String {
    match names.split_at_checked(5) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {}", first.join(", "), text::count(rest.len(), &format!("other {noun}")))
        }
        _ => names.join(", "),
    }
}
