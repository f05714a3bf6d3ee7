//! Tells an archive's format from its listings, and has that format's reader follow them.

use anyhow::{Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;

use super::{
    Containerd,
    bounded::List,
    docker,
    documents::{DockerImage, OciLayout},
    json::Unreadable,
    layout::Layout,
    mistakes, oci,
    scan::Files,
};

/// Every error is a fault of the input.
pub(super) fn layout(files: &Files, containerd: Containerd) -> Result<Layout<'_>> {
    let is_object = |json: &Vec<u8>| json.trim_ascii_start().starts_with(b"{");
    let is_skopeos = files.docker_manifest.as_ref().is_some_and(is_object) && files.by_path.contains_key("version");
    ensure!(!is_skopeos, mistakes::SKOPEO_DIR);
    let listed: Option<List<DockerImage>> = parse("manifest.json", files.docker_manifest.as_deref())?;
    let layout: OciLayout = parse("oci-layout", files.oci_layout.as_deref())?.unwrap_or_default();
    match (&*layout.image_layout_version, listed) {
        ("1.0.0", listed) => oci::resolve(files, &listed.unwrap_or_default(), containerd),
        ("", Some(listed)) => docker::resolve(files, &listed, containerd),
        ("", None) if files.oci_layout.is_some() => bail!("its oci-layout file names no imageLayoutVersion"),
        ("", None) if files.docker_manifest.is_some() => bail!("its manifest.json holds only `null`"),
        ("", None) => bail!(mistakes::without_listing(files)),
        (version, _) => bail!("its OCI layout has version {version}; a node reads only 1.0.0"),
    }
}

/// A node reads the first value of these files, and ignores what follows.
fn parse<T: DeserializeOwned>(name: &str, json: Option<&[u8]>) -> Result<Option<T>> {
    let Some(json) = json else { return Ok(None) };
    ensure!(!json.starts_with(b"\xef\xbb\xbf"), "its {name} starts with a byte-order mark, which a node cannot read");
    let parsed = serde::Deserialize::deserialize(&mut serde_json::Deserializer::from_slice(json));
    parsed.map_err(|error| anyhow!("its {name} {}", Unreadable::from(error)))
}
