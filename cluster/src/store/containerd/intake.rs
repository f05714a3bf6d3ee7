//! Brings images into containerd.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use anyhow::Result;
use async_trait::async_trait;
use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use tonic::Code;

use super::{
    Containerd,
    client::{Client, snapshotter},
    labels, unpack,
};
use crate::{
    archive::contents::Image,
    node::{
        Node,
        connection::{Call, unless},
    },
    store::{
        NodeStore, cri,
        intake::{Disk, Entries, Intake, Piece, Role, Stamp},
        messages::{
            self, Descriptor, ImageChange, Labels, Lease, Leased, Mask, NamedList, Removal, Resource, SnapshotKey,
            Usage,
        },
        parcel::{Holdings, Meter, Parcel, chain_ids},
    },
};

const LEASE_PREFIX: &str = "loadproof-";

/// How long containerd keeps what a killed load has sent, unless another load comes first.
const LEASE_TERM: SignedDuration = SignedDuration::from_hours(2);

const COLLECTION_LIMIT: Duration = Duration::from_secs(600);

pub(super) struct ContainerdIntake {
    client: Client,
    lease: String,
    version: String,
    snapshotter: String,
}

impl ContainerdIntake {
    pub(super) async fn open(node: &Node) -> Result<Self> {
        let (client, version, snapshotter) =
            tokio::try_join!(Client::of(node), cri::store_version(node), snapshotter(node))?;
        Ok(Self { client, lease: format!("{LEASE_PREFIX}{:016x}", fastrand::u64(..)), version, snapshotter })
    }

    async fn take_lease(&self) -> Result<()> {
        let end = (Timestamp::now() + LEASE_TERM).to_string();
        let lease = Lease { id: self.lease.clone(), labels: [("containerd.io/gc.expire".to_owned(), end)].into() };
        unless(Code::AlreadyExists, self.client.ask::<()>("Leases/Create", &lease).await).map(drop)
    }

    /// Makes the name or moves it, in one step with its labels.
    async fn put(&self, name: &str, target: &Descriptor, mut labels: Labels) -> Result<()> {
        labels.extend(labels::managed());
        let mut mask = Mask::of_labels(&labels);
        mask.paths.push("target".to_owned());
        labels.retain(|_, value| !value.is_empty());
        let image = messages::Image { name: name.to_owned(), labels, target: target.clone() };
        let (new, change) = (messages::Images { all: vec![image.clone()] }, ImageChange { image, mask });
        if unless(Code::AlreadyExists, self.client.ask::<()>("Images/Create", &new).await)?.is_none() {
            self.client.ask::<()>("Images/Update", &change).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Intake for ContainerdIntake {
    fn honours_pins(&self) -> bool {
        Containerd.honours_pins(&self.version)
    }

    async fn entries(&self) -> Result<Entries> {
        Ok(self.client.images().await?.into_iter().map(labels::entry).collect())
    }

    async fn arrivals(&self) -> Result<HashMap<String, Timestamp>> {
        let time = |blob: messages::Blob| Some((blob.digest, Timestamp::from_second(blob.created_at?.seconds).ok()?));
        Ok(self.client.blobs().await?.into_values().filter_map(time).collect())
    }

    async fn disk(&self) -> Result<Disk> {
        let (blobs, layers) = tokio::try_join!(self.client.blobs(), self.client.layers(&self.snapshotter))?;
        let blobs = blobs.iter().map(|(digest, blob)| (digest.clone(), labels::piece(blob, &self.snapshotter)));
        let mut disk = Disk { blobs: blobs.collect(), ..Disk::default() };
        for messages::Snapshot { name, parent, .. } in layers {
            let key = SnapshotKey { snapshotter: self.snapshotter.clone(), key: name, ..SnapshotKey::default() };
            // It may have been collected since.
            let usage = unless(Code::NotFound, self.client.ask::<Usage>("Snapshots/Usage", &key).await)?;
            let snapshot = Some(parent).filter(|parent| !parent.is_empty());
            disk.snapshots
                .extend(usage.map(|usage| (key.key, Piece { bytes: usage.size, snapshot, ..Piece::default() })));
        }
        Ok(disk)
    }

    async fn holdings(&self) -> Result<Holdings> {
        self.client.holdings(&self.snapshotter).await
    }

    async fn hold(&self, images: &[Vec<String>]) -> Result<Holdings> {
        let (before, ()) = tokio::try_join!(self.holdings(), self.take_lease())?;
        // A snapshot holds all below it.
        let top = |diff_ids: &Vec<String>| {
            chain_ids(diff_ids[..before.unpacked_layers(diff_ids)].iter().map(String::as_str)).pop()
        };
        let holding = BTreeSet::from_iter(images.iter().filter_map(top)).into_iter().map(async |id| {
            let resource = Resource { id, kind: format!("snapshots/{}", self.snapshotter) };
            self.client.ask::<()>("Leases/AddResource", &Leased { lease: self.lease.clone(), resource }).await
        });
        try_join_all(holding).await?;
        // What went before it was held is sent again, and what came meanwhile is not held.
        let mut held = self.holdings().await?;
        held.unpacked.retain(|id| before.unpacked.contains(id));
        Ok(held)
    }

    async fn unpack(&self, parcel: &Parcel<'_>, meter: &Meter) -> Result<()> {
        let leased = Client { lease: Some(self.lease.clone()), ..self.client.clone() };
        unpack::unpack(&leased, &self.snapshotter, parcel, meter).await
    }

    async fn name(&self, image: &Image, names: &[(String, Option<Role>)], stamp: &Stamp) -> Result<()> {
        let (media_type, digest) = (image.target.media_type().to_string(), image.target.digest().to_string());
        let target = Descriptor { media_type, digest, size: image.target.size() };
        self.put(&image.id, &target, Labels::new()).await?;
        for (name, role) in names {
            self.put(name, &target, role.map(|role| labels::of_name(role, Some(stamp))).unwrap_or_default()).await?;
        }
        Ok(())
    }

    async fn mark(&self, name: &str, role: Role, stamp: Option<&Stamp>) -> Result<()> {
        let labels = labels::of_name(role, stamp);
        let mask = Mask::of_labels(&labels);
        let image = messages::Image { name: name.to_owned(), labels, ..Default::default() };
        self.client.ask("Images/Update", &ImageChange { image, mask }).await
    }

    async fn remove(&self, names: &[String]) -> Result<()> {
        for name in names {
            let removal = Removal { name: name.clone(), collects: false };
            unless(Code::NotFound, self.client.ask::<()>("Images/Delete", &removal).await)?;
        }
        Ok(())
    }

    async fn release(&self, collects: bool) -> Result<()> {
        // Only the end of a lease can be made to wait for the collector.
        if collects {
            self.take_lease().await?;
        }
        let leases = self.client.ask::<NamedList>("Leases/List", &()).await?.all;
        for lease in leases.into_iter().filter(|lease| lease.name.starts_with(LEASE_PREFIX)) {
            let call = self.client.call_of("Leases/Delete", &Removal { name: lease.name, collects });
            unless(Code::NotFound, self.client.call::<()>(Call { deadline: COLLECTION_LIMIT, ..call }).await)?;
        }
        Ok(())
    }
}
