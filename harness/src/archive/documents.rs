//! The parts of an archive's JSON that decide names, IDs and completeness.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

/// An index, a manifest or a config. A stream shows a blob before anything says which of them it is.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Document {
    #[serde(deserialize_with = "or_default")]
    pub manifests: Vec<Descriptor>,
    pub config: Option<Descriptor>,
    #[serde(deserialize_with = "or_default")]
    pub layers: Vec<Descriptor>,
    pub rootfs: Option<RootFs>,
    os: Option<String>,
    architecture: Option<String>,
    variant: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
    pub platform: Option<Platform>,
    #[serde(deserialize_with = "or_default")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Platform {
    os: Option<String>,
    architecture: Option<String>,
    variant: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct RootFs {
    #[serde(deserialize_with = "or_default")]
    pub diff_ids: Vec<String>,
}

/// One image in `manifest.json`. Go reads field names in any case, and some tools write them in lower case.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct DockerImage {
    #[serde(alias = "config")]
    pub config: String,
    #[serde(default, alias = "repoTags", deserialize_with = "or_default")]
    pub repo_tags: Vec<String>,
    #[serde(default, alias = "layers", deserialize_with = "or_default")]
    pub layers: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OciLayout {
    pub image_layout_version: Option<String>,
}

impl Document {
    /// A config's platform.
    pub(super) fn platform(&self) -> String {
        platform_name([&self.os, &self.architecture, &self.variant])
    }

    /// Whether any of it could be needed later. Attestations and Docker's per-layer files are JSON too.
    pub(super) fn is_relevant(&self) -> bool {
        !self.manifests.is_empty()
            || self.rootfs.is_some()
            || self.config.as_ref().is_some_and(|config| !config.digest.is_empty())
    }
}

impl Descriptor {
    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(super) fn platform(&self) -> Option<String> {
        self.platform.as_ref().map(|platform| platform_name([&platform.os, &platform.architecture, &platform.variant]))
    }

    pub(super) fn is_index(&self) -> bool {
        self.media_type.ends_with("image.index.v1+json") || self.media_type.ends_with("manifest.list.v2+json")
    }

    /// Provenance, an SBOM or a signature, which buildx and Docker list beside the images that they describe.
    pub(super) fn is_attestation(&self) -> bool {
        self.annotation("vnd.docker.reference.type").is_some()
            || self.annotation("io.containerd.manifest.subject").is_some()
            || self.platform().is_some_and(|platform| platform == "unknown/unknown")
    }
}

fn platform_name([os, architecture, variant]: [&Option<String>; 3]) -> String {
    let known = |part: &Option<String>| part.clone().filter(|part| !part.is_empty());
    let required = [os, architecture].map(|part| known(part).unwrap_or_else(|| "unknown".to_owned()));
    required.into_iter().chain(known(variant)).collect::<Vec<_>>().join("/")
}

/// Go writes an empty list or map as `null`.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
