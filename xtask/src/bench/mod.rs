//! `cargo xtask bench`: our profiles beside the floor, which is the provider's own time to create and delete a cluster.

mod floor;
pub(crate) mod scale;
mod script;
mod usage;

use std::{collections::BTreeMap, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use loadproof::setup::{self, Choices, Needs};
use loadproof_harness::{
    cache::Cache,
    command::Command,
    exit::{BadInput, Exit},
    plan::{CellPlan, NodeOrigin, ProviderKind, RuntimeKind},
    progress,
    report::{CellReport, Report, Span},
};
use loadproof_lab::{Lab, Setup};

use crate::shell::{cargo, passes, workspace};

const LEAD_OVER_THE_SCRIPT: f64 = 2.0;

/// Time a bare cluster and then our profiles, in a release build, and print the ratios. The default cell is kind on Docker
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What to time; may be repeated
    #[arg(long = "part", value_enum, default_values_t = [Part::Merge, Part::Stories, Part::Scale, Part::Quick, Part::Full])]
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
}

impl Part {
    fn flags(self) -> Vec<String> {
        match self {
            Self::Merge => vec!["--scenario=multi-image-merge".to_owned()],
            Self::Stories => script::checks().iter().map(|id| format!("--check={id}")).collect(),
            profile => vec![format!("--profile={profile}")],
        }
    }

    /// How many floors it is meant to take at most.
    fn target(self) -> Option<f64> {
        match self {
            Self::Merge => Some(2.0),
            Self::Stories | Self::Scale | Self::Seeds => None,
            Self::Quick => Some(6.0),
            Self::Full => Some(15.0),
        }
    }
}

pub(crate) async fn run(args: Args) -> Result<Exit> {
    ensure!(passes(&cargo().args(["build", "--release", "--package", "loadproof"])).await?, "the build failed");
    let target = std::env::var_os("CARGO_TARGET_DIR").map_or_else(|| workspace().join("target"), Into::into);
    let mut choices = args.choices.clone();
    let is_plain = choices.containerd.is_none() && choices.image_store.is_none();
    ensure!(is_plain, BadInput("bench takes neither --containerd nor --image-store".to_owned()));
    choices.runtimes.push(RuntimeKind::Docker);
    choices.runtimes.truncate(1);
    choices.providers.push(if choices.k3d.is_some() { ProviderKind::K3d } else { ProviderKind::Kind });
    choices.providers.truncate(1);
    // This warms the cache, and keeps a lab runtime up from one run to the next.
    let prepared = setup::prepare(&choices, Needs { registry: true, proxy: true }).await?;
    let plan = prepared.cells.first().with_context(|| prepared.errors.join("\n"))?;

    let kubectl = match which::which("kubectl") {
        Ok(kubectl) => kubectl,
        Err(_) => Lab::new(Cache::locate()?, Setup::Allowed).kubectl().await?,
    };

    let floor = floor::measure(plan, &kubectl).await?.as_secs_f64();
    progress::say(&format!(
        "{}, {} nodes\nfloor: {floor:.1} s to create two nodes, see them Ready and delete them",
        plan.name(),
        plan.nodes.origin
    ));
    for &part in &args.parts {
        if part == Part::Stories && (plan.provider.kind, plan.runtime.kind) != (ProviderKind::Kind, RuntimeKind::Docker)
        {
            progress::say("stories: skipped, as the script is for kind on Docker");
            continue;
        }
        let out = target.join("bench").join(part.to_string());
        if part == Part::Scale {
            progress::say(&scale::measure(plan, &out).await?);
            continue;
        }
        let wall = measure(part, plan, &target.join("release/loadproof"), &out, floor).await?;
        if part == Part::Stories {
            let script = script::measure(plan, &kubectl).await?.as_secs_f64();
            let (ratio, verdict) = (script / wall, met_or_missed(script >= LEAD_OVER_THE_SCRIPT * wall));
            progress::say(&format!(
                "  the shell script: {script:.0} s, which is {ratio:.1} times as long (target {LEAD_OVER_THE_SCRIPT}: {verdict})"
            ));
        }
    }
    prepared.release().await;
    Ok(Exit::Success)
}

/// Runs a part, prints its figures and gives its seconds.
async fn measure(part: Part, plan: &CellPlan, program: &Path, out: &Path, floor: f64) -> Result<f64> {
    let _step = progress::step(part.to_string());
    let command = Command::new(program)
        .args([
            "conformance",
            "--runtime",
            &plan.runtime.kind.to_string(),
            "--provider",
            &plan.provider.kind.to_string(),
        ])
        .arg(format!("--{}={}", plan.provider.kind, plan.provider.program.display()))
        .arg(match plan.nodes.origin {
            NodeOrigin::Custom => format!("--node-image={}", plan.nodes.image),
            origin => format!("--nodes={origin}"),
        })
        .args(plan.runtime.lab_reason.as_ref().map(|_| "--runtime-from=lab"))
        .args(part.flags())
        .arg("--out")
        .arg(out);
    let (record, usage) = usage::during(command.deadline(Duration::from_secs(7200)).run()).await;
    let record = record?;
    let wall = record.elapsed.as_secs_f64();
    record.into_stdout().context("a run that does not pass is no measurement")?;

    let cell = Report::read(out)?.cells.remove(0);
    let status_wait = status_only_s(&cell);
    let counted = if matches!(part, Part::Merge) { wall - status_wait } else { wall };
    let verdict = part.target().map(|most| format!(" (target {most}: {})", met_or_missed(counted <= most * floor)));
    let verdict = verdict.unwrap_or_default();
    let mut totals: BTreeMap<&str, f64> = BTreeMap::new();
    spans(&cell).for_each(|span| *totals.entry(&span.name).or_default() += span.wall_s);
    totals.remove("status");
    let totals: Vec<String> = totals.iter().map(|(name, seconds)| format!("{name} {seconds:.0}")).collect();
    progress::say(&format!(
        "{part}: {} checks in {wall:.0} s, of which {status_wait:.0} s only waiting for the node status; {counted:.0} s is {:.1} floors{verdict}\n  \
         seconds by step, which overlap: {}\n  loadproof's own processes: {:.1} % of the wall time as CPU, {} MiB at most; the machine was {:.0} % busy",
        cell.checks.len(),
        counted / floor,
        totals.join(", "),
        100.0 * usage.cpu.as_secs_f64() / wall,
        usage.peak_kib >> 10,
        100.0 * usage.machine_busy,
    ));
    Ok(wall)
}

fn met_or_missed(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

fn spans(cell: &CellReport) -> impl Iterator<Item = &Span> {
    cell.spans.iter().chain(cell.checks.iter().flat_map(|check| &check.spans))
}

/// Seconds in which some check waited for the status and nothing else went on.
fn status_only_s(cell: &CellReport) -> f64 {
    let end_s = spans(cell).map(|span| span.start_s + span.wall_s).fold(0.0, f64::max);
    let is_status_only = |moment: &f64| {
        let mut going_on =
            spans(cell).filter(|span| (span.start_s..span.start_s + span.wall_s).contains(moment)).peekable();
        going_on.peek().is_some() && going_on.all(|span| span.name == "status")
    };
    (0..(end_s * 10.0) as u32).map(|tenth| f64::from(tenth) / 10.0).filter(is_status_only).count() as f64 / 10.0
}
