//! Where an archive comes from: a file, a pipe, a folder, or an image of the host.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use loadproof_cluster::{
    archive::{Archive, Importer},
    progress,
    runtime::{discovery::Discovery, images::HostImage},
};
use loadproof_model::{Error::BadInput, cell::RuntimeKind, reference::Reference};
use tokio::task::spawn_blocking;

/// What a path means, by the name that messages give it.
pub(super) async fn read(path: &Path, importer: &Importer) -> Result<(String, Archive)> {
    let Some(name) = image_name(path) else { return Ok((label(path), read_path(path, importer).await?)) };
    let image = find_on_host(name).await?;
    let label = format!("{name}, as {} saves it", image.host.kind);
    let _step = io::stderr().is_terminal().then(|| progress::step(format!("reading {label}")));
    Ok((label, image.archive(importer).await?))
}

pub(crate) async fn read_path(path: &Path, importer: &Importer) -> Result<Archive> {
    let (importer, folder) = (importer.clone(), path.to_owned());
    let input = (path == "-" || !path.is_dir()).then(|| open(path)).transpose()?;
    let _step = io::stderr().is_terminal().then(|| progress::step(format!("reading {}", label(path))));
    let read = move || match input {
        Some(input) => importer.read(input),
        None => importer.read_folder(&folder),
    };
    spawn_blocking(read).await?.with_context(|| format!("cannot read {}", label(path)))
}

/// A word that is no file and does not look like one.
fn image_name(path: &Path) -> Option<&str> {
    let name = path.to_str().filter(|name| name.parse::<Reference>().is_ok())?;
    let is_like_a_file = [".tar", ".tgz", ".gz", ".zst", ".oci"].iter().any(|end| name.ends_with(end));
    (!is_like_a_file && path.symlink_metadata().is_err()).then_some(name)
}

/// Docker's image, or else podman's.
async fn find_on_host(name: &str) -> Result<HostImage> {
    let mut silence = None;
    for kind in [RuntimeKind::Docker, RuntimeKind::Podman] {
        let look = async {
            let Some(runtime) = Discovery::for_reading(kind).await? else { return Ok(None) };
            anyhow::Ok(runtime.images().await?.find(name).cloned())
        };
        match look.await {
            Ok(Some(image)) => return Ok(image),
            Ok(None) => {}
            Err(error) => silence = Some(error),
        }
    }
    match silence {
        Some(error) => bail!("there is no file {name}, and it may be an image, but {error:#}"),
        None => bail!(BadInput(format!("cannot open {name}: it is no file, and no image of Docker or podman here"))),
    }
}

/// A file, or standard input for `-`.
pub(crate) fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    if path == "-" {
        ensure!(!io::stdin().is_terminal(), BadInput("`-` reads a pipe, but standard input is a terminal".to_owned()));
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).map_err(|error| BadInput(format!("cannot open {}: {error}", label(path))))?))
}

/// What messages call a path.
pub(crate) fn label(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}
