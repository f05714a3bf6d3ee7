//! What a check puts on the host: archives, images in the runtime, and the `docker` shim.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result};
use loadproof_cluster::{
    api,
    archive::digest,
    cache,
    command::{Command, Record},
    store,
};
use loadproof_model::{judge::lookup_name, text::short_id};

use super::{Host, Outcome, Stop, Trial, reproduce::Step};
use crate::{
    fixture::{Archive, Image},
    keeper::sweep::{self, Kind},
};

/// A name that cannot carry the run's id, held under a lock.
pub(super) struct Literal {
    name: String,
    note_to_keeper: PathBuf,
    _lock: File,
}

impl<'a> Host<'a> {
    /// The check's own folder, where loaders run. It is handed over with the reproducer.
    pub fn folder(&self) -> &'a Path {
        &self.0.state.folder
    }

    /// The image given with `--upgrade-controller`.
    pub fn upgrade_controller(&self) -> Option<&'a str> {
        self.0.state.shared.settings.upgrade_controller.as_deref()
    }

    /// Runs a command that must succeed on the host, in the check's folder, and records it for the reproducer.
    pub async fn run(&self, command: Command) -> Outcome<String> {
        self.record(Step::Run(command.clone()));
        Ok(command.dir(self.folder()).run().await.and_then(Record::into_stdout)?)
    }

    /// Writes an archive into the check's folder, and gives back its relative name.
    pub async fn write(&self, file: &str, archive: Archive) -> Outcome<String> {
        let path = self.folder().join(file);
        fs::create_dir_all(path.parent().unwrap_or(self.folder()))?;
        let path = tokio::task::spawn_blocking(move || archive.write(&path).map(|()| path)).await??;
        // The kernel's clock for files is coarse, and minikube takes archives of one name, size and date for one.
        File::open(path)?.set_modified(SystemTime::now())?;
        Ok(file.to_owned())
    }

    /// Puts images into the runtime, as a build would. A load of images does this by itself.
    pub async fn stage(&self, images: &[Image]) -> Outcome {
        let runtime = &self.cluster().plan.runtime;
        let _changing = self.state.shared.changing_host_images().await;
        let mut new = Vec::new();
        // In full, as podman would put a name with no registry under `localhost/`.
        for image in images.iter().map(|image| image.named(lookup_name(&image.name))) {
            let before = self.log().on_host.insert(image.name.clone(), image.fixture.id().to_owned());
            if before.as_deref() == Some(image.fixture.id()) {
                continue;
            }
            if before.is_some() {
                // Otherwise the old content would be left with no name, and nobody to remove it.
                self.run(runtime.cli().args(["rmi", &image.name])).await?;
            }
            new.push(image);
        }
        if !new.is_empty() {
            let file = self.write(&self.new_file_name("host"), Archive::docker(&new)).await?;
            self.timed("stage", self.run(runtime.cli().args(["load", "-i", &file]))).await?;
        }
        Ok(())
    }

    /// Removes a staged image from the runtime.
    pub async fn remove(&self, image: &Image) -> Outcome {
        let name = lookup_name(&image.name);
        self.log().on_host.remove(&name);
        let _changing = self.state.shared.changing_host_images().await;
        self.run(self.cluster().plan.runtime.cli().args(["rmi", &name])).await.map(drop)
    }

    /// Reserves a name that must be literal. Skips the check if the user has an image of that name.
    pub async fn reserve(&self, name: &str) -> Outcome {
        let name = lookup_name(name);
        let file = format!("locks/name-{}.lock", short_id(&digest(name.as_bytes())));
        let lock =
            cache::lock(&self.state.shared.cache.root().join(file), &format!("finish with the image name {name}"))
                .await?;
        match api::runtime(&self.cluster().plan.runtime)?.inspect_image(&name).await {
            Ok(_) => {
                return Err(Stop::Skip(format!(
                    "the runtime already has an image named {name}, and we will not touch it"
                )));
            }
            Err(error) if api::is_not_found(&error) => {}
            Err(error) => return Err(error.into()),
        }
        if self.state.variant.attempt > 1 {
            for node in self.cluster().nodes() {
                node.output(store::of(&node).untag(&name)).await?;
            }
        }
        let note_to_keeper = self.state.clusters[0].keeper.home.own_literal_image(&name)?;
        self.log().literals.push(Literal { name, note_to_keeper, _lock: lock });
        Ok(())
    }

    /// A folder in the check's own with one program, `name`, that runs the runtime's client.
    pub fn shim(&self, name: &str) -> loadproof_model::Result<PathBuf> {
        let folder = self.folder().join(format!("only-{name}"));
        let file = folder.join(name);
        if !file.exists() {
            let client = loadproof_cluster::command::quote(&self.cluster().plan.runtime.program.to_string_lossy());
            let write = || {
                fs::create_dir_all(&folder)?;
                fs::write(&file, format!("#!/bin/sh\nexec {client} \"$@\"\n"))?;
                fs::set_permissions(&file, fs::Permissions::from_mode(0o755))
            };
            write().with_context(|| format!("cannot write {}", file.display()))?;
        }
        Ok(folder)
    }
}

impl Trial {
    /// Removes the literal names from the host, then frees their locks.
    pub(crate) async fn release_names(&self) -> Result<()> {
        let literals = std::mem::take(&mut self.log().literals);
        for literal in literals {
            let _changing = self.state.shared.changing_host_images().await;
            sweep::remove(&api::runtime(&self.cluster().plan.runtime)?, Kind::Image, &literal.name).await?;
            fs::remove_file(&literal.note_to_keeper)?;
        }
        Ok(())
    }
}
