//! Warns of a loaded image that a kubelet will not trust, as it once pulled the same ID another way (KEP-2535).

use loadproof_cluster::{node::Node, witness::pulls};
use loadproof_model::witness::pulls::PullRecords;

use crate::Loaded;

/// Each kubelet's records, by node. One that cannot be read gets no warning, as the load may be sound all the same.
pub(super) async fn read(nodes: &[Node]) -> Vec<(String, PullRecords)> {
    let read = nodes.iter().map(async |node| Some((node.name.clone(), pulls::observe(node).await.ok()?)));
    futures::future::join_all(read).await.into_iter().flatten().collect()
}

pub(super) fn warnings(records: &[(String, PullRecords)], loaded: &Loaded) -> Vec<String> {
    let mut warnings = Vec::new();
    for (node, records) in records {
        for (id, name) in loaded.images.iter().flat_map(|image| image.names.iter().map(|name| (&image.id, name))) {
            let warning = records.refusal(id, name).map(|refusal| refusal.warning(node, name));
            warnings.extend(warning.map(|warning| format!("{warning}; `loadproof verify --run {name}` tries it")));
        }
    }
    warnings
}
