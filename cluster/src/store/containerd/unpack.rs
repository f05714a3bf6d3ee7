//! Writes a parcel's blobs into containerd, and has it unpack each layer while the next is on its way.

use std::{
    io::{self, BufWriter, Write as _},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures::{
    SinkExt, StreamExt,
    channel::{mpsc, oneshot},
    executor::block_on,
};
use loadproof_model::text::short_id;
use prost::Message;
use tonic::Code;

use super::{client::Client, labels};
use crate::{
    archive::Blob,
    node::connection::{Call, unless},
    store::{
        messages::{self, Applied, Apply, BlobChange, Commit, Descriptor, Labels, Mask, Mounts, SnapshotKey, Write},
        parcel::{Meter, Parcel, Unpacking},
    },
};

/// Long enough for any layer, as a loader that gives up on a slow disk helps nobody.
const LAYER_LIMIT: Duration = Duration::from_secs(3600);

const CHUNK: usize = 512 << 10;

/// The actions of a write, whose first message has neither.
const WRITE: i32 = 1;
const COMMIT: i32 = 2;

pub(super) async fn unpack(client: &Client, snapshotter: &str, parcel: &Parcel<'_>, meter: &Meter) -> Result<()> {
    let (arrived, mut arrivals) = mpsc::unbounded();
    let sending = async move {
        for one in &parcel.layers {
            let (layer, meter) = (one.layer, one.is_sent.then(|| meter.clone()));
            write(client, (&layer.digest, layer.size), layer.blob.clone(), Labels::new(), meter).await?;
            arrived.unbounded_send(one).ok();
        }
        Ok(())
    };
    let unpacking = async {
        while let Some(one) = arrivals.next().await {
            apply(client, snapshotter, one).await?;
        }
        Ok(())
    };
    let describing = async {
        for image in &parcel.images {
            for (blob, labels) in image.documents.iter().zip(labels::of_documents(image, snapshotter)) {
                write(client, (blob.digest().as_ref(), blob.size()), Some(blob.clone()), labels, None).await?;
            }
        }
        anyhow::Ok(())
    };
    tokio::try_join!(sending, unpacking, describing).map(drop)
}

/// containerd answers the first message of a blob that it has, and puts that blob under the lease too.
async fn write(
    client: &Client,
    (digest, size): (&str, u64),
    blob: Option<Blob>,
    labels: Labels,
    meter: Option<Meter>,
) -> Result<()> {
    let reference = format!("loadproof-{:016x}", fastrand::u64(..));
    let first = Write { reference, total: size, expected: digest.to_owned(), ..Write::default() };
    let last = Write { action: COMMIT, offset: size, labels: labels.clone(), ..Write::default() };
    let (call, (sender, chunks)) = (client.call_of("Content/Write", &first), mpsc::channel(1));
    let lacking = format!("neither it nor the source has the layer {}", short_id(digest));
    let reading = tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(CHUNK, Chunker { sender, offset: 0, meter });
        blob.context(lacking)?.write(&mut out).and_then(|()| out.flush())?;
        anyhow::Ok(out.get_mut().send(&last)?)
    });
    // Otherwise the rest would still be sent after the load has been stopped.
    let (_wanted, given_up) = oneshot::channel::<()>();
    let call =
        Call { requests: call.requests.chain(chunks.take_until(given_up)).boxed(), deadline: LAYER_LIMIT, ..call };
    match unless(Code::AlreadyExists, client.call::<()>(call).await)? {
        // containerd also takes a write that ends early.
        Some(()) => reading.await?,
        None if labels.is_empty() => Ok(()),
        None => {
            let mask = Mask::of_labels(&labels);
            let blob = messages::Blob { digest: digest.to_owned(), labels, ..Default::default() };
            client.ask("Content/Update", &BlobChange { blob, mask }).await
        }
    }
}

async fn apply(
    client: &Client,
    snapshotter: &str,
    Unpacking { layer, chain_id, parent, .. }: &Unpacking<'_>,
) -> Result<()> {
    let (snapshotter, key) = (snapshotter.to_owned(), format!("extract-loadproof-{:016x}", fastrand::u64(..)));
    let draft = SnapshotKey { snapshotter: snapshotter.clone(), key: key.clone(), parent: parent.clone() };
    let mounts = client.ask::<Mounts>("Snapshots/Prepare", &draft).await?.all;
    let blob = Descriptor { media_type: layer.media_type.clone(), digest: layer.digest.clone(), size: layer.size };
    let call = Call { deadline: LAYER_LIMIT, ..client.call_of("Diff/Apply", &Apply { layer: blob, mounts }) };
    let content = client.call::<Applied>(call).await?.layer.digest;
    let [real, listed] = [&content, &layer.diff_id].map(|digest| short_id(digest));
    ensure!(content == layer.diff_id, "a layer has the content {real}, and its config says {listed}");
    // A pull may have been faster.
    let commit = Commit { snapshotter, name: chain_id.clone(), key };
    unless(Code::AlreadyExists, client.ask::<()>("Snapshots/Commit", &commit).await).map(drop)
}

/// Turns bytes into messages, no faster than the node takes them.
struct Chunker {
    sender: mpsc::Sender<Vec<u8>>,
    offset: u64,
    meter: Option<Meter>,
}

impl Chunker {
    fn send(&mut self, message: &Write) -> io::Result<()> {
        block_on(self.sender.send(message.encode_to_vec())).map_err(io::Error::other)
    }
}

impl io::Write for Chunker {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = bytes.len().min(CHUNK);
        self.send(&Write { action: WRITE, offset: self.offset, data: bytes[..count].to_vec(), ..Write::default() })?;
        self.offset += count as u64;
        self.meter.iter().for_each(|meter| meter(count as u64));
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
