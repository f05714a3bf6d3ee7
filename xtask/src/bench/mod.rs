//! `cargo xtask bench`: our profiles beside the floor, which is the provider's own time to create and delete a cluster.

mod floor;
mod run;
pub(crate) mod scale;
mod script;
mod usage;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use loadproof::setup::{self, Choices, Needs};
use loadproof_harness::{
    cache::Cache,
    exit::{BadInput, Exit},
    plan::{CellPlan, ProviderKind, RuntimeKind},
    progress,
};
use loadproof_lab::{Lab, Setup};

use self::run::Run;
use crate::shell::{cargo, passes, workspace};

const LEAD_OVER_THE_SCRIPT: f64 = 2.0;
const SHARDS: usize = 2;
const LONGEST_OVER_SHORTEST_SHARD: f64 = 1.25;

/// Time a bare cluster and then our profiles, in a release build, and print the ratios. The default cell is kind on Docker
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What to time; may be repeated
    #[arg(long = "part", value_enum, default_values_t = [Part::Merge, Part::Stories, Part::Scale, Part::Quick, Part::Full, Part::Shards])]
    parts: Vec<Part>,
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
}

/// What all parts share.
struct Bench<'a> {
    plan: &'a CellPlan,
    kubectl: PathBuf,
    /// Cargo's target folder.
    target: PathBuf,
    floor_s: f64,
}

pub(crate) async fn run(args: Args) -> Result<Exit> {
    let choices = of_one_cell(args.choices)?;
    ensure!(passes(&cargo().args(["build", "--release", "--package", "loadproof"])).await?, "the build failed");
    // This warms the cache, and keeps a lab runtime up from one run to the next.
    let prepared = setup::prepare(&choices, Needs { registry: true, proxy: true }).await?;
    let plan = prepared.cells.first().with_context(|| prepared.errors.join("\n"))?;
    let kubectl = match which::which("kubectl") {
        Ok(kubectl) => kubectl,
        Err(_) => Lab::new(Cache::locate()?, Setup::Allowed).kubectl().await?,
    };

    let floor_s = floor::measure(plan, &kubectl).await?.as_secs_f64();
    progress::say(&format!(
        "{}, {} nodes\nfloor: {floor_s:.1} s to create two nodes, see them Ready and delete them",
        plan.name(),
        plan.nodes.origin
    ));
    let target = std::env::var_os("CARGO_TARGET_DIR").map_or_else(|| workspace().join("target"), Into::into);
    let bench = Bench { plan, kubectl, target, floor_s };
    for part in args.parts {
        progress::say(&format!("{part}: {}", bench.measure(part).await?));
    }
    prepared.release().await;
    Ok(Exit::Success)
}

impl Bench<'_> {
    /// Gives the part's figures as text.
    async fn measure(&self, part: Part) -> Result<String> {
        match part {
            Part::Merge => {
                let run = self.time("merge", ["--scenario=multi-image-merge".to_owned()]).await?;
                let floors = self.in_floors(run.wall_s - run.status_only_s, Some(2.0));
                Ok(format!("without the wait for the node status, {floors}\n{run}"))
            }
            Part::Stories => self.stories().await,
            Part::Scale => scale::measure(self.plan, &self.target.join("bench/scale")).await,
            Part::Seeds => self.profile(part, None).await,
            Part::Quick => self.profile(part, Some(6.0)).await,
            Part::Full => self.profile(part, Some(15.0)).await,
            Part::Shards => self.shards().await,
        }
    }

    async fn profile(&self, part: Part, most_floors: Option<f64>) -> Result<String> {
        let run = self.time(&part.to_string(), [format!("--profile={part}")]).await?;
        Ok(format!("{}\n{run}", self.in_floors(run.wall_s, most_floors)))
    }

    async fn stories(&self) -> Result<String> {
        if (self.plan.provider.kind, self.plan.runtime.kind) != (ProviderKind::Kind, RuntimeKind::Docker) {
            return Ok("skipped, as the script is for kind on Docker".to_owned());
        }
        let script_s = script::measure(self.plan, &self.kubectl).await?.as_secs_f64();
        let run = self.time("stories", script::checks().iter().map(|id| format!("--check={id}"))).await?;
        let lead = script_s / run.wall_s;
        let verdict = against(LEAD_OVER_THE_SCRIPT, lead >= LEAD_OVER_THE_SCRIPT);
        Ok(format!("the shell script takes {script_s:.0} s, which is {lead:.2} times as long {verdict}\n{run}"))
    }

    async fn shards(&self) -> Result<String> {
        let mut runs = Vec::new();
        for index in 1..=SHARDS {
            runs.push(self.time(&format!("shard-{index}"), [format!("--shard={index}/{SHARDS}")]).await?);
        }
        let walls = runs.iter().map(|run| run.wall_s);
        let ratio = walls.clone().fold(0.0, f64::max) / walls.fold(f64::INFINITY, f64::min);
        let verdict = against(LONGEST_OVER_SHORTEST_SHARD, ratio <= LONGEST_OVER_SHORTEST_SHARD);
        let runs: Vec<String> = runs.iter().map(Run::to_string).collect();
        Ok(format!("the longest takes {ratio:.2} times as long as the shortest {verdict}\n{}", runs.join("\n")))
    }

    async fn time(&self, name: &str, flags: impl IntoIterator<Item = String>) -> Result<Run> {
        let _step = progress::step(name);
        let (program, out) = (self.target.join("release/loadproof"), self.target.join("bench").join(name));
        Run::time(&program, self.plan, flags, &out).await
    }

    fn in_floors(&self, seconds: f64, most: Option<f64>) -> String {
        let floors = seconds / self.floor_s;
        let verdict = most.map(|most| format!(" {}", against(most, floors <= most)));
        format!("{seconds:.0} s is {floors:.2} floors{}", verdict.unwrap_or_default())
    }
}

fn of_one_cell(mut choices: Choices) -> Result<Choices> {
    let is_plain = choices.containerd.is_none() && choices.image_store.is_none();
    ensure!(is_plain, BadInput("bench takes neither --containerd nor --image-store".to_owned()));
    choices.runtimes.push(RuntimeKind::Docker);
    choices.runtimes.truncate(1);
    choices.providers.push(if choices.k3d.is_some() { ProviderKind::K3d } else { ProviderKind::Kind });
    choices.providers.truncate(1);
    Ok(choices)
}

fn against(target: f64, is_met: bool) -> String {
    format!("(target {target}: {})", if is_met { "met" } else { "MISSED" })
}
