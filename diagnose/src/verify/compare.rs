//! `verify` with images: compares what each node holds with what was asked for.

use std::collections::BTreeSet;

use loadproof_model::{
    finding::{Finding, FindingId, Witness},
    judge::judge,
    text::short_id,
};

use super::{
    Question, by_digest, mend,
    table::{Cell, Row, Table},
};
use crate::{
    answer::Answer,
    survey::{Request, Survey},
};

pub(super) fn check(requests: &[Request], survey: &Survey, question: &Question, answer: &mut Answer) -> Table {
    let mut judgement = judge(&survey.wanted, None, &survey.evidence);
    let names: BTreeSet<&String> = requests.iter().map(|request| &request.name).collect();
    let is_asked_for = |finding: &Finding| finding.image.as_ref().is_some_and(|image| names.contains(image));
    let unrelated = judgement.findings.extract_if(.., |finding| !is_asked_for(finding));
    answer.warnings.extend(unrelated.map(|finding| finding.message).collect::<BTreeSet<_>>());
    judgement.findings.iter_mut().for_each(|finding| blame_the_kubelet(finding, survey));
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
        } else if !is_compared && !question.any_content && !ids.is_empty() {
            answer.doubts.push(format!(
                "the host has no {name} to compare the nodes' with; give its --archive, or pass --any-content; {}",
                mend::leave_out(name)
            ));
        }
        let pulled = survey.nodes_that_pulled_another(name);
        if !pulled.is_empty() && !question.any_content {
            answer.doubts.push(format!(
                "{} pulled {name}, and the host has another build; load the host's if you mean that one, or else pass \
                 --any-content",
                pulled.join(" and ")
            ));
        }
        // With --run, a pod has shown what the kubelet does.
        for evidence in survey.evidence.iter().filter(|evidence| !evidence.pods.contains_key(name)) {
            answer
                .warnings
                .extend(survey.refusal(&evidence.node, name).map(|(_, why)| why.warning(&evidence.node, name)));
        }
        let source = match survey.on_host.get(name) {
            Some(image) => Some(image.host.kind.to_string()),
            None => request.archived.as_ref().map(|_| "archive".to_owned()),
        };
        let state = |node: &str| match is_compared {
            true if pulled.contains(&node) => "pulled",
            true => "ok",
            false => "present",
        };
        table.images.push(Row {
            name: name.clone(),
            expected_id: wanted.content.as_ref().map(|content| content.id.clone()),
            source,
            nodes: survey
                .evidence
                .iter()
                .map(|evidence| Cell::of(evidence, &wanted.lookup_name(), state(&evidence.node)))
                .collect(),
        });
    }
    table
}

/// A pod that finds no image on a node that has it may have been refused (KEP-2535).
fn blame_the_kubelet(finding: &mut Finding, survey: &Survey) {
    if let (FindingId::Missing, Some(node), Some(name)) = (finding.id, &finding.node, &finding.image)
        && let Some((_, refusal)) = survey.refusal(node, name)
    {
        finding.id = FindingId::PullRequired;
        finding.message = format!("{name} is on the node, but its kubelet does not let a pod use it without a pull");
        finding.evidence.push(refusal.to_string());
    }
}
