//! A mock of a node's containerd, with images that have no layer.

use std::collections::BTreeMap;

use futures::{FutureExt, StreamExt, future::BoxFuture};
use loadproof_cluster::{
    node::connection::{Call, Exchange},
    store::messages::*,
};
use loadproof_model::judge::lookup_name;
use prost::Message;
use serde_json::json;
use tonic::Status;

#[derive(Default)]
pub(super) struct MockStore {
    names: Images,
    listed: BTreeMap<String, ListedImage>,
    blobs: Blobs,
    documents: BTreeMap<String, String>,
}

impl MockStore {
    /// One that is pulled came from `example.test/app`.
    pub(super) fn add(&mut self, name: &str, id: &str, architecture: &str, is_pulled: bool) {
        let target = Descriptor { digest: format!("{id}-manifest"), ..Descriptor::default() };
        self.names.all.extend([name, id].map(|name| Image {
            name: name.into(),
            target: target.clone(),
            ..Image::default()
        }));
        let listed =
            self.listed.entry(id.into()).or_insert_with(|| ListedImage { id: id.into(), ..Default::default() });
        listed.repo_tags.extend([lookup_name(name), name.to_owned()]);
        let source = is_pulled.then(|| ("containerd.io/distribution.source.example.test".into(), "app".into()));
        self.blobs.all.push(Blob {
            digest: target.digest.clone(),
            labels: source.into_iter().collect(),
            ..Blob::default()
        });
        self.documents.insert(target.digest, json!({"config": {"digest": id}}).to_string());
        self.documents.insert(id.into(), json!({"os": "linux", "architecture": architecture}).to_string());
    }
}

impl Exchange for MockStore {
    fn exchange(&self, mut call: Call) -> BoxFuture<'static, Result<Vec<u8>, Status>> {
        let request = call.requests.next().now_or_never().flatten().unwrap();
        let answer = match call.method.rsplit('.').next().unwrap() {
            "Images/List" => self.names.encode_to_vec(),
            "Content/List" => self.blobs.encode_to_vec(),
            "Content/Read" => {
                let document = &self.documents[&Named::decode(&*request).unwrap().name];
                Chunks { all: vec![document.clone().into()] }.encode_to_vec()
            }
            "Snapshots/List" => Vec::new(),
            "Namespaces/List" => NamedList { all: vec!["k8s.io".into()] }.encode_to_vec(),
            "RuntimeService/Version" => Version { runtime_version: "v2.3.4".into() }.encode_to_vec(),
            "ImageService/ListImages" => ListedImages { all: self.listed.values().cloned().collect() }.encode_to_vec(),
            "ImageService/ImageFsInfo" => FileSystems { all: vec![FileSystem::default()] }.encode_to_vec(),
            "ImageService/ImageStatus" => {
                ImageStatus { image: Some(Default::default()), ..Default::default() }.encode_to_vec()
            }
            other => panic!("{other}"),
        };
        std::future::ready(Ok(answer)).boxed()
    }
}
