//! Which checks run in which cell. Without `--long`, each check runs in one, and each known fault shows in one.

use loadproof_harness::catalogue::Case;
use loadproof_model::cell::{
    ProviderKind::{self, K3d, Kind, Minikube},
    RuntimeKind::{self, Docker, Podman},
};

pub(super) struct TestCell {
    pub provider: ProviderKind,
    pub runtime: RuntimeKind,
    /// What it has in place of today's versions, as flags. `--long` adds no check to such a cell.
    pub older: Option<&'static str>,
    /// Scenarios, and checks as `scenario/check`.
    runs: &'static [&'static str],
}

pub(super) const CELLS: [TestCell; 7] = [
    TestCell {
        provider: Kind,
        runtime: Docker,
        older: None,
        runs: &[
            "multi-image-merge/batch",
            "preloaded-under-proxy",
            "deep-path-truncation",
            "digests",
            "platforms",
            "registry-and-proxy",
            "many-at-once/chosen-nodes",
            "size",
        ],
    },
    TestCell {
        provider: K3d,
        runtime: Docker,
        older: None,
        runs: &[
            "multi-image-merge",
            "host-setup",
            "cross-cluster-removal",
            "exit-status",
            "archive-formats",
            "reload/new-content",
            "reload/new-content-archive",
            "many-at-once/concurrent",
            "many-at-once/node-added-later",
        ],
    },
    TestCell {
        provider: Kind,
        runtime: Podman,
        older: None,
        runs: &[
            "multi-image-merge",
            "host-setup",
            "malformed-status-names",
            "names",
            "reload",
            "pull-policy",
            "survival",
        ],
    },
    TestCell {
        provider: K3d,
        runtime: Podman,
        older: None,
        runs: &["multi-image-merge/batch", "platforms/sparse-index", "many-at-once/sixty-images"],
    },
    TestCell {
        provider: Minikube,
        runtime: Docker,
        older: None,
        runs: &[
            "exit-status",
            "archive-formats/same-base-name",
            "names/colon-or-underscore",
            "reload/same-size-and-date",
        ],
    },
    TestCell {
        provider: Kind,
        runtime: Docker,
        older: Some("--kind 0.23.0 --containerd 1.7 --image-store containerd"),
        runs: &["archive-formats/two-archives", "exit-status/earlier-image-kept", "platforms/pulled-for-one-platform"],
    },
    TestCell {
        provider: K3d,
        runtime: Docker,
        older: Some("--containerd 1.7 --image-store containerd"),
        runs: &[
            "archive-formats/gzip-archive",
            "exit-status/earlier-image-kept",
            "exit-status/no-manifest",
            "platforms/pulled-for-one-platform",
        ],
    },
];

impl TestCell {
    pub(super) fn name(&self) -> String {
        format!("{}-{}{}", self.provider, self.runtime, if self.older.is_some() { "-older" } else { "" })
    }

    /// Those of the named scenarios or, with none, of a short or a long run.
    pub(super) fn cases(&self, scenarios: &[String], is_long: bool) -> Vec<Case> {
        let is_wanted = |case: &Case| {
            let is_listed = self
                .runs
                .iter()
                .any(|name| *name == case.scenario || *name == format!("{}/{}", case.scenario, case.check.name));
            let is_named = scenarios.iter().any(|name| name == case.scenario);
            match self.older {
                Some(_) => is_listed && scenarios.is_empty(),
                None if scenarios.is_empty() => is_listed || is_long,
                None => is_named,
            }
        };
        loadproof_scenarios::suite().cases(self.provider, self.runtime).into_iter().filter(is_wanted).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use loadproof_model::report::CellReport;
    use serde_json::json;

    use super::*;

    fn ids(cell: &TestCell) -> Vec<String> {
        cell.cases(&[], false).iter().map(Case::id).collect()
    }

    #[test]
    fn every_check_runs_in_some_cell() {
        let run: BTreeSet<String> = CELLS.iter().flat_map(ids).collect();
        let left = Vec::from_iter(loadproof_scenarios::suite().check_ids().into_iter().filter(|id| !run.contains(id)));
        assert_eq!(left, [""; 0]);
    }

    /// A check that passes where a fault is expected fails its test, so to be expected is to be shown.
    #[test]
    fn every_known_fault_that_the_lab_can_show_is_expected_in_some_cell() {
        let described = |cell: &TestCell| -> CellReport {
            let flag = |name: &str| cell.older?.split(' ').skip_while(|word| *word != name).nth(1);
            let version = flag(&format!("--{}", cell.provider)).unwrap_or(loadproof_lab::pinned_version(cell.provider));
            let containerd = format!("{}.0", flag("--containerd").unwrap_or("2.3"));
            let cell = json!({"provider": cell.provider, "provider_version": version, "runtime": cell.runtime, "nodes": "lab",
                "image_store": flag("--image-store").unwrap_or("classic"), "containerd_version": containerd, "keeper": true, "checks": []});
            serde_json::from_value(cell).unwrap()
        };
        let faults = loadproof_scenarios::suite().expectations(&[]).unwrap().known_faults;
        // The others need an upstream node image, or a `--loader`, with which `live_minikube.rs` shows them.
        for fault in faults.iter().filter(|fault| fault.node_image.is_none() && fault.loader.is_none()) {
            let shows =
                |cell: &TestCell| ids(cell).iter().any(|id| faults.expected(&described(cell), id).contains(&fault));
            let may_strike = |cell: &TestCell| fault.checks == ["*"] && fault.holds_in(&described(cell));
            assert!(CELLS.iter().any(|cell| shows(cell) || may_strike(cell)), "{}: {}", fault.id, fault.summary);
        }
    }
}
