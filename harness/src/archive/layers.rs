//! Checks an image's layers against its config, as a node does when it unpacks them.

use anyhow::Result;

use super::{Variant, scan::Blob};
use crate::text;

/// The variant that a config and its layers make, if the config is one, and all that is wrong with it.
///
/// An absent layer comes with the end of a sentence that says so.
pub(super) fn check(config: &Blob, layers: &[Result<&Blob, String>]) -> Result<(Option<Variant>, Vec<String>)> {
    let parsed = config.document()?.and_then(|document| Some((document.platform(), document.rootfs.as_ref()?)));
    let Some((platform, rootfs)) = parsed else {
        return Ok((None, vec![format!("blob {} is not an image's config", text::short_id(&config.digest))]));
    };
    let mut faults = Vec::new();
    if rootfs.diff_ids.len() != layers.len() {
        let wanted = text::count(rootfs.diff_ids.len(), "layer");
        faults.push(format!("the config for {platform} lists {wanted}, but the manifest has {}", layers.len()));
    }
    for (index, (layer, wanted)) in layers.iter().zip(&rootfs.diff_ids).enumerate() {
        let fault = match layer.as_ref().map(|blob| &blob.diff_id) {
            Ok(Ok(found)) if found == wanted => continue,
            Ok(Ok(found)) if rootfs.diff_ids.contains(found) => "is out of order".to_owned(),
            Ok(Ok(found)) => {
                format!(
                    "is corrupt: its digest is {}, and the config says {}",
                    text::short_id(found),
                    text::short_id(wanted)
                )
            }
            Ok(Err(cause)) => format!("is corrupt: it does not decompress ({cause})"),
            Err(absence) => absence.clone(),
        };
        faults.push(format!("layer {} of {} for {platform} {fault}", index + 1, layers.len()));
    }
    let bytes = layers.iter().flatten().map(|blob| blob.size).sum();
    Ok((Some(Variant { platform, id: config.digest.clone(), layers: layers.len(), bytes }), faults))
}
