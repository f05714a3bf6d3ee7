//! Samples the CPU time and memory of loadproof's own processes, without the tools that they start. Linux only.

use std::{
    collections::BTreeMap,
    fs,
    time::{Duration, Instant},
};

/// `/proc` counts CPU time in hundredths of a second on every architecture that we run on.
const TICK_S: f64 = 0.01;

pub(super) struct Usage {
    pub(super) wall_s: f64,
    pub(super) cpu_s: f64,
    /// The largest sum over the processes that were alive together, with shared pages counted once.
    pub(super) peak_mib: u64,
    /// The CPU time of everything on the machine.
    pub(super) machine_cpu_s: f64,
    /// The share of all cores' time in which anything ran. Near 100, more checks at once would gain nothing.
    pub(super) busy_percent: f64,
    /// The share that a virtual machine's host kept for others.
    pub(super) stolen_percent: f64,
}

/// All cores' ticks since boot.
#[derive(Debug, PartialEq)]
struct MachineTicks {
    busy: f64,
    stolen: f64,
    all: f64,
}

pub(super) async fn during<T>(work: impl Future<Output = T>) -> (T, Usage) {
    let (strangers, before) = (sample(), machine_ticks());
    let (mut ticks, mut peak_kib) = (BTreeMap::new(), 0u64);
    let sampling = async {
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            let mut now = sample();
            now.retain(|id, _| !strangers.contains_key(id));
            peak_kib = peak_kib.max(now.values().map(|(_, kib)| kib).sum());
            ticks.extend(now.into_iter().map(|(id, (ticks, _))| (id, ticks)));
        }
    };
    let started = Instant::now();
    let value = tokio::select! {
        value = work => value,
        never = sampling => never,
    };
    let (wall_s, after) = (started.elapsed().as_secs_f64(), machine_ticks());
    let (busy, all) = (after.busy - before.busy, after.all - before.all);
    let usage = Usage {
        wall_s,
        cpu_s: TICK_S * f64::from(ticks.values().sum::<u32>()),
        peak_mib: peak_kib >> 10,
        machine_cpu_s: TICK_S * busy,
        busy_percent: 100.0 * busy / all,
        stolen_percent: 100.0 * (after.stolen - before.stolen) / all,
    };
    (value, usage)
}

fn machine_ticks() -> MachineTicks {
    parse_ticks(&fs::read_to_string("/proc/stat").unwrap_or_default())
}

fn parse_ticks(stat: &str) -> MachineTicks {
    let mut fields = stat.split_whitespace().skip(1).map(|field| field.parse::<f64>().unwrap_or_default());
    let [user, nice, system, idle, iowait, irq, softirq, stolen] =
        std::array::from_fn(|_| fields.next().unwrap_or_default());
    let busy = user + nice + system + irq + softirq;
    MachineTicks { busy, stolen, all: busy + idle + iowait + stolen }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_and_stolen_time_are_not_busy() {
        let ticks = parse_ticks("cpu  1 2 4 8 16 32 64 128 256 512\ncpu0 1 1 1 1 1 1 1 1 0 0");
        assert_eq!(ticks, MachineTicks { busy: 103.0, stolen: 128.0, all: 255.0 });
    }
}
