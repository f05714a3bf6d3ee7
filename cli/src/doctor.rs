//! `loadproof doctor`: what a run would use and why, the known faults that it would meet, and what to fix first.

use anyhow::Result;
use console::style;
use loadproof_cluster::progress;
use loadproof_harness::{
    run::conformance::{self, CellForecast, FaultForecast, Forecast},
    setup::{
        doctor::{Health, Line},
        shown,
    },
};
use loadproof_model::{exit::Exit, text};

#[derive(Debug, clap::Args)]
#[group(id = "doctor")]
pub(crate) struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    run: conformance::Args,
}

/// Exits 3 if something would keep a run with these flags from starting.
pub(crate) async fn run(args: Args) -> Result<Exit> {
    let forecast = conformance::forecast(loadproof_scenarios::suite(), args.run).await?;
    if args.json {
        progress::say(&serde_json::to_string_pretty(&forecast)?);
    } else {
        print(&forecast);
    }
    Ok(if forecast.to_mend > 0 { Exit::CouldNotTell } else { Exit::Success })
}

fn print(Forecast { to_mend, sections, cells, .. }: &Forecast) {
    let names = Vec::from_iter(cells.iter().map(|cell| shown(&cell.name))).join(", ");
    let things = text::count(*to_mend, "thing");
    let answer = match to_mend {
        0 => style(format!("This machine can run the suite, on {names}.")).green(),
        _ => style(format!("This machine cannot run the suite yet: fix {things} below.")).red(),
    };
    progress::say(&answer.bold().to_string());
    for section in sections {
        print_heading(section.title);
        section.lines.iter().for_each(print_line);
    }
    cells.iter().for_each(print_faults);
}

fn print_faults(cell: &CellForecast) {
    let count = text::count(cell.known_faults.len(), "known fault");
    print_heading(&shown(&format!("{}, version {}: {count}", cell.name, cell.provider_version)));
    let one_line = |words: &str| shown(words).replace('\n', " ");
    for FaultForecast { id, summary, avoid, only_with_containerd, .. } in &cell.known_faults {
        let condition = only_with_containerd.as_ref().map(|range| format!(" (if the nodes' containerd is {range})"));
        let id = style(one_line(id)).yellow();
        progress::say(&format!("  {id}{}: {}", condition.unwrap_or_default(), one_line(summary)));
        if !avoid.is_empty() {
            progress::say(&format!("    to avoid it: {}", one_line(avoid)));
        }
    }
}

fn print_heading(title: &str) {
    progress::say(&format!("\n{}", style(title).bold()));
}

fn print_line(line: &Line) {
    let word = match line.health {
        Health::Ready => style("ok   ").green(),
        Health::Later => style("later").cyan(),
        Health::Note => style("note ").yellow(),
        Health::Broken => style("FIX  ").red().bold(),
    };
    progress::say(&format!("  {word}  {}", line.text.replace('\n', "\n       ")));
}
