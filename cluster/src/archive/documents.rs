//! The parts of an archive's JSON that decide names, IDs and completeness.
//!
//! `oci-spec` refuses documents that a node takes, such as a list that is `null`, so the reader has its own types.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de::IgnoredAny};

use super::{
    Platform,
    bounded::{List, Text},
};

/// The name of an image or of a file.
type Name = Text<1024>;

/// Which fields a document has. containerd tells an index from a manifest by them.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Shape {
    pub media_type: Text,
    pub manifests: Present,
    pub config: Present,
    pub layers: Present,
    pub fs_layers: Present,
    rootfs: Present,
    schema_version: Present,
}

/// Whether a field is there, if only as `null`.
#[derive(Debug, Default)]
pub(super) struct Present(pub bool);

/// An index or a manifest.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Listing {
    #[serde(rename = "schemaVersion")]
    _version: Option<i64>,
    #[serde(rename = "annotations")]
    _annotations: Option<Annotations>,
    pub manifests: List<Descriptor>,
    #[serde(deserialize_with = "or_default")]
    pub config: Descriptor,
    pub layers: List<Descriptor>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Descriptor {
    pub media_type: Text,
    pub digest: Text,
    #[serde(deserialize_with = "or_default")]
    pub size: i64,
    platform: Option<Box<PlatformFields>>,
    annotations: Option<Box<Annotations>>,
}

/// The few that matter. A node refuses a document in which any annotation is not a string.
#[derive(Debug)]
struct Annotations {
    containerd_name: Name,
    oci_name: Name,
    has_subject: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct PlatformFields {
    os: Text,
    architecture: Text,
    variant: Text,
}

/// What the importer reads of a config.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Config {
    pub rootfs: Option<RootFs>,
    pub os: Text,
    architecture: Text,
    variant: Text,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct RootFs {
    #[serde(rename = "type")]
    _kind: Text,
    diff_ids: List<Text>,
}

/// The fields of a config that people edit, with the types that a node insists on.
#[derive(Deserialize)]
#[expect(dead_code, reason = "only whether it parses matters")]
pub(super) struct Settings {
    created: Option<Timestamp>,
    config: Option<Process>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
#[expect(dead_code, reason = "only whether it parses matters")]
struct Process {
    user: Option<String>,
    working_dir: Option<String>,
    env: Option<Vec<Option<String>>>,
    entrypoint: Option<Vec<Option<String>>>,
    cmd: Option<Vec<Option<String>>>,
    labels: Option<HashMap<String, Option<String>>>,
}

/// One image in `manifest.json`. Go reads field names in any case, and some tools write them in lower case.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct DockerImage {
    #[serde(alias = "config")]
    pub config: Name,
    #[serde(alias = "repoTags", alias = "repotags")]
    pub repo_tags: List<Name>,
    #[serde(alias = "layers")]
    pub layers: List<Name>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct OciLayout {
    pub image_layout_version: Text,
}

impl Shape {
    pub(super) fn describes_images(&self) -> bool {
        self.manifests.0 || self.config.0 || self.layers.0 || self.rootfs.0 || self.schema_version.0
    }
}

impl<'de> Deserialize<'de> for Present {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self(true))
    }
}

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let all = HashMap::<String, Option<String>>::deserialize(deserializer)?;
        let get = |key: &str| all.get(key).and_then(Option::as_deref).unwrap_or_default();
        Ok(Self {
            containerd_name: Name::new(get("io.containerd.image.name"))?,
            oci_name: Name::new(get("org.opencontainers.image.ref.name"))?,
            has_subject: !get("vnd.docker.reference.type").is_empty()
                || !get("io.containerd.manifest.subject").is_empty(),
        })
    }
}

impl Config {
    pub(super) fn platform(&self) -> Platform {
        Platform::new(&self.os, &self.architecture, &self.variant)
    }

    pub(super) fn diff_ids(&self) -> &[Text] {
        self.rootfs.as_ref().map_or(&[], |rootfs| &rootfs.diff_ids)
    }
}

impl Descriptor {
    pub(super) fn containerd_name(&self) -> Option<&str> {
        Some(&*self.annotations.as_ref()?.containerd_name).filter(|name| !name.is_empty())
    }

    pub(super) fn oci_name(&self) -> Option<&str> {
        Some(&*self.annotations.as_ref()?.oci_name).filter(|name| !name.is_empty())
    }

    pub(super) fn platform(&self) -> Option<Platform> {
        self.platform.as_ref().map(|fields| Platform::new(&fields.os, &fields.architecture, &fields.variant))
    }

    /// Provenance, an SBOM or a signature, which buildx and Docker list beside the images that they describe.
    pub(super) fn is_attestation(&self) -> bool {
        self.annotations.as_ref().is_some_and(|notes| notes.has_subject)
            || self.platform.as_ref().is_some_and(|platform| &*platform.os == "unknown")
    }
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
