//! Tells an archive's format from its listings, and has that format's reader follow them; or says what it is instead.

use anyhow::{Result, anyhow, bail, ensure};
use loadproof_model::reference::is_image_id;
use serde::de::DeserializeOwned;

use super::{
    Containerd,
    bounded::List,
    docker,
    documents::{DockerImage, OciLayout},
    json::Unreadable,
    layout::Layout,
    oci,
    scan::Files,
};

pub(super) const SKOPEO_DIR: &str = "this is skopeo's `dir:` format, which a node cannot read; copy it to an archive, as \
    in `skopeo copy dir:FOLDER docker-archive:app.tar:NAME`, or to `oci-archive:`";

/// Every error is a fault of the input.
pub(super) fn layout(files: &Files, containerd: Containerd) -> Result<Layout<'_>> {
    let is_object = |json: &Vec<u8>| json.trim_ascii_start().starts_with(b"{");
    let is_skopeos = files.docker_manifest.as_ref().is_some_and(is_object) && files.by_path.contains_key("version");
    ensure!(!is_skopeos, SKOPEO_DIR);
    let listed: Option<List<DockerImage>> = parse("manifest.json", files.docker_manifest.as_deref())?;
    let layout: OciLayout = parse("oci-layout", files.oci_layout.as_deref())?.unwrap_or_default();
    match (&*layout.image_layout_version, listed) {
        ("1.0.0", listed) => oci::resolve(files, &listed.unwrap_or_default(), containerd),
        ("", Some(listed)) => docker::resolve(files, &listed, containerd),
        ("", None) if files.oci_layout.is_some() => bail!("its oci-layout file names no imageLayoutVersion"),
        ("", None) if files.docker_manifest.is_some() => bail!("its manifest.json holds only `null`"),
        ("", None) => bail!(without_listing(files)),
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

/// The cause and the mend, for a tar file with neither listing at its top.
fn without_listing(files: &Files) -> String {
    if let Some(folder) = files.by_path.keys().find_map(|path| folder_of_layout(path, files)) {
        let quoted = shlex::try_quote(folder).unwrap_or_default();
        return format!(
            "its layout is under {folder}/, and a node looks only at the top; \
             pack it from inside that folder: `(cd {quoted} && tar -cf ../image.tar *)`"
        );
    }
    if files.by_path.contains_key("index.json") && files.by_path.keys().any(|path| path.starts_with("blobs/")) {
        return r#"it lacks the file oci-layout; add one that holds {"imageLayoutVersion":"1.0.0"}"#.to_owned();
    }
    if files.by_path.contains_key("repositories") {
        return "it has the format of Docker before 1.10, with no manifest.json; load it into Docker and save it again"
            .to_owned();
    }
    let is_archive = |path: &&String| [".tar", ".tar.gz", ".tgz", ".tar.zst"].iter().any(|end| path.ends_with(end));
    match files.by_path.keys().find(is_archive) {
        Some(inner) if files.by_path.keys().all(|path| is_archive(&path)) => {
            format!("it only wraps {inner}, and a node does not look inside; unpack it first")
        }
        _ => "it is a tar file, but has neither manifest.json nor oci-layout at its top; \
              write an image with `save`, not `export`"
            .to_owned(),
    }
}

/// An exported container may well hold a manifest.json of its own, so that file alone is no sign.
fn folder_of_layout<'a>(path: &'a str, files: &Files) -> Option<&'a str> {
    let (folder, name) = path.rsplit_once('/')?;
    let is_config = is_image_id(&format!("sha256:{}", name.trim_start_matches("sha256:").trim_end_matches(".json")));
    let is_dockers =
        (is_config || name == "repositories") && files.by_path.contains_key(&format!("{folder}/manifest.json"));
    (name == "oci-layout" || is_dockers).then_some(folder)
}
