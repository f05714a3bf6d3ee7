//! The pull path, on the lab's real runtimes and against a stand-in registry on loopback.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use loadproof_cluster::{cache::Cache, runtime::Runtime};
use loadproof_lab::{Lab, RunningRuntime, Setup};
use loadproof_model::cell::{ImageStore, RuntimeKind};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{
    images,
    test_server::{Reply, serve},
};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn an_image_is_pulled_once_and_a_refusal_is_an_error() {
    let running = lab_runtime(RuntimeKind::Podman).await;
    let requests = Arc::new(AtomicUsize::new(0));
    let (address, digest) = registry(requests.clone());
    let settings = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&settings, format!("[[registry]]\nlocation = \"{address}\"\ninsecure = true\n")).unwrap();
    let mut runtime = running.runtime.clone();
    runtime.env.insert("CONTAINERS_REGISTRIES_CONF".to_owned(), Some(settings.path().display().to_string()));
    // The form of kind's default image.
    let image = format!("{address}/node:v1@{digest}");

    assert!(failure(&runtime, &image, Setup::Forbidden).await.contains("--no-setup"));
    assert_eq!(requests.load(Ordering::SeqCst), 0);

    assert_eq!(images::ensure(&runtime, &image, Setup::Allowed).await.unwrap(), image);
    assert!(requests.swap(0, Ordering::SeqCst) > 0);
    assert_eq!(images::ensure(&runtime, &image, Setup::Allowed).await.unwrap(), image);
    assert_eq!(requests.load(Ordering::SeqCst), 0, "an image at hand was pulled again");
    runtime.cli().args(["rmi", &format!("{address}/node@{digest}")]).output().await.unwrap();

    let refused = failure(&runtime, &format!("{address}/private:v1"), Setup::Allowed).await;
    assert!(refused.contains("cannot pull") && refused.contains("members only"), "{refused}");
    running.release().await;
}

#[tokio::test]
#[ignore = "needs a live cluster: run cargo xtask test --long"]
async fn the_labs_docker_says_that_it_cannot_pull() {
    let running = lab_runtime(RuntimeKind::Docker).await;
    let refused = failure(&running.runtime, "127.0.0.1:5000/node:v1", Setup::Allowed).await;
    assert!(refused.contains("no route to a registry"), "{refused}");
    running.release().await;
}

async fn lab_runtime(kind: RuntimeKind) -> RunningRuntime {
    // Test binaries are in `deps`, beside the real one.
    let loadproof = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("loadproof");
    let lab = Lab::new(Cache::locate().unwrap(), Setup::Allowed).supervised_by(loadproof);
    lab.runtime(kind, ImageStore::Classic, "a test").await.unwrap()
}

async fn failure(runtime: &Runtime, image: &str, setup: Setup) -> String {
    format!("{:#}", images::ensure(runtime, image, setup).await.unwrap_err())
}

/// Serves `node`, an image of one empty layer, and refuses any other name. Returns its address and the image's digest.
fn registry(requests: Arc<AtomicUsize>) -> (SocketAddr, String) {
    let digest = |bytes: &[u8]| format!("sha256:{}", hex::encode(Sha256::digest(bytes)));
    let describe = |kind: &str, bytes: &[u8]| json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": digest(bytes), "size": bytes.len()});
    let layer = vec![0; 1024];
    let config =
        json!({"os": "linux", "architecture": "amd64", "rootfs": {"type": "layers", "diff_ids": [digest(&layer)]}});
    let config = config.to_string().into_bytes();
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": describe("config.v1+json", &config),
        "layers": [describe("layer.v1.tar", &layer)],
    });
    let manifest = manifest.to_string().into_bytes();
    let pinned = digest(&manifest);
    let address = serve(move |path| {
        requests.fetch_add(1, Ordering::SeqCst);
        match [&manifest, &config, &layer].into_iter().find(|blob| path.ends_with(&digest(blob))) {
            Some(blob) => Reply { content_type: MANIFEST, ..Reply::ok(blob.clone()) },
            None if path == "/v2/" => Reply::status(200),
            None => Reply {
                status: 403,
                content_type: "application/json",
                ..Reply::ok(r#"{"errors": [{"code": "UNKNOWN", "message": "members only"}]}"#)
            },
        }
    });
    (address, pinned)
}
