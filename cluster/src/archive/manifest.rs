//! Checks an image's layers against its config, as a node does when it unpacks them.

use anyhow::{Result, bail};
use loadproof_model::{
    finding::{Finding, FindingId},
    text::{count, short_id},
};

use super::{
    Containerd, Platform, Variant,
    bounded::{Budget, Text},
    documents::Config,
    json::Unreadable,
    media::{self, Unpacking},
    stored::Stored,
};

/// An image for one platform, or an artifact.
pub(super) struct Manifest<'a> {
    config: Part<'a>,
    /// The blobs that count as layers.
    layers: Vec<(Part<'a>, Unpacking)>,
    /// The media types of those that do not.
    others: Vec<&'a str>,
}

pub(super) struct Part<'a> {
    pub media_type: &'a str,
    /// An absent one comes with the end of a sentence that says so.
    pub blob: Result<&'a Stored, String>,
}

impl<'a> Manifest<'a> {
    pub(super) fn new(
        config: Part<'a>,
        parts: Vec<Part<'a>>,
        containerd: Containerd,
        budget: &mut Budget,
    ) -> Result<Self> {
        if let Ok(blob) = config.blob {
            match blob.json.config() {
                Ok(config) => budget.spend(config.diff_ids().len().saturating_sub(parts.len()))?,
                Err(Unreadable::PastLimit(cause)) => bail!("blob {} {cause}", short_id(&blob.digest)),
                Err(_) => {}
            }
        }
        let mut manifest = Self { config, layers: Vec::new(), others: Vec::new() };
        for part in parts {
            match media::unpacking(part.media_type, containerd) {
                Some(unpacking) => manifest.layers.push((part, unpacking)),
                None => manifest.others.push(part.media_type),
            }
        }
        Ok(manifest)
    }

    pub(super) fn id(&self) -> Option<&'a str> {
        self.config.blob.as_ref().ok().map(|blob| blob.digest.as_str())
    }

    pub(super) fn platform(&self) -> Option<Platform> {
        self.config().map(Config::platform)
    }

    pub(super) fn variant(&self) -> Option<Variant> {
        let platform = self.config().filter(|config| config.rootfs.is_some())?.platform().to_string();
        let bytes = self.layers.iter().filter_map(|(part, _)| part.blob.as_ref().ok()).map(|blob| blob.size).sum();
        Some(Variant { platform, id: self.id()?.to_owned(), layers: self.layers.len() + self.others.len(), bytes })
    }

    /// A cosign signature has an image's config, but one that names no system.
    pub(super) fn is_artifact(&self) -> bool {
        let system = self.config().filter(|config| config.rootfs.is_some()).map(|config| &*config.os);
        let has_only_other_blobs = self.layers.is_empty() && !self.others.is_empty();
        match system {
            Some("linux" | "windows") => false,
            Some(_) => has_only_other_blobs,
            None => has_only_other_blobs || !media::is_config(self.config.media_type) && self.config.blob.is_ok(),
        }
    }

    pub(super) fn has_every_blob(&self) -> bool {
        self.config.blob.is_ok() && self.layers.iter().all(|(part, _)| part.blob.is_ok())
    }

    pub(super) fn has_other_blobs(&self) -> bool {
        !self.others.is_empty()
    }

    /// containerd 2 passes over any other manifest while it imports.
    pub(super) fn has_config_and_layers(&self) -> bool {
        media::is_config(self.config.media_type) && !self.layers.is_empty()
    }

    /// All that stops a node from unpacking it.
    pub(super) fn faults(&self) -> Vec<Finding> {
        self.faults_needing(|_| true)
    }

    /// The same for a node of its own platform, which has the foreign layers already or fetches them.
    pub(super) fn faults_elsewhere(&self) -> Vec<Finding> {
        self.faults_needing(|part| part.blob.is_ok() || !media::is_foreign(part.media_type))
    }

    fn faults_needing(&self, is_needed: impl Fn(&Part) -> bool) -> Vec<Finding> {
        let of_the_config = self.config_fault().or_else(|| self.settings_fault());
        of_the_config.into_iter().chain(self.content_faults(is_needed)).collect()
    }

    pub(super) fn config_fault(&self) -> Option<Finding> {
        let cause = match &self.config.blob {
            Ok(blob) => blob.json.config().err()?.to_string(),
            Err(absence) => absence.clone(),
        };
        Some(Finding::new(FindingId::Incomplete, format!("the config {cause}")))
    }

    pub(super) fn settings_fault(&self) -> Option<Finding> {
        let cause = self.config.blob.as_ref().ok()?.json.settings_fault()?;
        Some(Finding::new(FindingId::Unrunnable, format!("the config for {} {cause}", self.platform()?)))
    }

    /// Whether the config lists another number of layers than a node counts.
    pub(super) fn count_fault(&self) -> Option<Finding> {
        let config = self.config().filter(|config| config.diff_ids().len() != self.layers.len())?;
        let (platform, wanted, found) = (config.platform(), config.diff_ids().len(), self.layers.len());
        if config.rootfs.is_none() {
            let message = format!("blob {} is not an image's config", short_id(self.id()?));
            return Some(Finding::new(FindingId::Incomplete, message));
        }
        if let Some(kind) = self.others.first().filter(|_| wanted > found) {
            let message = format!("a layer for {platform} has {}, so a node does not count it as one", described(kind));
            return Some(Finding::new(FindingId::Unrunnable, message));
        }
        let listed = count(wanted, "layer");
        let message = format!("the config for {platform} lists {listed}, but the manifest has {found}");
        Some(Finding::new(FindingId::Incomplete, message))
    }

    /// The faults of the layers that are needed, or of their number.
    pub(super) fn content_faults(&self, is_needed: impl Fn(&Part) -> bool) -> Vec<Finding> {
        let Some(config) = self.config() else { return Vec::new() };
        if let Some(fault) = self.count_fault() {
            return vec![fault];
        }
        let pairs = self.layers.iter().zip(config.diff_ids()).enumerate().filter(|(_, ((part, _), _))| is_needed(part));
        let faults = pairs.filter_map(|(index, ((part, unpacking), wanted))| {
            let (id, fault) = layer_fault(part, *unpacking, wanted, config.diff_ids())?;
            let layer = format!("layer {} of {} for {}", index + 1, self.layers.len(), config.platform());
            Some(Finding::new(id, format!("{layer} {fault}")))
        });
        faults.collect()
    }

    fn config(&self) -> Option<&'a Config> {
        self.config.blob.as_ref().ok()?.json.config().ok()
    }
}

fn layer_fault(part: &Part, unpacking: Unpacking, wanted: &str, all: &[Text]) -> Option<(FindingId, String)> {
    let incomplete = |fault: String| Some((FindingId::Incomplete, fault));
    let unrunnable = |fault: String| Some((FindingId::Unrunnable, fault));
    let blob = match &part.blob {
        Ok(blob) => blob,
        Err(_) if media::is_foreign(part.media_type) => {
            return incomplete("is a foreign layer that was left out, and an import fetches nothing".to_owned());
        }
        Err(absence) => return incomplete(absence.clone()),
    };
    match (unpacking, blob.packing, &blob.diff_id) {
        (Unpacking::Never, ..) => unrunnable(format!("has {}, which a node cannot unpack", described(part.media_type))),
        (Unpacking::AsItIs, Some(packing), _) => unrunnable(format!(
            "is {packing}, but its media type says plain tar, so a node does not decompress it; \
             the type must be application/vnd.oci.image.layer.v1.tar+{packing}"
        )),
        (.., Err(cause)) => incomplete(format!("is corrupt: it does not decompress ({cause})")),
        (.., Ok(found)) if found == wanted => unrunnable(blob.damage.clone()?),
        (.., Ok(found)) if all.iter().any(|listed| **listed == **found) => incomplete("is out of order".to_owned()),
        _ if blob.digest == wanted => {
            incomplete("is named in the config by its digest before decompression".to_owned())
        }
        (.., Ok(found)) => incomplete(match &blob.damage {
            Some(damage) => format!("is corrupt: it {damage}"),
            None => format!("is corrupt: its digest is {}, and the config says {}", short_id(found), short_id(wanted)),
        }),
    }
}

pub(super) fn described(media_type: &str) -> String {
    if media_type.is_empty() { "no media type".to_owned() } else { format!("the media type `{media_type}`") }
}
