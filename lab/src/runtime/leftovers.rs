//! What an engine leaves behind: helper processes, mounts, its namespace and its run folder.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use futures::future::join_all;
use loadproof_cluster::command::Command;

use super::{process::Process, spec::Spec};

/// The processes in the runtime's own network namespace that were given its run folder: conmon, shims, DNS.
pub(super) fn helpers(spec: &Spec) -> Vec<Process> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|found| (found.dev(), found.ino()));
    let Some(namespace) = spec.namespace.as_deref().and_then(identity) else { return Vec::new() };
    let is_helper = |id: &u32| {
        let folder = Path::new("/proc").join(id.to_string());
        let words = || String::from_utf8_lossy(&fs::read(folder.join("cmdline")).unwrap_or_default()).into_owned();
        identity(&folder.join("ns/net")) == Some(namespace) && words().contains(&*spec.run.to_string_lossy())
    };
    let ids = fs::read_dir("/proc").into_iter().flatten().flatten();
    ids.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(is_helper)
        .filter_map(Process::find)
        .collect()
}

/// Removes all of it. The storage stays.
pub(super) async fn remove(spec: &Spec) -> Result<()> {
    // A conmon stays for 5 minutes after each exec. Asked to end, it would run podman and create the run folder again.
    join_all(helpers(spec).into_iter().map(Process::kill)).await;

    let table = || fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    for mount in mounts_under(&table(), &[&spec.home, &spec.run]) {
        // It may have gone with another one.
        Command::of(["umount", "--lazy"]).arg(mount).run().await?;
    }
    if let Some(mount) = mounts_under(&table(), &[&spec.run]).first() {
        anyhow::bail!("cannot unmount {}", mount.display());
    }
    if spec.run.exists() {
        fs::remove_dir_all(&spec.run).with_context(|| format!("cannot remove {}", spec.run.display()))?;
    }
    Ok(())
}

/// The mount points strictly inside these folders, the latest first.
fn mounts_under(table: &str, folders: &[&Path]) -> Vec<PathBuf> {
    let unescape = |field: &str| {
        PathBuf::from(field.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\"))
    };
    let points = table.lines().rev().filter_map(|line| line.split(' ').nth(4)).map(unescape);
    points.filter(|point| folders.iter().any(|folder| point.starts_with(folder) && point != folder)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_mounts_are_listed() {
        let table = [r"/", r"/my\040lab", r"/my\040lab/data", r"/my\040lab-2/data", r"/my\040lab/data/merged"]
            .map(|point| format!("1 1 0:1 / {point} rw - tmpfs tmpfs rw\n"))
            .concat();
        let expected = ["/my lab/data/merged", "/my lab/data"].map(PathBuf::from);
        assert_eq!(mounts_under(&table, &[Path::new("/my lab")]), expected);
    }
}
