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

/// The repositories under which images arrive, until every node has them. `.invalid` is no registry's name.
const ARRIVING: &str = "loadproof.invalid/arriving/";

/// A load that began longer ago than this many seconds is taken for dead.
const LONGEST_LOAD_S: i64 = 2 * 3600;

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
    /// A repository for one load, which tells when that began.
    pub(crate) fn new_repository() -> String {
        format!("{ARRIVING}{}-{:08x}", jiff::Timestamp::now().as_second(), fastrand::u32(..))
    }

    /// Whether a load that was killed has left this name.
    pub(super) fn is_abandoned(name: &str, now_s: i64) -> bool {
        let began = name.strip_prefix(ARRIVING).and_then(|rest| rest.split('-').next()?.parse::<i64>().ok());
        began.is_some_and(|began| now_s.saturating_sub(began) > LONGEST_LOAD_S)
    }

    /// The error is the digest of a layer that neither the node nor the image has.
    pub(crate) fn pack(images: &[&Image], holdings: &Holdings, repository: &str) -> Result<Self, String> {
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
            images.iter().map(|image| (format!("{repository}@{}", image.target.digest()), &image.target)).collect();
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
        let parcel = Parcel::pack(&[&image(&["BASE", "TOP"])], &holdings, "x.test/a").unwrap();
        assert_eq!((parcel.sent.len(), parcel.reused), (sent.len(), 2 - sent.len()));
        let mut stream = Vec::new();
        parcel.into_feed("node")(&mut stream).unwrap();
        let mut tar = tar::Archive::new(&stream[..]);
        let files = Vec::from_iter(tar.entries().unwrap().map(|file| io::read_to_string(file.unwrap()).unwrap()));
        assert_eq!(
            Vec::from_iter(["BASE", "TOP"].into_iter().filter(|layer| files.iter().any(|file| file == layer))),
            sent
        );
        assert!(files[files.len() - 2].contains("x.test/a@"), "the names must come after every blob");
    }

    #[test]
    fn a_layer_that_nobody_has_is_named() {
        let mut image = image(&["BASE"]);
        image.layers[0].blob = None;
        assert_eq!(Parcel::pack(&[&image], &Holdings::default(), "a").err(), Some(image.layers[0].digest.clone()));
    }

    #[test]
    fn only_an_old_name_of_ours_is_abandoned() {
        let (name, now) = (format!("{}@sha256:1", Parcel::new_repository()), jiff::Timestamp::now().as_second());
        assert!(!Parcel::is_abandoned(&name, now) && Parcel::is_abandoned(&name, now + LONGEST_LOAD_S + 9));
        assert!(!Parcel::is_abandoned("x.test/arriving/1-a@sha256:1", now));
    }
}
