//! `loadproof load` beside every other way, on three nodes: the first load, one with nothing new, and a new top layer.

mod image;
mod ways;

use std::{path::Path, time::Instant};

use anyhow::{Result, ensure};
use loadproof_cluster::{command::Command, plan::CellPlan, progress};
use serde_json::Value;

use self::{
    image::Builds,
    ways::{Contender, Track},
};
use super::{against, bare::Bare, usage};

const WORKERS: usize = 2;
const LEAD_BY_PUSH: f64 = 20.0;
const LEAD_BY_SAVE: f64 = 4.0;
const MOST_MIB: u64 = 100;
/// A blob and a snapshot on each node, the host's image, and three on the way.
const COPIES: u64 = 2 * (WORKERS as u64 + 1) + 4;
const SPARE_MIB: u64 = 10 << 10;

/// One way on one cluster.
struct Lap {
    way: Contender,
    first_s: f64,
    unchanged_s: f64,
    top_s: f64,
    /// Of `loadproof load`: how it read the new top layer, and the most memory that it used.
    read_by: String,
    peak_mib: u64,
}

/// The cells of one runtime, one cluster after the other. Gives the ratios.
pub(super) async fn measure(cells: &[CellPlan], program: &Path, kubectl: &Path, base_mib: u64) -> Result<String> {
    let mut laps = Vec::new();
    for (index, plan) in cells.iter().enumerate() {
        let mut race = async |bare: &Bare<'_>| {
            let track = Track::lay(bare, program, kubectl).await?;
            track.trust_the_registry().await?;
            // No provider has a part in the registry's way.
            for way in track.ways().into_iter().chain((index == 0).then_some(Contender::Registry)) {
                laps.push(lap(&track, way, base_mib).await?);
            }
            Ok(())
        };
        Bare::on_a_network(plan, async |bare| {
            let work = async { race(bare).await.and(Track::clear(bare).await) };
            bare.while_up(WORKERS, kubectl, work).await
        })
        .await?;
    }
    Ok(ratios(&laps))
}

async fn lap(track: &Track<'_>, way: Contender, base_mib: u64) -> Result<Lap> {
    let title = format!("{} {way:?}", track.bare.plan.name());
    let _step = progress::step(title.clone());
    let (free_mib, needed_mib) = (track.free_mib().await?, COPIES * base_mib + SPARE_MIB);
    ensure!(
        free_mib >= needed_mib,
        "the nodes' disk has {free_mib} MiB free and this needs {needed_mib}; lower --base-mib"
    );
    let builds = Builds::put_on_the_host(track.bare, base_mib).await?;
    let mut lap = Lap { way, first_s: 0.0, unchanged_s: 0.0, top_s: 0.0, read_by: String::new(), peak_mib: 0 };
    let timed = async {
        for (build, seconds) in [(0, &mut lap.first_s), (0, &mut lap.unchanged_s), (1, &mut lap.top_s)] {
            builds.choose(track.bare, build).await?;
            // So that no load pays for the writes of the one before.
            Command::new("sync").output().await?;
            let started = Instant::now();
            let (printed, usage) = usage::during(track.load(way, &builds.name)).await;
            *seconds = started.elapsed().as_secs_f64();
            let answer: Value = serde_json::from_str(&printed?).unwrap_or_default();
            answer["images"][0]["read_by"].as_str().unwrap_or_default().clone_into(&mut lap.read_by);
            lap.peak_mib = lap.peak_mib.max(usage.peak_kib >> 10);
        }
        track.verify(way, &builds.name).await
    };
    timed.await.and(builds.remove(track.bare).await)?;
    track.empty_the_nodes().await?;
    let Lap { first_s, unchanged_s, top_s, .. } = lap;
    progress::say(&format!("  {title}: first {first_s:.1} s, unchanged {unchanged_s:.2} s, top layer {top_s:.2} s"));
    Ok(lap)
}

/// Our slowest time against the others' fastest, which does not flatter us.
fn ratios(laps: &[Lap]) -> String {
    let of = |ways: &'static [Contender]| laps.iter().filter(move |lap| ways.contains(&lap.way));
    let ours = |time: fn(&Lap) -> f64| of(&[Contender::Ours]).map(time).fold(0.0, f64::max);
    let lead = |ways, time: fn(&Lap) -> f64| of(ways).map(time).fold(f64::INFINITY, f64::min) / ours(time);
    let providers = &[Contender::Providers, Contender::ProvidersDirect];
    let is_pushed = of(&[Contender::Ours]).all(|lap| lap.read_by == "push");
    let rows = [
        ("first, over the providers", lead(providers, |lap| lap.first_s), 1.0),
        ("unchanged, over the providers", lead(providers, |lap| lap.unchanged_s), 1.0),
        (
            "top layer, over the providers",
            lead(providers, |lap| lap.top_s),
            if is_pushed { LEAD_BY_PUSH } else { LEAD_BY_SAVE },
        ),
        ("top layer, over the registry", lead(&[Contender::Registry], |lap| lap.top_s), 1.0),
    ];
    let rows = rows
        .map(|(what, lead, least)| format!("\n  {what}: {lead:.2} times as fast {}", against(least, lead >= least)));
    let memory = of(&[Contender::Ours]).map(|lap| lap.peak_mib).max().unwrap_or(0);
    let (how, verdict) = (if is_pushed { "push" } else { "save" }, against(MOST_MIB as f64, memory < MOST_MIB));
    format!("read by {how}, in {memory} MiB at most {verdict}{}", rows.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_slowest_lap_is_held_to_their_fastest() {
        let lap = |way, top_s| Lap { way, first_s: 9.0, unchanged_s: 1.0, top_s, read_by: "push".into(), peak_mib: 9 };
        let laps = [
            (Contender::Ours, 1.0),
            (Contender::Ours, 2.0),
            (Contender::Providers, 60.0),
            (Contender::ProvidersDirect, 30.0),
            (Contender::Registry, 3.0),
        ];
        let told = ratios(&laps.map(|(way, top_s)| lap(way, top_s)));
        assert!(told.contains("over the providers: 15.00 times as fast (target 20: MISSED)"), "{told}");
        assert!(told.contains("over the registry: 1.50 times as fast (target 1: met)"), "{told}");
    }
}
