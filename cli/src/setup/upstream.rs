//! The images that a provider would use if left alone, found beforehand so that we can pull and record them.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use loadproof_harness::{
    cache::Cache,
    plan::{ImageStore, ProviderKind, Runtime},
    text,
};
use loadproof_lab::{Setup, pinned_version};
use regex::bytes::Regex;

use super::{images, providers, web::setting};

/// `None` if the program does not tell, as a script around kind does not.
pub(super) async fn default_node_image(kind: ProviderKind, program: &Path) -> Result<Option<String>> {
    Ok(match kind {
        ProviderKind::Kind => kind_image_in(&std::fs::read(program)?),
        ProviderKind::K3d => {
            let output = providers::version_output(program).await?;
            providers::version_in(&output, "k3s").map(|k3s| format!("docker.io/rancher/k3s:v{}", k3s.replace('+', "-")))
        }
    })
}

/// k3d's helper, by k3d's own variables or else its version.
pub(super) fn tools_image(k3d_version: &str) -> String {
    let tag = || setting("K3D_HELPER_IMAGE_TAG").unwrap_or_else(|| tools_tag(k3d_version).to_owned());
    setting("K3D_IMAGE_TOOLS").unwrap_or_else(|| format!("ghcr.io/k3d-io/k3d-tools:{}", tag()))
}

/// An archive of the pause image that the k3s in `node_image` would pull. `None` if it names none.
pub(super) async fn pause_archive(
    runtime: &Runtime,
    node_image: &str,
    cache: &Cache,
    setup: Setup,
) -> Result<Option<PathBuf>> {
    let Some(pause) = pause_image_in(&k3s_help(runtime, node_image).await?) else { return Ok(None) };
    let inspect = runtime.cli().args(["image", "inspect", "--format", "{{.Architecture}}", node_image]);
    let architecture = inspect.output().await?.trim().to_owned();
    let key = format!("pause/{}-{architecture}", pause.replace(['/', ':', '@'], "_"));
    let save = |part: PathBuf| async move {
        let pause = images::ensure(runtime, &pause, setup).await?;
        let save = runtime.cli().args(["save", "-o"]).arg(part.join("pause.tar"));
        // The containerd store would write an index of all platforms with the blobs of one. Docker 28 can be told not to.
        let one_platform = save.clone().args(["--platform", &format!("linux/{architecture}"), &pause]);
        if runtime.image_store != ImageStore::Containerd || one_platform.output().await.is_err() {
            save.arg(&pause).output().await?;
        }
        Ok(())
    };
    Ok(Some(cache.entry(&key, save).await.context("cannot save the pause image")?.join("pause.tar")))
}

/// The container has no network or privileges, and ends by itself even if we are killed.
async fn k3s_help(runtime: &Runtime, node_image: &str) -> Result<String> {
    let run = runtime.cli().args(["run", "--rm", "--network", "none", "--entrypoint", "timeout", node_image]);
    let record =
        run.args(["-s", "KILL", "20", "k3s", "agent", "--help"]).deadline(Duration::from_secs(90)).run().await?;
    // 125 is the client's own failure; any other status is the image's answer.
    if matches!(record.status, None | Some(125)) {
        anyhow::bail!("`{}` {}\n{}", record.command, record.ending(), text::tail(&record.stderr, 10));
    }
    Ok(record.stdout)
}

/// No command of kind prints its default, but it is the one pinned name among the program's strings.
fn kind_image_in(program: &[u8]) -> Option<String> {
    let pinned = Regex::new("kindest/node:v[0-9.]+@sha256:[0-9a-f]{64}").expect("a valid pattern");
    Some(format!("docker.io/{}", String::from_utf8_lossy(pinned.find(program)?.as_bytes())))
}

/// A k3d that is no release has no helper of its own version.
fn tools_tag(k3d_version: &str) -> &str {
    let is_release =
        semver::Version::parse(k3d_version).is_ok_and(|version| version.pre.is_empty() && version.build.is_empty());
    if is_release { k3d_version } else { pinned_version(ProviderKind::K3d) }
}

fn pause_image_in(help: &str) -> Option<String> {
    let line = help.lines().find(|line| line.trim_start().starts_with("--pause-image"))?;
    Some(line.split_once("(default: \"")?.1.split_once('"')?.0.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_default_is_cut_out_of_its_strings() {
        let image = format!("kindest/node:v1.37.0@sha256:{}", "a1".repeat(32));
        let program = [b"\xff\x00kindest/node:latestdelete", image.as_bytes(), b"bad record"].concat();
        assert_eq!(kind_image_in(&program), Some(format!("docker.io/{image}")));
        assert_eq!(kind_image_in(b"#!/bin/sh\nexec kind \"$@\"\n"), None);
    }

    #[test]
    fn only_a_release_of_k3d_has_its_own_helper() {
        assert_eq!(tools_tag("5.7.4"), "5.7.4");
        assert_eq!(tools_tag("5-dev"), pinned_version(ProviderKind::K3d));
        assert_eq!(tools_tag("5.9.0-12-g0123abc"), pinned_version(ProviderKind::K3d));
    }

    #[test]
    fn the_pause_image_is_the_flags_default() {
        let help = "   --snapshotter value  (default: \"overlayfs\")\n   --pause-image value  (a) b (default: \"x/pause:3.6\")\n";
        assert_eq!(pause_image_in(help).as_deref(), Some("x/pause:3.6"));
        assert_eq!(pause_image_in("   --pause-image value  no default\n"), None);
    }
}
