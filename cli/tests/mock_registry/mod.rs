//! Mock registries, which serve an OCI archive's images and misbehave by a repository's name.

#![allow(dead_code, reason = "each test program uses a part")]

use std::{collections::BTreeMap, fs::File, io::Read, net::SocketAddr, path::Path, sync::Arc};

use anyhow::Result;
use loadproof_cluster::command::Command;
use rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::Value;

use crate::mock_http::{Reply, Request, serve, serve_through};

pub const USER: &str = "me";
pub const PASSWORD: &str = "right";
/// The header for that login, in lower case as the mock has it.
const LOGIN: &str = "authorization: basic bwu6cmlnahq=";

/// Blobs by digest, and manifests by `repository:tag` too.
#[derive(Clone, Default)]
pub struct MockRegistry(Arc<std::sync::Mutex<BTreeMap<String, Vec<u8>>>>);

/// The files of an archive, with each blob under its digest.
pub fn files_of(archive: &str) -> Result<BTreeMap<String, Vec<u8>>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(File::open(archive)?).entries()? {
        let (mut entry, mut bytes) = (entry?, Vec::new());
        entry.read_to_end(&mut bytes)?;
        files.insert(entry.path()?.display().to_string().replace("blobs/sha256/", "sha256:"), bytes);
    }
    Ok(files)
}

impl MockRegistry {
    pub fn push(&self, archive: &str) -> Result<()> {
        let mut files = files_of(archive)?;
        let index: Value = serde_json::from_slice(&files["index.json"])?;
        for entry in index["manifests"].as_array().into_iter().flatten() {
            let name = entry["annotations"]["io.containerd.image.name"].as_str().unwrap();
            let manifest = files[entry["digest"].as_str().unwrap()].clone();
            files.insert(name.split_once('/').unwrap().1.to_owned(), manifest);
        }
        self.0.lock().unwrap().extend(files);
        Ok(())
    }

    pub fn over_http(&self, host: &str) -> SocketAddr {
        let registry = self.clone();
        serve(host, move |request| registry.answer(request))
    }

    /// Writes the certificate of its new authority to `ca.crt` in the folder.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is the provider that kube builds too")]
    pub async fn over_tls(&self, host: &str, folder: &Path) -> Result<SocketAddr> {
        let new = |name: &str| {
            let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
            Command::of(format!("{request} -subj /CN={name} -keyout {name}.key -out {name}.crt").split(' ')).dir(folder)
        };
        new("ca").output().await?;
        let names = format!("subjectAltName=IP:{host}");
        new("registry").args(["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", &names]).output().await?;
        let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config = config.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(
            vec![CertificateDer::from_pem_file(folder.join("registry.crt"))?],
            PrivateKeyDer::from_pem_file(folder.join("registry.key"))?,
        )?;
        let (config, registry) = (Arc::new(config), self.clone());
        let wrap = move |stream| StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
        Ok(serve_through(host, wrap, move |request| registry.answer(request)))
    }

    fn answer(&self, Request { path, headers, .. }: &Request) -> Reply {
        let words: Vec<&str> = path.split(['/', '?']).collect();
        let ["", "v2", repository, _, version, ..] = words[..] else { return Reply::new(200, "{}") };
        if repository.starts_with("private") && !headers.contains(LOGIN) {
            return Reply::new(401, "").header(r#"WWW-Authenticate: Basic realm="mock""#);
        }
        // Only the nodes have used up their share.
        if repository == "limited" && headers.contains("user-agent: containerd") {
            return Reply::new(429, r#"{"errors": [{"code": "TOOMANYREQUESTS", "message": "pull rate limit"}]}"#);
        }
        let files = self.0.lock().unwrap();
        let Some(bytes) = files.get(version).or(files.get(&format!("{repository}:{version}"))) else {
            return Reply::new(404, "");
        };
        let document: Value = serde_json::from_slice(bytes).unwrap_or_default();
        Reply::new(200, bytes.clone())
            .header(format!("Content-Type: {}", document["mediaType"].as_str().unwrap_or("application/octet-stream")))
            .header(format!("Docker-Content-Digest: {}", loadproof_cluster::archive::digest(bytes)))
    }
}
