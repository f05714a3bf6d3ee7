//! `loadproof conformance`: sets up each cell, runs its checks and writes the reports.

mod args;
mod cell;
mod display;
mod forecast;
mod out;

use std::time::Instant;

use anyhow::Result;
use futures::StreamExt;
use loadproof_cluster::progress;
use loadproof_model::{exit::Exit, known_faults};

use crate::{
    job::{Job, Settings},
    report::{self, Report, SCHEMA, terminal},
    run::{Suite, signals::Signals, worker::Orders},
    setup,
};

use self::out::Out;
pub use self::{
    args::Args,
    forecast::{CellForecast, FaultForecast, Forecast, forecast},
};

/// Gives the exit code, once the reports are written.
pub async fn run(suite: Suite, mut args: Args) -> Result<Exit> {
    let started = Instant::now();
    let suite = args.settle(suite)?;
    let users_faults = args.read_known_faults(&suite)?;
    let expectations = suite.expectations(&users_faults)?;
    let orders = Orders { tasks: Vec::new(), users_faults, own_images: args.own_images.clone() };
    let out = Out::claim(args.out.as_deref())?;
    let settings = Settings { loader_name: suite.loader.clone().map(|(name, _)| name), ..args.settings(&out.path)? };
    let signals = Signals::listen_for_a_run()?;
    let mut report = Report {
        schema: SCHEMA,
        loadproof: env!("CARGO_PKG_VERSION").to_owned(),
        started: jiff::Timestamp::now().strftime("%FT%TZ").to_string(),
        profile: Some(args.scope.profile),
        shard: args.scope.shard,
        shuffle: args.shuffle,
        strict: args.strict,
        ..Report::default()
    };
    // If we are killed, an earlier run's report must not pass for this one's.
    report::write_all(&report, &out.path)?;

    let mut is_whole = true;
    match signals.unless(setup::prepare(&args.choices, &args.scope.needs(&suite, &expectations))).await {
        Some(Ok(prepared)) => {
            let runtimes = Vec::from_iter(prepared.outlined().into_iter().map(|(_, runtime)| runtime));
            if let Err(error) = args.own_images.find_in(&runtimes).await {
                prepared.release().await;
                return Err(error);
            }
            let mut cells = prepared.cells();
            while let Some(cell) = signals.unless(cells.next()).await.flatten() {
                let Ok(plan) = cell.map_err(|error| report.errors.push(error)) else { continue };
                let job = Job { settings: args.settings_of_cell(&settings, &plan, runtimes.len()), plan };
                is_whole &= cell::run(&args, &job, (&suite, &expectations, &orders), &signals, &mut report).await;
                report.wall_s = started.elapsed().as_secs_f64();
                // A failure to write shows at the end, when the clusters are gone.
                let _ = report::write_all(&report, &out.path);
            }
            drop(cells);
            for why in prepared.passed_over() {
                progress::say(&setup::shown(why));
                report.cells.iter_mut().for_each(|cell| cell.notes.push(setup::shown(why)));
            }
            prepared.release().await;
        }
        Some(Err(error)) if Exit::of_error(&error) == Exit::BadInput => return Err(error),
        Some(Err(error)) => report.errors.push(setup::shown(&format!("{error:#}"))),
        None => {}
    }
    report.complete = is_whole && report.errors.is_empty() && signals.received().is_none();
    report.wall_s = (started.elapsed().as_secs_f64() * 10.0).round() / 10.0;
    finish(&args, &out, &report).map(|exit| signals.received().unwrap_or(exit))
}

fn finish(args: &Args, out: &Out, report: &Report) -> Result<Exit> {
    let written = report::write_all(report, &out.path);
    report::publish_to_github(report);
    if args.print_known_faults {
        progress::say(&known_faults::entries_for_new_failures(report));
    }
    let page = written.is_ok().then(|| display::relative(&out.path).join("report.html"));
    progress::say(&terminal::summary(report, page.as_deref()));
    written.map(|()| report.exit_as_asked())
}
