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

/// A layer as its manifest lists it, and its file if there is one.
type ListedLayer<'a> = (String, u64, String, Option<&'a ArchiveFile>);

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
                let held = if top.is_attestation() {
                    ForTheNodes::Artifact
                } else {
                    self.under(&top.digest, &top.media_type, runs)?
                };
                Ok((Vec::from_iter(name.map(str::to_owned)), held))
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
        let target = blob.descriptor(media_type.into());
        if media::is_manifest(media_type) {
            if !media::is_config(&listing.config.media_type) {
                return Ok(ForTheNodes::Artifact);
            }
            let layer = |one: &Descriptor| {
                (
                    one.digest.to_string(),
                    one.size.unsigned_abs(),
                    one.media_type.to_string(),
                    self.with_digest(&one.digest),
                )
            };
            let layers = listing.layers.iter().map(layer).collect();
            let held = assemble(self.document(&listing.config.digest)?, layers, (target, blob), runs)?;
            if matches!(held, ForTheNodes::Image(_)) {
                listing.layers.iter().try_for_each(|layer| self.check_listed(layer))?;
            }
            return Ok(held);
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
                        image.target = target;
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

    fn of_docker(&self, listed: &DockerImage, runs: &Runs) -> Result<ForTheNodes> {
        let at = |path: &str| self.at(path).with_context(|| format!("it lacks the file {path}"));
        let (config, layers) =
            (at(&listed.config)?, listed.layers.iter().map(|path| at(path)).collect::<Result<Vec<_>>>()?);
        let describe = |file: &ArchiveFile, kind| {
            anyhow::Ok(oci::Descriptor::new(kind, file.size, file.digest.parse::<oci::Digest>()?))
        };
        let kind_of = |layer: &ArchiveFile| match layer.packing {
            None => MediaType::ImageLayer,
            Some(Packing::Gzip) => MediaType::ImageLayerGzip,
            Some(Packing::Zstd) => MediaType::ImageLayerZstd,
        };
        let described = layers.iter().map(|layer| describe(layer, kind_of(layer))).collect::<Result<Vec<_>>>()?;
        let manifest = manifest_of(describe(config, MediaType::ImageConfig)?, described);
        let layers = layers
            .into_iter()
            .map(|layer| (layer.digest.clone(), layer.size, kind_of(layer).to_string(), Some(layer)))
            .collect();
        assemble(config, layers, (manifest.descriptor(MediaType::ImageManifest), manifest), runs)
    }

    fn document(&self, digest: &str) -> Result<&ArchiveFile> {
        self.with_digest(digest)
            .with_context(|| format!("the manifest or config {} is missing or corrupt", short_id(digest)))
    }
}

/// Says that an image is for other platforms, and what to do.
pub fn no_build(name: &str, has: &BTreeSet<String>, platform: &Platform) -> String {
    let has = if has.is_empty() { "no platform".to_owned() } else { Vec::from_iter(has.iter().cloned()).join(", ") };
    let advice = format!("build or pull it with `--platform {platform}`");
    format!("{name} has content for {has}, and the nodes are {platform} with no emulator for that; {advice}")
}

fn assemble(
    config: &ArchiveFile,
    layers: Vec<ListedLayer>,
    (target, manifest): (oci::Descriptor, Blob),
    runs: &Runs,
) -> Result<ForTheNodes> {
    let (settings, config) = config.json::<Config>()?;
    if settings.rootfs.is_none() || ["", "unknown"].contains(&&*settings.os) {
        return Ok(ForTheNodes::Artifact);
    }
    let emulated = Some(settings.platform()).filter(|own| !runs.is_native(own));
    if let Some(foreign) = emulated.as_ref().filter(|own| !runs.is_emulated(own)) {
        return Ok(ForTheNodes::Foreign([foreign.to_string()].into()));
    }
    let (id, count) = (config.digest().to_string(), settings.diff_ids().len());
    ensure!(
        count == layers.len(),
        "the config of {} lists {count} layers, and its manifest {}",
        short_id(&id),
        layers.len()
    );
    let layer = |((digest, size, media_type, file), diff_id): (ListedLayer, String)| {
        // A compressed one takes long to check, which is left to `Layer::damage`.
        let is_corrupt = file.is_some_and(|file| file.packing.is_none() && digest != diff_id);
        ensure!(
            !is_corrupt,
            "a layer is corrupt: its digest is {}, and its config says {}",
            short_id(&digest),
            short_id(&diff_id)
        );
        Ok(Layer { digest, size, media_type, diff_id, blob: file.and_then(|file| file.blob.clone()) })
    };
    let diff_ids = settings.diff_ids().iter().map(|diff_id| diff_id.to_string());
    Ok(ForTheNodes::Image(Box::new(Image {
        layers: layers.into_iter().zip(diff_ids).map(layer).collect::<Result<_>>()?,
        names: BTreeSet::new(),
        digest: target.digest().to_string(),
        documents: vec![manifest, config],
        id,
        target,
        emulated,
    })))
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
