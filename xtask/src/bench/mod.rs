//! `cargo xtask bench`: our profiles beside the floor, which is the provider's own time to create and delete a cluster.

mod bare;
mod floor;
mod load;
mod run;
pub(crate) mod scale;
mod script;
mod usage;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use futures::TryStreamExt;
use loadproof_cluster::{cache::Cache, plan::CellPlan, progress};
use loadproof_harness::{
    catalogue::Sidecar,
    setup::{self, Choices},
};
use loadproof_lab::{Lab, Setup};
use loadproof_model::{
    Error::BadInput,
    cell::{NodeOrigin, ProviderKind, RuntimeKind},
    exit::Exit,
};

use self::{floor::Floor, run::Run};
use crate::shell::{cargo, passes, workspace};

const LEAD_OVER_THE_SCRIPT: f64 = 2.0;
const SHARDS: usize = 2;
const LONGEST_OVER_SHORTEST_SHARD: f64 = 1.25;

/// Time our profiles beside a bare cluster, in a release build, and print the ratios. Takes the chosen cells in turn; the default is kind on Docker
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What to time; may be repeated
    #[arg(long = "part", value_enum, default_values_t = [Part::Merge, Part::Quick, Part::Full, Part::Stories, Part::Scale, Part::Shards])]
    parts: Vec<Part>,
    /// The loadproof to time, in place of a new release build
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    #[command(flatten)]
    load: load::Size,
    #[command(flatten)]
    choices: Choices,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Part {
    /// The scenario multi-image-merge
    Merge,
    /// The reported failures' stories, beside a shell script that makes the same claims; kind on Docker only
    Stories,
    /// One check of 6 images, and one of 60
    Scale,
    /// The profile of that name
    Seeds,
    /// The profile of that name
    Quick,
    /// The profile of that name
    Full,
    /// The profile `full` in two shards, one after the other
    Shards,
    /// `loadproof load` beside the providers' own loaders and a registry, on three nodes
    Load,
}

/// What all parts share.
struct Bench<'a> {
    plan: &'a CellPlan,
    kubectl: &'a Path,
    program: &'a Path,
    /// Cargo's target folder.
    target: &'a Path,
}

pub(crate) async fn run(args: Args) -> Result<Exit> {
    let choices = with_the_default_cell(args.choices)?;
    let target = std::env::var_os("CARGO_TARGET_DIR").map_or_else(|| workspace().join("target"), Into::into);
    if args.program.is_none() {
        ensure!(passes(&cargo().args(["build", "--release", "--package", "loadproof"])).await?, "the build failed");
    }
    let original = args.program.unwrap_or(target.join("release/loadproof"));
    // A copy, as our processes are told from the tools' by this name.
    let folder = tempfile::tempdir_in(&target)?;
    let program = std::path::absolute(folder.path().join("loadproof"))?;
    std::fs::copy(&original, &program).with_context(|| format!("cannot copy {}", original.display()))?;
    // This warms the cache, and keeps a lab runtime up from one run to the next.
    let prepared = setup::prepare(&choices, &[Sidecar::Registry, Sidecar::Proxy]).await?;
    let plans: Vec<CellPlan> = prepared.cells().try_collect().await.map_err(anyhow::Error::msg)?;
    // The kubectl on PATH may be a wrapper, whose time would count as the tools'.
    let kubectl = match which::which("kubectl") {
        Ok(kubectl) if plans.iter().all(|plan| plan.nodes.origin != NodeOrigin::Lab) => kubectl,
        _ => Lab::new(Cache::locate()?, Setup::Allowed).kubectl().await?,
    };

    for cells in plans.chunk_by(|a, b| a.runtime.kind == b.runtime.kind) {
        if args.parts.contains(&Part::Load) {
            let runtime = &cells[0].runtime;
            let ratios = load::measure(cells, &program, &kubectl, args.load).await?;
            progress::say(&format!("load on {} with the {} image store: {ratios}", runtime.kind, runtime.image_store));
        }
        for plan in cells {
            Bench { plan, kubectl: &kubectl, program: &program, target: &target }.run(&args.parts).await?;
        }
    }
    prepared.release().await;
    Ok(Exit::Success)
}

impl Bench<'_> {
    async fn run(&self, parts: &[Part]) -> Result<()> {
        let cell = format!("{}, {} nodes", self.plan.name(), self.plan.nodes.origin);
        // The ratios of the parts that are told in floors wait for the floor's last sample.
        let (mut floor, mut in_floors) = (Floor::default(), Vec::new());
        for &part in parts {
            // The floor is sampled on both sides of the run, as a shared host's speed drifts.
            let mut beside_the_floor = async |flag: &str, target: Option<f64>| {
                if in_floors.is_empty() {
                    floor.sample(self.plan, self.kubectl).await?;
                }
                floor.sample(self.plan, self.kubectl).await?;
                let run = self.time(&part.to_string(), &[flag.to_owned()]).await?;
                floor.sample(self.plan, self.kubectl).await?;
                let figures = format!("its ratio comes at the end\n{run}");
                in_floors.push((part, run, target));
                anyhow::Ok(figures)
            };
            let figures = match part {
                Part::Merge => beside_the_floor("--scenario=multi-image-merge", Some(2.0)).await,
                Part::Stories => self.stories().await,
                Part::Scale => scale::measure(self.plan, &self.target.join("bench/scale")).await,
                Part::Seeds => beside_the_floor("--profile=seeds", None).await,
                Part::Quick => beside_the_floor("--profile=quick", Some(5.0)).await,
                Part::Full => beside_the_floor("--profile=full", Some(11.0)).await,
                Part::Shards => self.shards().await,
                // It compares the cells of a runtime.
                Part::Load => continue,
            };
            progress::say(&format!("{cell}: {part}: {}", figures?));
        }
        if !in_floors.is_empty() {
            progress::say(&format!("floor, to create two nodes, see them Ready and delete them: {floor}"));
            in_floors.iter().for_each(|(part, run, target)| progress::say(&ratio(*part, run, *target, &floor)));
        }
        Ok(())
    }

    async fn stories(&self) -> Result<String> {
        if (self.plan.provider.kind, self.plan.runtime.kind) != (ProviderKind::Kind, RuntimeKind::Docker) {
            return Ok("skipped, as the script is for kind on Docker".to_owned());
        }
        let script_s = script::measure(self.plan, self.kubectl).await?.as_secs_f64();
        let run = self.time("stories", &script::check_flags()).await?;
        let lead = script_s / run.usage.wall_s;
        let verdict = against(LEAD_OVER_THE_SCRIPT, lead >= LEAD_OVER_THE_SCRIPT);
        Ok(format!("the shell script takes {script_s:.0} s, which is {lead:.2} times as long {verdict}\n{run}"))
    }

    async fn shards(&self) -> Result<String> {
        let mut runs = Vec::new();
        for index in 1..=SHARDS {
            runs.push(self.time(&format!("shard-{index}"), &[format!("--shard={index}/{SHARDS}")]).await?);
        }
        let walls = runs.iter().map(|run| run.usage.wall_s);
        let ratio = walls.clone().fold(0.0, f64::max) / walls.fold(f64::INFINITY, f64::min);
        let verdict = against(LONGEST_OVER_SHORTEST_SHARD, ratio <= LONGEST_OVER_SHORTEST_SHARD);
        let runs: Vec<String> = runs.iter().map(Run::to_string).collect();
        Ok(format!("the longest takes {ratio:.2} times as long as the shortest {verdict}\n{}", runs.join("\n")))
    }

    async fn time(&self, name: &str, flags: &[String]) -> Result<Run> {
        let _step = progress::step(name);
        Run::time(self.program, self.plan, flags, &self.target.join("bench").join(self.plan.name()).join(name)).await
    }
}

/// A part's time in floors.
fn ratio(part: Part, run: &Run, target: Option<f64>, floor: &Floor) -> String {
    let (seconds, without) = match part {
        Part::Merge => (run.usage.wall_s - run.status_only_s, " without the wait for the node status"),
        _ => (run.usage.wall_s, ""),
    };
    let floors = seconds / floor.median_s();
    let verdict = target.map(|most| format!(" {}", against(most, floors <= most))).unwrap_or_default();
    format!("{part}: {seconds:.0} s{without} is {floors:.2} floors{verdict}")
}

fn with_the_default_cell(mut choices: Choices) -> Result<Choices> {
    let has_versions =
        choices.containerd.is_some() || choices.kubernetes.is_some() || choices.runtime_version.is_some();
    ensure!(!has_versions, BadInput("bench does not take --containerd, --kubernetes or --runtime-version".to_owned()));
    if choices.runtimes.is_empty() {
        choices.runtimes.push(RuntimeKind::Docker);
    }
    if choices.providers.is_empty() && choices.programs.0.keys().all(|kind| *kind == ProviderKind::Kind) {
        choices.providers.push(ProviderKind::Kind);
    }
    Ok(choices)
}

fn against(target: f64, is_met: bool) -> String {
    format!("(target {target}: {})", if is_met { "met" } else { "MISSED" })
}
