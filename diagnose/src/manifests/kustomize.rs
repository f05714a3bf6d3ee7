//! Renders a kustomization with the user's own program, since only that gives what they will apply.

use std::path::Path;

use anyhow::Context;
use loadproof_cluster::command::{Command, quote};
use loadproof_model::{Error, Result, text};

/// The names that Kustomize looks for.
const FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// The folder to render, if this is a kustomization or holds one.
pub(super) fn folder_of(path: &Path) -> Option<&Path> {
    if path.is_file() && FILES.iter().any(|name| path.ends_with(name)) {
        return path.parent().map(|folder| if folder == "" { Path::new(".") } else { folder });
    }
    FILES.iter().any(|name| path.join(name).is_file()).then_some(path)
}

/// `reader` is the command that takes manifests on standard input.
pub(super) async fn render(folder: &Path, reader: &str) -> Result<String> {
    // Neither program may take the folder for a flag.
    let folder = if folder.to_string_lossy().starts_with('-') { Path::new(".").join(folder) } else { folder.into() };
    let programs = [["kubectl", "kustomize"], ["kustomize", "build"]];
    let program = programs.into_iter().find(|[program, _]| which::which(program).is_ok()).with_context(|| {
        let folder = folder.display();
        format!("{folder} is a kustomization, and neither kubectl nor kustomize is on PATH to render it; install one")
    })?;
    let record = Command::of(program).arg(&folder).run().await?;
    let failure = format!("`{}` {}: {}", record.command, record.ending(), text::tail(&record.stderr, 5));
    match record.status {
        Some(0) => Ok(record.stdout),
        Some(_) => Err(Error::BadInput(format!(
            "{failure}; if it needs flags or a newer Kustomize, run `kustomize build {} | {reader}` with them",
            quote(&folder.to_string_lossy())
        ))),
        None => Err(Error::CouldNotTell(failure.into())),
    }
}
