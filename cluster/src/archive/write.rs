//! The one writer of archives, for fixtures, for loads and for the lab's images.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufWriter, Write},
    path::Path,
};

use oci_spec::image::{
    Descriptor, ImageConfiguration, ImageIndexBuilder, ImageManifestBuilder, MediaType, OciLayoutBuilder, Os,
    PlatformBuilder, RootFsBuilder,
};
use serde_json::json;

use super::Blob;

const COMPLETE: &str = "every required field is set";

/// How layers, or a whole archive, are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// Not at all.
    None,
    /// With gzip.
    Gzip,
    /// With zstd.
    Zstd,
}

/// An image for one platform, without a name.
#[derive(Clone, Debug)]
pub struct Content {
    /// Its config, whose digest is its ID.
    pub config: Blob,
    /// Its uncompressed layers, from the base up.
    pub layers: Vec<Blob>,
    settings: ImageConfiguration,
}

/// The files of an archive, by path.
#[derive(Default)]
pub struct Files(BTreeMap<String, Blob>);

impl Content {
    /// The image with these settings and layers.
    pub fn new(mut settings: ImageConfiguration, layers: Vec<Blob>) -> Self {
        let diff_ids: Vec<String> = layers.iter().map(|layer| layer.digest().to_string()).collect();
        settings.set_rootfs(RootFsBuilder::default().typ("layers").diff_ids(diff_ids).build().expect(COMPLETE));
        Self { config: Blob::json(&settings), layers, settings }
    }

    /// Settings for Linux on an architecture, with nothing else in them.
    pub fn settings_for(architecture: &str) -> ImageConfiguration {
        let mut settings = ImageConfiguration::default();
        settings.set_os(Os::Linux).set_architecture(architecture.into()).set_history(None);
        settings
    }
}

impl Files {
    /// The layout of `docker save` before Docker 25, and of `podman save`.
    pub fn docker<'a>(images: impl IntoIterator<Item = (&'a str, &'a Content)>) -> Self {
        let (mut files, mut entries) = (Self::default(), Vec::<(&Content, Vec<&str>)>::new());
        for (name, content) in images {
            match entries.iter_mut().find(|(known, _)| known.config.digest() == content.config.digest()) {
                Some((_, names)) => names.push(name),
                None => entries.push((content, vec![name])),
            }
        }
        let mut add = |blob: &Blob, ending: &str| files.add(format!("{}.{ending}", blob.digest().digest()), blob);
        let entries = entries.into_iter().map(|(content, names)| {
            let layers: Vec<String> = content.layers.iter().map(|layer| add(layer, "tar")).collect();
            json!({"Config": add(&content.config, "json"), "Layers": layers, "RepoTags": names})
        });
        let manifest = Blob::json(&Vec::from_iter(entries));
        files.add("manifest.json".to_owned(), &manifest);
        files
    }

    /// Adds an image to an OCI layout, with its layers packed and labelled so. Gives its manifest, with its platform.
    pub fn add_image(&mut self, content: &Content, packing: Compression, label: &MediaType) -> io::Result<Descriptor> {
        let mut layers = Vec::new();
        for layer in &content.layers {
            layers.push(self.add_blob(&packing.pack(layer)?, label.clone()));
        }
        let config = self.add_blob(&content.config, MediaType::ImageConfig);
        let platform = PlatformBuilder::default().os(content.settings.os().clone());
        let mut descriptor = self.add_blob(&manifest_of(config, layers), MediaType::ImageManifest);
        descriptor.set_platform(platform.architecture(content.settings.architecture().clone()).build().ok());
        Ok(descriptor)
    }

    /// Adds an index of these manifests to an OCI layout.
    pub fn add_index(&mut self, manifests: Vec<Descriptor>) -> Descriptor {
        self.add_blob(&index_of(manifests), MediaType::ImageIndex)
    }

    /// Completes an OCI layout with the names of its manifests and indexes.
    pub fn name(&mut self, images: Vec<(&str, Descriptor)>) {
        let named = |(name, mut descriptor): (&str, Descriptor)| {
            let keys = ["io.containerd.image.name", "org.opencontainers.image.ref.name"];
            descriptor.set_platform(None).set_annotations(Some(keys.map(|key| (key.into(), name.into())).into()));
            descriptor
        };
        self.add("index.json".to_owned(), &index_of(images.into_iter().map(named).collect()));
        let layout = OciLayoutBuilder::default().image_layout_version("1.0.0").build().expect(COMPLETE);
        self.add("oci-layout".to_owned(), &Blob::json(&layout));
    }

    /// Lets Docker's classic store read one image of an OCI layout, by the digests of its config and its layers.
    pub fn list_for_docker<'a>(&mut self, id: &str, layers: impl Iterator<Item = &'a str>) {
        let path = |digest: &str| format!("blobs/{}", digest.replace(':', "/"));
        let entry = json!({"Config": path(id), "Layers": Vec::from_iter(layers.map(path))});
        self.add("manifest.json".to_owned(), &Blob::json(&[entry]));
    }

    /// Writes the archive.
    pub fn write(&self, path: &Path, compression: Compression) -> io::Result<()> {
        let mut file = BufWriter::with_capacity(1 << 20, File::create(path)?);
        compression.write(&mut file, |out| self.stream(out))?;
        file.flush()
    }

    /// Writes it uncompressed. An OCI layout's names come after its blobs, so one that is cut short names nothing.
    pub fn stream(&self, out: &mut dyn Write) -> io::Result<()> {
        for (path, blob) in &self.0 {
            out.write_all(header(path, blob.size()).as_bytes())?;
            blob.write(out)?;
            out.write_all(&vec![0; (blob.size().next_multiple_of(512) - blob.size()) as usize])?;
        }
        out.write_all(&[0; 1024])
    }

    /// Puts a blob into an OCI layout.
    pub fn insert(&mut self, blob: &Blob) {
        self.add(format!("blobs/sha256/{}", blob.digest().digest()), blob);
    }

    fn add(&mut self, path: String, blob: &Blob) -> String {
        self.0.insert(path.clone(), blob.clone());
        path
    }

    fn add_blob(&mut self, blob: &Blob, media_type: MediaType) -> Descriptor {
        self.insert(blob);
        blob.descriptor(media_type)
    }
}

impl Compression {
    /// The media type of a layer that is packed so.
    pub fn media_type(self) -> MediaType {
        match self {
            Self::None => MediaType::ImageLayer,
            Self::Gzip => MediaType::ImageLayerGzip,
            Self::Zstd => MediaType::ImageLayerZstd,
        }
    }

    /// A layer, packed so.
    pub fn pack(self, blob: &Blob) -> io::Result<Blob> {
        if self == Self::None {
            return Ok(blob.clone());
        }
        let mut packed = Vec::new();
        self.write(&mut packed, |out| blob.write(out))?;
        Ok(Blob::of(packed))
    }

    fn write(self, out: &mut dyn Write, produce: impl Fn(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        match self {
            Self::None => produce(out),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::default());
                produce(&mut encoder).and_then(|()| encoder.try_finish())
            }
            Self::Zstd => {
                let mut encoder = zstd::Encoder::new(out, 0)?;
                produce(&mut encoder).and_then(|()| encoder.do_finish())
            }
        }
    }
}

/// A header with nothing of this machine or this moment in it.
pub fn header(name: &str, size: u64) -> tar::Header {
    let mut header = tar::Header::new_ustar();
    header.set_path(name).expect("a short relative name");
    header.set_entry_type(tar::EntryType::Regular);
    header.set_size(size);
    header.set_mode(0o755);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header.set_cksum();
    header
}

/// The manifest of an image.
pub fn manifest_of(config: Descriptor, layers: Vec<Descriptor>) -> Blob {
    let manifest = ImageManifestBuilder::default().schema_version(2u32).media_type(MediaType::ImageManifest);
    Blob::json(&manifest.config(config).layers(layers).build().expect(COMPLETE))
}

fn index_of(manifests: Vec<Descriptor>) -> Blob {
    let index = ImageIndexBuilder::default().schema_version(2u32).media_type(MediaType::ImageIndex);
    Blob::json(&index.manifests(manifests).build().expect(COMPLETE))
}
