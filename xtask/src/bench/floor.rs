//! Times a bare cluster of the same shape as ours, made with the provider and kubectl alone.

use std::{fmt, path::Path, time::Instant};

use anyhow::Result;
use loadproof_cluster::{plan::CellPlan, progress};

use super::bare::Bare;

/// The times of bare clusters. One alone says little: kubeadm's search for RSA keys takes a random time.
#[derive(Default)]
pub(super) struct Floor {
    sorted_s: Vec<f64>,
}

impl Floor {
    pub(super) async fn sample(&mut self, plan: &CellPlan, kubectl: &Path) -> Result<()> {
        let _step = progress::step("a bare cluster");
        let time = async |bare: &Bare<'_>| {
            let started = Instant::now();
            bare.while_up(1, kubectl, async { Ok(()) }).await.map(|()| started.elapsed())
        };
        self.add(Bare::on_a_network(plan, time).await?.as_secs_f64());
        Ok(())
    }

    /// Of an even number it is the lower one, which does not flatter us.
    pub(super) fn median_s(&self) -> f64 {
        self.sorted_s[(self.sorted_s.len() - 1) / 2]
    }

    fn add(&mut self, seconds: f64) {
        self.sorted_s.push(seconds);
        self.sorted_s.sort_by(f64::total_cmp);
    }
}

impl fmt::Display for Floor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all: Vec<String> = self.sorted_s.iter().map(|seconds| format!("{seconds:.1}")).collect();
        write!(formatter, "{:.1} s, the median of {}", self.median_s(), all.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_boot_does_not_raise_the_floor() {
        let mut floor = Floor::default();
        [31.0, 58.0, 27.0].into_iter().for_each(|seconds| floor.add(seconds));
        assert_eq!(floor.to_string(), "31.0 s, the median of 27.0, 31.0, 58.0");
        floor.add(30.0);
        assert_eq!(floor.median_s(), 30.0);
    }
}
