//! The images of an archive. Any fault of the file is bad input, and is found before a node is sent anything.

use std::{
    collections::{BTreeMap, HashSet},
    fmt::Display,
    fs::File,
    io,
    num::NonZero,
    path::Path,
};

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use loadproof_cluster::archive::contents::{ArchiveFiles, DigestNames, Image, Layer};
use loadproof_model::{Error::BadInput, text::short_id};
use tokio::task::spawn_blocking;

use super::{Processors, sizes};

/// A smaller layer is checked again sooner than it is remembered.
const SMALLEST_REMEMBERED: u64 = 1 << 20;

/// Its named images, and warnings.
pub(crate) async fn read(path: &Path, given: &DigestNames, nodes: &Processors) -> Result<(Vec<Image>, Vec<String>)> {
    let file = path.to_owned();
    let opening = spawn_blocking(move || match &file {
        file if file == "-" => ArchiveFiles::of_stream(io::stdin().lock(), &HashSet::new()),
        folder if folder.is_dir() => ArchiveFiles::of_folder(folder),
        file => ArchiveFiles::of_file(File::open(file)?),
    });
    let refuse = |error: anyhow::Error| refusal(path, error);
    let files = opening.await?.map_err(refuse)?;
    let runs = nodes.to_read(|runs| Ok(files.all(runs).map_err(refuse)?)).await?;
    let (images, warnings) = files.named_images(&runs, given).map_err(refuse)?;

    let layers = images.iter().flat_map(|image| image.layers.clone());
    let once_each = BTreeMap::from_iter(layers.map(|layer| ((layer.digest.clone(), layer.diff_id.clone()), layer)));
    let checking = once_each.into_values().map(|layer| {
        let path = path.to_owned();
        async move { spawn_blocking(move || check(&path, &layer)).await? }
    });
    let at_once = std::thread::available_parallelism().map_or(1, NonZero::get);
    stream::iter(Vec::from_iter(checking)).buffered(at_once).try_collect::<()>().await?;
    Ok((images, warnings))
}

/// Blames the archive.
pub(crate) fn refusal(path: &Path, cause: impl Display) -> loadproof_model::Error {
    let archive = if path == "-" { "the archive on standard input".to_owned() } else { path.display().to_string() };
    BadInput(format!("cannot load {archive}: {cause:#}"))
}

/// A blob that is known to hold its layer is not decompressed again, so a large base costs time only once.
fn check(path: &Path, layer: &Layer) -> Result<()> {
    if layer.blob.is_none() || sizes::of_layer(&layer.diff_id).contains_key(&layer.digest) {
        return Ok(());
    }
    if let Some(damage) = layer.damage()? {
        bail!(refusal(path, format!("a layer is corrupt: {} {damage}", short_id(&layer.digest))));
    }
    if layer.size >= SMALLEST_REMEMBERED {
        sizes::remember(&layer.diff_id, &layer.digest, layer.size);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use loadproof_cluster::archive::{
        Blob,
        write::{Compression, Content, Files, header},
    };
    use loadproof_model::exit::Exit;
    use rstest::rstest;

    use super::*;

    fn layer(text: &str) -> Blob {
        let mut tar = tar::Builder::new(Vec::new());
        tar.append(&header("file", text.len() as u64), text.as_bytes()).unwrap();
        Blob::of(tar.into_inner().unwrap())
    }

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Harm {
        Nothing,
        ByteChanged,
        CutShort,
        AnotherLayer,
    }

    /// With `is_listed_as_it_is`, the harm came before the manifest was written, so the blob has the listed digest.
    #[rstest]
    #[case::oci(true, false)]
    #[case::oci_with_matching_digests(true, true)]
    #[case::docker(false, true)]
    #[tokio::test]
    async fn a_corrupt_layer_is_the_archives_fault(
        #[case] is_oci: bool,
        #[case] is_listed_as_it_is: bool,
        #[values(Compression::None, Compression::Gzip, Compression::Zstd)] packing: Compression,
        #[values(Harm::Nothing, Harm::ByteChanged, Harm::CutShort, Harm::AnotherLayer)] harm: Harm,
    ) {
        let whole = packing.pack(&layer("right")).unwrap();
        let text = if harm == Harm::AnotherLayer { "wrong" } else { "right" };
        let mut stored = packing.pack(&layer(text)).unwrap().bytes().unwrap();
        let middle = stored.len() / 2;
        match harm {
            Harm::ByteChanged => stored[middle] ^= 0x55,
            Harm::CutShort => stored.truncate(middle),
            Harm::Nothing | Harm::AnotherLayer => {}
        }
        let mut content = Content::new(Content::settings_for("amd64"), vec![layer("right")]);
        content.layers = vec![if is_listed_as_it_is { Blob::of(stored.clone()) } else { whole.clone() }];
        let mut files = Files::docker([("app:v1", &content)]);
        if is_oci {
            files = Files::default();
            let manifest = files.add_image(&content, Compression::None, &packing.media_type()).unwrap();
            files.name(vec![("app:v1", manifest)]);
        }
        if !is_listed_as_it_is {
            let spoiled = tempfile::tempfile().unwrap();
            io::Write::write_all(&mut &spoiled, &stored).unwrap();
            files.insert(&Blob::in_file(spoiled.into(), 0..stored.len() as u64, whole.digest().clone()));
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        files.write(file.path(), Compression::None).unwrap();

        let nodes = Processors { own: "linux/amd64".parse().unwrap(), nodes: Vec::new() };
        match read(file.path(), &DigestNames::default(), &nodes).await {
            Ok((images, _)) => assert_eq!((harm, images.len()), (Harm::Nothing, 1)),
            Err(error) => {
                assert!(harm != Harm::Nothing && Exit::of_error(&error) == Exit::BadInput, "{error}");
                let blame = refusal(file.path(), "a layer is corrupt").to_string();
                assert!(error.to_string().starts_with(&blame), "{error}");
            }
        }
    }
}
