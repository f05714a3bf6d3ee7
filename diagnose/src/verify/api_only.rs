//! `verify` on a cluster whose nodes cannot be entered. It can find a fault, but never proves that there is none.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt, api::ListParams};
use loadproof_cluster::{api::in_words, find::Found, witness::status};
use loadproof_model::{
    finding::Witness,
    judge::{Evidence, Wanted, judge, lookup_name, malformed_names},
    reference::{is_image_id, is_import_name},
    witness::status::Status,
};

use super::table::{Cell, LISTED, Row, Table};
use crate::{
    answer::Answer,
    survey::{API_ONLY, Request, Survey},
};

/// The nodes, with no store.
pub(super) async fn survey(cluster: &Found, requests: &[Request]) -> Result<Survey> {
    let nodes = Api::<Node>::all(cluster.client().await?);
    let nodes = nodes.list_metadata(&ListParams::default()).await.map_err(in_words).context("cannot list the nodes")?;
    Ok(Survey {
        wanted: requests.iter().map(|request| Wanted::new(&request.name, None)).collect(),
        evidence: nodes.iter().map(|node| Evidence { node: node.name_any(), ..Evidence::default() }).collect(),
        doubts: vec![API_ONLY.to_owned()],
        ..Survey::default()
    })
}

pub(super) async fn check(cluster: &Found, survey: &Survey, answer: &mut Answer) -> Result<Table> {
    let client = cluster.client().await?;
    let statuses = survey.evidence.iter().map(|evidence| status::observe(&client, &evidence.node));
    let statuses = futures::future::try_join_all(statuses).await?;
    if survey.evidence.iter().any(|evidence| !evidence.pods.is_empty()) {
        answer.add(judge(&survey.wanted, None, &survey.evidence));
    }
    let mut rows: Vec<&str> = survey.wanted.iter().map(|wanted| wanted.name.as_str()).collect();
    if rows.is_empty() {
        for (evidence, status) in survey.evidence.iter().zip(&statuses) {
            answer.findings.extend(malformed_names(&evidence.node, Witness::Status, names(status)));
        }
        rows.extend(statuses.iter().flat_map(names).collect::<BTreeSet<_>>());
    }

    let mut table = Table::of(&survey.evidence);
    for name in rows {
        let cells = survey.evidence.iter().zip(&statuses).map(|(evidence, status)| {
            let state = if status.find(&lookup_name(name)).is_some() { LISTED } else { "not-listed" };
            Cell::of(evidence, name, state)
        });
        table.images.push(Row { name: name.to_owned(), nodes: cells.collect(), ..Row::default() });
    }
    Ok(table)
}

fn names(status: &Status) -> impl Iterator<Item = &str> {
    let all = status.images.iter().flat_map(|image| &image.names).map(String::as_str);
    all.filter(|name| !is_image_id(name) && !is_import_name(name))
}
