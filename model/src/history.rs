//! Many reports as one table for each set-up, with checks down and releases across, and where each fault began and ended.

use std::collections::{BTreeMap, BTreeSet};

use semver::Version;

use crate::{
    cell::{Client, ImageStore},
    known_faults::release_of,
    report::{CellReport, CheckReport, Report, Verdict, merged_by},
    text,
};

/// The releases of one provider on one set-up.
#[derive(Clone, Debug)]
pub struct Series {
    /// As in `kind on podman, lab nodes`.
    pub title: String,
    /// From the oldest. Of a check that ran twice, the worse result stays.
    pub releases: Vec<CellReport>,
}

/// A fault in releases that follow each other.
#[derive(Clone, Debug, PartialEq)]
pub struct Episode {
    /// A known fault's id, or else the findings.
    pub fault: String,
    /// Where it began, as in `in 0.20.0, after 0.19.0`.
    pub began: String,
    /// Where it ended.
    pub ended: String,
    /// The checks that it failed in just these releases.
    pub checks: Vec<String>,
}

impl Series {
    /// One for each set-up in the reports.
    pub fn all_in(reports: &[&Report]) -> Vec<Self> {
        let cells = reports.iter().flat_map(|report| &report.cells);
        let mut by_title: BTreeMap<String, Vec<CellReport>> = BTreeMap::new();
        for mut cell in merged_by(cells, |cell| (title(cell), cell.provider_version.clone())) {
            // They test our diagnosis, and not the release.
            cell.checks.retain(|check| !check.provoked);
            by_title.entry(title(&cell)).or_default().push(cell);
        }
        let series = |(title, mut releases): (String, Vec<CellReport>)| {
            let version = |text: &str| Version::parse(text).ok().or_else(|| release_of(text));
            // A build that tells no version is taken for the newest.
            releases.sort_by_key(|cell| (version(&cell.provider_version).is_none(), version(&cell.provider_version)));
            Self { title, releases }
        };
        by_title.into_iter().map(series).collect()
    }

    /// Every fault, with the checks that tell the same story together.
    pub fn episodes(&self) -> Vec<Episode> {
        let ids = BTreeSet::from_iter(self.releases.iter().flat_map(|cell| &cell.checks).map(CheckReport::id));
        let mut stories: BTreeMap<[String; 3], Vec<String>> = BTreeMap::new();
        for id in ids {
            self.stories_of(&id).into_iter().for_each(|story| stories.entry(story).or_default().push(id.clone()));
        }
        stories.into_iter().map(|([fault, began, ended], checks)| Episode { fault, began, ended, checks }).collect()
    }

    /// A release in which the check was not run, was skipped or could not check says nothing either way.
    fn stories_of(&self, id: &str) -> Vec<[String; 3]> {
        let told = self.releases.iter().filter_map(|cell| {
            let check = cell.check(id)?;
            matches!(check.verdict, Verdict::Pass | Verdict::Fail).then(|| (cell, fault_of(check)))
        });
        let told: Vec<(&CellReport, Option<String>)> = told.collect();
        let spells: Vec<&[(&CellReport, Option<String>)]> = told.chunk_by(|a, b| a.1 == b.1).collect();
        let story = |(index, spell): (usize, &&[(&CellReport, Option<String>)])| {
            let ((first, fault), (last, _)) = (spell.first()?, spell.last()?);
            let began = match index.checked_sub(1).and_then(|before| spells[before].last()) {
                Some((before, _)) => step(before, first),
                None => format!("in {} or before", first.provider_version),
            };
            let ended = match spells.get(index + 1).and_then(|after| after.first()) {
                Some((after, None)) => step(last, after),
                Some((after, Some(other))) => format!("{}; it then fails as {other}", step(last, after)),
                None => format!("after {}, if at all", last.provider_version),
            };
            Some([fault.clone()?, began, ended])
        };
        spells.iter().enumerate().filter_map(story).collect()
    }
}

fn fault_of(check: &CheckReport) -> Option<String> {
    let (verdict, findings) = check.settled();
    (verdict == Verdict::Fail).then(|| check.known_fault.clone().unwrap_or_else(|| text::joined(findings)))
}

/// A release brings its own nodes, and the cause may be theirs.
fn step(from: &CellReport, to: &CellReport) -> String {
    let step = format!("in {}, after {}", to.provider_version, from.provider_version);
    match (&from.containerd_version, &to.containerd_version) {
        (old, new) if old == new => step,
        (old, new) => format!("{step}, as containerd went from {old} to {new}"),
    }
}

fn title(cell: &CellReport) -> String {
    let rootless = if cell.rootless { "rootless " } else { "" };
    let parts = [
        Some(format!("{} on {rootless}{}", cell.provider, cell.runtime)),
        (cell.client() == Client::Remote).then(|| "as a remote client".to_owned()),
        (cell.image_store == Some(ImageStore::Containerd)).then(|| "with the containerd image store".to_owned()),
        cell.loader.as_ref().map(|loader| format!("with the loader `{loader}`")),
        Some(format!("{} nodes", cell.nodes)),
    ];
    text::joined(parts.into_iter().flatten())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::{
        cell::RuntimeKind,
        finding::{Finding, FindingId},
        report::samples,
    };

    /// `result` is `p`ass, `s`kip, `e`rror, `k`nown or `f`ail.
    fn release(version: &str, result: char) -> Report {
        let verdicts = [('p', Verdict::Pass), ('s', Verdict::Skip), ('e', Verdict::Error)];
        let verdict = verdicts.iter().find(|(letter, _)| *letter == result).map_or(Verdict::Fail, |(_, own)| *own);
        let mut check = CheckReport::new("s", "c", verdict);
        check.findings.extend((verdict == Verdict::Fail).then(|| Finding::new(FindingId::Merged, "")));
        check.known_fault = (result == 'k').then(|| "k#1".to_owned());
        let mut report = samples::minimal();
        (report.cells[0].provider_version, report.cells[0].checks) = (version.to_owned(), vec![check]);
        report
    }

    fn told(reports: &[Report]) -> Vec<String> {
        let episodes = Series::all_in(&Vec::from_iter(reports)).iter().flat_map(Series::episodes).collect::<Vec<_>>();
        episodes.iter().map(|one| format!("{} | {} | {}", one.fault, one.began, one.ended)).collect()
    }

    #[rstest]
    #[case("pppp", &[])]
    #[case("kkkk", &["k#1 | in 0.8.0 or before | after 0.11.0, if at all"])]
    #[case("pffp", &["merged | in 0.9.0, after 0.8.0 | in 0.11.0, after 0.10.0"])]
    #[case("pesk", &["k#1 | in 0.11.0, after 0.8.0 | after 0.11.0, if at all"])]
    #[case("skes", &["k#1 | in 0.9.0 or before | after 0.9.0, if at all"])]
    #[case("kfss", &["k#1 | in 0.8.0 or before | in 0.9.0, after 0.8.0; it then fails as merged", "merged | in 0.9.0, after 0.8.0 | after 0.9.0, if at all"])]
    fn a_fault_is_placed_only_by_releases_with_a_verdict(#[case] results: &str, #[case] expected: &[&str]) {
        let mut reports = Vec::from_iter((8..).zip(results.chars()).map(|(n, one)| release(&format!("0.{n}.0"), one)));
        reports.reverse();
        assert_eq!(told(&reports), expected);
    }

    #[test]
    fn a_pass_does_not_hide_a_failure_of_the_same_release_and_another_runtime_ends_no_fault() {
        let mut reports = [release("1.0.0", 'k'), release("1.0.0", 'p'), release("2.0.0", 'p')];
        reports[2].cells[0].runtime = RuntimeKind::Docker;
        assert_eq!(told(&reports), ["k#1 | in 1.0.0 or before | after 1.0.0, if at all"]);
    }

    #[test]
    fn a_change_of_containerd_is_named_as_a_possible_cause() {
        let mut reports = [release("1.0.0", 'k'), release("2.0.0", 'p')];
        (reports[0].cells[0].containerd_version, reports[1].cells[0].containerd_version) = ("1.7".into(), "2".into());
        assert!(told(&reports)[0].ends_with("as containerd went from 1.7 to 2"));
    }
}
