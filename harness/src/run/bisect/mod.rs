//! `loadproof bisect`: finds the first release of a provider that fails, or judges one commit for `git bisect run`.

mod releases;
mod runs;
mod search;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Arg, ArgGroup};
use loadproof_cluster::progress;
use loadproof_model::{
    cell::{ProviderKind, RuntimeKind},
    exit::Exit,
    text,
};
use strum::VariantNames;

use self::{
    runs::{Ending, Runs},
    search::{Judgement, Search},
};
use super::Suite;
use crate::setup::{Programs, words::word};

/// What `git bisect run` takes for "skip this commit".
const GIT_SKIP: Exit = Exit::Foreign(125);

/// Find the first release of kind, k3d or minikube that fails a scenario
#[derive(Debug, clap::Args)]
#[command(group(ArgGroup::new("what").args(["scenario", "check"]).multiple(true).required(true)), mut_args(for_a_step))]
pub struct Args {
    /// The provider whose releases are tried
    #[arg(long, required_unless_present = "step", value_parser = word::<ProviderKind>())]
    provider: Option<ProviderKind>,
    /// A release that is good [default: the first of --releases]
    #[arg(long, value_name = "VERSION", required_unless_present_any = ["step", "releases"])]
    good: Option<String>,
    /// A later one that is bad [default: the last of --releases]
    #[arg(long, value_name = "VERSION", required_unless_present_any = ["step", "releases"])]
    bad: Option<String>,
    /// Versions or programs to search, oldest first, in place of the built-in list
    #[arg(long, value_name = "VERSION|PATH,...", value_delimiter = ',')]
    releases: Vec<String>,
    /// Make one strict run for `git bisect run`: exit 0 if good, 1 if bad, 125 if we could not check
    #[arg(long, conflicts_with_all = ["good", "bad", "releases"])]
    step: bool,
    #[command(flatten)]
    programs: Programs,
    /// The scenario to run; may be repeated
    #[arg(long, value_name = "NAME")]
    scenario: Vec<String>,
    /// A single check to run; may be repeated
    #[arg(long, value_name = "SCENARIO/CHECK")]
    check: Vec<String>,
    /// The runtime [default: every one that is found]
    #[arg(long, value_parser = word::<RuntimeKind>())]
    runtime: Option<RuntimeKind>,
    /// Where node images come from
    #[arg(long, value_parser = ["upstream", "lab"])]
    nodes: Option<String>,
    /// One node image for all releases [default: each release's own]
    #[arg(long, value_name = "REF")]
    node_image: Option<String>,
    /// The folder for each run's report and log
    #[arg(long, value_name = "DIR", default_value = "target/loadproof-bisect")]
    out: PathBuf,
    /// More flags for `loadproof conformance`
    #[arg(last = true, value_name = "FLAGS")]
    more: Vec<String>,
}

/// Has a provider's flag name the one program that `--step` judges.
fn for_a_step(flag: Arg) -> Arg {
    let (own, others): (Vec<&str>, Vec<&str>) = ProviderKind::VARIANTS.iter().partition(|name| flag.get_id() == **name);
    let [name] = own[..] else { return flag };
    flag.help(format!("With --step: the {name} to judge"))
        .conflicts_with_all(["good", "bad", "releases"])
        .conflicts_with_all(others)
}

/// Gives the exit code. Each run is this program's `conformance`.
pub async fn run(suite: &Suite, args: &Args) -> Result<Exit> {
    // A run that refuses a name would only be stepped over.
    let names = suite.validate_names(&args.scenario, &args.check);
    if !args.step {
        names?;
        return search_releases(args).await;
    }
    // git takes every other status below 128 for "bad", and would blame a commit for our own trouble.
    let stepped = async { step(names.map(|()| args)?).await };
    Ok(stepped.await.unwrap_or_else(|error| {
        progress::note(&text::inert(&format!("error: {error:#}")));
        GIT_SKIP
    }))
}

async fn step(args: &Args) -> Result<Exit> {
    let given = args.programs.0.first_key_value().map(|(provider, program)| (*provider, program));
    let mut flags = args.conformance_flags(args.provider.or(given.map(|(provider, _)| provider)));
    flags.extend(given.map(|(provider, program)| format!("--{provider}={program}")));
    Ok(match Runs::new(flags)?.run_aloud(&args.out).await? {
        Ending::Stopped(exit) => exit,
        Ending::NoReport(_) => GIT_SKIP,
        // A provoked check that fails says nothing about the commit.
        Ending::Ran(report) => match Judgement::strict(&report) {
            Judgement::Good => Exit::Success,
            Judgement::Bad(_) => Exit::Failed,
            Judgement::SteppedOver(_) => GIT_SKIP,
        },
    })
}

async fn search_releases(args: &Args) -> Result<Exit> {
    let provider = args.provider.expect("clap requires it without --step");
    let releases = releases::between(provider, &args.releases, args.good.as_deref(), args.bad.as_deref())?;
    let runs = Runs::new(args.conformance_flags(Some(provider)))?;
    let folder = |index: usize| args.out.join(releases::folder_name(index, &releases[index]));
    let name = |index: usize| format!("{provider} {}", releases[index]);
    let say = |line: String| progress::say(&text::inert(&line));
    say(format!("{} from {} to {}", text::count(releases.len(), "release"), name(0), name(releases.len() - 1)));

    let mut search = Search::new(releases.len());
    let mut used_the_lab = false;
    while let Some(index) = search.next() {
        let step = progress::step(text::inert(&format!("trying {}", name(index))));
        let judgement = match runs.run_quietly(&format!("--{provider}={}", releases[index]), &folder(index)).await? {
            Ending::Stopped(exit) => return Ok(exit),
            Ending::NoReport(reason) => search.step_over(index, reason),
            Ending::Ran(report) => {
                used_the_lab |= report.cells.iter().any(|cell| cell.used_the_lab());
                search.judge(index, &report)
            }
        };
        drop(step);
        say(match judgement {
            Judgement::Good => format!("  good          {}", name(index)),
            Judgement::Bad(failures) => format!("  BAD           {}: {failures}", name(index)),
            Judgement::SteppedOver(reason) => format!("  stepped over  {}: {reason}", name(index)),
        });
    }

    let (conclusion, first_bad) = search.conclusion(name);
    say(format!("\n{conclusion}"));
    if let Some(index) = first_bad {
        say(format!("Its report: {}", folder(index).join("report.html").display()));
    }
    if used_the_lab {
        say("The lab was used: each report says why.".to_owned());
    }
    Ok(if first_bad.is_some() { Exit::Success } else { Exit::CouldNotTell })
}

impl Args {
    /// What every run is given.
    fn conformance_flags(&self, provider: Option<ProviderKind>) -> Vec<String> {
        let mut flags = vec!["--strict".to_owned()];
        flags.extend(self.scenario.iter().map(|name| format!("--scenario={name}")));
        flags.extend(self.check.iter().map(|name| format!("--check={name}")));
        flags.extend(provider.map(|provider| format!("--provider={provider}")));
        flags.extend(self.runtime.map(|runtime| format!("--runtime={runtime}")));
        flags.extend(self.nodes.as_ref().map(|nodes| format!("--nodes={nodes}")));
        flags.extend(self.node_image.as_ref().map(|image| format!("--node-image={image}")));
        flags.extend(self.more.iter().cloned());
        flags
    }
}
