//! What one node is sent: images without the layers that it holds.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use crate::archive::{
    contents::{Image, Layer},
    digest,
};

/// Is told of each further number of bytes that was sent.
pub type Meter = Arc<dyn Fn(u64) + Send + Sync>;

/// The layers on a node. It may have one unpacked and not its blob, or the other way round.
#[derive(Clone, Debug, Default)]
pub struct Holdings {
    /// The digests of its blobs.
    pub blobs: HashSet<String>,
    /// The chain IDs of its unpacked layers.
    pub unpacked: HashSet<String>,
}

impl Holdings {
    /// How many of an image's layers are unpacked, from the base up. A layer counts only above the same layers.
    pub fn unpacked_layers(&self, diff_ids: &[String]) -> usize {
        chain_ids(diff_ids.iter().map(String::as_str)).iter().take_while(|id| self.unpacked.contains(*id)).count()
    }
}

/// Images for one node.
pub struct Parcel<'a> {
    pub(super) images: Vec<&'a Image>,
    /// Those to unpack, each after the one below it.
    pub(super) layers: Vec<Unpacking<'a>>,
    /// The size of each layer that the node lacks, by its digest.
    pub sent: BTreeMap<&'a str, u64>,
    /// How many layers the node has already.
    pub reused: usize,
}

/// One layer on top of others.
pub(super) struct Unpacking<'a> {
    pub layer: &'a Layer,
    pub chain_id: String,
    /// Empty for a base.
    pub parent: String,
    /// False if the node has its blob by then.
    pub is_sent: bool,
}

impl<'a> Parcel<'a> {
    /// Leaves out what the node has, and what the images share after its first time.
    pub fn pack(images: Vec<&'a Image>, holdings: &Holdings) -> Self {
        let (mut layers, mut sent, mut all) = (Vec::<Unpacking>::new(), BTreeMap::new(), HashSet::new());
        for image in &images {
            all.extend(image.layers.iter().map(|layer| &layer.digest));
            let chain = chain_ids(image.layers.iter().map(|layer| &*layer.diff_id));
            for (index, layer) in image.layers.iter().enumerate().skip(holdings.unpacked_layers(&image.diff_ids())) {
                if layers.iter().all(|known| known.chain_id != chain[index]) {
                    let is_sent =
                        !holdings.blobs.contains(&layer.digest) && sent.insert(&*layer.digest, layer.size).is_none();
                    let parent = chain[..index].last().cloned().unwrap_or_default();
                    layers.push(Unpacking { layer, chain_id: chain[index].clone(), parent, is_sent });
                }
            }
        }
        Self { reused: all.len() - sent.len(), images, layers, sent }
    }
}

/// What names each layer together with all below it, from the base up.
pub fn chain_ids<'a>(diff_ids: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut chain: Vec<String> = Vec::new();
    for diff_id in diff_ids {
        chain.push(
            chain.last().map_or_else(|| diff_id.to_owned(), |below| digest(format!("{below} {diff_id}").as_bytes())),
        );
    }
    chain
}

#[cfg(test)]
mod tests {
    use oci_spec::image::MediaType;

    use super::*;
    use crate::archive::Blob;

    fn image(layers: &[&str]) -> Image {
        let layer = |text: &&str| {
            let (digest, diff_id) = (text.to_lowercase(), text.to_string());
            Layer { digest, diff_id, size: 1, media_type: String::new(), blob: None }
        };
        let (target, layers) =
            (Blob::json(&layers).descriptor(MediaType::ImageManifest), layers.iter().map(layer).collect());
        let (names, id, digest, documents, emulated) = Default::default();
        Image { names, id, digest, target, documents, layers, emulated }
    }

    fn holding(unpacked: &[&str], blobs: &[&str]) -> Holdings {
        let blobs = blobs.iter().map(|text| text.to_lowercase()).collect();
        Holdings { unpacked: chain_ids(unpacked.iter().copied()).into_iter().collect(), blobs }
    }

    #[rstest::rstest]
    #[case::nothing(holding(&[], &[]), &["base", "top"], 2)]
    #[case::a_snapshot_without_its_blob(holding(&["BASE"], &[]), &["top"], 1)]
    #[case::a_blob_without_its_snapshot(holding(&[], &["BASE"]), &["top"], 2)]
    #[case::the_top_above_another_base(holding(&["OTHER", "TOP"], &[]), &["base", "top"], 2)]
    #[case::a_new_layer_between(holding(&["BASE", "NEW", "TOP"], &[]), &["top"], 1)]
    #[case::all(holding(&["BASE", "TOP"], &[]), &[], 0)]
    fn only_what_the_node_lacks_is_sent(#[case] holdings: Holdings, #[case] sent: &[&str], #[case] unpacked: usize) {
        let image = image(&["BASE", "TOP"]);
        let parcel = Parcel::pack(vec![&image], &holdings);
        assert_eq!(Vec::from_iter(parcel.sent.keys().copied()), sent);
        assert_eq!((parcel.layers.len(), parcel.reused), (unpacked, 2 - sent.len()));
    }

    #[test]
    fn a_shared_layer_is_sent_once_and_unpacked_above_each_base() {
        let images = [image(&["A", "TOP"]), image(&["A", "B", "TOP"])];
        let parcel = Parcel::pack(images.iter().collect(), &Holdings::default());
        let steps = parcel.layers.iter().map(|one| (&*one.layer.digest, one.parent == "A", one.is_sent));
        assert_eq!(
            Vec::from_iter(steps),
            [("a", false, true), ("top", true, true), ("b", true, true), ("top", false, false)]
        );
    }
}
