//! As much of a registry as one push or one pull needs, on loopback, for as long as that lasts.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use http_body_util::{BodyExt, Full, StreamBody, combinators::BoxBody};
use hyper::{
    Method, Request, Response,
    body::{Bytes, Frame, Incoming},
    header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION, RANGE},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use loadproof_cluster::{
    archive::{
        Blob,
        contents::{ArchiveFiles, IncomingFile},
    },
    unpoisoned,
};
use oci_spec::image::MediaType;
use tokio::{
    net::{TcpListener, unix::pipe},
    task::JoinSet,
};
use tokio_util::io::ReaderStream;

/// The start of the one repository that a listener serves.
pub(super) const REPOSITORY: &str = "loadproof-load-";

const DIGEST: &str = "Docker-Content-Digest";

type Body = BoxBody<Bytes, std::io::Error>;

pub(super) struct Listener {
    address: SocketAddr,
    state: Arc<State>,
    _serving: JoinSet<()>,
}

/// The manifest or index that was pushed under the name.
pub(super) struct PushedManifest {
    pub digest: String,
    pub media_type: String,
}

struct State {
    /// Nobody else can guess it, so nobody else's blobs are taken.
    repository: String,
    /// The size of each blob that we say we have, so that it is not sent.
    unneeded: HashMap<String, u64>,
    /// What may be pulled: a manifest, and then its blobs.
    offered: Vec<Blob>,
    uploads: Mutex<HashMap<String, IncomingFile>>,
    received: Mutex<(ArchiveFiles, Option<PushedManifest>)>,
}

impl Listener {
    pub(super) async fn start(unneeded: HashMap<String, u64>, offered: Vec<Blob>) -> Result<Self> {
        let socket = TcpListener::bind("127.0.0.1:0").await?;
        let repository = format!("{REPOSITORY}{:032x}", fastrand::u128(..));
        let state =
            Arc::new(State { repository, unneeded, offered, uploads: Mutex::default(), received: Mutex::default() });
        let (address, shared, mut serving) = (socket.local_addr()?, Arc::clone(&state), JoinSet::new());
        serving.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = socket.accept().await {
                let state = Arc::clone(&shared);
                let service = service_fn(move |request| Arc::clone(&state).answer(request));
                connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(client), service));
            }
        });
        Ok(Self { address, state, _serving: serving })
    }

    /// The repository, whose one tag is `latest`.
    pub(super) fn name(&self) -> String {
        format!("{}/{}", self.address, self.state.repository)
    }

    /// The blobs that came, and the manifest or index that got the name.
    pub(super) fn finish(self) -> Result<(ArchiveFiles, PushedManifest)> {
        let (entries, top) = std::mem::take(&mut *unpoisoned(&self.state.received));
        Ok((entries, top.context("no manifest came")?))
    }
}

impl State {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> hyper::http::Result<Response<Body>> {
        let refusal = |error| Response::builder().status(400).body(text(format!("{error:#}")));
        self.route(request).await.or_else(refusal)
    }

    async fn route(&self, request: Request<Incoming>) -> Result<Response<Body>> {
        let (request, body) = request.into_parts();
        let (root, with) = (format!("/v2/{}/", self.repository), |status: u16| Response::builder().status(status));
        let path: Vec<&str> = request.uri.path().strip_prefix(&root).unwrap_or_default().split('/').collect();
        let going_on = |id: &str, upload: IncomingFile| {
            let range = format!("0-{}", upload.size().saturating_sub(1));
            unpoisoned(&self.uploads).insert(id.to_owned(), upload);
            with(202).header(LOCATION, format!("{root}blobs/uploads/{id}")).header(RANGE, range)
        };
        let upload = |id: &str| unpoisoned(&self.uploads).remove(id).context("no such upload");
        let response = match (&request.method, &path[..]) {
            (&Method::GET, _) if request.uri.path() == "/v2/" => with(200),
            (&Method::GET | &Method::HEAD, [kind, name]) if let Some(blob) = self.offer(kind, name) => {
                let bytes = ReaderStream::with_capacity(pipe::Receiver::from_owned_fd(blob.reader()?.into())?, 1 << 16);
                let described = with(200).header(CONTENT_LENGTH, blob.size()).header(DIGEST, blob.digest().as_ref());
                let typed = described.header(CONTENT_TYPE, MediaType::ImageManifest.to_string());
                return Ok(typed.body(StreamBody::new(bytes.map_ok(Frame::data)).boxed())?);
            }
            (&Method::HEAD, ["blobs", digest]) => match self.size_of(digest) {
                Some(size) => with(200).header(CONTENT_LENGTH, size).header(DIGEST, *digest),
                None => with(404),
            },
            (&Method::POST, ["blobs", "uploads", ""]) => {
                going_on(&fastrand::u64(..).to_string(), IncomingFile::spool()?)
            }
            (&Method::PATCH, ["blobs", "uploads", id]) => going_on(id, receive(upload(id)?, body).await?),
            (&Method::PUT, ["blobs", "uploads", id]) => {
                let entry = receive(upload(id)?, body).await?.finish();
                let claimed = request.uri.query().unwrap_or_default();
                ensure!(claimed.contains(entry.digest.trim_start_matches("sha256:")), "the blob has another digest");
                let response =
                    with(201).header(LOCATION, format!("{root}blobs/{}", entry.digest)).header(DIGEST, &entry.digest);
                unpoisoned(&self.received).0.insert(entry);
                response
            }
            (&Method::PUT, ["manifests", name]) => {
                let entry = receive(IncomingFile::spool()?, body).await?.finish();
                let media_type = request.headers.get(CONTENT_TYPE).context("no media type")?.to_str()?.to_owned();
                let (response, received) = (with(201).header(DIGEST, &entry.digest), &mut *unpoisoned(&self.received));
                if *name == "latest" {
                    received.1 = Some(PushedManifest { media_type, digest: entry.digest.clone() });
                }
                received.0.insert(entry);
                response
            }
            _ => with(404),
        };
        Ok(response.header("Docker-Distribution-Api-Version", "registry/2.0").body(text(String::new()))?)
    }

    fn offer(&self, kind: &str, name: &str) -> Option<&Blob> {
        self.offered.iter().find(|blob| kind == "manifests" || blob.digest().as_ref() == name)
    }

    fn size_of(&self, digest: &str) -> Option<u64> {
        let received = || Some(unpoisoned(&self.received).0.with_digest(digest)?.size);
        self.unneeded.get(digest).copied().or_else(received)
    }
}

fn text(words: String) -> Body {
    Full::from(words).map_err(|never| match never {}).boxed()
}

async fn receive(mut upload: IncomingFile, mut body: Incoming) -> Result<IncomingFile> {
    while let Some(frame) = body.frame().await {
        frame?.data_ref().map(|bytes| upload.append(bytes)).transpose()?;
    }
    Ok(upload)
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpStream,
    };

    use super::*;

    #[tokio::test]
    async fn the_listener_claims_only_unneeded_blobs_and_takes_only_its_own_repositorys() {
        let listener = Listener::start([("sha256:held".to_owned(), 77)].into(), Vec::new()).await.unwrap();
        let name = listener.name();
        let (address, repository) = name.split_once('/').unwrap();
        let ask = async |line: String, body: &str| {
            let (mut stream, mut answer) = (TcpStream::connect(address).await.unwrap(), String::new());
            let headers =
                format!("Host: x\r\nConnection: close\r\nContent-Type: a/b\r\nContent-Length: {}", body.len());
            stream.write_all(format!("{line} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes()).await.unwrap();
            stream.read_to_string(&mut answer).await.unwrap();
            answer
        };
        assert!(ask(format!("HEAD /v2/{repository}/blobs/sha256:held"), "").await.contains("content-length: 77"));
        let unheld = format!("HEAD /v2/{repository}/blobs/sha256:new");
        for line in [&unheld, "POST /v2/other/blobs/uploads/", "PUT /v2/other/manifests/latest"] {
            assert!(ask(line.to_owned(), "").await.starts_with("HTTP/1.1 404"));
        }
        let digest = loadproof_cluster::archive::digest(b"one two");
        for (claimed, status) in [("sha256:0", "400"), (digest.as_str(), "201")] {
            let begun = ask(format!("POST /v2/{repository}/blobs/uploads/"), "").await;
            let upload = begun.lines().find_map(|line| line.strip_prefix("location: ")).unwrap();
            assert!(ask(format!("PATCH {upload}"), "one ").await.contains("range: 0-3"));
            let ended = ask(format!("PUT {upload}?digest={claimed}"), "two").await;
            assert!(ended.starts_with(&format!("HTTP/1.1 {status}")));
        }
        ask(format!("PUT /v2/{repository}/manifests/latest"), "{}").await;
        let (entries, top) = listener.finish().unwrap();
        assert_eq!((entries.with_digest(&digest).unwrap().size, top.media_type.as_str()), (7, "a/b"));
    }
}
