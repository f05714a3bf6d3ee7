//! The host's limits that break clusters in ways that look like something else.

use std::path::{Path, PathBuf};

use loadproof_harness::{cache::Cache, discovery::Inotify, plan::RuntimeKind};

use super::{Health, Line};
use crate::setup::{Outline, RuntimeSource};

/// The kubelet's default `image-gc-high-threshold`, which k3d keeps and kind turns off.
const COLLECTION_PERCENT: u64 = 85;

/// What kind's guide to known issues advises.
const ADVISED_INSTANCES: usize = 512;

pub(super) async fn examine(outline: &Outline, cache: &Cache) -> Vec<Line> {
    let mut lines = vec![Health::Ready.line(format!("the cache is {}", cache.root().display()))];
    let is_rootless = |(_, source): &(_, RuntimeSource)| match source {
        RuntimeSource::User(runtime) => runtime.rootless,
        other => matches!(other, RuntimeSource::UserWithOurService(_)),
    };
    let uid = if outline.runtimes.iter().any(is_rootless) { rustix::process::geteuid().as_raw() } else { 0 };
    lines.extend(Inotify::of_user(uid).map(inotify));
    for (kind, source) in &outline.runtimes {
        let Some(folder) = storage(*kind, source, cache).await else { continue };
        if let Ok(disk) = rustix::fs::statvfs(&folder) {
            lines.extend(fullness(*kind, &folder, disk.f_bavail, disk.f_blocks));
        }
    }
    lines
}

fn inotify(Inotify { limit, used }: Inotify) -> Line {
    let text = format!("{used} of {limit} inotify instances are in use");
    if limit >= ADVISED_INSTANCES {
        return Health::Ready.line(text);
    }
    Health::Note.line(format!("{text}; several clusters at once may need more\n  to mend it: {}", Inotify::MEND))
}

/// A folder on the disk that holds the runtime's containers, unless that disk is in a virtual machine.
async fn storage(kind: RuntimeKind, source: &RuntimeSource, cache: &Cache) -> Option<PathBuf> {
    match source {
        RuntimeSource::Lab(_) => cache.root().ancestors().find(|folder| folder.exists()).map(Path::to_owned),
        RuntimeSource::User(runtime) if runtime.socket != runtime.engine_socket => None,
        _ => {
            let field = if kind == RuntimeKind::Docker { "{{.DockerRootDir}}" } else { "{{.Store.GraphRoot}}" };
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
         to mend it: free some space, or create them with `--k3s-arg '--kubelet-arg=image-gc-high-threshold=100@all'`"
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
