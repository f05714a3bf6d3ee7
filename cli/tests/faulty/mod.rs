//! Images with a fault of their own, and the folders from which they build as they should.

use std::fs;

use anyhow::Result;
use loadproof_cluster::archive::{
    Blob,
    write::{Compression, Content, Files},
};
use loadproof_harness::fixture::{Archive, Image};
use loadproof_model::cell::Architecture;
use serde_json::json;
use tar::EntryType;

use crate::{
    mock_registry::files_of,
    own_cluster::{file, write, written},
    workload::Workload,
};

/// A file of a layer: its path, type, mode, and content or target.
pub type Entry = (&'static str, EntryType, u32, &'static str);

/// Gives the mend the folder from which the image builds as it should.
pub fn corrected(workload: Workload) -> Result<Workload> {
    let folder = file(workload.image.fixture.marker());
    fs::create_dir(&folder)?;
    fs::write(folder.join("layer.tar"), layer_of(&workload.image)?)?;
    fs::write(folder.join("Dockerfile"), "FROM scratch\nADD layer.tar /\nENTRYPOINT [\"/probe\", \"stay\"]\n")?;
    Ok(workload.mended_with("BUILD_CONTEXT", folder.display()))
}

fn layer_of(image: &Image) -> Result<Vec<u8>> {
    Ok(files_of(&write(Archive::oci(std::slice::from_ref(image)))?)?[&image.fixture.diff_ids()[0]].clone())
}

/// An archive of the image with this entry point, and these files on top.
pub fn faulty(image: &Image, program: Option<&str>, entries: &[Entry]) -> Result<String> {
    let mut layer = tar::Builder::new(Vec::new());
    for &(path, kind, mode, text) in entries {
        let mut header = loadproof_cluster::archive::write::header(path, 0);
        header.set_entry_type(kind);
        header.set_mode(mode);
        if kind == EntryType::Regular {
            header.set_size(text.len() as u64);
            layer.append_data(&mut header, path, text.as_bytes())?;
        } else {
            layer.append_link(&mut header, path, text)?;
        }
    }
    let mut settings = Content::settings_for(&Architecture::HOST.to_string());
    settings.set_config(Some(serde_json::from_value(json!({"Entrypoint": program.map(|program| [program])}))?));
    let top = (!entries.is_empty()).then_some(layer.into_inner()?);
    indexed(image, &Content::new(settings, [layer_of(image)?].into_iter().chain(top).map(Blob::of).collect()))
}

pub fn only_for_another_processor(image: &Image) -> Result<String> {
    let settings = Content::settings_for(&Architecture::HOST.other().to_string());
    indexed(image, &Content::new(settings, vec![Blob::of(layer_of(image)?)]))
}

fn indexed(image: &Image, content: &Content) -> Result<String> {
    let mut files = Files::default();
    let manifest = files.add_image(content, Compression::None, &Compression::None.media_type())?;
    let index = files.add_index(vec![manifest]);
    files.name(vec![(&image.name, index)]);
    written(&files)
}
