//! What one node is sent: an OCI layout without the layers that it holds.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, BufWriter, Write},
};

use loadproof_cluster::{
    archive::{contents::Image, write::Files},
    progress::{self, Step},
    store::intake::Holdings,
};

use crate::arriving;

pub(crate) struct Parcel {
    files: Files,
    /// The names that its images have until they get their own.
    pub names: Vec<String>,
    /// The size of each layer in it, by its digest.
    pub sent: BTreeMap<String, u64>,
    /// How many layers the node has already.
    pub reused: usize,
}

impl Parcel {
    /// The error is the digest of a layer that neither the node nor the image has.
    pub(crate) fn pack(images: &[&Image], holdings: &Holdings) -> Result<Self, String> {
        let (mut files, mut sent, mut reused) = (Files::default(), BTreeMap::new(), BTreeSet::new());
        for image in images {
            image.documents.iter().for_each(|document| files.insert(document));
            let unpacked = holdings.unpacked_layers(&image.diff_ids());
            for (index, layer) in image.layers.iter().enumerate() {
                if index < unpacked || holdings.blobs.contains(&layer.digest) {
                    reused.insert(&layer.digest);
                } else {
                    files.insert(layer.blob.as_ref().ok_or_else(|| layer.digest.clone())?);
                    sent.insert(layer.digest.clone(), layer.size);
                }
            }
        }
        let targets: BTreeMap<String, _> =
            images.iter().map(|image| (arriving::name_for(image.target.digest().as_ref()), &image.target)).collect();
        files.name(targets.iter().map(|(name, target)| (name.as_str(), (*target).clone())).collect());
        let reused = reused.into_iter().filter(|digest| !sent.contains_key(*digest)).count();
        Ok(Self { files, names: targets.into_keys().collect(), sent, reused })
    }

    /// Writes it, with a bar on a terminal.
    pub(super) fn into_feed(self, node: &str) -> impl FnOnce(&mut dyn Write) -> io::Result<()> + use<> {
        let (step, total) = (console::user_attended_stderr().then(|| progress::step(node)), self.sent.values().sum());
        move |out| {
            let mut out = BufWriter::new(Metered { out, step, done: 0, total });
            self.files.stream(&mut out).and_then(|()| out.flush())
        }
    }
}

struct Metered<'a> {
    out: &'a mut dyn Write,
    step: Option<Step>,
    done: u64,
    total: u64,
}

impl Write for Metered<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.out.write(bytes)?;
        self.done += count as u64;
        self.step.iter().for_each(|step| step.show_bytes(self.done.min(self.total), self.total));
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use loadproof_cluster::{
        archive::{Blob, contents::Layer},
        store::intake::chain_ids,
    };
    use oci_spec::image::MediaType;

    use super::*;

    fn image(layers: &[&str]) -> Image {
        let layer = |text: &&str| {
            let blob = Blob::of(text.as_bytes().to_vec());
            Layer {
                digest: blob.digest().to_string(),
                size: blob.size(),
                diff_id: (*text).to_owned(),
                blob: Some(blob),
            }
        };
        let manifest = Blob::json(&layers);
        let target = manifest.descriptor(MediaType::ImageManifest);
        let layers = layers.iter().map(layer).collect();
        Image {
            names: [].into(),
            id: String::new(),
            digest: String::new(),
            target,
            documents: vec![manifest],
            layers,
            emulated: None,
        }
    }

    fn holding(unpacked: &[&str], blobs: &[&str]) -> Holdings {
        let blobs = blobs.iter().map(|text| loadproof_cluster::archive::digest(text.as_bytes())).collect();
        Holdings { unpacked: chain_ids(unpacked.iter().copied()).into_iter().collect(), blobs }
    }

    #[rstest::rstest]
    #[case::nothing(holding(&[], &[]), &["BASE", "TOP"])]
    #[case::a_snapshot_without_its_blob(holding(&["BASE"], &[]), &["TOP"])]
    #[case::a_blob_without_its_snapshot(holding(&[], &["BASE"]), &["TOP"])]
    #[case::the_top_above_another_base(holding(&["OTHER", "TOP"], &[]), &["BASE", "TOP"])]
    #[case::all(holding(&["BASE", "TOP"], &[]), &[])]
    fn only_what_the_node_lacks_is_in_the_stream(#[case] holdings: Holdings, #[case] sent: &[&str]) {
        let parcel = Parcel::pack(&[&image(&["BASE", "TOP"])], &holdings).unwrap();
        assert_eq!((parcel.sent.len(), parcel.reused), (sent.len(), 2 - sent.len()));
        let mut stream = Vec::new();
        parcel.into_feed("node")(&mut stream).unwrap();
        let mut tar = tar::Archive::new(&stream[..]);
        let files = Vec::from_iter(tar.entries().unwrap().map(|file| io::read_to_string(file.unwrap()).unwrap()));
        assert_eq!(
            Vec::from_iter(["BASE", "TOP"].into_iter().filter(|layer| files.iter().any(|file| file == layer))),
            sent
        );
        assert!(files[files.len() - 2].contains(&arriving::name_for("")), "the names must come after every blob");
    }

    #[test]
    fn a_layer_that_nobody_has_is_named() {
        let mut image = image(&["BASE"]);
        image.layers[0].blob = None;
        assert_eq!(Parcel::pack(&[&image], &Holdings::default()).err(), Some(image.layers[0].digest.clone()));
    }
}
