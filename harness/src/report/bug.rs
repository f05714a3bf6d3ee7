//! A failed check as an issue for its provider's maintainers, in their own form.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use loadproof_cluster::{
    command::quote,
    provider::{self, Topic},
};
use loadproof_model::{Error::BadInput, text};

use super::{CellReport, CheckReport, REPORT_FILE, Verdict, describe, markdown};
use crate::stored;

/// An issue that has not been filed.
#[derive(Debug)]
pub struct Issue {
    /// Its title, as plain text.
    pub title: String,
    /// Its text, as Markdown.
    pub body: String,
    /// Where to file it.
    pub form: String,
    /// The upstream report that it would repeat.
    pub earlier: Option<String>,
}

/// The issue about the check whose folder this is.
pub fn of_folder(folder: &Path) -> Result<Issue> {
    let (cell, check) = find(folder)?;
    let script = stored::text(&folder.join("reproduce.sh")).unwrap_or_default();
    let facts = provider::of(cell.provider).facts();
    let topic = |topic: &Topic| match topic {
        Topic::Got => got(&check),
        Topic::Expected => expected(&check),
        Topic::Steps => steps(&script, &cell, folder),
        Topic::Remarks => remarks(&cell, &check),
        Topic::Provider => items(&[
            (&format!("{} version", cell.provider), &cell.provider_version),
            ("Node image", &cell.node_image),
            ("Kubernetes", &cell.kubernetes_version),
            ("containerd", &cell.containerd_version),
        ]),
        Topic::Runtime => items(&[("Runtime", &runtime(&cell))]),
        Topic::System => {
            let machine = cell.notes.iter().find_map(|note| note.strip_prefix(CellReport::MACHINE));
            items(&[("OS", machine.unwrap_or_default()), ("Architecture", &cell.architecture)])
        }
    };
    let section = |(heading, topics): &(&str, &[Topic])| {
        format!("{heading}\n\n{}", Vec::from_iter(topics.iter().map(topic)).join("\n"))
    };
    let title = format!("{}{}", facts.bug_form.title, title(&cell, &check));
    Ok(Issue {
        title: text::one_line(&title),
        body: text::inert(&Vec::from_iter(facts.bug_form.sections.iter().map(section)).join("\n")),
        form: format!("https://github.com/{}/issues/new", facts.repository),
        earlier: check.known_fault_details.and_then(|fault| fault.link),
    })
}

fn find(folder: &Path) -> Result<(CellReport, CheckReport)> {
    let bad = |why: &str| BadInput(format!("{} {why}", folder.display()));
    let whole = folder.canonicalize().map_err(|error| bad(&format!("cannot be opened: {error}")))?;
    let top = whole.ancestors().find(|above| above.join(REPORT_FILE).is_file());
    let top = top.with_context(|| bad("has no report.json above it; keep the run's whole folder"))?;
    let is_it = |check: &CheckReport| {
        check.reproducer.iter().chain(&check.evidence).any(|file| top.join(file).parent() == Some(&whole))
    };
    for cell in stored::report(top)?.cells {
        let Some(check) = cell.checks.iter().find(|check| is_it(check)).cloned() else { continue };
        let is_a_fault = check.verdict == Verdict::Fail && !check.provoked;
        ensure!(is_a_fault, bad(&format!("shows no fault of {}: its verdict is `{}`", cell.provider, check.verdict)));
        ensure!(cell.loader.is_none(), bad(&format!("is about a --loader, and not about {}", cell.provider)));
        return Ok((cell, check));
    }
    bail!(bad("is no check's folder; name one such as target/loadproof/kind-podman/multi-image-merge/batch"))
}

/// A known fault has words of its own. Of another, it names the command, the harm and the input.
fn title(cell: &CellReport, check: &CheckReport) -> String {
    let what = describe::what_went_wrong(check);
    if check.known_fault_details.as_ref().is_some_and(|fault| !fault.summary.is_empty()) {
        return what;
    }
    let words = check.loads.last().and_then(|load| shlex::split(&load.command)).unwrap_or_default();
    let verb = words.iter().skip(1).take(2).map(String::as_str);
    let command = format!("`{}`", Vec::from_iter([&*cell.provider.to_string()].into_iter().chain(verb)).join(" "));
    let what = what.strip_prefix("the load ").map_or(format!("{command}: {what}"), |rest| format!("{command} {rest}"));
    format!("{what} ({}, on {})", check.check.replace('-', " "), cell.runtime)
}

fn got(check: &CheckReport) -> String {
    let mut lines = describe::finding_lines(&check.findings, true);
    for load in &check.loads {
        lines.extend([String::new(), format!("The load {}:", describe::ending(load)), load.output.clone()]);
    }
    let listing = check.actual_listing.iter().map(|listing| format!("\nThe nodes list:\n\n{}\n", fenced(listing)));
    format!("{}\n{}", fenced(&lines.join("\n")), String::from_iter(listing))
}

fn expected(check: &CheckReport) -> String {
    // The listing of a known fault is held to its own, wrong, snapshot.
    let healthy = check.expected_listing.iter().filter(|listing| Some(*listing) != check.actual_listing.as_ref());
    let listing = healthy.map(|listing| format!("\nThe nodes should list:\n\n{}\n", fenced(listing)));
    format!("That {}.\n{}", markdown::escape(&check.claim), String::from_iter(listing))
}

fn steps(script: &str, cell: &CellReport, folder: &Path) -> String {
    let lines: Vec<String> = script.lines().filter_map(bare_command).collect();
    if lines.is_empty() {
        return "There is no script for this check.\n".to_owned();
    }
    let (provider, runtime) = (cell.provider.to_string(), cell.runtime.to_string());
    let commands = fenced(&lines.join("\n").replace("\"$provider\"", &provider).replace("\"$runtime\"", &runtime));
    let folded =
        |config: String| format!("\n<details><summary>cluster.yaml</summary>\n\n{}\n\n</details>\n", fenced(&config));
    let config = stored::text(&folder.join("cluster.yaml")).map(folded).unwrap_or_default();
    format!(
        "The attached folder has the images, and `sh reproduce.sh` runs all of this and removes the cluster. \
         It exits 1 while the fault exists.\n\n{commands}\n{config}"
    )
}

/// A line of a reproducer as one would type it, if it does something that matters.
fn bare_command(line: &str) -> Option<String> {
    const VARIABLES: [&str; 4] = ["cluster=", "node_image=", "helper_image=", "socket="];
    let (verb, rest) = line.split_once(' ').unwrap_or((line, ""));
    match verb {
        "run" => Some(rest.to_owned()),
        "load" => rest.splitn(3, ' ').nth(2).map(str::to_owned),
        "shim" => Some(format!("mkdir -p only-{rest} && ln -sf \"$(command -v \"$runtime\")\" only-{rest}/{rest}")),
        "expect" => {
            let [expectation, image, node, marker, pod, _]: [String; 6] = shlex::split(rest)?.try_into().ok()?;
            let place = quote(&serde_json::json!({"spec": {"nodeName": node}}).to_string());
            let should = if expectation == "absent" { "not start".to_owned() } else { format!("print {marker}") };
            let flags = "--rm -i --restart Never --image-pull-policy Never";
            Some(format!("kubectl run {pod} {flags} --image {} --overrides {place} # should {should}", quote(&image)))
        }
        "cannot_tell" => Some(format!("# {}", shlex::split(rest)?.concat())),
        _ if line.starts_with("export KUBECONFIG") => None,
        "export" | "mkdir" | "env" | "\"$provider\"" => Some(line.to_owned()),
        _ => VARIABLES.iter().any(|variable| line.starts_with(variable)).then(|| line.to_owned()),
    }
}

fn remarks(cell: &CellReport, check: &CheckReport) -> String {
    let mut lines = vec![format!("Found by the check {} of loadproof.", check.id())];
    let lab = "loadproof's lab, which puts runtimes and nodes together from packages";
    lines.extend(cell.used_the_lab().then(|| format!("The {} nodes ran in {lab}.", cell.nodes)));
    lines.extend(cell.stand_ins.iter().map(|(part, instead)| format!("In place of {part} ran {instead}.")));
    let with_a_way_round = check.known_fault_details.iter().filter(|fault| !fault.avoid.is_empty());
    lines.extend(with_a_way_round.map(|fault| format!("To avoid it: {}.", fault.avoid)));
    markdown::escape(&lines.join(" ")) + "\n"
}

fn runtime(cell: &CellReport) -> String {
    let store = cell.image_store.map(|store| format!(", {store} image store")).unwrap_or_default();
    let user = if cell.rootless { "rootless" } else { "rootful" };
    format!("{} {}, {user}, {} client{store}", cell.runtime, cell.runtime_version, cell.client())
}

fn items(facts: &[(&str, &str)]) -> String {
    let known = facts.iter().filter(|(_, value)| !value.is_empty());
    known.map(|(what, value)| format!("- {what}: {}\n", markdown::escape(value))).collect()
}

fn fenced(text: &str) -> String {
    markdown::fenced(text.trim_end())
}

#[cfg(test)]
mod tests {
    use loadproof_model::finding::{Finding, FindingId, FindingId::*};
    use rstest::rstest;

    use super::*;
    use crate::report::{LoadReport, samples};

    #[test]
    fn the_functions_of_a_reproducer_are_no_commands() {
        assert_eq!(include_str!("../trial/reproduce.sh").lines().find_map(bare_command), None);
    }

    #[rstest]
    #[case(&[FalseSuccess], "`kind load image-archive` exits 0, although it has not loaded everything (not a tar, on podman)")]
    #[case(&[FalseSuccess, Missing], "`kind load image-archive` exits 0, but an image is missing on a node (not a tar, on podman)")]
    #[case(&[Merged], "`kind load image-archive`: two images become one (not a tar, on podman)")]
    fn a_title_names_the_command_and_the_harm(#[case] found: &[FindingId], #[case] expected: &str) {
        let mut check = CheckReport::new("s", "not-a-tar", Verdict::Fail);
        check.findings = found.iter().map(|id| Finding::new(*id, "")).collect();
        let command = "'/my bin/kind' load image-archive --name a a.tar".to_owned();
        check.loads = vec![LoadReport { command, status: Some(0), output: String::new() }];
        assert_eq!(title(&samples::varied().cells[0], &check), expected);
    }

    #[rstest]
    #[case("run \"$runtime\" load -i a.tar", "\"$runtime\" load -i a.tar")]
    #[case("load loads 300 \"$provider\" load docker-image 'a b'", "\"$provider\" load docker-image 'a b'")]
    #[case("env A=1 \"$provider\" load a &", "env A=1 \"$provider\" load a &")]
    #[case("cannot_tell 'from here on the check pulls'", "# from here on the check pulls")]
    #[case(
        "expect arrives a:v1 n s/c/a p '{}'",
        r#"kubectl run p --rm -i --restart Never --image-pull-policy Never --image a:v1 --overrides '{"spec":{"nodeName":"n"}}' # should print s/c/a"#
    )]
    fn a_step_is_told_with_the_bare_tools(#[case] line: &str, #[case] bare: &str) {
        assert_eq!(bare_command(line).as_deref(), Some(bare));
    }
}
