//! `loadproof conformance`: sets up each cell, runs its checks and writes the reports.

mod args;
mod cell;
mod out;
mod rounds;

use std::time::Instant;

use anyhow::Result;
use loadproof_harness::{
    cell::Job,
    exit::Exit,
    known_faults, progress,
    report::{self, Report, SCHEMA, terminal},
};

pub(crate) use self::args::Args;
use self::out::Out;
use crate::{setup, signals::Signals};

pub(crate) async fn run(args: Args) -> Result<Exit> {
    let started = Instant::now();
    args.scope.validate()?;
    let users_faults = args.read_known_faults()?;
    let out = Out::claim(args.out.as_deref())?;
    let settings = args.settings(&out.path)?;
    let signals = Signals::listen_for_a_run()?;
    let mut report = Report {
        schema: SCHEMA,
        loadproof: env!("CARGO_PKG_VERSION").to_owned(),
        started: jiff::Timestamp::now().strftime("%FT%TZ").to_string(),
        profile: Some(args.scope.profile),
        shard: args.scope.shard,
        shuffle: args.shuffle,
        ..Report::default()
    };
    // If we are killed, an earlier run's report must not pass for this one's.
    report::write_all(&report, &out.path)?;

    let mut is_whole = true;
    match signals.unless(setup::prepare(&args.choices, args.scope.needs())).await {
        Some(Ok(mut prepared)) => {
            report.errors.append(&mut prepared.errors);
            for plan in prepared.cells.iter().take_while(|_| signals.received().is_none()) {
                let job =
                    Job { plan: plan.clone(), settings: args.settings_of_cell(&settings, plan, prepared.cells.len()) };
                is_whole &= cell::run(&args, &job, &users_faults, &signals, &mut report).await;
                report.wall_s = started.elapsed().as_secs_f64();
                // A failure to write shows at the end, when the clusters are gone.
                let _ = report::write_all(&report, &out.path);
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
    if written.is_ok() {
        progress::say(&format!("reports: {}", out.path.join("report.html").display()));
    }
    progress::say(&terminal::summary(report));
    written.map(|()| if args.strict { report.strict_exit() } else { report.exit() })
}
