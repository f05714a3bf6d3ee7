//! Samples the CPU time and memory of loadproof's own processes, without the tools that they start. Linux only.

use std::{collections::BTreeMap, fs, time::Duration};

/// `/proc` counts CPU time in hundredths of a second on every architecture that we run on.
const TICK: Duration = Duration::from_millis(10);

pub(super) struct Usage {
    pub(super) cpu: Duration,
    /// The largest sum over the processes that were alive together, with shared pages counted once.
    pub(super) peak_kib: u64,
    /// The share of all cores' time in which anything ran. Near 1, more checks at once would gain nothing.
    pub(super) machine_busy: f64,
}

pub(super) async fn during<T>(work: impl Future<Output = T>) -> (T, Usage) {
    let (strangers, (busy_before, all_before)) = (sample(), machine_ticks());
    let (mut ticks, mut peak_kib) = (BTreeMap::new(), 0);
    let sampling = async {
        loop {
            let mut now = sample();
            now.retain(|id, _| !strangers.contains_key(id));
            peak_kib = peak_kib.max(now.values().map(|(_, kib)| kib).sum());
            ticks.extend(now.into_iter().map(|(id, (ticks, _))| (id, ticks)));
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    let value = tokio::select! {
        value = work => value,
        never = sampling => never,
    };
    let (busy, all) = machine_ticks();
    let machine_busy = (busy - busy_before) / (all - all_before);
    (value, Usage { cpu: TICK * ticks.values().sum::<u32>(), peak_kib, machine_busy })
}

/// The busy ticks of all cores since boot, and all their ticks.
fn machine_ticks() -> (f64, f64) {
    let stat = fs::read_to_string("/proc/stat").unwrap_or_default();
    let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(8).filter_map(|field| field.parse().ok()).collect();
    let (all, idle_and_iowait): (f64, f64) = (ticks.iter().sum(), ticks.iter().skip(3).take(2).sum());
    (all - idle_and_iowait, all)
}

/// Ticks and KiB by process id.
fn sample() -> BTreeMap<String, (u32, u64)> {
    let of_process = |entry: fs::DirEntry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let (id, rest) = stat.split_once(" (loadproof) ")?;
        let user_and_system = rest.split(' ').skip(11).take(2).filter_map(|field| field.parse::<u32>().ok());
        let memory = fs::read_to_string(entry.path().join("smaps_rollup")).ok()?;
        let kib = memory.split_once("\nPss:")?.1.split_whitespace().next()?.parse().ok()?;
        Some((id.to_owned(), (user_and_system.sum(), kib)))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(of_process).collect()
}
