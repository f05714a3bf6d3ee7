//! `loadproof verify`: whether images are on every node of the user's own cluster, as the host has them.

mod api_only;
mod by_digest;
mod listing;
mod probe;
mod requests;
mod table;

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;
use loadproof_harness::{
    exit::Exit,
    finding::{Finding, FindingId, Witness},
    judge::judge,
    text::{self, short_id},
};
use serde_json::json;

use self::table::{Cell, Row, Table};
use crate::{
    answer::{self, Answer},
    own_cluster::{
        OwnCluster, Selection,
        survey::{Request, Survey, survey},
    },
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Images, as a pod names them [default: list the nodes' images and audit their names]
    #[arg(value_name = "IMAGE")]
    images: Vec<String>,
    /// Also check every image in this archive, against the archive's content; `-` for standard input
    #[arg(long = "archive", value_name = "FILE")]
    archives: Vec<PathBuf>,
    /// Also check every image in this Kubernetes YAML or JSON file, or folder of them; `-` for standard input
    #[arg(short = 'f', long = "filename", value_name = "MANIFEST")]
    manifests: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// Also have each node make a container of each image, without running its entry point
    #[arg(long)]
    run: bool,
    /// Accept whatever content the nodes agree on for an image that is neither on the host nor in an archive
    #[arg(long)]
    any_content: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(args: Args) -> Result<Exit> {
    let mut answer = Answer::default();
    let requests = requests::gather(&args, &mut answer).await?;
    let cluster = OwnCluster::find(&args.selection).await?;
    answer.warnings.extend(cluster.warnings.clone());

    let mut survey = match &cluster.local {
        Some(local) => survey(local, &cluster.hosts, &requests).await,
        None => api_only::survey(&cluster, &requests).await?,
    };
    answer.doubts.append(&mut survey.doubts);
    if args.run
        && let Some(signal) = probe::observe(&cluster, &requests, &mut survey.evidence, &mut answer).await
    {
        return Ok(signal);
    }
    let table = match (&cluster.local, requests.is_empty()) {
        (None, _) => api_only::check(&cluster, &survey, &mut answer).await?,
        (Some(_), true) => listing::audit(&survey.evidence, &mut answer),
        (Some(_), false) => check(&requests, &survey, args.any_content, &mut answer),
    };

    if args.json {
        answer::print_json(answer.exit(), [cluster.to_json(), json!(table), json!(answer)])?;
    } else {
        let (images, nodes) = (text::count(table.images.len(), "image"), text::count(table.nodes.len(), "node"));
        answer::say(&format!("{cluster}\n"));
        table.print();
        let verb = if requests.is_empty() { "listed on" } else { "verified on" };
        answer.print(&format!("{images} {verb} {nodes}; nothing is wrong."));
    }
    Ok(answer.exit())
}

fn check(requests: &[Request], survey: &Survey, any_content: bool, answer: &mut Answer) -> Table {
    let mut judgement = judge(&survey.wanted, None, &survey.evidence);
    let is_asked_for = |finding: &Finding| requests.iter().any(|request| finding.image.as_ref() == Some(&request.name));
    let unrelated = judgement.findings.extract_if(.., |finding| !is_asked_for(finding));
    answer.warnings.extend(unrelated.map(|finding| finding.message).collect::<BTreeSet<_>>());
    answer.add(judgement);

    let mut table = Table::of(&survey.evidence);
    for (request, wanted) in requests.iter().zip(&survey.wanted) {
        let name = &request.name;
        let ids: BTreeSet<&str> = survey.resolved(name).into_iter().map(|image| short_id(&image.id)).collect();
        let is_compared = wanted.content.is_some() || by_digest::is_its_own_proof(name, &survey.evidence);
        answer.doubts.extend(by_digest::doubt(name, &survey.evidence));
        if !is_compared && ids.len() > 1 {
            let finding = Finding::new(FindingId::WrongContent, format!("{name} is not the same image on every node"));
            answer.findings.push(
                finding.about(name).because(format!("IDs {}", Vec::from_iter(ids).join(", "))).seen_by(Witness::Store),
            );
        } else if !is_compared && !any_content && !ids.is_empty() {
            answer.doubts.push(format!(
                "the host has no {name} to compare the nodes' with; give its --archive, or pass --any-content"
            ));
        }
        let source = match survey.on_host.get(name) {
            Some(image) => Some(image.host.kind.to_string()),
            None => request.archived.as_ref().map(|_| "archive".to_owned()),
        };
        let state = if is_compared { "ok" } else { "present" };
        let cell = |evidence| Cell::of(evidence, &wanted.lookup_name(), state).judged(name, evidence, &answer.findings);
        table.images.push(Row {
            name: name.clone(),
            expected_id: wanted.content.as_ref().map(|content| content.id.clone()),
            source,
            nodes: survey.evidence.iter().map(cell).collect(),
        });
    }
    table
}
