//! The host's limits that break clusters in ways that look like something else.

use std::path::{Path, PathBuf};

use loadproof_cluster::{
    cache::Cache,
    runtime::{
        self,
        host::Host,
        room::{Room, Scarce},
    },
};
use loadproof_model::{cell::RuntimeKind, text};

use super::{Health, Line};
use crate::setup::{Outline, RuntimeSource};

/// The kubelet's default `image-gc-high-threshold`, which k3d keeps and kind turns off.
const COLLECTION_PERCENT: u64 = 85;

/// The shared cluster's two, and two clusters of one beside it.
const NODES_OF_A_RUN: usize = 4;

pub(super) async fn examine(outline: &Outline, cache: &Cache) -> Vec<Line> {
    let mut lines = vec![Health::Ready.line(format!("the cache is {}", cache.root().display()))];
    for (kind, source) in &outline.runtimes {
        if let Some(runtime) = source.foreseen(*kind, None).await {
            let host = match source {
                RuntimeSource::User(_) => Host::of(&runtime).await.ok(),
                _ => Host::this_machine(),
            };
            lines.extend(host.into_iter().flat_map(|host| machine(*kind, &host, Room::on(&runtime, &host))));
        }
        let Some(folder) = storage(*kind, source, cache).await else { continue };
        if let Ok(disk) = rustix::fs::statvfs(&folder) {
            lines.extend(fullness(*kind, &folder, disk.f_bavail, disk.f_blocks));
        }
    }
    lines
}

fn machine(kind: RuntimeKind, host: &Host, room: Option<Room>) -> Vec<Line> {
    let mut lines = vec![Health::Ready.line(format!("{kind}'s machine: {host}"))];
    if host.has_cgroup_v1 {
        lines.push(Health::Note.line(
            "Kubernetes 1.35 and later refuse cgroup v1. A run tells its kubelets to accept it\n  \
             for your own clusters: `failCgroupV1: false` in a kubelet patch of kind, or \
             `--k3s-arg '--kubelet-arg=fail-cgroupv1=false@all'`",
        ));
    }
    if let Some(Room { nodes, scarce }) = room.filter(|room| room.nodes < NODES_OF_A_RUN) {
        let what = if scarce == Scarce::Memory { "its memory is" } else { "its free inotify instances are" };
        let outcome = if nodes + 1 < NODES_OF_A_RUN { "needs 3, and may fail" } else { "takes longer than with 4" };
        lines.push(Health::Note.line(format!(
            "{what} enough for about {}; a full run {outcome}\n  to fix it: {}",
            text::count(nodes, "node"),
            scarce.mend()
        )));
    }
    lines
}

/// A folder on the disk that holds the runtime's containers, unless that disk is in a virtual machine.
async fn storage(kind: RuntimeKind, source: &RuntimeSource, cache: &Cache) -> Option<PathBuf> {
    match source {
        RuntimeSource::Lab(_) => cache.root().ancestors().find(|folder| folder.exists()).map(Path::to_owned),
        RuntimeSource::User(runtime) if runtime.socket != runtime.engine_socket => None,
        _ => {
            let field = runtime::of(kind).storage_template;
            Some(source.client()?.args(["info", "--format", field]).output().await.ok()?.trim().into())
        }
    }
}

/// The kubelet counts reserved blocks as used, and `df` leaves them out.
fn fullness(kind: RuntimeKind, folder: &Path, available: u64, capacity: u64) -> Option<Line> {
    let percent = 100u64.saturating_sub(available.saturating_mul(100).checked_div(capacity)?);
    let text = format!("{kind}'s disk ({}) is {percent} % full by the kubelet's count", folder.display());
    if percent < COLLECTION_PERCENT {
        return Some(Health::Ready.line(text));
    }
    Some(Health::Note.line(format!(
        "{text}\n  from {COLLECTION_PERCENT} %, your own k3d clusters delete imported images that no pod uses\n  \
         to fix it: free some space, or create them with `--k3s-arg '--kubelet-arg=image-gc-high-threshold=100@all'`"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warning_starts_where_the_kubelet_starts_collecting() {
        let health = |available| fullness(RuntimeKind::Docker, Path::new("/"), available, 1000).unwrap().health;
        assert_eq!([health(160), health(159), health(0)], [Health::Ready, Health::Note, Health::Note]);
        assert_eq!(fullness(RuntimeKind::Docker, Path::new("/"), 0, 0), None);
    }
}
