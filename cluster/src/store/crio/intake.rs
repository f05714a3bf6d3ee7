//! Brings whole images into CRI-O, which has no API for that, no labels, and no way to take a single layer.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use jiff::Timestamp;

use super::{Crio, list, one_line, stored};
use crate::{
    archive::{contents::Image, write::Files},
    command::Command,
    node::Node,
    store::{
        NodeStore, cri,
        intake::{Disk, Entries, Intake, Role, Stamp},
        parcel::{Holdings, Meter, Parcel},
    },
    unpoisoned,
};

const IMAGE_LIMIT: Duration = Duration::from_secs(3600);

pub(super) struct CrioIntake {
    pub node: Node,
    /// The IDs that this load has brought and not named.
    pub unnamed: Mutex<Vec<String>>,
}

#[async_trait]
impl Intake for CrioIntake {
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
        bail!("it runs CRI-O, which does not tell what holds its space; use `crictl images` and `crictl rmi` there")
    }

    async fn holdings(&self) -> Result<Holdings> {
        Ok(Holdings::default())
    }

    async fn hold(&self, _images: &[Vec<String>]) -> Result<Holdings> {
        self.holdings().await
    }

    async fn unpack(&self, parcel: &Parcel<'_>, meter: &Meter) -> Result<()> {
        let before = list(&self.node, None).await?;
        for image in parcel.images.iter().filter(|image| before.image(&image.id).is_none()) {
            let mut files = Files::default();
            image.documents.iter().for_each(|document| files.insert(document));
            for layer in &image.layers {
                files.insert(layer.blob.as_ref().context("CRI-O needs every layer, and the source lacks one")?);
            }
            files.name(vec![("image", image.target.clone())]);
            unpoisoned(&self.unnamed).push(image.id.clone());
            let unpack = Command::of(["sh", "-ec", &one_line(include_str!("unpack.sh")), "-", &stored(&image.id)]);
            self.node.feed(unpack.deadline(IMAGE_LIMIT), move |out| files.stream(out)).await?.into_stdout()?;
            meter(image.layers.iter().map(|layer| layer.size).sum());
        }
        Ok(())
    }

    /// CRI-O lists a tag's digest name by itself.
    async fn name(&self, image: &Image, names: &[(String, Option<Role>)], _stamp: &Stamp) -> Result<()> {
        unpoisoned(&self.unnamed).retain(|id| *id != image.id);
        for (name, _) in names.iter().filter(|(name, _)| image.names.contains(name)) {
            self.node.output(Crio.retag(&image.id, name).deadline(IMAGE_LIMIT)).await?;
        }
        Ok(())
    }

    async fn mark(&self, _name: &str, _role: Role, _stamp: Option<&Stamp>) -> Result<()> {
        Ok(())
    }

    async fn remove(&self, names: &[String]) -> Result<()> {
        for name in names {
            cri::remove(&self.node, name.trim_start_matches("sha256:")).await?;
        }
        Ok(())
    }

    async fn release(&self, _collects: bool) -> Result<()> {
        let unnamed = std::mem::take(&mut *unpoisoned(&self.unnamed));
        self.remove(&unnamed).await
    }
}
