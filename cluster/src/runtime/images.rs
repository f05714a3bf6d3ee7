//! The images that a runtime holds.

use std::{fs::File, time::Duration};

use anyhow::{Context, Result, anyhow};
use bollard::{Docker, query_parameters::ListImagesOptions};
use jiff::Timestamp;
use loadproof_model::{Error::BadInput, cell::ImageStore, judge::lookup_name, reference::Reference};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    archive::{self, Archive, Importer, Platform},
    runtime::{Runtime, as_json, is_not_found},
};

/// How long a runtime may take to write images out.
pub const SAVE_LIMIT: Duration = Duration::from_secs(900);

/// A runtime's images.
#[derive(Debug)]
pub struct Listing(Vec<HostImage>);

/// One name of an image on the host.
#[derive(Clone, Debug)]
pub struct HostImage {
    /// The runtime that holds it.
    pub host: Runtime,
    /// The name, as the runtime lists it.
    pub name: Reference,
    /// What the runtime calls its ID: the digest of its config, manifest or index, depending on the image store.
    pub listed_id: String,
}

/// An image of the host, looked up by one name.
#[derive(Clone, Debug)]
pub struct Described {
    /// The image, under the name that the runtime has for it.
    pub image: HostImage,
    /// Its layers.
    pub diff_ids: Vec<String>,
    /// Its size, unpacked.
    pub size: u64,
    /// Of an index, that of the build which the runtime would run.
    pub platform: Option<Platform>,
}

/// The part of `image inspect` that Docker and podman have in common.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Inspected {
    id: String,
    repo_tags: Option<Vec<String>>,
    repo_digests: Option<Vec<String>>,
    #[serde(default)]
    size: u64,
    os: Option<String>,
    architecture: Option<String>,
    variant: Option<String>,
    #[serde(rename = "RootFS")]
    root: Root,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Root {
    layers: Option<Vec<String>>,
}

impl Runtime {
    /// As [`Listing::find`], without the seconds that it can take to list every image.
    pub async fn look_up(&self, typed: &str) -> Result<Option<Described>> {
        let reference: Reference = typed.parse().map_err(|malformed| BadInput(format!("{malformed}")))?;
        let Some(answer) = self.inspect(&without_needless_tag(typed, &reference)).await? else { return Ok(None) };
        let Inspected { id, repo_tags, repo_digests, size, os, architecture, variant, root } =
            serde_json::from_value(answer)
                .with_context(|| format!("cannot read what {} says of {typed}", self.kind))?;
        let own: Vec<Reference> = repo_tags.iter().chain(&repo_digests).flatten().flat_map(|it| it.parse()).collect();
        let exact = own.iter().find(|name| name.lookup_name() == reference.lookup_name());
        // No name fits if the runtime took the word for the start of an ID.
        let Some(name) = exact.or_else(|| self.name_meant(typed, own.iter())) else { return Ok(None) };
        let image = HostImage { host: self.clone(), name: name.clone(), listed_id: whole_id(&id) };
        let parts = Vec::from_iter([os, architecture, variant].into_iter().flatten().filter(|part| !part.is_empty()));
        let platform = parts.join("/").parse().ok();
        Ok(Some(Described { image, diff_ids: root.layers.unwrap_or_default(), size, platform }))
    }

    /// Which of its names the runtime takes `typed` for. podman tries a short name under `localhost/`, then on Docker Hub,
    /// then under any registry.
    pub fn name_meant<'a>(
        &self,
        typed: &str,
        mut names: impl Iterator<Item = &'a Reference> + Clone,
    ) -> Option<&'a Reference> {
        let reference: Reference = typed.parse().ok()?;
        let exactly = |wanted: String| names.clone().find(|name| name.lookup_name() == wanted);
        if !self.facts().completes_short_names || typed.starts_with(&format!("{}/", reference.registry)) {
            return exactly(reference.lookup_name());
        }
        let local = lookup_name(&format!("localhost/{typed}"));
        let found = exactly(local.clone()).or_else(|| exactly(reference.lookup_name()));
        found.or_else(|| names.find(|name| name.lookup_name().ends_with(local.trim_start_matches("localhost"))))
    }

    /// A name as the runtime prints it.
    pub fn spelling_of(&self, name: &Reference) -> String {
        if self.facts().completes_short_names { name.to_string() } else { name.familiar() }
    }

    /// Lists its images.
    pub async fn images(&self) -> Result<Listing> {
        if let Some(api) = self.image_api()? {
            let listed = as_json(api.list_images(None::<ListImagesOptions>).await);
            let listed = listed.with_context(|| format!("{} does not list its images", self.kind))?;
            let of_one = |one: &Value| {
                let names = ["RepoTags", "RepoDigests"].into_iter().filter_map(|key| one[key].as_array()).flatten();
                self.under_each_name(one["Id"].as_str().unwrap_or_default(), names.filter_map(Value::as_str))
            };
            return Ok(Listing(listed.as_array().into_iter().flatten().flat_map(of_one).collect()));
        }
        let format = "{{.ID}} {{.Repository}}:{{.Tag}} {{.Repository}}@{{.Digest}}";
        let lines = self.cli().args(["images", "--no-trunc", "--digests", "--format", format]).output().await?;
        Ok(Listing::parse(self, &lines))
    }

    /// Hands to `read` what `save` writes with these arguments.
    pub async fn save<T: Send + 'static>(
        &self,
        arguments: &[&str],
        read: impl FnOnce(File) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let command = self.cli().arg("save").args(arguments).deadline(SAVE_LIMIT);
        // The user typed nothing wrong, so this must not stay a `BadInput`.
        command.clone().stream(read).await?.map_err(|error| anyhow!("cannot read what `{command}` wrote: {error:#}"))
    }

    /// The same for one image, whichever platform it is for.
    pub async fn save_one<T: Send + 'static>(
        &self,
        name: &str,
        read: impl FnOnce(File) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let refusal = match self.save(&[name], read.clone()).await {
            Err(refusal) if self.image_store == ImageStore::Containerd => refusal,
            saved => return saved,
        };
        // Docker saves an index that lacks its own platform, as after `pull --platform`, only if it is told another.
        let Ok(Some(Described { platform: Some(platform), .. })) = self.look_up(name).await else {
            return Err(refusal);
        };
        self.save(&[&format!("--platform={platform}"), name], read).await.map_err(|_| refusal)
    }

    /// Passes over what is no name, such as `<none>:<none>`.
    fn under_each_name<'a>(&self, id: &str, names: impl Iterator<Item = &'a str>) -> Vec<HostImage> {
        let names = names.filter_map(|name| name.parse().ok());
        names.map(|name| HostImage { host: self.clone(), name, listed_id: whole_id(id) }).collect()
    }

    /// podman's API takes a short name for Docker Hub's, which its client does not.
    fn image_api(&self) -> Result<Option<Docker>> {
        Ok(self.api()?.filter(|_| !self.facts().completes_short_names))
    }

    async fn inspect(&self, name: &str) -> Result<Option<Value>> {
        if let Some(api) = self.image_api()? {
            return match as_json(api.inspect_image(name).await) {
                Err(error) if is_not_found(&error) => Ok(None),
                answer => answer.map(Some).with_context(|| format!("{} does not describe {name}", self.kind)),
            };
        }
        let record = self.cli().args(["image", "inspect", name]).run().await?;
        let complaint = record.stderr.to_lowercase();
        if !record.succeeded() && ["no such image", "image not known"].iter().any(|words| complaint.contains(words)) {
            return Ok(None);
        }
        Ok(serde_json::from_str::<Vec<Value>>(&record.into_stdout()?)?.pop())
    }
}

impl Listing {
    fn parse(host: &Runtime, lines: &str) -> Self {
        let rows = lines.lines().filter_map(|line| line.split_once(' '));
        Self(rows.flat_map(|(id, names)| host.under_each_name(id, names.split(' '))).collect())
    }

    /// The image that the runtime's own client means by `name`.
    pub fn find(&self, name: &str) -> Option<&HostImage> {
        let meant = self.0.first()?.host.name_meant(name, self.0.iter().map(|image| &image.name))?;
        self.0.iter().find(|image| image.name == *meant)
    }

    /// Every name.
    pub fn iter(&self) -> impl Iterator<Item = &HostImage> {
        self.0.iter()
    }

    /// The image that a node would mean by `name`.
    pub fn exactly(&self, name: &str) -> Option<&HostImage> {
        let wanted = name.parse::<Reference>().ok()?.lookup_name();
        self.0.iter().find(|image| image.name.lookup_name() == wanted)
    }
}

impl HostImage {
    /// Reads the image as `save` streams it, which is the one way to its config digest that every image store has.
    pub async fn read(&self) -> Result<archive::Image> {
        let image =
            self.archive(&Importer::default()).await?.images.into_iter().find(|image| !image.variants.is_empty());
        image.with_context(|| format!("`{} save {}` wrote no image", self.host.kind, self.name))
    }

    /// When it was built, if it says.
    pub async fn created(&self) -> Result<Option<Timestamp>> {
        let described = self.host.inspect(&self.listed_id).await?.context("the image has gone")?;
        Ok(described["Created"].as_str().and_then(|time| time.parse().ok()))
    }

    /// What a node makes of the archive that `save` writes of it.
    pub async fn archive(&self, importer: &Importer) -> Result<Archive> {
        let importer = importer.clone();
        self.host.save_one(&self.name.to_string(), move |pipe| Ok(importer.read(pipe)?)).await
    }
}

fn whole_id(id: &str) -> String {
    format!("sha256:{}", id.trim_start_matches("sha256:"))
}

/// A runtime finds nothing under both a tag and a digest.
fn without_needless_tag(typed: &str, reference: &Reference) -> String {
    reference.tag.as_ref().map_or_else(|| typed.to_owned(), |tag| typed.replacen(&format!(":{tag}@"), "@", 1))
}

#[cfg(test)]
mod tests {
    use loadproof_model::cell::RuntimeKind;
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(RuntimeKind::Podman, "app:v1", Some("sha256:built"))]
    #[case(RuntimeKind::Podman, "docker.io/library/app:v1", Some("sha256:pulled"))]
    #[case(RuntimeKind::Docker, "app:v1", Some("sha256:pulled"))]
    #[case(RuntimeKind::Docker, "app", None)]
    #[case(RuntimeKind::Podman, "web:v1", Some("sha256:elsewhere"))]
    #[case(RuntimeKind::Docker, "web:v1", None)]
    fn a_name_means_what_it_does_to_the_runtime(
        #[case] kind: RuntimeKind,
        #[case] name: &str,
        #[case] id: Option<&str>,
    ) {
        let host = Runtime::of_client(kind, "unused");
        let lines = "sha256:pulled app:v1 app@<none>\nbuilt localhost/app:v1 <none>@<none>\nelsewhere x.test/web:v1\nlost <none>:<none> <none>@<none>\n";
        assert_eq!(Listing::parse(&host, lines).find(name).map(|image| image.listed_id.as_str()), id);
    }
}
