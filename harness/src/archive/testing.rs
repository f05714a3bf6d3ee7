//! Writes small archives for the reader's tests, file by file, so that each can be spoiled.

use std::io::Write;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub(super) const INDEX: &str = "application/vnd.oci.image.index.v1+json";

#[derive(Clone, Debug, Default)]
pub(super) struct Tar(pub Vec<(String, Vec<u8>)>);

impl Tar {
    pub(super) fn file(&mut self, path: &str, content: impl Into<Vec<u8>>) {
        self.0.push((path.to_owned(), content.into()));
    }

    /// Adds a blob, and returns its descriptor.
    pub(super) fn blob(&mut self, media_type: &str, content: impl Into<Vec<u8>>) -> Value {
        let content = content.into();
        let descriptor = json!({"mediaType": media_type, "digest": digest(&content), "size": content.len()});
        self.file(&blob_path(&content), content);
        descriptor
    }

    /// Adds an image with gzip layers, and returns its manifest's descriptor.
    pub(super) fn oci_image(&mut self, architecture: &str, layers: &[Vec<u8>]) -> Value {
        let config = self.blob("application/vnd.oci.image.config.v1+json", config(architecture, layers));
        let layers: Vec<Value> =
            layers.iter().map(|layer| self.blob("application/vnd.oci.image.layer.v1.tar+gzip", gzip(layer))).collect();
        let manifest = json!({"schemaVersion": 2, "config": config, "layers": layers});
        let mut descriptor = self.blob("application/vnd.oci.image.manifest.v1+json", manifest.to_string());
        descriptor["platform"] = json!({"os": "linux", "architecture": architecture});
        descriptor
    }

    pub(super) fn oci_index(&mut self, manifests: &[Value]) {
        self.file("oci-layout", r#"{"imageLayoutVersion": "1.0.0"}"#);
        self.file("index.json", json!({"schemaVersion": 2, "manifests": manifests}).to_string());
    }

    pub(super) fn oci(name: &str, layers: &[Vec<u8>]) -> Self {
        let mut tar = Self::default();
        let image = tar.oci_image("amd64", layers);
        tar.oci_index(&[named(image, name)]);
        tar
    }

    pub(super) fn docker(names: &[&str], layers: &[Vec<u8>]) -> Self {
        let mut tar = Self::default();
        let config = config("amd64", layers);
        let paths: Vec<String> = layers.iter().map(|layer| blob_path(layer)).collect();
        let manifest = json!([{"Config": blob_path(&config), "RepoTags": names, "Layers": paths}]);
        tar.file(&blob_path(&config), config);
        tar.0.extend(paths.into_iter().zip(layers.iter().cloned()));
        tar.file("manifest.json", manifest.to_string());
        tar
    }

    pub(super) fn bytes(&self) -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        for (path, content) in &self.0 {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            builder.append_data(&mut header, path, content.as_slice()).unwrap();
        }
        builder.into_inner().unwrap()
    }
}

pub(super) fn named(mut descriptor: Value, name: &str) -> Value {
    descriptor["annotations"] = json!({"org.opencontainers.image.ref.name": name});
    descriptor
}

pub(super) fn config(architecture: &str, layers: &[Vec<u8>]) -> Vec<u8> {
    let diff_ids: Vec<String> = layers.iter().map(|layer| digest(layer)).collect();
    json!({"os": "linux", "architecture": architecture, "rootfs": {"diff_ids": diff_ids}}).to_string().into()
}

pub(super) fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

pub(super) fn blob_path(content: &[u8]) -> String {
    format!("blobs/{}", digest(content).replace(':', "/"))
}

pub(super) fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}
