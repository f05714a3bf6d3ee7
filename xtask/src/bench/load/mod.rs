//! `loadproof load` beside every other way, on three nodes: the first load, one with nothing new, and a new top layer.

mod image;
mod ways;

use std::{num::NonZeroUsize, path::Path};

use anyhow::Result;
use loadproof_cluster::{command::Command, plan::CellPlan, progress};
use loadproof_model::cell::RuntimeKind;

use self::{
    image::Builds,
    ways::{Contender, Track},
};
use super::{against, bare::Bare, usage};

const WORKERS: usize = 2;
/// The first load, one with nothing new, and a new top layer: each with the build that it loads.
const LOADS: [(&str, usize); 3] = [("first", 0), ("unchanged", 0), ("top layer", 1)];
const LEADS_BY_SAVE: [f64; 3] = [1.5, 2.0, 4.0];
const MOST_OF_THE_REGISTRYS_TIME: f64 = 1.25;
const MOST_MIB: u64 = 100;
/// A blob and a snapshot on each node, the host's image, and three on the way.
const COPIES: u64 = 2 * (WORKERS as u64 + 1) + 4;
const SPARE_MIB: u64 = 10 << 10;

/// How large the load is, and how often it is timed.
#[derive(Clone, Copy, Debug, clap::Args)]
pub(super) struct Size {
    /// The size of the base layer in the part `load`
    #[arg(long, value_name = "MIB", default_value_t = 1024)]
    base_mib: u64,
    /// How often the part `load` times each way, with new content; it gives the median
    #[arg(long, value_name = "COUNT", default_value = "3")]
    rounds: NonZeroUsize,
}

/// One way on one cluster.
struct Lap {
    way: Contender,
    /// For each of [`LOADS`].
    seconds: [f64; 3],
    /// The most memory that `loadproof load` used.
    peak_mib: u64,
}

/// The cells of one runtime, one cluster after the other. Gives the ratios.
pub(super) async fn measure(cells: &[CellPlan], program: &Path, kubectl: &Path, size: Size) -> Result<String> {
    let mut laps = Vec::new();
    for (index, plan) in cells.iter().enumerate() {
        let mut race = async |bare: &Bare<'_>| {
            let track = Track::lay(bare, program, kubectl).await?;
            // No provider has a part in the registry's way.
            for way in track.ways().into_iter().chain((index == 0).then_some(Contender::Registry)) {
                let mut rounds = Vec::new();
                for _ in 0..size.rounds.get() {
                    rounds.push(lap(&track, way, size.base_mib).await?);
                }
                laps.push(median(rounds));
            }
            Ok(())
        };
        Bare::on_a_network(plan, async |bare| {
            let work = async { race(bare).await.and(ways::clear(bare).await) };
            bare.while_up(WORKERS, kubectl, work).await
        })
        .await?;
    }
    Ok(ratios(&laps, cells[0].runtime.kind))
}

async fn lap(track: &Track<'_>, way: Contender, base_mib: u64) -> Result<Lap> {
    let title = format!("{} {way:?}", track.bare.plan.name());
    let _step = progress::step(title.clone());
    track.require_room(COPIES * base_mib + SPARE_MIB).await?;
    let builds = Builds::put_on_the_host(track.bare, base_mib).await?;
    let mut lap = Lap { way, seconds: [0.0; 3], peak_mib: 0 };
    let timed = async {
        for ((_, build), seconds) in LOADS.into_iter().zip(&mut lap.seconds) {
            builds.choose(track.bare, build).await?;
            // So that no load pays for the writes of the one before.
            Command::new("sync").output().await?;
            let (loaded, usage) = usage::during(track.load(way, &builds.name)).await;
            loaded?;
            *seconds = usage.wall_s;
            lap.peak_mib = lap.peak_mib.max(usage.peak_mib);
        }
        track.verify(way, &builds.name).await
    };
    timed.await.and(builds.remove(track.bare).await)?;
    track.empty_the_nodes().await?;
    let [first_s, unchanged_s, top_s] = lap.seconds;
    progress::say(&format!("  {title}: first {first_s:.1} s, unchanged {unchanged_s:.2} s, top layer {top_s:.2} s"));
    Ok(lap)
}

fn median(rounds: Vec<Lap>) -> Lap {
    let of_load = |load: usize| {
        let mut times = Vec::from_iter(rounds.iter().map(|lap| lap.seconds[load]));
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    };
    let peak_mib = rounds.iter().map(|lap| lap.peak_mib).max().unwrap_or(0);
    Lap { way: rounds[0].way, seconds: std::array::from_fn(of_load), peak_mib }
}

/// Our slowest cluster against the others' fastest way, which does not flatter us.
fn ratios(laps: &[Lap], runtime: RuntimeKind) -> String {
    let times = |ways: &[Contender], load: usize| {
        Vec::from_iter(laps.iter().filter(|lap| ways.contains(&lap.way)).map(|lap| lap.seconds[load]))
    };
    let slowest = |way, load| times(&[way], load).into_iter().fold(0.0, f64::max);
    let fastest = |ways: &[Contender], load| times(ways, load).into_iter().fold(f64::INFINITY, f64::min);
    let (leads, most_of_the_registry) = match runtime {
        RuntimeKind::Docker => ([1.5, 2.0, 15.0], Some(MOST_OF_THE_REGISTRYS_TIME)),
        RuntimeKind::Podman => ([1.5, 1.0, 10.0], None),
    };
    let memory = laps.iter().map(|lap| lap.peak_mib).max().unwrap_or(0);
    let mut told = format!("in {memory} MiB at most {}", against(MOST_MIB as f64, (1..MOST_MIB).contains(&memory)));
    for (way, how, leads) in [(Contender::Ours, "", leads), (Contender::OursBySave, " by save", LEADS_BY_SAVE)] {
        for (load, ((what, _), least)) in LOADS.into_iter().zip(leads).enumerate() {
            let lead = fastest(&[Contender::Providers, Contender::ProvidersDirect], load) / slowest(way, load);
            told +=
                &format!("\n  {what}{how}: {lead:.2} times as fast as the provider {}", against(least, lead >= least));
        }
    }
    let share = slowest(Contender::Ours, 2) / fastest(&[Contender::Registry], 2);
    let verdict = most_of_the_registry.map(|most| against(most, share <= most)).unwrap_or_default();
    format!("{told}\n  top layer: {share:.2} times the registry's time {verdict}")
}

#[cfg(test)]
mod tests {
    use super::{Contender::*, *};

    #[test]
    fn our_slowest_median_is_held_to_their_fastest() {
        let lap = |way, top_s| Lap { way, seconds: [9.0, 1.0, top_s], peak_mib: 9 };
        let slower = median([9.0, 1.0, 2.5].map(|top_s| lap(Ours, top_s)).into());
        let laps = [lap(Ours, 1.0), slower, lap(Providers, 60.0), lap(ProvidersDirect, 30.0), lap(Registry, 2.5)];
        let told = ratios(&laps, RuntimeKind::Docker);
        assert!(told.contains("top layer: 12.00 times as fast as the provider (target 15: MISSED)"), "{told}");
        assert!(told.contains("1.00 times the registry's time (target 1.25: met)"), "{told}");
    }
}
