//! Docker's API on a node, over the relay. It speaks HTTP/1, and so takes one call at a time.

use std::sync::Arc;

use anyhow::Result;
use futures::{FutureExt, future::BoxFuture};
use http_body_util::BodyExt;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Mutex,
};
use tonic::Status;

use super::connection::{Call, Connection, Exchange};

struct EngineApi(Arc<Mutex<SendRequest<String>>>);

pub(super) async fn over(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<Connection> {
    let (sender, driver) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(driver);
    Ok(Connection::kept_alive(EngineApi(Arc::new(Mutex::new(sender)))))
}

impl Exchange for EngineApi {
    fn exchange(&self, call: Call) -> BoxFuture<'static, Result<Vec<u8>, Status>> {
        let sender = Arc::clone(&self.0);
        let answer = async move {
            let request = http::Request::get(call.method).header("host", "localhost").body(String::new())?;
            let mut sender = sender.lock().await;
            sender.ready().await?;
            let (head, body) = sender.send_request(request).await?.into_parts();
            Ok((head.status, body.collect().await?.to_bytes()))
        };
        let judged = answer.map(|answer: Result<_, tower::BoxError>| match answer.map_err(Status::from_error)? {
            (status, body) if status.is_success() => Ok(body.into()),
            (_, body) => Err(Status::unknown(String::from_utf8_lossy(&body).trim())),
        });
        judged.boxed()
    }

    fn has_ended(&self) -> bool {
        self.0.try_lock().is_ok_and(|sender| sender.is_closed())
    }
}
