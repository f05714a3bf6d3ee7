//! Times one run of `loadproof conformance`, and says where its time went.

use std::{collections::BTreeMap, fmt, path::Path, time::Duration};

use anyhow::{Context, Result};
use loadproof_cluster::{command::Command, plan::CellPlan};
use loadproof_harness::{report::Span, stored};
use loadproof_model::cell::{ImageStore, NodeOrigin};

use super::usage::{self, Usage};

/// The span of a wait for the node status.
const STATUS: &str = "status";

pub(super) struct Run {
    pub(super) usage: Usage,
    /// Seconds in which some check waited for the node status and nothing else went on.
    pub(super) status_only_s: f64,
    checks: usize,
    spans: Vec<Span>,
}

impl Run {
    pub(super) async fn time(program: &Path, plan: &CellPlan, flags: &[String], out: &Path) -> Result<Self> {
        let command = Command::new(program).arg("conformance").args(flags_of(plan)).args(flags).arg("--out").arg(out);
        let (record, usage) = usage::during(command.deadline(Duration::from_secs(7200)).run()).await;
        record?.into_stdout().context("a run that does not pass is no measurement")?;

        let cell = stored::report(out)?.cells.pop().context("the report has no cell")?;
        let checks = cell.checks.len();
        let spans: Vec<Span> =
            cell.spans.into_iter().chain(cell.checks.into_iter().flat_map(|check| check.spans)).collect();
        Ok(Self { status_only_s: status_only_s(&spans), checks, spans, usage })
    }
}

impl fmt::Display for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { status_only_s, checks, spans, usage } = self;
        let Usage { wall_s, cpu_s, peak_mib, machine_cpu_s, busy_percent, stolen_percent } = usage;
        let mut totals: BTreeMap<&str, f64> = BTreeMap::new();
        spans.iter().for_each(|span| *totals.entry(&span.name).or_default() += span.wall_s);
        totals.remove(STATUS);
        let totals: Vec<String> = totals.iter().map(|(name, seconds)| format!("{name} {seconds:.0}")).collect();
        let (steps, own_percent) = (totals.join(", "), 100.0 * cpu_s / wall_s);
        write!(
            formatter,
            "  {checks} checks in {wall_s:.0} s, of which {status_only_s:.0} s only waiting for the node status\n  \
             seconds by step, which overlap: {steps}\n  \
             loadproof's own processes: {own_percent:.1} % of the wall time as CPU, {peak_mib} MiB at most\n  \
             the whole machine: {machine_cpu_s:.0} s of CPU time, {busy_percent:.0} % busy, \
             {stolen_percent:.0} % taken by its host"
        )
    }
}

/// The flags that choose this cell again.
fn flags_of(plan: &CellPlan) -> Vec<String> {
    let (provider, runtime) = (&plan.provider, &plan.runtime);
    let mut flags = vec![
        format!("--runtime={}", runtime.kind),
        format!("--provider={}", provider.kind),
        format!("--{}={}", provider.kind, provider.program.display()),
        match plan.nodes.origin {
            NodeOrigin::Custom => format!("--node-image={}", plan.nodes.image),
            origin => format!("--nodes={origin}"),
        },
    ];
    flags.extend(runtime.lab_reason.as_ref().map(|_| "--runtime-from=lab".to_owned()));
    let has_another_store = runtime.lab_reason.is_some() && runtime.image_store != ImageStore::Classic;
    flags.extend(has_another_store.then(|| format!("--image-store={}", runtime.image_store)));
    flags
}

fn status_only_s(spans: &[Span]) -> f64 {
    let end_s = spans.iter().map(|span| span.start_s + span.wall_s).fold(0.0, f64::max);
    let is_status_only = |moment: &f64| {
        let mut going_on =
            spans.iter().filter(|span| (span.start_s..span.start_s + span.wall_s).contains(moment)).peekable();
        going_on.peek().is_some() && going_on.all(|span| span.name == STATUS)
    };
    (0..(end_s * 10.0) as u32).map(|tenth| f64::from(tenth) / 10.0).filter(is_status_only).count() as f64 / 10.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_for_the_status_counts_only_while_nothing_else_goes_on() {
        let span = |name: &str, start_s, wall_s| Span { name: name.to_owned(), start_s, wall_s };
        let spans = [span("boot", 0.0, 5.0), span(STATUS, 7.0, 13.0), span("pod", 6.0, 4.0), span(STATUS, 15.0, 7.0)];
        assert_eq!(status_only_s(&spans), 12.0);
    }
}
