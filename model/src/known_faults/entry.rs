//! One known fault, and the cells in which it holds.

use std::{collections::BTreeSet, ops::Not};

use jiff::civil::Date;
use semver::{Version, VersionReq};
use serde::{Deserialize, Deserializer, Serialize, de::Error};

use crate::{
    cell::{Client, ImageStore, NodeOrigin, ProviderKind, RuntimeKind},
    finding::{Finding, FindingId, Witness},
    report::{CellReport, CheckReport},
    text,
};

/// One `[[fault]]` table. A condition that is absent holds everywhere.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KnownFault {
    /// Its name in reports, as in `kind#3306`. Several entries may share one.
    pub id: String,
    /// What goes wrong.
    pub summary: String,
    /// The upstream report, if there is one.
    pub link: Option<String>,
    /// How a user can avoid it.
    #[serde(default)]
    pub avoid: String,
    /// The checks that it fails, as `scenario/check`.
    pub checks: Vec<String>,
    /// The exact set of findings with which they fail.
    pub findings: BTreeSet<FindingId>,
    /// Words that the output of one of the check's loads must hold, as `load-failed` alone fits any failure.
    pub loader_says: Option<String>,
    /// Words that the kubelet must have said about each container that went wrong.
    pub kubelet_says: Option<String>,
    /// What the engine's own record of a load must show, for a race.
    pub(crate) engine_shows: Option<EngineSign>,
    /// The images that it spares, each by the last part of its repository's path.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) must_arrive: Vec<String>,
    /// How many images a node may lack at most, where it is chance which.
    pub(crate) most_lost: Option<usize>,
    /// How many of the check's loads must still bring all of their images.
    pub(crate) good_loads: Option<usize>,
    /// A check that differs only in what sets the fault off, and passes.
    pub control: Option<String>,
    /// Shell text that shows the fault with the bare tools.
    pub reproducer: Option<String>,
    /// The last day on which a gate accepts it.
    #[serde(default, deserialize_with = "bare_or_quoted_date")]
    pub(crate) expires: Option<Date>,
    /// Whether the entry is taken from the upstream report and has not been run.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub unverified: bool,
    /// Whether it is a race, so that a pass does not mean that it is fixed, and any part of its findings may show.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub intermittent: bool,
    /// The provider that has it.
    pub provider: Option<ProviderKind>,
    /// The provider's versions that have it.
    #[serde(default, deserialize_with = "range")]
    pub versions: Option<VersionReq>,
    /// The runtime on which it shows.
    pub runtime: Option<RuntimeKind>,
    /// How podman's client must work for it to show.
    pub client: Option<Client>,
    /// The runtime's image store with which it shows.
    pub image_store: Option<ImageStore>,
    /// The versions of the nodes' containerd with which it shows.
    #[serde(default, deserialize_with = "range")]
    pub containerd: Option<VersionReq>,
    /// The start of the node image's name, or its digest.
    pub node_image: Option<String>,
    /// Where the node image comes from.
    pub(crate) nodes: Option<NodeOrigin>,
    /// The `--loader` command that has it. Without this key, an entry holds for the provider's own loaders only.
    pub loader: Option<String>,
}

/// Something in the engine's events that gives a race away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EngineSign {
    /// The loader went on from a command that it had started in a container, before that had ended.
    UnawaitedExec,
}

/// In `checks`, for a race that can strike any load.
pub(super) const ANY_CHECK: &str = "*";

impl KnownFault {
    /// Whether it is a race that can strike any check.
    pub fn strikes_anywhere(&self) -> bool {
        self.checks.iter().any(|id| id == ANY_CHECK)
    }

    /// Whether the cell meets every condition. A version that is unknown meets no range.
    pub fn holds_in(&self, cell: &CellReport) -> bool {
        let is_within = |range: &Option<VersionReq>, version: &str| {
            range.as_ref().is_none_or(|range| release_of(version).is_some_and(|release| range.matches(&release)))
        };
        self.provider.is_none_or(|provider| provider == cell.provider)
            && is_within(&self.versions, &cell.provider_version)
            && self.runtime.is_none_or(|runtime| runtime == cell.runtime)
            && self.client.is_none_or(|client| client == cell.client())
            && self.image_store.is_none_or(|store| Some(store) == cell.image_store)
            && is_within(&self.containerd, &cell.containerd_version)
            && self.node_image.as_ref().is_none_or(|wanted| is_node_image(wanted, &cell.node_image))
            && self.nodes.is_none_or(|nodes| nodes == cell.nodes)
            && (self.loader == cell.loader || self.loader.as_deref().map(text::without_secrets) == cell.loader)
    }

    /// As [`holds_in`](Self::holds_in), before a cluster has told its containerd's version.
    pub fn may_hold_in(&self, cell: &CellReport) -> bool {
        Self { containerd: None, ..self.clone() }.holds_in(cell)
    }

    /// Whether the check has the entry's findings, be it worse than the entry or not.
    pub(crate) fn resembles(&self, check: &CheckReport) -> bool {
        let found = check.finding_ids();
        found == self.findings || (self.intermittent && !found.is_empty() && found.is_subset(&self.findings))
    }

    /// How a check with the entry's findings is worse than the entry, if it is.
    pub(crate) fn shortfall(&self, check: &CheckReport) -> Option<String> {
        let number = |ids: &[FindingId]| check.findings.iter().filter(|finding| ids.contains(&finding.id)).count();
        // The images of a load that failed have no findings of their own.
        let refused = number(&[FindingId::LoadFailed, FindingId::Hung]);
        let is_lost = |role: &&String| refused > 0 || check.findings.iter().any(|finding| is_about(finding, role));
        let good_loads = check.loads.len().saturating_sub(refused + number(&[FindingId::FalseSuccess]));
        let loader_said = |words: &str| check.loads.iter().any(|load| load.output.contains(words));
        if let Some(words) = self.loader_says.as_ref().filter(|words| !loader_said(words)) {
            Some(format!("the loader did not say {words:?}"))
        } else if let Some(words) = self.kubelet_says.as_ref().filter(|words| !kubelet_said(check, words)) {
            Some(format!("the kubelet did not say {words:?} of each container"))
        } else if let Some(role) = self.must_arrive.iter().find(is_lost) {
            Some(format!("the image `{role}`, which that spares, did not arrive"))
        } else if let Some(most) = self.most_lost.filter(|most| most_lost_on_a_node(check) > *most) {
            Some(format!("a node lacks more than {}", text::count(most, "image")))
        } else {
            let least = self.good_loads.filter(|least| good_loads < *least)?;
            Some(format!("{} brought every image, and that spares at least {least}", text::count(good_loads, "load")))
        }
    }

    pub(super) fn for_failure(cell: &CellReport, check: &CheckReport) -> Self {
        let first_message = check.findings.iter().map(|finding| &finding.message).find(|message| !message.is_empty());
        Self {
            id: format!("{}:{}", cell.name(), check.id()),
            summary: text::inert(first_message.unwrap_or(&check.id())).replace('\n', " "),
            checks: vec![check.id()],
            findings: check.finding_ids(),
            intermittent: check.flaky,
            provider: Some(cell.provider),
            versions: release_of(&cell.provider_version).and_then(|release| format!("={release}").parse().ok()),
            runtime: Some(cell.runtime),
            image_store: cell.image_store,
            node_image: (cell.nodes == NodeOrigin::Custom).then(|| cell.node_image.clone()),
            nodes: Some(cell.nodes),
            loader: cell.loader.clone(),
            ..Self::default()
        }
    }
}

fn most_lost_on_a_node(check: &CheckReport) -> usize {
    let lost = || check.findings.iter().filter(|finding| finding.id == FindingId::Missing);
    lost().map(|one| lost().filter(|other| other.node == one.node).count()).max().unwrap_or(0)
}

/// The release that a build belongs to: `v0.34.0-alpha+1f2e`, `1.7.24~ds1` and `2.0.5-k3s1` lose their ends.
pub fn release_of(version: &str) -> Option<Version> {
    let version = version.trim().trim_start_matches('v');
    let numbers = version.split(|character: char| !character.is_ascii_digit() && character != '.').next()?;
    let mut numbers = numbers.split('.').map(|number| number.parse().ok());
    Some(Version::new(numbers.next()??, numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}

fn is_about(finding: &Finding, role: &str) -> bool {
    let last_part = finding.image.as_deref().and_then(|image| image.rsplit('/').next()?.split([':', '@']).next());
    last_part == Some(role)
}

fn kubelet_said(check: &CheckReport, words: &str) -> bool {
    let of_pods: Vec<&Finding> = check.findings.iter().filter(|one| one.witnesses.contains(&Witness::Pod)).collect();
    !of_pods.is_empty() && of_pods.iter().all(|finding| finding.evidence.iter().any(|line| line.contains(words)))
}

fn is_node_image(wanted: &str, image: &str) -> bool {
    if wanted.starts_with("sha256:") {
        return image.split_once('@').is_some_and(|(_, digest)| digest.starts_with(wanted));
    }
    image.trim_start_matches("docker.io/").starts_with(wanted.trim_start_matches("docker.io/"))
}

fn range<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<VersionReq>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let explain = |error| format!("`{text}` is not a range of versions ({error}); write it as \">=0.20.0, <0.34.0\"");
    text.parse().map(Some).map_err(|error: semver::Error| D::Error::custom(explain(error)))
}

fn bare_or_quoted_date<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Date>, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        toml::Value::Datetime(date) => date.to_string(),
        other => other.to_string(),
    };
    text.trim().parse().map(Some).map_err(|_| D::Error::custom(format!("`{text}` is not a date; write YYYY-MM-DD")))
}
