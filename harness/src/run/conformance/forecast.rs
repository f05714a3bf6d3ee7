//! `loadproof doctor`: what a run with these flags would use, and the known faults that it would meet.

use std::path::Path;

use anyhow::Result;
use loadproof_model::{known_faults::KnownFault, report::CellReport};
use serde::Serialize;

use super::Args;
use crate::{
    job::{Job, Settings},
    run::Suite,
    setup::doctor::{self, ForeseenCell, Health, Section},
};

/// All that can be said of a run without starting it.
#[derive(Debug, Serialize)]
pub struct Forecast {
    /// How many things must be mended before it can start.
    pub to_mend: usize,
    /// What was looked at.
    pub sections: Vec<Section>,
    /// The cells that it would use.
    pub cells: Vec<CellForecast>,
}

/// One cell of a run that has not started.
#[derive(Debug, Serialize)]
pub struct CellForecast {
    /// As in `kind-podman`.
    pub name: String,
    /// The provider's version.
    pub provider_version: String,
    /// The runtime's, or empty if it has not started.
    pub(crate) runtime_version: String,
    /// The node image, or empty if it is not known yet.
    pub(crate) node_image: String,
    /// The faults that its checks would meet.
    pub known_faults: Vec<FaultForecast>,
}

/// A known fault that holds in a cell.
#[derive(Debug, Serialize)]
pub struct FaultForecast {
    /// Its name in reports.
    pub id: String,
    /// What goes wrong.
    pub summary: String,
    /// The way round it.
    pub avoid: String,
    /// The upstream report.
    pub(crate) link: Option<String>,
    /// The versions of containerd that it needs, where only a running node can tell which it has.
    pub only_with_containerd: Option<String>,
}

/// Refuses what a run would refuse. Fetches and starts nothing.
pub async fn forecast(suite: Suite, mut args: Args) -> Result<Forecast> {
    let suite = args.settle(suite)?;
    let expectations = suite.expectations(&args.read_known_faults(&suite)?)?;
    let settings: Settings = args.settings(Path::new("."))?;
    let (sections, foreseen) = doctor::examine(&args.choices).await?;
    let forecast_of = |ForeseenCell { plan, containerd }: &ForeseenCell| {
        let job = Job { plan: plan.clone(), settings: args.settings_of_cell(&settings, plan, foreseen.len()) };
        let cell = CellReport { containerd_version: containerd.clone().unwrap_or_default(), ..job.blank_report() };
        let (cases, _) = args.scope.choose(suite.cases(cell.provider, cell.runtime));
        let is_met = |fault: &&KnownFault| {
            fault.strikes_anywhere() || cases.iter().any(|case| fault.checks.contains(&case.id()))
        };
        let faults = expectations.known_faults.iter().chain(expectations.users_faults.iter()).filter(is_met);
        CellForecast {
            name: cell.name(),
            known_faults: faults.filter_map(|fault| FaultForecast::of(fault, &cell)).collect(),
            provider_version: cell.provider_version,
            runtime_version: cell.runtime_version,
            node_image: cell.node_image,
        }
    };
    let cells = foreseen.iter().map(forecast_of).collect();
    let to_mend =
        sections.iter().flat_map(|section| &section.lines).filter(|line| line.health == Health::Broken).count();
    Ok(Forecast { to_mend, sections, cells })
}

impl FaultForecast {
    fn of(fault: &KnownFault, cell: &CellReport) -> Option<Self> {
        let is_open = cell.containerd_version.is_empty();
        (fault.holds_in(cell) || (is_open && fault.may_hold_in(cell))).then(|| Self {
            id: fault.id.clone(),
            summary: fault.summary.clone(),
            avoid: fault.avoid.clone(),
            link: fault.link.clone(),
            only_with_containerd: fault.containerd.as_ref().filter(|_| is_open).map(ToString::to_string),
        })
    }
}
