//! `--image` and `--archive`: a scenario that sends a user's own images through the cell's loaders.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use loadproof_cluster::{
    archive::{self, Archive},
    loader::Input,
    runtime::Runtime,
    store::cri::crictl,
    wait,
    witness::store,
};
use loadproof_model::{
    Error::BadInput,
    finding::Finding,
    judge::{self, Content, Wanted},
    reference::Reference,
};
use serde::{Deserialize, Serialize};

use super::Suite;
use crate::{
    catalogue::{Check, Loaders, Scenario},
    setup::images,
    trial::{Outcome, Trial},
};

pub(super) const SCENARIO: &str = "own-images";
const SAVE_LIMIT: Duration = Duration::from_secs(900);
const REMOVAL_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
pub(crate) struct OwnImages {
    /// Send this image of the runtime through every loader, and run no other scenario unless one is named; may be repeated
    #[arg(long = "image", value_name = "NAME", value_parser = parse_name, help_heading = "Checks")]
    images: Vec<String>,
    /// The same for an archive, through every loader of archives
    #[arg(long = "archive", value_name = "FILE", value_parser = |path: &str| std::path::absolute(path), help_heading = "Checks")]
    archives: Vec<PathBuf>,
}

impl OwnImages {
    pub(super) fn scenario_name(&self) -> Option<&'static str> {
        (!self.images.is_empty() || !self.archives.is_empty()).then_some(SCENARIO)
    }

    /// Refuses a faulty archive, for which no loader is to blame.
    pub(super) fn validate(&self) -> Result<()> {
        for path in &self.archives {
            let flag = format!("--archive {}", path.display());
            if let Some(Finding { id, message, .. }) = read(path).with_context(|| flag.clone())?.findings.first() {
                bail!(BadInput(format!("{flag}: {id}: {message}; `loadproof inspect` says more")));
            }
        }
        Ok(())
    }

    /// Refuses an image that a cell's runtime lacks.
    pub(super) async fn find_in(&self, runtimes: &[&Runtime]) -> Result<()> {
        for (runtime, name) in runtimes.iter().flat_map(|runtime| self.images.iter().map(move |name| (runtime, name))) {
            if images::find(runtime, name).await.is_none() {
                let whose = if runtime.lab_reason.is_some() { "the lab's " } else { "" };
                let advice = "choose the --runtime that has it, or save it and use --archive";
                bail!(BadInput(format!("--image: {whose}{} has no {name}; {advice}", runtime.kind)));
            }
        }
        Ok(())
    }

    pub(super) fn add_to(&self, suite: Suite) -> Suite {
        let Some(name) = self.scenario_name() else { return suite };
        let mut checks: Vec<Check> = Vec::new();
        for image in self.images.clone() {
            let (name, claim) = words(&image, &checks);
            checks.push(Check::new(name, claim, move |trial| send_image(trial, image.clone())).through(Loaders::Every));
        }
        for path in self.archives.clone() {
            let (name, claim) = words(&path.file_name().unwrap_or_default().to_string_lossy(), &checks);
            let check = Check::new(name, claim, move |trial| send(trial, path.clone(), None));
            checks.push(check.through(Loaders::EachMode(Input::Archives)));
        }
        // The loaders take turns with one name and one ID.
        let checks = checks.into_iter().map(Check::alone).collect();
        suite.with(Scenario { name, story: "", cause: "", advice: "", links: &[], is_seed: false, checks })
    }
}

fn parse_name(name: &str) -> Result<String, String> {
    match name.parse::<Reference>().map_err(|malformed| malformed.to_string())?.digest {
        Some(_) => Err("a load keeps no digest as a name; give the image's tag".to_owned()),
        None => Ok(name.to_owned()),
    }
}

/// A check's name and claim. The name becomes a folder's, and no loader's suffix can make it another check's.
fn words(given: &str, earlier: &[Check]) -> (&'static str, &'static str) {
    let last_part = given.rsplit('/').next().unwrap_or(given).chars().take(40);
    let plain = String::from_iter(last_part).replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    let claim = format!("{given} arrives whole, and every node makes a container of it");
    (format!("{}-{plain}", earlier.len() + 1).to_lowercase().leak(), claim.leak())
}

fn read(path: &Path) -> Result<Archive> {
    archive::read(File::open(path).map_err(|error| BadInput(error.to_string()))?)
}

async fn send_image(trial: Trial, given: String) -> Outcome {
    let runtime = &trial.cluster().runtime;
    let name =
        images::find(runtime, &given).await.with_context(|| format!("{} no longer has {given}", runtime.kind))?;
    // Not in the check's folder, which is handed on with the report.
    let folder = trial.cluster().scratch_folder()?;
    let saved = folder.path().join("image.tar");
    runtime.save_to(&saved).arg(&name).deadline(SAVE_LIMIT).output().await?;
    send(trial.clone(), saved, Some(name).filter(|_| trial.input() == Input::Images)).await
}

/// Loads the archive, or the image that it was saved from. What must arrive is read from the archive either way.
async fn send(trial: Trial, archive: PathBuf, name: Option<String>) -> Outcome {
    let source = name.unwrap_or_else(|| archive.display().to_string());
    let platform = format!("linux/{}", trial.cluster().architecture);
    let mut wanted = Vec::new();
    for image in tokio::task::spawn_blocking(move || read(&archive)).await??.images {
        let Some(variant) = image.variant_for(&platform).or(image.variants.first()) else { continue };
        let content = Content { id: variant.id.clone(), marker: None };
        wanted.extend(image.references().iter().map(|name| Wanted::new(&name.to_string(), Some(content.clone()))));
    }
    wanted.first().with_context(|| format!("{source} holds no image with a name"))?;

    // Before anything is removed: an image that the nodes came with must stay.
    trial.prove_absent(&wanted).await?;
    let outcome = async {
        trial.load_own(wanted.clone(), vec![source]).await?;
        trial.settle_status().await?;
        trial.notice_late_changes().await
    };
    let outcome = outcome.await;
    trial.wind_up(&outcome).await;
    remove(&trial, &judge::focus(&wanted)).await.inspect_err(|_| trial.cluster().retire())?;
    outcome
}

/// Makes room for the next loader.
async fn remove(trial: &Trial, names_and_ids: &[String]) -> Result<()> {
    for node in trial.cluster().nodes() {
        let removal = wait::until("your image to leave the node", REMOVAL_LIMIT, || async {
            let held = store::names(&node).await?;
            let Some(left) = names_and_ids.iter().find(|name| held.contains(*name)) else { return Ok(()) };
            // The CRI takes all names of an image, but does not know every image that the store has.
            node.run(crictl().args(["rmi", left])).await?;
            node.run(loadproof_cluster::store::of(&node).untag(left)).await?;
            bail!("{left} is still there")
        });
        removal.await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{self, Architecture, Fixture, Shape};

    #[test]
    fn an_archive_with_one_unusable_name_is_refused() {
        let (app, file) =
            (Fixture::new("app", Shape::OneLayer, Architecture::Amd64), tempfile::NamedTempFile::new().unwrap());
        let own = OwnImages { archives: vec![file.path().to_owned()], ..OwnImages::default() };
        fixture::Archive::docker(&[app.named("good:v1")]).write(file.path()).unwrap();
        own.validate().unwrap();
        fixture::Archive::docker(&[app.named("good:v1"), app.named("Bad:v1")]).write(file.path()).unwrap();
        let error = own.validate().unwrap_err();
        assert!(matches!(error.downcast_ref(), Some(BadInput(_))) && error.to_string().contains("Bad:v1"));
    }

    #[test]
    fn each_image_and_archive_has_a_check_for_each_loader_in_every_profile() {
        let own =
            OwnImages { images: vec!["a/App_1:v1".into(), "b/App_1:v1".into()], archives: vec!["/my app.tar".into()] };
        let suite = own.add_to(Suite::new(Vec::new(), "", |_, _| None));
        let args: crate::run::scope::Scope = crate::testing::parse_flags("--profile quick").unwrap();
        let (chosen, _) = args.choose(suite.cases("kind".parse().unwrap(), "docker".parse().unwrap()));
        let names = ["1-app-1-v1", "1-app-1-v1-archive", "2-app-1-v1", "2-app-1-v1-archive", "3-my-app-tar"];
        assert_eq!(Vec::from_iter(chosen.iter().map(|case| &case.name)), names);
    }
}
