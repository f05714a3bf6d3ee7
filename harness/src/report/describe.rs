//! The words that every format uses for a cell and a check. They are plain text, which each format escapes.

use std::path::Path;

use loadproof_model::{
    cell::ImageStore,
    finding::{Finding, FindingId},
    text,
};

use super::{CellReport, CheckReport, LoadReport, Verdict};

/// A verdict together with what is known about it, from best to worst. In capitals if it asks for attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub(super) enum Standing {
    #[strum(serialize = "pass")]
    Pass,
    #[strum(serialize = "skip")]
    Skip,
    Fixed,
    Known,
    Error,
    Flaky,
    Fail,
}

impl Standing {
    pub(super) fn of(check: &CheckReport) -> Self {
        match check.verdict {
            _ if check.flaky => Self::Flaky,
            Verdict::Pass if check.fixed_fault.is_some() => Self::Fixed,
            Verdict::Pass => Self::Pass,
            Verdict::Fail if check.known_fault.is_some() => Self::Known,
            Verdict::Fail => Self::Fail,
            Verdict::Skip => Self::Skip,
            Verdict::Error => Self::Error,
        }
    }

    pub(super) fn needs_attention(self) -> bool {
        self > Self::Skip
    }
}

/// "kind 0.33.0 on podman 4.3.1, lab nodes (Kubernetes 1.33.4, containerd 2.3.4)".
pub(super) fn cell_title(cell: &CellReport) -> String {
    let label = cell.label.as_ref().map(|label| format!("{label}: ")).unwrap_or_default();
    let rootless = if cell.rootless { "rootless " } else { "" };
    let runtime = format!("{rootless}{} {}", cell.runtime, cell.runtime_version);
    let store = if cell.image_store == Some(ImageStore::Containerd) { " with the containerd image store" } else { "" };
    let parts = [("Kubernetes", &cell.kubernetes_version), ("containerd", &cell.containerd_version)];
    let known = parts.iter().filter(|(_, version)| !version.is_empty());
    let parts = text::joined(known.map(|(part, version)| format!("{part} {version}")));
    let parts = if parts.is_empty() { parts } else { format!(" ({parts})") };
    let (provider, version, nodes) = (cell.provider, &cell.provider_version, cell.nodes);
    format!("{label}{provider} {version} on {}{store}, {nodes} nodes{parts}", runtime.trim_end())
}

/// What was real in a cell, and what was not.
pub(super) fn cell_facts(cell: &CellReport) -> Vec<String> {
    let mut facts: Vec<String> = cell.lab_reasons.iter().map(|reason| format!("lab: {reason}")).collect();
    facts.extend((!cell.node_image.is_empty()).then(|| format!("node image: {}", cell.node_image)));
    facts.extend(cell.stand_ins.iter().map(|(part, instead)| format!("stand-in for {part}: {instead}")));
    facts.extend(cell.loader.iter().map(|loader| format!("loader: {loader}")));
    if !cell.keeper {
        facts.push("no keeper: the provider runs on the host; after a killed run, use `loadproof clean`".to_owned());
    }
    let notes = cell.notes.iter().filter(|note| !note.starts_with(CellReport::WAIVED));
    facts.extend(notes.map(|note| format!("note: {note}")));
    facts
}

/// The few words beside a check's name.
pub(super) fn check_brief(check: &CheckReport) -> String {
    let ids = text::joined(check.finding_ids());
    let reason = check.reason.as_deref().and_then(|reason| reason.lines().next()).unwrap_or_default();
    let brief = match (check.verdict, &check.known_fault) {
        (Verdict::Fail, Some(fault)) => fault,
        (Verdict::Pass, _) if let Some(fault) = &check.fixed_fault => fault,
        (Verdict::Pass | Verdict::Fail, _) if !ids.is_empty() => &ids,
        (Verdict::Pass | Verdict::Fail, _) => &check.summary,
        (Verdict::Skip, _) => reason,
        (Verdict::Error, _) => "could not check",
    };
    match (check.provoked, brief) {
        (true, "") => "provoked".to_owned(),
        (true, _) => format!("provoked: {brief}"),
        (false, _) => brief.to_owned(),
    }
}

/// All else that there is to say about a check, with paths below `out_dir`.
pub(super) fn check_details(check: &CheckReport, out_dir: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    if check.flaky {
        let rounds = text::joined(&check.rounds);
        lines.push(format!("flaky: the verdict or the findings varied between rounds ({rounds})"));
    }
    let in_brief = usize::from(check.verdict == Verdict::Skip);
    lines.extend(check.reason.iter().flat_map(|reason| reason.lines().skip(in_brief)).map(str::to_owned));
    let went_wrong = matches!(check.verdict, Verdict::Fail | Verdict::Error);
    lines.extend(finding_lines(&check.findings, went_wrong));
    if went_wrong {
        lines.extend(check.loads.iter().flat_map(load_lines));
    }
    if let Some(fault) = &check.fixed_fault {
        lines.push(format!("fixed: the known fault {fault} was expected here and no longer occurs"));
    }
    lines.extend(check.notes.iter().map(|note| format!("note: {note}")));
    if let Some(fault) = &check.known_fault_details {
        lines.extend((!fault.avoid.is_empty()).then(|| format!("avoid it: {}", fault.avoid.trim())));
        lines.extend(fault.link.iter().map(|link| format!("upstream: {link}")));
        lines.extend(fault.expires.iter().map(|date| format!("a gate accepts it until {date}")));
    }
    if went_wrong {
        lines.extend(check.reproducer.iter().map(|path| format!("reproduce: {}", out_dir.join(path).display())));
        let folder = check.evidence.first().and_then(|path| Path::new(path).parent());
        lines.extend(folder.map(|folder| format!("node logs: {}", out_dir.join(folder).display())));
    }
    lines
}

/// One sentence on a failure, with no full stop: that of its known fault, or else one made of its findings.
pub(super) fn what_went_wrong(check: &CheckReport) -> String {
    let summary = check.known_fault_details.as_ref().map_or("", |fault| fault.summary.trim());
    if let Some(first) = summary.split(". ").next().filter(|first| !first.is_empty()) {
        return first.trim_end_matches('.').to_owned();
    }
    let ids = check.finding_ids();
    let harm = ids.iter().find_map(|id| harm_of(*id));
    match (ids.contains(&FindingId::FalseSuccess), harm) {
        _ if check.provoked => "loadproof did not recognise a fault that it caused on purpose".to_owned(),
        (true, Some(harm)) => format!("the load exits 0, but {harm}"),
        (true, None) => "the load exits 0, although it has not loaded everything".to_owned(),
        (false, harm) => harm.unwrap_or("the check found a fault that this release has no words for").to_owned(),
    }
}

/// Where its known fault is reported, if that is safe to link to.
pub(super) fn upstream_link(check: &CheckReport) -> Option<&str> {
    check.known_fault_details.as_ref()?.link.as_deref().filter(|link| link.starts_with("https://"))
}

fn harm_of(finding: FindingId) -> Option<&'static str> {
    Some(match finding {
        FindingId::Missing => "an image is missing on a node",
        FindingId::Merged => "two images become one",
        FindingId::Swapped => "an image gets another's content",
        FindingId::Stale => "a tag keeps its old image",
        FindingId::WrongContent => "an image arrives with other content",
        FindingId::WrongPlatform => "a node gets an image for another platform",
        FindingId::Incomplete => "an image arrives without all its layers",
        FindingId::Misnamed => "an image arrives under a name that no pod can use",
        FindingId::Truncated => "an image's name is cut short",
        FindingId::Unrunnable => "no pod can run the loaded image",
        FindingId::Unexpected => "an image reaches a node that it was not meant for",
        FindingId::Removed => "a loaded image disappears",
        FindingId::GarbageCollected => "the kubelet collects a loaded image",
        FindingId::PulledAnyway | FindingId::PullRequired => "a node pulls an image that it already has",
        FindingId::PullMisrouted => "a pull ignores the node's mirror or proxy settings",
        FindingId::PreloadedUnresolvable => "a preloaded image is not found under its name",
        FindingId::Recreated => "a Job is deleted and made again before it completes",
        FindingId::MalformedName => "a node lists an invalid image name",
        FindingId::StatusMismatch => "a node's status disagrees with its images",
        FindingId::FalseFailure => "the load fails, although every image has arrived",
        FindingId::LoadFailed => "the load refuses valid input",
        FindingId::Hung => "the load never ends",
        FindingId::ListingChanged => "the nodes list other image names than before",
        _ => return None,
    })
}

/// One line for the findings that differ only in their node and evidence.
pub(super) fn finding_lines(findings: &[Finding], with_evidence: bool) -> Vec<String> {
    let key = |finding: &Finding| (finding.strike.clone(), finding.id, finding.image.clone(), finding.message.clone());
    let mut lines = Vec::new();
    for wanted in text::distinct(findings.iter().map(key)) {
        let group = Vec::from_iter(findings.iter().filter(|finding| key(finding) == wanted));
        let (strike, id, image, message) = wanted;
        let id = strike.map_or(id.to_string(), |strike| format!("{id}, in attempt {}", strike.attempt));
        let what = image.filter(|_| message.is_empty()).unwrap_or(message);
        lines.push(if what.is_empty() { id } else { format!("{id}: {what}") });
        if with_evidence {
            lines.extend(evidence_lines(&group));
        }
    }
    lines
}

fn evidence_lines(group: &[&Finding]) -> Vec<String> {
    let line = |evidence: &Vec<String>| {
        let alike = group.iter().filter(|finding| finding.evidence == *evidence);
        let nodes = text::distinct(alike.filter_map(|finding| finding.node.as_deref())).join(", ");
        let evidence = evidence.join("; ").replace('\n', "\n    ");
        match (nodes.is_empty(), evidence.is_empty()) {
            (true, true) => None,
            (true, false) => Some(format!("  {evidence}")),
            (false, true) => Some(format!("  on {nodes}")),
            (false, false) => Some(format!("  on {nodes}: {evidence}")),
        }
    };
    text::distinct(group.iter().map(|finding| &finding.evidence)).into_iter().filter_map(line).collect()
}

pub(super) fn ending(load: &LoadReport) -> String {
    load.status.map_or("did not end".to_owned(), |status| format!("exited {status}"))
}

fn load_lines(load: &LoadReport) -> Vec<String> {
    let mut lines = vec![format!("  the loader {}: {}", ending(load), load.command)];
    if load.status != Some(0) {
        lines.extend(text::tail(&load.output, 6).lines().map(|line| format!("    | {line}")));
    }
    lines
}
