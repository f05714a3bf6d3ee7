//! Finds the images that Kubernetes YAML or JSON asks for.

mod document;
mod kustomize;
mod mistakes;
mod refusal;
mod shape;
mod source;
#[cfg(test)]
mod tests;
mod value;
mod walk;

use std::{borrow::Cow, io::Read};

use loadproof_model::user_file;
use serde::Serialize;

use self::refusal::Refusal;
pub use self::source::{Manifest, Source};

/// The most text that is read as manifests. The largest Helm charts render to a few MiB.
const LARGEST_INPUT: usize = 64 << 20;

/// What some manifests say of images.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    /// The images that nodes will be asked for.
    pub uses: Vec<ImageUse>,
    /// The fields that may lead to more.
    pub(crate) unchecked: Vec<Unchecked>,
}

/// One place where an object names an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageUse {
    /// The image, as it was written.
    pub image: String,
    /// The pull policy, if one was written.
    pub pull_policy: Option<String>,
    /// The object, as in `Deployment/web`.
    pub(crate) object: String,
    /// The name of the container or of the image volume; or a custom resource's field, as in `spec.image`.
    pub(crate) container: String,
}

/// A field that may name an image, but from which nobody can tell what a node will be asked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Unchecked {
    /// The file, the rendered folder or standard input.
    pub(crate) file: String,
    /// What it holds. A name in parts is put together.
    pub(crate) text: String,
    /// Why it is not taken for an image.
    pub(crate) reason: Reason,
    /// The object, as in `Workflow/nightly`.
    pub(crate) object: String,
    /// The keys that lead to it, as in `spec.values.image`.
    pub(crate) field: String,
    /// Its line, counted from 1.
    pub(crate) line: Option<usize>,
}

/// Why a field is not taken for an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// It is a container's image, but holds something like `$(params.image)`, which a controller fills in.
    NotAName,
    /// It is a part of a name, which a chart or a controller completes.
    InParts,
    /// It looks like an image, but nothing says that a node will be asked for it.
    Unsure,
    /// A later key of the same name replaces it.
    Replaced,
}

impl ImageUse {
    /// As in `Deployment/web, container main`.
    pub(crate) fn place(&self) -> String {
        match &*self.container {
            "?" => self.object.clone(),
            // A container's name has no dot.
            field if field.contains('.') => format!("{}, {field}", self.object),
            name => format!("{}, container {name}", self.object),
        }
    }
}

/// Every use of an image in any number of documents, and the fields that may name more.
///
/// Images are recognised by their shape, so custom resources are covered too.
fn scan(text: &str, file: &str) -> Result<Contents, Refusal> {
    if text.len() > LARGEST_INPUT {
        return Err(too_large());
    }
    // `cat` leaves each file's byte-order mark at the start of a line.
    let text = text.trim_start_matches('\u{feff}');
    let text = if text.contains('\u{feff}') { text.replace("\n\u{feff}", "\n").into() } else { Cow::from(text) };
    walk::contents(&document::parse(&text)?, &text, file)
}

fn text_of(input: impl Read) -> Result<String, Refusal> {
    let mut bytes = Vec::new();
    input.take(LARGEST_INPUT as u64 + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() > LARGEST_INPUT {
        return Err(too_large());
    }
    Ok(user_file::decode(&bytes).ok_or("it is not UTF-8 or UTF-16 text")?)
}

fn too_large() -> Refusal {
    format!("it is larger than the limit of {} MiB", LARGEST_INPUT >> 20).into()
}
