//! How `inspect`, `verify` and `why` print their answers, and the flags that choose a cluster.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use console::{measure_text_width, style};
use loadproof_cluster::{
    find::{Found, Selection},
    progress,
};
use loadproof_diagnose::answer::Answer;
use loadproof_model::{exit::Exit, finding::Finding, text};
use serde_json::{Value, json};

/// The flags that choose a cluster.
#[derive(Debug, clap::Args)]
pub(crate) struct ClusterFlags {
    /// The kind, k3d or minikube cluster [default: the current context's, or else the only one]
    #[arg(long, value_name = "NAME", conflicts_with = "context")]
    cluster: Option<String>,
    /// The kubeconfig context whose cluster is meant
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig [default: $KUBECONFIG, or else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl ClusterFlags {
    pub(crate) async fn find(self) -> Result<Found> {
        Found::find(&Selection { cluster: self.cluster, context: self.context }, self.kubeconfig.as_deref()).await
    }
}

pub(crate) fn cluster_as_json(found: &Found) -> Value {
    let local = found.local.as_ref();
    json!({"cluster": {
        "name": local.map(|local| &local.name),
        "provider": local.map(|local| local.provider),
        "runtime": local.map(|local| local.runtime.kind),
        "context": found.context,
    }})
}

/// Prints each finding once, with what every node saw beneath it, and then the verdict.
pub(crate) fn print(answer: &Answer, all_is_well: &str) {
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    let mut places = BTreeMap::new();
    for finding in &answer.findings {
        let place = *places.entry((finding.id, &finding.image, &finding.message)).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[place].push(finding);
    }
    for group in &groups {
        let Finding { id, image, message, .. } = group[0];
        let subject = image.as_ref().filter(|image| !message.contains(*image)).map(|image| format!("{image}: "));
        say("");
        say_labelled(style(id).red().bold(), &format!("{}{message}", subject.unwrap_or_default()));
        for finding in group {
            match (&finding.node, finding.evidence.join("; ")) {
                (Some(node), evidence) if evidence.is_empty() => say(&format!("  on {node}")),
                (Some(node), evidence) => say(&format!("  on {node}: {evidence}")),
                (None, _) => finding.evidence.iter().for_each(|line| say(&format!("  {line}"))),
            }
        }
    }
    print_caveats(&answer.warnings, &answer.doubts);
    say("");
    say(&match answer.exit() {
        Exit::Success => all_is_well.to_owned(),
        Exit::Failed => format!("{} found.", text::count(groups.len(), "fault")),
        _ => "No fault found, but not everything could be checked.".to_owned(),
    });
}

/// Prints the fields of `parts` as one object, with the schema's version and the exit code.
pub(crate) fn print_json(exit: Exit, parts: impl IntoIterator<Item = Value>) -> Result<()> {
    let mut all =
        serde_json::Map::from_iter([("schema".to_owned(), 1.into()), ("exit".to_owned(), exit.code().into())]);
    for part in parts {
        all.extend(serde_json::from_value::<serde_json::Map<_, _>>(part)?);
    }
    // The same strings to a parser, but no command to a CI runner.
    progress::say(&serde_json::to_string_pretty(&all)?.replace("##", r"#\u0023"));
    Ok(())
}

pub(crate) fn print_caveats(warnings: &[String], doubts: &[String]) {
    if !warnings.is_empty() || !doubts.is_empty() {
        say("");
    }
    warnings.iter().for_each(|warning| say_labelled(style("warning").yellow(), warning));
    doubts.iter().for_each(|doubt| say_labelled(style("could not check").yellow().bold(), doubt));
}

/// Prints rows in aligned columns. The first is the heading.
pub(crate) fn print_table(rows: &[Vec<String>]) {
    let plain = |cell: &String| text::one_line(cell).replace('\t', " ");
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row.iter().map(plain).collect()).collect();
    let width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    for row in &rows {
        let cells =
            row.iter().zip(&widths).map(|(cell, width)| cell.clone() + &" ".repeat(width - measure_text_width(cell)));
        progress::say(cells.collect::<Vec<_>>().join("  ").trim_end());
    }
}

/// Prints one line, which may hold text from an archive, a node or a pod. Only at its end does a newline break it.
pub(crate) fn say(line: &str) {
    let words = line.trim_end_matches('\n');
    progress::say(&(text::one_line(words) + &line[words.len()..]));
}

pub(crate) fn say_labelled(label: impl std::fmt::Display, line: &str) {
    progress::say(&format!("{label}: {}", text::one_line(line)));
}

/// Prints why a command has no answer, on standard error.
pub(crate) fn print_error(message: &str) {
    progress::note(&text::one_block(message));
}

/// An image's tags, or with none its digest names.
pub(crate) fn title(names: &[String]) -> String {
    let (digests, tags): (Vec<&str>, Vec<&str>) = names.iter().map(String::as_str).partition(|name| name.contains('@'));
    let short = |name: &str| {
        name.split_once('@').map(|(repository, digest)| format!("{repository}@{}…", text::short_id(digest)))
    };
    match (&tags[..], &digests[..]) {
        ([], []) => "(no name)".to_owned(),
        ([], _) => Vec::from_iter(digests.into_iter().filter_map(short)).join(", "),
        _ => tags.join(", "),
    }
}
