//! Finds the images that Kubernetes YAML or JSON asks for.

mod document;
#[cfg(test)]
mod tests;

use std::io::Read;

use anyhow::{Context, Result, bail};

use self::document::Value;
use crate::exit::BadInput;

/// The most text that is read as manifests. The largest Helm charts render to a few MiB.
const LARGEST_INPUT: usize = 64 << 20;

const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// One place where an object names an image.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImageUse {
    /// The image, as it was written.
    pub image: String,
    /// The pull policy, if one was written.
    pub pull_policy: Option<String>,
    /// The object, as in `Deployment/web`.
    pub object: String,
    /// The name of the container, or of the image volume.
    pub container: String,
}

/// Every use of an image in any number of documents. Text that cannot be read is a [`BadInput`].
///
/// A pod's spec is recognised by its shape, so custom resources that embed one are covered too.
pub fn images(text: &str) -> Result<Vec<ImageUse>> {
    if text.len() > LARGEST_INPUT {
        bail!(too_large());
    }
    let mut uses = Vec::new();
    for (index, document) in document::parse(text)?.iter().enumerate() {
        let place = format!("document {}", index + 1);
        if matches!(document, Value::Text(_) | Value::Scalar) {
            bail!(BadInput(format!("{place} is plain text, not a Kubernetes object")));
        }
        collect(document, &place, &mut uses)?;
    }
    Ok(uses)
}

/// [`images`] of a file or a pipe, in UTF-8 or in the UTF-16 that PowerShell's `>` writes.
pub fn read(input: impl Read) -> Result<Vec<ImageUse>> {
    let mut bytes = Vec::new();
    input.take(LARGEST_INPUT as u64 + 1).read_to_end(&mut bytes).map_err(|error| BadInput(error.to_string()))?;
    if bytes.len() > LARGEST_INPUT {
        bail!(too_large());
    }
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok().filter(|_| rest.is_empty())
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    images(&text.context(BadInput("it is not UTF-8 or UTF-16 text".to_owned()))?)
}

fn too_large() -> BadInput {
    BadInput(format!("it is larger than the limit of {} MiB", LARGEST_INPUT >> 20))
}

fn collect(value: &Value, object: &str, uses: &mut Vec<ImageUse>) -> Result<()> {
    let Value::Map(fields) = value else {
        return value.items().iter().try_for_each(|item| collect(item, object, uses));
    };
    let own_name = object_name(value);
    let object = own_name.as_deref().unwrap_or(object);
    let mut add = |holder: &Value, image: Option<&Value>, policy: Option<&Value>| {
        let container = holder.text_at("name").unwrap_or("?").to_owned();
        let image = match image {
            // A patch may name a container and leave its image alone.
            None => return Ok(()),
            Some(Value::Text(image)) if !image.is_empty() => image.clone(),
            // Helm values inside a custom resource, as in `image: {repository: app, tag: v1}`.
            Some(Value::Map(fields)) if !fields.is_empty() => return Ok(()),
            Some(Value::Map(_)) => {
                bail!(BadInput(format!("{object}: the image of `{container}` is a map; render a template first")))
            }
            Some(_) => bail!(BadInput(format!("{object}: the image of `{container}` is empty or not a string"))),
        };
        let pull_policy = policy.and_then(Value::text).filter(|policy| !policy.is_empty()).map(str::to_owned);
        uses.push(ImageUse { image, pull_policy, object: object.to_owned(), container });
        Ok(())
    };
    for list in CONTAINER_LISTS.iter().filter_map(|key| value.get(key)) {
        if list.get("image").and_then(Value::text).is_some() {
            bail!(BadInput(format!("{object}: containers must be a list; is a `-` missing?")));
        }
        for container in list.items() {
            add(container, container.get("image"), container.get("imagePullPolicy"))?;
        }
    }
    for volume in value.get("volumes").map_or(&[][..], Value::items) {
        if let Some(source) = volume.get("image") {
            add(volume, source.get("reference"), source.get("pullPolicy"))?;
        }
    }
    // A live object's metadata and status repeat parts of its spec, or hold an older one.
    let is_wanted = |key: &str| !matches!(key, "metadata" | "status") && !CONTAINER_LISTS.contains(&key);
    fields.iter().filter(|(key, _)| is_wanted(key)).try_for_each(|(_, field)| collect(field, object, uses))
}

fn object_name(value: &Value) -> Option<String> {
    let kind = value.text_at("kind")?;
    let metadata = value.get("metadata")?;
    Some(format!("{kind}/{}", metadata.text_at("name").or(metadata.text_at("generateName")).unwrap_or("?")))
}
