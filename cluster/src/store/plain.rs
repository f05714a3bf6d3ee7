//! What CRI-O and Docker share in a load: no labels, and an archive as the only way in.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use jiff::Timestamp;
use loadproof_model::witness::store::Store;

use super::{
    NodeStore,
    intake::{Disk, Entries, Intake, Role, Stamp},
    parcel::{Holdings, Meter, Parcel},
};
use crate::{
    archive::{contents::Image, write::Files},
    command::Command,
    node::Node,
    unpoisoned,
};

const IMAGE_LIMIT: Duration = Duration::from_secs(3600);

#[async_trait]
pub(super) trait PlainStore: NodeStore {
    /// Stores the one image of the archive on standard input, and gives it no name.
    fn unpack(&self, id: &str) -> Command;

    /// The layers that such an archive may leave out.
    async fn holdings(&self, _node: &Node) -> Result<Holdings> {
        Ok(Holdings::default())
    }
}

pub(super) struct PlainIntake {
    store: &'static dyn PlainStore,
    node: Node,
    /// The IDs that this load has brought and not named.
    unnamed: Mutex<Vec<String>>,
}

impl PlainIntake {
    pub(super) fn new(store: &'static dyn PlainStore, node: &Node) -> Self {
        Self { store, node: node.clone(), unnamed: Mutex::default() }
    }
}

#[async_trait]
impl Intake for PlainIntake {
    fn honours_pins(&self) -> bool {
        false
    }

    async fn entries(&self) -> Result<Entries> {
        Ok(Entries::new())
    }

    async fn arrivals(&self) -> Result<HashMap<String, Timestamp>> {
        Ok(HashMap::new())
    }

    async fn disk(&self) -> Result<Disk> {
        let daemon = self.store.daemon();
        bail!("it runs {daemon}, which does not tell what holds its space; use `crictl images` and `crictl rmi` there")
    }

    async fn holdings(&self) -> Result<Holdings> {
        self.store.holdings(&self.node).await
    }

    async fn hold(&self, _images: &[Vec<String>]) -> Result<Holdings> {
        self.holdings().await
    }

    async fn unpack(&self, parcel: &Parcel<'_>, meter: &Meter) -> Result<()> {
        let before = Store::of_cri_list(self.store.images(&self.node).await?);
        for image in parcel.images.iter().filter(|image| before.image(&image.id).is_none()) {
            let mut files = Files::default();
            image.documents.iter().for_each(|document| files.insert(document));
            let lacking = image.layers.iter().filter(|layer| parcel.sent.contains_key(&*layer.digest));
            for layer in lacking.clone() {
                files.insert(layer.blob.as_ref().context("the node needs a layer that the source lacks")?);
            }
            files.name(vec![("image", image.target.clone())]);
            files.list_for_docker(&image.id, image.layers.iter().map(|layer| &*layer.digest));
            unpoisoned(&self.unnamed).push(image.id.clone());
            let unpack = self.store.unpack(&image.id).deadline(IMAGE_LIMIT);
            self.node.feed(unpack, move |out| files.stream(out)).await?.into_stdout()?;
            meter(lacking.map(|layer| layer.size).sum());
        }
        Ok(())
    }

    /// A tag's digest name is left to the store.
    async fn name(&self, image: &Image, names: &[(String, Option<Role>)], _stamp: &Stamp) -> Result<()> {
        unpoisoned(&self.unnamed).retain(|id| *id != image.id);
        for (name, _) in names.iter().filter(|(name, _)| image.names.contains(name)) {
            self.node.output(self.store.retag(&image.id, name).deadline(IMAGE_LIMIT)).await?;
        }
        Ok(())
    }

    async fn mark(&self, _name: &str, _role: Role, _stamp: Option<&Stamp>) -> Result<()> {
        Ok(())
    }

    async fn remove(&self, names: &[String]) -> Result<()> {
        for name in names {
            // It fails for an image that never arrived.
            self.node.run(self.store.untag(name.trim_start_matches("sha256:"))).await?;
        }
        Ok(())
    }

    async fn release(&self, _collects: bool) -> Result<()> {
        let unnamed = std::mem::take(&mut *unpoisoned(&self.unnamed));
        self.remove(&unnamed).await
    }
}
