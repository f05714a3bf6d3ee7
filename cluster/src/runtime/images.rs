//! The images that a runtime holds.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use loadproof_model::{cell::RuntimeKind, reference::Reference};

use crate::{
    archive::{self, Archive, Importer},
    runtime::Runtime,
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

impl Runtime {
    /// Lists its images.
    pub async fn images(&self) -> loadproof_model::Result<Listing> {
        let format = "{{.ID}} {{.Repository}}:{{.Tag}} {{.Repository}}@{{.Digest}}";
        let lines = self.cli().args(["images", "--no-trunc", "--digests", "--format", format]).output().await?;
        Ok(Listing::parse(self, &lines))
    }
}

impl Listing {
    fn parse(host: &Runtime, lines: &str) -> Self {
        let images = lines.lines().filter_map(|line| line.split_once(' ')).flat_map(|(id, names)| {
            let listed_id = format!("sha256:{}", id.trim_start_matches("sha256:"));
            let names = names.split(' ').filter_map(|name| name.parse().ok());
            names.map(move |name| HostImage { host: host.clone(), name, listed_id: listed_id.clone() })
        });
        Self(images.collect())
    }

    /// The image that the runtime's own client means by `name`. podman tries a short name under `localhost/` first.
    pub fn find(&self, name: &str) -> Option<&HostImage> {
        let reference: Reference = name.parse().ok()?;
        let is_short = !name.starts_with(&format!("{}/", reference.registry));
        let local = self
            .exactly(&format!("localhost/{name}"))
            .filter(|image| is_short && image.host.kind == RuntimeKind::Podman);
        local.or_else(|| self.exactly(name))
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
    pub async fn read(&self) -> loadproof_model::Result<archive::Image> {
        let image =
            self.archive(&Importer::default()).await?.images.into_iter().find(|image| !image.variants.is_empty());
        Ok(image.with_context(|| format!("`{} save {}` wrote no image", self.host.kind, self.name))?)
    }

    /// When it was built, if it says.
    pub async fn created(&self) -> loadproof_model::Result<Option<Timestamp>> {
        let inspect = self.host.cli().args(["image", "inspect", "--format", "{{json .Created}}", &self.listed_id]);
        Ok(serde_json::from_str(&inspect.output().await?).ok())
    }

    /// What a node makes of the archive that `save` writes of it.
    pub async fn archive(&self, importer: &Importer) -> loadproof_model::Result<Archive> {
        Ok(self.save(importer.clone()).await?)
    }

    async fn save(&self, importer: Importer) -> Result<Archive> {
        let command = self.host.cli().args(["save", &self.name.to_string()]);
        let read = command.clone().deadline(SAVE_LIMIT).stream(move |pipe| importer.read(pipe)).await?;
        // The user typed nothing wrong, so this must not stay a `BadInput`.
        read.map_err(|error| anyhow!("cannot read what `{command}` wrote: {error}"))
    }
}

/// The platform of Linux images for a processor, as `uname -m` or Rust names it.
pub fn linux_platform(machine: &str) -> String {
    let architecture = match machine {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "armv7l" | "armv8l" => "arm",
        other => other,
    };
    format!("linux/{architecture}")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(RuntimeKind::Podman, "app:v1", Some("sha256:built"))]
    #[case(RuntimeKind::Podman, "docker.io/library/app:v1", Some("sha256:pulled"))]
    #[case(RuntimeKind::Docker, "app:v1", Some("sha256:pulled"))]
    #[case(RuntimeKind::Docker, "app", None)]
    fn a_name_means_what_it_does_to_the_runtime(
        #[case] kind: RuntimeKind,
        #[case] name: &str,
        #[case] id: Option<&str>,
    ) {
        let host = Runtime::of_client(kind, "unused");
        let lines =
            "sha256:pulled app:v1 app@<none>\nbuilt localhost/app:v1 <none>@<none>\nlost <none>:<none> <none>@<none>\n";
        assert_eq!(Listing::parse(&host, lines).find(name).map(|image| image.listed_id.as_str()), id);
    }
}
