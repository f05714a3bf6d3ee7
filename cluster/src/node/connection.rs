//! Calls on a node's store, over the relay.

use std::{error::Error, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::BoxStream};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::{
    Message,
    bytes::{Buf, BufMut, Bytes},
};
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::{
    Code, Status,
    body::Body,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};

use crate::patience;

const USUAL_LIMIT: Duration = Duration::from_secs(120);

/// Keeps the relay from taking us for dead.
const HEARTBEAT: Duration = Duration::from_secs(5);

/// What containerd itself sends at most.
const LARGEST_ANSWER: usize = 16 << 20;

/// The way to one node's store. Its calls may run at the same time, and it closes with its last copy.
#[derive(Clone)]
pub struct Connection(Arc<dyn Exchange>);

/// What carries a [`Call`].
pub trait Exchange: Send + Sync {
    /// The answers, one after another. Protocol buffers read that as one message with all their repeated fields.
    fn exchange(&self, call: Call) -> BoxFuture<'static, Result<Vec<u8>, Status>>;

    /// Whether the other side has gone.
    fn has_ended(&self) -> bool {
        false
    }
}

/// One call of a method.
pub struct Call {
    /// As in `/runtime.v1.ImageService/ListImages`.
    pub method: String,
    /// Its headers.
    pub metadata: Vec<(&'static str, String)>,
    /// Encoded messages, of which most methods take one.
    pub requests: BoxStream<'static, Vec<u8>>,
    /// How long it may take, times the [`patience`].
    pub deadline: Duration,
}

/// An error in the store's own words.
#[derive(Debug, thiserror::Error)]
#[error("{words}")]
struct Refusal {
    code: Code,
    words: String,
}

impl Call {
    pub(crate) fn new(method: String, request: &impl Message) -> Self {
        let requests = futures::stream::iter([request.encode_to_vec()]).boxed();
        Self { method, metadata: Vec::new(), requests, deadline: USUAL_LIMIT }
    }
}

impl Connection {
    pub(super) async fn over(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<Self> {
        let (sender, driver) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        Ok(Self::kept_alive(sender))
    }

    pub(super) fn kept_alive(exchange: impl Exchange + 'static) -> Self {
        let connection = Self::to(exchange);
        let unless_dropped = Arc::downgrade(&connection.0);
        tokio::spawn(async move {
            // A call, since a server hangs up on a client that pings this often. Any answer will do.
            while let Some(exchange) = unless_dropped.upgrade().filter(|exchange| !exchange.has_ended()) {
                tokio::spawn(exchange.exchange(Call::new("/grpc.health.v1.Health/Check".to_owned(), &())));
                drop(exchange);
                tokio::time::sleep(HEARTBEAT).await;
            }
        });
        connection
    }

    /// One whose calls go to `exchange`.
    pub fn to(exchange: impl Exchange + 'static) -> Self {
        Self(Arc::new(exchange))
    }

    pub(super) fn has_ended(&self) -> bool {
        self.0.has_ended()
    }

    pub(crate) async fn call<Answer: Message + Default>(&self, call: Call) -> Result<Answer> {
        Ok(Answer::decode(&*self.exchange(call).await?)?)
    }

    /// For a store whose methods are paths, and take no message.
    pub(crate) async fn get(&self, path: &str) -> Result<Vec<u8>> {
        self.exchange(Call::new(path.to_owned(), &())).await
    }

    async fn exchange(&self, call: Call) -> Result<Vec<u8>> {
        let (method, limit) = (call.method.rsplit('.').next().unwrap_or_default().to_owned(), call.deadline);
        let late = || format!("{method} got no answer within {} s", patience::stretch(limit).as_secs());
        let answer = patience::timeout(limit, self.0.exchange(call)).await.ok().with_context(late)?;
        answer.map_err(|status| {
            // What the store itself has said has no cause.
            let is_cut = self.has_ended() || status.source().is_some();
            let words = if is_cut { "the connection to its store has ended" } else { status.message() };
            Refusal { code: status.code(), words: format!("{method}: {words}") }.into()
        })
    }
}

/// `None` if the store refused with this code.
pub(crate) fn unless<T>(code: Code, answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.code == code) => Ok(None),
        answer => answer.map(Some),
    }
}

impl Exchange for SendRequest<Body> {
    fn exchange(&self, call: Call) -> BoxFuture<'static, Result<Vec<u8>, Status>> {
        let mut sender = self.clone();
        let service = tower::service_fn(move |request| sender.send_request(request));
        let client = tonic::client::Grpc::with_origin(service, http::Uri::from_static("http://localhost"));
        let mut client = client.max_decoding_message_size(LARGEST_ANSWER);
        let mut request = tonic::Request::new(call.requests);
        for (name, value) in call.metadata {
            request.metadata_mut().insert(name, value.parse().expect("a name in a store is plain text"));
        }
        let method = call.method.parse().expect("a method is a path");
        let answers = async move {
            let (mut answers, mut all) = (client.streaming(request, method, Encoded).await?.into_inner(), Vec::new());
            while let Some(answer) = answers.message().await? {
                all.put(answer);
            }
            Ok(all)
        };
        answers.boxed()
    }

    fn has_ended(&self) -> bool {
        self.is_closed()
    }
}

/// Passes messages on as bytes, so that the client is compiled once and not for each method.
#[derive(Clone, Copy)]
struct Encoded;

impl Codec for Encoded {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Encoded {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, frame: &mut EncodeBuf<'_>) -> Result<(), Status> {
        frame.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Encoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, frame: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(frame.copy_to_bytes(frame.remaining())))
    }
}
