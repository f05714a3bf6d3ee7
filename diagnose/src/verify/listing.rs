//! `verify` with no image: lists what the nodes hold, and audits the names.

use std::collections::BTreeSet;

use loadproof_model::{
    judge::{Evidence, Wanted, judge, lookup_name},
    reference::{is_image_id, is_import_name},
    text,
    witness::store::CriImage,
};

use super::table::{ABSENT, Cell, LISTED, Row, Table};
use crate::{answer::Answer, fix::nodes::Nodes};

pub(super) fn audit(fixes: Nodes, answer: &mut Answer) -> Table {
    let nodes = &fixes.survey.evidence[..];
    answer.warnings.extend(old_builds(fixes));
    // Each name that a pod would be let down by is asked for, so that the judge says why.
    let unusable = nodes.iter().flat_map(|evidence| {
        let stored = names(evidence);
        let unusable: Vec<&str> =
            stored.iter().copied().filter(|name| !stored.contains(lookup_name(name).as_str())).collect();
        unusable.into_iter().map(|name| Wanted { nodes: Some(vec![evidence.node.clone()]), ..Wanted::new(name, None) })
    });
    answer.add(judge(&unusable.collect::<Vec<_>>(), None, nodes));

    let mut table = Table::of(nodes);
    for name in nodes.iter().flat_map(names).collect::<BTreeSet<_>>() {
        let cell = |evidence: &Evidence| {
            let is_stored = evidence.store.as_ref().is_some_and(|store| store.names.contains(name));
            Cell::of(evidence, name, if is_stored { LISTED } else { ABSENT })
        };
        let row = Row::listed(name, nodes.iter().map(cell).collect());
        if row.nodes.iter().filter_map(|cell| cell.id.as_ref()).collect::<BTreeSet<_>>().len() > 1 {
            answer.warnings.push(format!("{name} is not the same image on every node"));
        }
        table.images.push(row);
    }
    table
}

/// A provider's load of a tag leaves the build before it on the node, with no name that a pod could ask for.
fn old_builds(fixes: Nodes) -> Option<String> {
    let images = fixes.survey.evidence.iter().flat_map(|evidence| &evidence.store).flat_map(|store| &store.images);
    let old: Vec<&CriImage> = images.filter(|image| !image.pinned && image.names().all(is_import_name)).collect();
    let builds = text::count(old.iter().map(|image| &image.id).collect::<BTreeSet<_>>().len(), "old build");
    let mebibytes = old.iter().map(|image| image.size).sum::<u64>().div_ceil(1 << 20);
    let line = fixes.line_to_free_old_builds().filter(|_| !old.is_empty())?;
    Some(format!(
        "the nodes hold {builds} with no tag, of up to {mebibytes} MiB in all; `{line}` frees those not in use"
    ))
}

fn names(evidence: &Evidence) -> BTreeSet<&str> {
    let all = evidence.store.iter().flat_map(|store| &store.names).map(String::as_str);
    all.filter(|name| !is_image_id(name) && !is_import_name(name)).collect()
}
