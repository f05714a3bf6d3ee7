//! `loadproof verify`: whether images are on every node of the user's own cluster, as the host has them.

use std::{collections::HashMap, path::PathBuf};

use anyhow::Result;
use loadproof_diagnose::verify::{Mend, Question, Verified, verify};
use loadproof_harness::run::signals::Signals;
use loadproof_model::{Error, exit::Exit, finding::Finding, text};
use serde_json::json;

use crate::answer::{self, ClusterFlags};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Images, as a pod names them [default: list the nodes' images and audit their names]
    #[arg(value_name = "IMAGE")]
    images: Vec<String>,
    /// Also check every image in this archive, against the archive's content; `-` for standard input
    #[arg(long = "archive", value_name = "FILE")]
    archives: Vec<PathBuf>,
    /// Also check every image in this Kubernetes YAML or JSON file, or folder of them; `-` for standard input
    #[arg(short = 'f', long = "filename", value_name = "MANIFEST")]
    manifests: Vec<PathBuf>,
    /// Also check every image of this kustomization, as kubectl or kustomize renders it
    #[arg(short = 'k', long = "kustomize", value_name = "FOLDER")]
    kustomizations: Vec<PathBuf>,
    /// Leave out the images that the host lacks and that nodes may pull
    #[arg(long)]
    local_only: bool,
    /// Leave out the images that match, such as `postgres` or 'quay.io/*'
    #[arg(long, value_name = "PATTERN")]
    ignore: Vec<String>,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Also have each node make a container of each image, without running its entry point
    #[arg(long)]
    run: bool,
    /// Accept whatever content the nodes agree on for an image that is neither on the host nor in an archive
    #[arg(long)]
    any_content: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args) -> Result<Exit> {
    let Args { images, archives, manifests, kustomizations, ignore, local_only, run, any_content, .. } = args;
    let question = Question { images, archives, manifests, kustomizations, ignore, local_only, run, any_content };
    let signal = async {
        match Signals::listen("removing the pods; a second signal leaves them") {
            Ok(signals) => signals.arrival().await,
            Err(_) => std::future::pending().await,
        }
    };
    let verified = match verify(&question, args.cluster.find(), signal).await {
        Err(Error::Stopped(exit)) => return Ok(exit),
        verified => verified?,
    };
    let exit = verified.answer.exit();
    if args.json {
        let Verified { cluster, table, answer, mends, left_out, unchecked, .. } = verified;
        let more = json!({"mends": mends, "left_out": left_out, "unchecked": unchecked});
        answer::print_json(exit, [answer::cluster_as_json(&cluster), json!(table), json!(answer), more])?;
    } else {
        print(verified);
    }
    Ok(exit)
}

fn print(verified: Verified) {
    let Verified { cluster, table, mut answer, is_listing, mends, left_out, .. } = verified;
    answer::say(&format!("{cluster}\n"));
    answer::print_table(&table.rows());
    if !left_out.is_empty() {
        answer::say("");
        answer::say(&format!("left out: {}", left_out.join(", ")));
    }
    add_mends(&mut answer.findings, &mends);
    let (images, nodes) = (text::count(table.images.len(), "image"), text::count(table.nodes.len(), "node"));
    let verb = if is_listing { "listed on" } else { "verified on" };
    let ending = match answer.warnings.len() {
        0 => "; nothing is wrong.".to_owned(),
        count => format!(", but see the {} above.", if count == 1 { "warning" } else { "warnings" }),
    };
    answer::print(&answer, &format!("{images} {verb} {nodes}{ending}"));
}

/// Gives each fault its fix as a last piece of evidence that is about no node, so that it is printed beneath it.
fn add_mends(findings: &mut Vec<Finding>, mends: &[Mend]) {
    let mut mends: HashMap<_, _> = mends.iter().map(|mend| ((mend.id.to_string(), mend.image.clone()), mend)).collect();
    let beneath = |finding: &Finding| {
        let Mend { image, advice, fix, .. } = mends.remove(&(finding.id.to_string(), finding.image.clone()?))?;
        let lines = advice.iter().cloned().chain(fix.describe());
        Some(lines.fold(Finding::new(finding.id, &finding.message).about(image), Finding::because))
    };
    let more: Vec<Finding> = findings.iter().rev().filter_map(beneath).collect();
    findings.extend(more);
}
