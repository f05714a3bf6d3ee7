//! `verify` with no image: lists what the nodes hold, and audits the names.

use std::collections::BTreeSet;

use loadproof_model::{
    judge::{Evidence, Wanted, judge, lookup_name},
    reference::{is_image_id, is_import_name},
    text,
};

use super::table::{ABSENT, Cell, LISTED, Row, Table};
use crate::{answer::Answer, fix::nodes::Nodes};

pub(super) fn audit(fixes: Nodes, answer: &mut Answer) -> Table {
    let nodes = &fixes.survey.evidence[..];
    answer.warnings.extend(old_builds(fixes));
    // Each name that a pod would be let down by is asked for, so that the judge says why.
    let mut unusable = Vec::new();
    for evidence in nodes {
        let stored = names(evidence);
        let wanted = |name: &&str| Wanted { nodes: Some(vec![evidence.node.clone()]), ..Wanted::new(name, None) };
        unusable.extend(stored.iter().filter(|name| !stored.contains(&*lookup_name(name))).map(wanted));
    }
    answer.add(judge(&unusable, None, nodes));

    let mut table = Table::of(nodes);
    for name in nodes.iter().flat_map(names).collect::<BTreeSet<_>>() {
        let cell = |evidence: &Evidence| {
            let is_stored = evidence.store.as_ref().is_some_and(|store| store.names.contains(name));
            Cell::of(evidence, name, if is_stored { LISTED } else { ABSENT })
        };
        let row = Row { name: name.to_owned(), nodes: nodes.iter().map(cell).collect(), ..Row::default() };
        if row.nodes.iter().filter_map(|cell| cell.id.as_ref()).collect::<BTreeSet<_>>().len() > 1 {
            answer.warnings.push(format!("{name} is not the same image on every node"));
        }
        table.images.push(row);
    }
    table
}

/// A provider's load of a tag leaves the build before it on the node, with no name that a pod could ask for.
fn old_builds(fixes: Nodes) -> Option<String> {
    let old = Vec::from_iter(fixes.survey.images().filter(|image| !image.pinned && image.names().all(is_import_name)));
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
