//! `loadproof load`: puts images on every node of the user's own cluster, and proves that they are there.

mod pods;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use indicatif::HumanBytes;
use loadproof_cluster::{find::Found, patience};
use loadproof_diagnose::{answer::Answer, manifests::Source};
use loadproof_harness::run::signals::Signals;
use loadproof_loader::{Loaded, NodeReport, Order, Pinning, judge_what_is_left, load};
use loadproof_model::{Error, Error::BadInput, exit::Exit, reference::Reference, text};
use serde_json::json;

use self::pods::PodReport;
use crate::{
    answer::{self, ClusterFlags},
    unload,
};

const USUAL_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("what").required(true).multiple(true)))]
pub(crate) struct Args {
    /// Images of Docker or podman, as a pod names them
    #[arg(value_name = "IMAGE", group = "what")]
    images: Vec<String>,
    /// Load every image in this archive, which may be compressed with gzip or zstd, or OCI folder; `-` for standard input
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
    /// Then restart the Deployments, StatefulSets and DaemonSets whose pods have an older build or wait for the image
    #[arg(long)]
    restart: bool,
    /// Then wait until the new build serves, and say why if it does not
    #[arg(long, requires = "restart")]
    wait: bool,
    /// How long to wait, as in 90s or 2m [default: 5m]
    #[arg(long, value_name = "TIME", requires = "wait", value_parser = duration)]
    timeout: Option<Duration>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args) -> Result<Exit> {
    let (order, never_pulled) = args.order().await?;
    let found = Arc::new(args.cluster.find().await?);
    let cluster = found.enterable()?;
    let listing = (!args.restart).then(|| pods::begin_listing(Arc::clone(&found)));
    let signals = Signals::listen("stopping; a second signal leaves what was sent on the nodes")?;
    let mut loaded = match load(&order, cluster, &found.hosts, signals.arrival()).await {
        Err(Error::Stopped(exit)) => return Ok(exit),
        loaded => loaded?,
    };
    // Nothing is left to clean up, so from here on a signal ends us at once.
    tokio::spawn(async move { std::process::exit(signals.arrival().await.code().into()) });
    let has_arrived = !loaded.images.is_empty() && loaded.findings.is_empty() && loaded.doubts.is_empty();
    judge_what_is_left(&order, &never_pulled, (cluster, &found.hosts), &mut loaded).await?;
    let wait = args.wait.then(|| args.timeout.unwrap_or_else(|| patience::stretch(USUAL_TIMEOUT)));
    let pods = match listing {
        _ if !has_arrived => PodReport::default(),
        Some(listing) => pods::if_answered(listing, &loaded),
        None => pods::restart(&found, &mut loaded, wait).await,
    };
    loaded.warnings.splice(0..0, pulled_anyway(&order).chain(found.warnings.clone()));
    let answer =
        Answer { findings: loaded.findings.clone(), warnings: loaded.warnings.clone(), doubts: loaded.doubts.clone() };
    let exit = if pods.has_failed() { Exit::Failed } else { answer.exit() };
    if args.json {
        answer::print_json(exit, [answer::cluster_as_json(&found), json!(loaded), pods.as_json()])?;
    } else {
        print(&found, &loaded);
        pods.print_what_was_found();
        answer::print(&answer, &summary(&loaded));
        loaded.unused.iter().for_each(|unused| answer::say(&unload::hint(&found, &order.nodes, unused)));
        pods.print_what_came_of_it();
    }
    Ok(exit)
}

impl Args {
    /// With the images that a manifest forbids the nodes to pull.
    async fn order(&self) -> Result<(Order, Vec<String>)> {
        let piped = self.archives.iter().chain(&self.manifests).filter(|path| *path == "-");
        anyhow::ensure!(piped.count() <= 1, BadInput("standard input can be read only once".to_owned()));
        let (mut order, mut never_pulled) = (Order::default(), Vec::new());
        (order.images, order.archives, order.nodes) = (self.images.clone(), self.archives.clone(), self.nodes.clone());
        order.pinning = if self.no_pin { Pinning::NoPin } else { Pinning::Pin };
        let files = self.manifests.iter().map(|path| Source::Files(path));
        for source in files.chain(self.kustomizations.iter().map(|path| Source::Kustomization(path))) {
            for manifest in source.read("loadproof load").await? {
                for one in &manifest.contents.uses {
                    manifest.reference(one)?;
                    order.images_if_present.push(one.image.clone());
                    never_pulled.extend((one.pull_policy.as_deref() == Some("Never")).then(|| one.image.clone()));
                }
            }
        }
        order.images_if_present.sort();
        order.images_if_present.dedup();
        Ok((order, never_pulled))
    }
}

/// A bare number is seconds.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let with_unit = || Duration::try_from(text.parse::<jiff::SignedDuration>().ok()?).ok();
    let time = text.parse().ok().map(Duration::from_secs).or_else(with_unit);
    time.filter(|time| !time.is_zero()).ok_or("give a time above zero, as in 90s or 2m")
}

/// A warning for each image that a pod would pull although it is loaded.
fn pulled_anyway(order: &Order) -> impl Iterator<Item = String> {
    let is_latest = |name: &&String| name.parse::<Reference>().is_ok_and(|name| name.defaults_to_always());
    let warning = |name| format!("a pod pulls {name} anyway, unless its imagePullPolicy is IfNotPresent or Never");
    order.images.iter().filter(is_latest).map(warning)
}

fn print(found: &Found, loaded: &Loaded) {
    answer::say(&found.to_string());
    for image in &loaded.images {
        answer::say(&format!("  {}  {}", text::short_id(&image.id), image.names.join(", ")));
    }
    loaded.not_on_host.iter().for_each(|name| answer::say(&format!("  not on the host, so left to the nodes: {name}")));
}

fn summary(loaded: &Loaded) -> String {
    let got = |node: &NodeReport| (node.sent_bytes, node.sent_layers, node.reused_layers);
    let most @ (bytes, layers, reused) = loaded.nodes.iter().map(got).max().unwrap_or_default();
    let sent = match layers {
        0 => "no layer".to_owned(),
        _ if loaded.nodes.iter().all(|node| got(node) == most) => {
            format!("{} ({}) to each", text::count(layers, "layer"), HumanBytes(bytes))
        }
        _ => format!("up to {} ({}) to a node", text::count(layers, "layer"), HumanBytes(bytes)),
    };
    let (images, nodes) = (text::count(loaded.images.len(), "image"), text::count(loaded.nodes.len(), "node"));
    format!("{images} verified on {nodes}: sent {sent}, reused {reused}.")
}
