//! `loadproof unload`: takes images off the nodes of the user's own cluster.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use console::style;
use indicatif::HumanBytes;
use loadproof_cluster::{command::Command, find::Found};
use loadproof_loader::{Removal, Removed, Selection, Unloaded, Unused, unload};
use loadproof_model::{exit::Exit, text};
use serde_json::json;

use crate::answer::{self, ClusterFlags};

#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("what").required(true)))]
pub(crate) struct Args {
    /// Names, as a pod has them, or image IDs. An image goes with its last name
    #[arg(value_name = "IMAGE", group = "what")]
    images: Vec<String>,
    /// Remove every image that no container, pod or workload needs, except the cluster's own
    #[arg(long, group = "what")]
    unused: bool,
    /// Remove only those of the unused images that no tag leads to, such as the builds that `kind load` has replaced
    #[arg(long, group = "what")]
    untagged: bool,
    /// With --unused: keep each tagged image that the node did not pull and the host no longer has
    #[arg(long, conflicts_with_all = ["images", "untagged"])]
    replaceable: bool,
    /// Remove the named images even if they are in use or the cluster's own, or the API server does not answer
    #[arg(long, conflicts_with_all = ["unused", "untagged"])]
    force: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Remove from these nodes only
    #[arg(long, value_name = "NODE,…", value_delimiter = ',')]
    nodes: Vec<String>,
    /// Say what would go, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args) -> Result<Exit> {
    let selection = match args {
        Args { replaceable: true, .. } => Selection::Replaceable,
        Args { unused: true, .. } => Selection::Unused,
        Args { untagged: true, .. } => Selection::Untagged,
        Args { force: true, .. } => Selection::NamesByForce(args.images),
        _ => Selection::Names(args.images),
    };
    let removal = Removal { selection, nodes: args.nodes, dry_run: args.dry_run };
    let found = args.cluster.find().await?;
    let unloaded = unload(&removal, found.enterable()?, &found.hosts, found.client()).await;
    let mut unloaded = unloaded.map_err(|error| found.explain(error))?;
    unloaded.warnings.extend(found.warnings.clone());
    let exit = match (unloaded.refusals.is_empty(), unloaded.doubts.is_empty()) {
        (false, _) => Exit::Failed,
        (true, false) => Exit::CouldNotTell,
        (true, true) => Exit::Success,
    };
    if args.json {
        answer::print_json(exit, [answer::cluster_as_json(&found), json!(unloaded), json!({"dry_run": args.dry_run})])?;
    } else {
        print(&found, &unloaded, args.dry_run);
    }
    Ok(exit)
}

/// What a load says when unused builds have piled up.
pub(crate) fn hint(found: &Found, nodes: &[String], unused: &Unused) -> String {
    let (images, command) = (text::count(unused.images, "other image"), command_for_unused(found, nodes));
    let bytes = HumanBytes(unused.bytes);
    format!("No container uses {images}: `{command}` would free {bytes}, less what workloads name.")
}

/// The command that frees what is unused on these nodes, or with none on all.
pub(crate) fn command_for_unused(found: &Found, nodes: &[String]) -> Command {
    let cluster = found.local.iter().flat_map(|local| ["--cluster", &local.name]);
    let nodes = (!nodes.is_empty()).then(|| ["--nodes".to_owned(), nodes.join(",")]);
    Command::of(["loadproof", "unload", "--unused"]).args(cluster).args(nodes.into_iter().flatten())
}

fn print(found: &Found, unloaded: &Unloaded, is_dry_run: bool) {
    answer::say(&found.to_string());
    let mut places: BTreeMap<(String, &Removed), Vec<&str>> = BTreeMap::new();
    for node in &unloaded.nodes {
        for removed in &node.removed {
            places.entry((answer::title(&removed.names), removed)).or_default().push(&node.name);
        }
    }
    for ((title, removed), nodes) in &places {
        let place =
            if nodes.len() < unloaded.nodes.len() { format!(" on {}", nodes.join(", ")) } else { String::new() };
        answer::say(&format!("  {}  {title}{place}", text::short_id(&removed.id)));
    }
    answer::print_caveats(&Vec::from_iter(unloaded.warnings.iter().cloned()), &unloaded.doubts);
    answer::say("");
    if !unloaded.refusals.is_empty() {
        unloaded.refusals.iter().for_each(|refusal| answer::say_labelled(style("refused").red().bold(), refusal));
        return answer::say("Nothing was removed. To remove it all the same, add --force.");
    }
    let (whole, partly): (Vec<&Removed>, Vec<&Removed>) = places.keys().map(|(_, it)| *it).partition(|it| it.whole);
    let images = text::count(BTreeSet::from_iter(whole.iter().map(|removed| &removed.id)).len(), "image");
    let names = text::count(BTreeSet::from_iter(partly.iter().flat_map(|removed| &removed.names)).len(), "name");
    let what = match (whole.is_empty(), partly.is_empty()) {
        (true, true) if !unloaded.doubts.is_empty() => return answer::say("Nothing is known to have been removed."),
        (true, true) => return answer::say("There is nothing to remove."),
        (false, true) => images,
        (true, false) => names,
        (false, false) => format!("{images} and {names}"),
    };
    let nodes = text::count(unloaded.nodes.iter().filter(|node| !node.removed.is_empty()).count(), "node");
    let bytes = HumanBytes(unloaded.nodes.iter().map(|node| node.freed_bytes).sum());
    answer::say(&match is_dry_run {
        true => format!("This would remove {what} from {nodes}, and free {bytes}."),
        false => format!("Removed {what} from {nodes}, and freed {bytes}."),
    });
}
