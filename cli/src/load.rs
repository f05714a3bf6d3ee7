//! `loadproof load`: puts images on every node of the user's own cluster, and proves that they are there.

use std::path::PathBuf;

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use loadproof_cluster::find::Found;
use loadproof_diagnose::{answer::Answer, manifests::Source};
use loadproof_harness::run::signals::Signals;
use loadproof_loader::{Loaded, NodeReport, Order, Pinning, load, restart};
use loadproof_model::{
    Error,
    exit::{BadInput, Exit},
    reference::Reference,
    text,
};
use serde_json::json;

use crate::{
    answer::{self, ClusterFlags},
    unload,
};

#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("what").required(true).multiple(true)))]
pub(crate) struct Args {
    /// Images of Docker or podman, as a pod names them
    #[arg(value_name = "IMAGE", group = "what")]
    images: Vec<String>,
    /// Load every image in this archive, which may be compressed with gzip or zstd; `-` for standard input
    #[arg(long = "archive", value_name = "FILE", group = "what")]
    archives: Vec<PathBuf>,
    /// Load those images of this Kubernetes YAML or JSON file, or folder, that the host has; `-` for standard input
    #[arg(short = 'f', long = "filename", value_name = "MANIFEST", group = "what")]
    manifests: Vec<PathBuf>,
    /// The same for a kustomization, as kubectl or kustomize renders it
    #[arg(short = 'k', long = "kustomize", value_name = "FOLDER", group = "what")]
    kustomizations: Vec<PathBuf>,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Load onto these nodes only
    #[arg(long, value_name = "NODE,…", value_delimiter = ',')]
    nodes: Vec<String>,
    /// Let the kubelet collect the images when no pod uses them
    #[arg(long)]
    no_pin: bool,
    /// Then restart the Deployments, StatefulSets and DaemonSets that run an older build of these images
    #[arg(long)]
    restart: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args) -> Result<Exit> {
    let (order, mut warnings) = args.order().await?;
    let found = args.cluster.find().await?;
    let not_local = || BadInput(format!("the nodes of the {found} are no kind or k3d containers on this machine"));
    let signals = Signals::listen("stopping; a second signal leaves what was sent on the nodes")?;
    let mut loaded =
        match load(&order, found.local.as_ref().with_context(not_local)?, &found.hosts, signals.arrival()).await {
            Err(Error::Stopped(exit)) => return Ok(exit),
            loaded => loaded?,
        };
    // Nothing is left to clean up, so from here on a signal ends us at once.
    tokio::spawn(async move { std::process::exit(signals.arrival().await.code().into()) });
    let mut restarted = Vec::new();
    if args.restart && loaded.findings.is_empty() && loaded.doubts.is_empty() {
        match async { restart(&found.client().await?, &mut loaded).await }.await {
            Ok(workloads) => restarted = workloads,
            Err(error) => loaded.doubts.push(format!("the images are loaded, but not all was restarted: {error}")),
        }
    }
    warnings.extend(found.warnings.clone());
    loaded.warnings.splice(0..0, warnings);
    let answer =
        Answer { findings: loaded.findings.clone(), warnings: loaded.warnings.clone(), doubts: loaded.doubts.clone() };
    if args.json {
        answer::print_json(
            answer.exit(),
            [answer::cluster_as_json(&found), json!(loaded), json!({"restarted": restarted})],
        )?;
    } else {
        print(&found, &loaded, &restarted);
        answer::print(&answer, &summary(&loaded));
        loaded.unused.iter().for_each(|unused| answer::say(&unload::hint(&found, &order.nodes, unused)));
    }
    Ok(answer.exit())
}

impl Args {
    /// With a warning for each image that a pod would pull although it is loaded.
    async fn order(&self) -> Result<(Order, Vec<String>)> {
        let piped = self.archives.iter().chain(&self.manifests).filter(|path| *path == "-");
        anyhow::ensure!(piped.count() <= 1, BadInput("standard input can be read only once".to_owned()));
        let mut order = Order::default();
        (order.images, order.archives, order.nodes) = (self.images.clone(), self.archives.clone(), self.nodes.clone());
        order.pinning = if self.no_pin { Pinning::NoPin } else { Pinning::Pin };
        let files = self.manifests.iter().map(|path| Source::Files(path));
        for source in files.chain(self.kustomizations.iter().map(|path| Source::Kustomization(path))) {
            let uses = source.read("loadproof load").await?.into_iter().flat_map(|manifest| manifest.contents.uses);
            order.images_if_present.extend(uses.map(|one| one.image));
        }
        order.images_if_present.sort();
        order.images_if_present.dedup();
        let is_latest = |name: &&String| name.parse::<Reference>().is_ok_and(|name| name.defaults_to_always());
        let warning = |name| format!("a pod pulls {name} anyway, unless its imagePullPolicy is IfNotPresent or Never");
        Ok((order, self.images.iter().filter(is_latest).map(warning).collect()))
    }
}

fn print(found: &Found, loaded: &Loaded, restarted: &[String]) {
    answer::say(&found.to_string());
    for image in &loaded.images {
        answer::say(&format!("  {}  {}", text::short_id(&image.id), image.names.join(", ")));
    }
    loaded.not_on_host.iter().for_each(|name| answer::say(&format!("  not on the host, so left to the nodes: {name}")));
    restarted.iter().for_each(|workload| answer::say(&format!("  restarted {workload}")));
}

fn summary(loaded: &Loaded) -> String {
    if loaded.images.is_empty() {
        return "The host has none of these images, so nothing was loaded.".to_owned();
    }
    let sum = |part: fn(&NodeReport) -> usize| loaded.nodes.iter().map(part).sum::<usize>();
    let bytes = HumanBytes(loaded.nodes.iter().map(|node| node.sent_bytes).sum());
    let sent = match sum(|node| node.sent_layers) {
        0 => "no layer".to_owned(),
        layers => format!("{} ({bytes})", text::count(layers, "layer")),
    };
    let (images, nodes) = (text::count(loaded.images.len(), "image"), text::count(loaded.nodes.len(), "node"));
    format!("{images} verified on {nodes}: sent {sent}, reused {}.", sum(|node| node.reused_layers))
}
