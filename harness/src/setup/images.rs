//! Brings images to a runtime with the host's client, so that the user's logins, mirrors and certificates apply.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use loadproof_cluster::{
    cache::Cache,
    progress, provider,
    runtime::{PROXY_VARIABLES, Runtime},
};
use loadproof_lab::Setup;
use loadproof_model::{
    cell::{ImageStore, ProviderKind},
    reference::Reference,
};

const PULL_DEADLINE: Duration = Duration::from_secs(30 * 60);

/// The full name under which the runtime has this image, if it has it.
pub(crate) async fn find(runtime: &Runtime, image: &str) -> Option<String> {
    let (typed, found) = (image.parse::<Reference>().ok()?, runtime.look_up(image).await.ok()??.image.name);
    // What was typed may have a tag beside its digest.
    Some(if typed.lookup_name() == found.lookup_name() { typed } else { found }.to_string())
}

/// The image's full name. It is pulled unless the runtime has it.
pub(super) async fn ensure(runtime: &Runtime, image: &str, setup: Setup) -> Result<String> {
    let reference: Reference = image.parse()?;
    if let Some(name) = find(runtime, image).await {
        return Ok(name);
    }
    // podman's client pulls by itself, from outside the lab's namespace. Docker's leaves it to the engine inside.
    ensure!(
        runtime.facts().client_pulls || runtime.lab_reason.is_none(),
        "the lab's docker has no route to a registry, so it cannot pull {image}: use a Docker of your own or \
         `--runtime podman`, or bring an archive with `loadproof lab exec docker -- docker load -i FILE`"
    );
    let mut pull = runtime.cli().args(["pull", "--quiet", &reference.lookup_name()]).deadline(PULL_DEADLINE);
    // The lab keeps the caller's proxy and logins from its runtimes, but a pull needs them.
    pull.env.retain(|name, _| !PROXY_VARIABLES.contains(&name.as_str()) && name != "DOCKER_CONFIG");
    ensure!(setup == Setup::Allowed, "{} lacks {image}, and --no-setup forbids `{pull}`", runtime.kind);
    let _step = progress::step(format!("pulling {image} with {}", runtime.kind));
    pull.output().await.with_context(|| format!("cannot pull {image}"))?;
    Ok(reference.to_string())
}

/// An archive of the pause image that nodes of `node_image` would pull, if they would.
pub(super) async fn pause_archive(
    runtime: &Runtime,
    provider: ProviderKind,
    node_image: &str,
    cache: &Cache,
    setup: Setup,
) -> Result<Option<PathBuf>> {
    let Some(pause) = provider::of(provider).pause_image(runtime, node_image).await? else { return Ok(None) };
    let inspect = runtime.cli().args(["image", "inspect", "--format", "{{.Architecture}}", node_image]);
    let architecture = inspect.output().await?.trim().to_owned();
    let key = format!("pause/{}-{architecture}", pause.replace(['/', ':', '@'], "_"));
    let save = |part: PathBuf| async move {
        let pause = ensure(runtime, &pause, setup).await?;
        let save = runtime.save_to(part.join("pause.tar"));
        // The containerd store would write an index of all platforms with the blobs of one. Docker 28 can be told not to.
        let one_platform = save.clone().args(["--platform", &format!("linux/{architecture}"), &pause]);
        if runtime.image_store != ImageStore::Containerd || one_platform.output().await.is_err() {
            save.arg(&pause).output().await?;
        }
        Ok(())
    };
    Ok(Some(cache.entry(&key, save).await.context("cannot save the pause image")?.join("pause.tar")))
}
