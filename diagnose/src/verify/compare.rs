//! `verify` with images: compares what each node holds with what was asked for.

use std::collections::BTreeSet;

use loadproof_model::{
    finding::{Finding, FindingId, Witness},
    judge::{Evidence, judge, lookup_name},
    text::short_id,
};

use super::{
    Question, mend,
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
        let is_compared = wanted.content.is_some() || is_its_own_proof(name, &survey.evidence);
        answer.doubts.extend(doubt_of_an_untagged(name, &survey.evidence));
        if !is_compared && ids.len() > 1 {
            let finding = Finding::new(FindingId::WrongContent, format!("{name} is not the same image on every node"));
            let ids = Vec::from_iter(ids).join(", ");
            answer.findings.push(finding.about(name).because(format!("IDs {ids}")).seen_by(Witness::Store));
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
        for Evidence { node, .. } in survey.evidence.iter().filter(|evidence| !evidence.pods.contains_key(name)) {
            answer.warnings.extend(survey.refusal(node, name).map(|(_, why)| why.warning(node, name)));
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
        let expected_id = wanted.content.as_ref().map(|content| content.id.clone());
        let cells = survey.evidence.iter().map(|one| Cell::of(one, &wanted.lookup_name(), state(&one.node)));
        table.images.push(Row { name: name.clone(), expected_id, source, nodes: cells.collect() });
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

/// Whether the name has a digest, and leads to content with that digest on every node that has it.
fn is_its_own_proof(name: &str, nodes: &[Evidence]) -> bool {
    let Some((_, digest)) = name.split_once('@') else { return false };
    let mut known = nodes.iter().filter_map(|evidence| evidence.store.as_ref()?.details.get(&lookup_name(name)));
    known.all(|details| details.target == digest)
}

/// containerd makes a container from the first name that the CRI list has for an image. With no tag, that may be a
/// tidied `import-…` name that it does not hold (kind#4028). Only a pod can tell whether this version minds.
fn doubt_of_an_untagged(name: &str, nodes: &[Evidence]) -> Option<String> {
    let is_doubtful = |evidence: &&Evidence| {
        let Some(store) = evidence.store.as_ref().filter(|_| !evidence.pods.contains_key(name)) else { return false };
        let untagged = store.resolve(&lookup_name(name)).filter(|image| image.repo_tags.is_empty());
        untagged.is_some_and(|image| image.names().any(|listed| !store.names.contains(listed)))
    };
    let node = &nodes.iter().find(is_doubtful)?.node;
    Some(format!("{name} has no tag on {node}, and pods of such an image can get CreateContainerError; add --run"))
}
