//! Finds an archive's images, each for one platform alone.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use loadproof_model::text::short_id;
use oci_spec::image::{self as oci, MediaType};

use super::{ArchiveFile, ArchiveFiles, Image, Layer};
use crate::archive::{
    Blob, Containerd, Platform,
    bounded::List,
    documents::{Config, Descriptor, DockerImage, Listing},
    media::{self, Unpacking},
    packing::Packing,
    write::manifest_of,
};

/// Indexes that list each other many times would otherwise multiply.
const MOST_DOCUMENTS_OF_AN_IMAGE: usize = 64;

/// What the nodes can run.
#[derive(Clone, Debug)]
pub struct Runs {
    /// Their platform.
    pub(crate) own: Platform,
    /// The others that they have an emulator for.
    pub emulated: Vec<Platform>,
}

/// What a manifest or an index holds for the nodes.
pub enum ForTheNodes {
    /// Their build, with no name yet.
    Image(Box<Image>),
    /// No build for them, but for these.
    Foreign(BTreeSet<String>),
    /// A signature, an SBOM or the like.
    Artifact,
}

impl ArchiveFiles {
    /// All that it lists at its top, without the names.
    pub fn all(&self, runs: &Runs) -> Result<Vec<ForTheNodes>> {
        Ok(self.list(runs)?.into_iter().map(|(_, held)| held).collect())
    }

    /// What the manifest or index with this digest holds.
    pub fn under(&self, digest: &str, media_type: &str, runs: &Runs) -> Result<ForTheNodes> {
        let mut allowance = MOST_DOCUMENTS_OF_AN_IMAGE;
        self.descend(digest, media_type, runs, &mut allowance)
    }

    pub(super) fn list(&self, runs: &Runs) -> Result<Vec<(Vec<String>, ForTheNodes)>> {
        let index = self.at("index.json").map(ArchiveFile::json::<Listing>).transpose()?;
        // Early Docker 25 leaves an image that was saved by digest out of its index.
        if let Some((index, _)) = index.filter(|(index, _)| !index.manifests.is_empty()) {
            let listed = |top: &Descriptor| {
                let name = top.containerd_name().or(top.oci_name()).filter(|name| name.contains(['/', ':', '@']));
                let names = Vec::from_iter(name.map(str::to_owned));
                if top.is_attestation() {
                    return Ok((names, ForTheNodes::Artifact));
                }
                Ok((names, self.under(&top.digest, &top.media_type, runs)?))
            };
            return index.manifests.iter().map(listed).collect();
        }
        let absent = "it has neither index.json nor manifest.json at its top; `loadproof inspect` tells what it is";
        let (listed, _) = self.at("manifest.json").context(absent)?.json::<List<DockerImage>>()?;
        let names = |one: &DockerImage| one.repo_tags.iter().map(|name| name.to_string()).collect();
        listed.iter().map(|one| Ok((names(one), self.of_docker(one, runs)?))).collect()
    }

    fn descend(&self, digest: &str, media_type: &str, runs: &Runs, allowance: &mut usize) -> Result<ForTheNodes> {
        *allowance = allowance.checked_sub(1).context("its indexes nest too deeply")?;
        if !media::is_index(media_type) && !media::is_manifest(media_type) {
            return Ok(ForTheNodes::Artifact);
        }
        let (listing, blob) = self.document(digest)?.json::<Listing>()?;
        if media::is_manifest(media_type) {
            return self.of_manifest(&listing, blob, media_type.into(), runs);
        }
        let is_present = |child: &&Descriptor| !child.is_attestation() && self.with_digest(&child.digest).is_some();
        let is_read_by_a_node = |child: &&Descriptor| child.platform().is_none_or(|own| runs.is_native(&own));
        let is_emulated = |child: &&Descriptor| child.platform().is_some_and(|own| runs.is_emulated(&own));
        let read: Vec<&Descriptor> = listing.manifests.iter().filter(is_read_by_a_node).collect();
        let mut others: BTreeSet<String> = BTreeSet::new();
        for child in read.iter().copied().chain(listing.manifests.iter().filter(is_emulated)).filter(is_present) {
            match self.descend(&child.digest, &child.media_type, runs, allowance)? {
                ForTheNodes::Image(mut image) => {
                    image.digest = digest.to_owned();
                    // Otherwise a node would want other content too, or find none, so it gets the manifest alone.
                    if read.len() == 1 && image.emulated.is_none() && media::is_manifest(&child.media_type) {
                        image.target = blob.descriptor(media_type.into());
                        image.documents.push(blob);
                    }
                    return Ok(ForTheNodes::Image(image));
                }
                ForTheNodes::Foreign(has) => others.extend(has),
                ForTheNodes::Artifact => {}
            }
        }
        let listed = listing.manifests.iter().filter(is_present).filter_map(Descriptor::platform);
        others.extend(listed.map(|own| own.to_string()));
        Ok(ForTheNodes::Foreign(others))
    }

    fn of_manifest(&self, listing: &Listing, blob: Blob, kind: MediaType, runs: &Runs) -> Result<ForTheNodes> {
        if !media::is_config(&listing.config.media_type) {
            return Ok(ForTheNodes::Artifact);
        }
        let (settings, config) = self.document(&listing.config.digest)?.json::<Config>()?;
        if settings.rootfs.is_none() || ["", "unknown"].contains(&&*settings.os) {
            return Ok(ForTheNodes::Artifact);
        }
        let emulated = Some(settings.platform()).filter(|own| !runs.is_native(own));
        if let Some(foreign) = emulated.as_ref().filter(|own| !runs.is_emulated(own)) {
            return Ok(ForTheNodes::Foreign([foreign.to_string()].into()));
        }
        let (id, wanted, listed) = (config.digest().to_string(), settings.diff_ids().len(), listing.layers.len());
        ensure!(wanted == listed, "the config of {} lists {wanted} layers, and its manifest {listed}", short_id(&id));
        let pairs = listing.layers.iter().zip(settings.diff_ids());
        let layers = pairs.map(|(layer, diff_id)| self.layer(layer, diff_id)).collect::<Result<_>>()?;
        listing.layers.iter().try_for_each(|layer| self.check_listed(layer))?;
        let (digest, target, documents) = (blob.digest().to_string(), blob.descriptor(kind), vec![blob, config]);
        let image = Image { names: BTreeSet::new(), id, digest, target, documents, layers, emulated };
        Ok(ForTheNodes::Image(Box::new(image)))
    }

    fn layer(&self, listed: &Descriptor, diff_id: &str) -> Result<Layer> {
        let (digest, file) = (listed.digest.to_string(), self.with_digest(&listed.digest));
        // A compressed one takes long to check, which is left to `Layer::damage`.
        if file.is_some_and(|file| file.packing.is_none() && digest != diff_id) {
            bail!("a layer is corrupt: its digest is {}, and its config says {}", short_id(&digest), short_id(diff_id));
        }
        let (size, media_type) = (listed.size.unsigned_abs(), listed.media_type.to_string());
        Ok(Layer { digest, size, media_type, diff_id: diff_id.into(), blob: file.and_then(|file| file.blob.clone()) })
    }

    /// A layer may be left out, as the nodes may have it. One that is there must be what its manifest says.
    fn check_listed(&self, layer: &Descriptor) -> Result<()> {
        let (id, kind, file) = (short_id(&layer.digest), &*layer.media_type, self.with_digest(&layer.digest));
        if let (None, Some(other)) = (file, self.at(&format!("blobs/{}", layer.digest.replacen(':', "/", 1)))) {
            bail!("a layer is corrupt: blob {id} has the digest {}", short_id(&other.digest));
        }
        match (media::unpacking(kind, Containerd::V2), file.and_then(|file| file.packing)) {
            (None, _) => bail!("the layer {id} has the media type `{kind}`, which a node does not unpack"),
            (Some(Unpacking::AsItIs), Some(packing)) => {
                bail!("the layer {id} is compressed with {packing}, which its media type `{kind}` does not say")
            }
            _ => Ok(()),
        }
    }

    /// A Docker archive has no manifest, so its image gets one.
    fn of_docker(&self, listed: &DockerImage, runs: &Runs) -> Result<ForTheNodes> {
        let describe = |path: &str, kind: Option<MediaType>| {
            let file = self.at(path).with_context(|| format!("it lacks the file {path}"))?;
            let kind = kind.unwrap_or(match file.packing {
                None => MediaType::ImageLayer,
                Some(Packing::Gzip) => MediaType::ImageLayerGzip,
                Some(Packing::Zstd) => MediaType::ImageLayerZstd,
            });
            anyhow::Ok(oci::Descriptor::new(kind, file.size, file.digest.parse::<oci::Digest>()?))
        };
        let config = describe(&listed.config, Some(MediaType::ImageConfig))?;
        let layers = listed.layers.iter().map(|path| describe(path, None)).collect::<Result<_>>()?;
        let manifest = manifest_of(config, layers);
        self.of_manifest(&serde_json::from_slice(&manifest.bytes()?)?, manifest, MediaType::ImageManifest, runs)
    }

    fn document(&self, digest: &str) -> Result<&ArchiveFile> {
        let absent = || format!("the manifest or config {} is missing or corrupt", short_id(digest));
        self.with_digest(digest).with_context(absent)
    }
}

/// Says that an image is for other platforms, and what to do.
pub fn no_build(name: &str, has: &BTreeSet<String>, platform: &Platform) -> String {
    let has = if has.is_empty() { "no platform".to_owned() } else { Vec::from_iter(has.iter().cloned()).join(", ") };
    let advice = format!("build or pull it with `--platform {platform}`");
    format!("{name} has content for {has}, and the nodes are {platform} with no emulator for that; {advice}")
}

impl Runs {
    /// Nodes of this platform, with no emulator.
    pub fn only(own: &Platform) -> Self {
        Self { own: own.clone(), emulated: Vec::new() }
    }

    /// An import that names its platform takes that very one, and no older variant.
    pub fn is_native(&self, content: &Platform) -> bool {
        self.own.rank(content) == Some((false, 0))
    }

    /// An emulator runs the older variants of its processor too.
    fn is_emulated(&self, content: &Platform) -> bool {
        self.emulated.iter().any(|emulator| matches!(emulator.rank(content), Some((false, _))))
    }
}
