//! Writes small archives file by file, so that each can be spoiled.

use std::io::Write;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

pub const NAME: &str = "example.test/app:v1";
pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
pub const PLAIN: &str = "application/vnd.oci.image.layer.v1.tar";
pub const GZIP: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
pub const OWN: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
pub const OTHER: &str = "s390x";

/// Each entry's path, type, and content or target.
#[derive(Clone, Debug, Default)]
pub struct Tar(pub Vec<(String, EntryType, Vec<u8>)>);

impl Tar {
    pub fn file(&mut self, path: &str, content: impl Into<Vec<u8>>) {
        self.0.push((path.to_owned(), EntryType::Regular, content.into()));
    }

    /// Adds a blob, and returns its descriptor.
    pub fn blob(&mut self, media_type: &str, content: impl Into<Vec<u8>>) -> Value {
        let content = content.into();
        let descriptor = json!({"mediaType": media_type, "digest": digest(&content), "size": content.len()});
        self.file(&blob_path(&content), content);
        descriptor
    }

    pub fn manifest(&mut self, config: Value, layers: &[Value]) -> Value {
        self.blob(MANIFEST, json!({"schemaVersion": 2, "config": config, "layers": layers}).to_string())
    }

    /// Adds an image with gzip layers, and returns its manifest's descriptor.
    pub fn image(&mut self, architecture: &str, layers: &[Vec<u8>]) -> Value {
        let config = self.blob(CONFIG, config(architecture, layers).to_string());
        let layers: Vec<Value> = layers.iter().map(|layer| self.blob(GZIP, gzip(layer))).collect();
        with(self.manifest(config, &layers), "platform", json!({"os": "linux", "architecture": architecture}))
    }

    pub fn index(&mut self, manifests: &[Value]) -> Value {
        self.blob(INDEX, json!({"schemaVersion": 2, "manifests": manifests}).to_string())
    }

    /// An OCI layout whose `index.json` has the entries that `fill` gives.
    pub fn layout<const N: usize>(fill: impl FnOnce(&mut Self) -> [Value; N]) -> Self {
        let mut tar = Self::default();
        let manifests = fill(&mut tar).to_vec();
        tar.file("oci-layout", r#"{"imageLayoutVersion": "1.0.0"}"#);
        tar.file("index.json", json!({"schemaVersion": 2, "manifests": manifests}).to_string());
        tar
    }

    /// One whose only entry has the usual name.
    pub fn of(entry: impl FnOnce(&mut Self) -> Value) -> Self {
        Self::layout(|tar| [named(entry(tar), NAME)])
    }

    /// The same, and that entry is an index of these.
    pub fn indexed<const N: usize>(children: impl FnOnce(&mut Self) -> [Value; N]) -> Self {
        Self::of(|tar| {
            let children = children(tar);
            tar.index(&children)
        })
    }

    pub fn oci(name: &str, layers: &[Vec<u8>]) -> Self {
        Self::layout(|tar| [named(tar.image(OWN, layers), name)])
    }

    /// The config comes first, then `0/layer.tar` and so on, then `manifest.json`.
    pub fn docker(names: &[&str], layers: &[Vec<u8>]) -> Self {
        let config = config(OWN, layers).to_string();
        let mut tar = Self::default();
        let config_path = format!("{}.json", &digest(config.as_bytes())[7..]);
        let paths: Vec<String> = (0..layers.len()).map(|number| format!("{number}/layer.tar")).collect();
        tar.file(&config_path, config);
        paths.iter().zip(layers).for_each(|(path, layer)| tar.file(path, layer.clone()));
        tar.file("manifest.json", json!([{"Config": config_path, "RepoTags": names, "Layers": paths}]).to_string());
        tar
    }

    /// Adds an entry, or replaces the one with this path.
    pub fn put(mut self, path: &str, kind: EntryType, content: impl Into<Vec<u8>>) -> Self {
        let entry = (path.to_owned(), kind, content.into());
        match self.0.iter_mut().find(|(known, ..)| known == path) {
            Some(known) => *known = entry,
            None => self.0.push(entry),
        }
        self
    }

    pub fn holding(self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.put(path, EntryType::Regular, content)
    }

    pub fn without(mut self, path: &str) -> Self {
        self.0.retain(|(known, ..)| known != path);
        self
    }

    pub fn under(mut self, prefix: &str) -> Self {
        self.0.iter_mut().for_each(|(path, ..)| path.insert_str(0, prefix));
        self
    }

    /// Paths are written to the letter, which the `tar` crate would not do.
    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (path, kind, content) in &self.0 {
            let is_link = kind.is_symlink() || kind.is_hard_link();
            if path.len() > 100 {
                append(&mut bytes, header("long", EntryType::GNULongName, path.len()), path.as_bytes());
            }
            let mut header = header(path, *kind, if is_link { 0 } else { content.len() });
            if is_link {
                header.as_old_mut().linkname.iter_mut().zip(content).for_each(|(place, byte)| *place = *byte);
            }
            append(&mut bytes, header, if is_link { &[] } else { content });
        }
        [bytes, vec![0; 1024]].concat()
    }
}

impl From<Tar> for Vec<u8> {
    fn from(tar: Tar) -> Self {
        tar.bytes()
    }
}

pub fn header(path: &str, kind: EntryType, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.as_old_mut().name.iter_mut().zip(path.bytes()).for_each(|(place, byte)| *place = byte);
    header.set_entry_type(kind);
    header.set_mode(0o755);
    header.set_size(size as u64);
    header
}

pub fn append(bytes: &mut Vec<u8>, mut header: Header, content: &[u8]) {
    header.set_cksum();
    bytes.extend_from_slice(header.as_bytes());
    bytes.extend_from_slice(content);
    bytes.resize(bytes.len().next_multiple_of(512), 0);
}

/// A layer with one file, which holds its own name.
pub fn layer(name: &str) -> Vec<u8> {
    Tar::default().holding(name, name).bytes()
}

pub fn layers() -> Vec<Vec<u8>> {
    vec![layer("first"), layer("second")]
}

pub fn with(mut object: Value, key: &str, value: impl Into<Value>) -> Value {
    object[key] = value.into();
    object
}

pub fn named(descriptor: Value, name: &str) -> Value {
    with(descriptor, "annotations", json!({"org.opencontainers.image.ref.name": name}))
}

pub fn config(architecture: &str, layers: &[Vec<u8>]) -> Value {
    let diff_ids: Vec<String> = layers.iter().map(|layer| digest(layer)).collect();
    json!({"os": "linux", "architecture": architecture, "rootfs": {"type": "layers", "diff_ids": diff_ids}})
}

pub fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

pub fn blob_path(content: &[u8]) -> String {
    format!("blobs/{}", digest(content).replace(':', "/"))
}

pub fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(content: &[u8]) -> Vec<u8> {
    zstd::encode_all(content, 1).unwrap()
}
