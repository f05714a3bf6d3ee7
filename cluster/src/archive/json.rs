//! A blob's JSON. It is kept as text and parsed only when an image leads to it, so memory stays near its size.

use std::cell::OnceCell;

use serde::de;

use super::{
    bounded::PAST_LIMIT,
    documents::{Config, Listing, Settings, Shape},
};

/// The limit that registries put on a manifest.
pub(super) const LARGEST_JSON: u64 = 4 << 20;

pub(super) struct Json {
    /// Those that were kept.
    pub bytes: Vec<u8>,
    pub shape: Result<Shape, Unreadable>,
    listing: OnceCell<Result<Box<Listing>, Unreadable>>,
    config: OnceCell<Result<Box<Config>, Unreadable>>,
    settings: OnceCell<Option<Unreadable>>,
}

/// The end of a sentence about a document.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Unreadable {
    #[error("is malformed: {0}")]
    Malformed(String),
    #[error("{0}")]
    PastLimit(String),
}

impl Json {
    pub(super) fn of(bytes: Vec<u8>) -> Self {
        let shape: Result<Shape, _> = serde_json::from_slice(&bytes).map_err(Unreadable::from);
        // Attestations are JSON too, and nothing in them is needed.
        let is_needed = shape.as_ref().is_ok_and(Shape::describes_images);
        Self::new(if is_needed { bytes } else { b"{}".to_vec() }, shape)
    }

    pub(super) fn other() -> Self {
        Self::new(Vec::new(), Err(Unreadable::Malformed("it is not a JSON object".to_owned())))
    }

    pub(super) fn too_large() -> Self {
        Self::new(Vec::new(), Err(Unreadable::PastLimit(format!("{PAST_LIMIT} {} MiB for JSON", LARGEST_JSON >> 20))))
    }

    fn new(bytes: Vec<u8>, shape: Result<Shape, Unreadable>) -> Self {
        Self { bytes, shape, listing: OnceCell::new(), config: OnceCell::new(), settings: OnceCell::new() }
    }

    pub(super) fn listing(&self) -> Result<&Listing, &Unreadable> {
        self.listing.get_or_init(|| self.parse()).as_deref()
    }

    pub(super) fn config(&self) -> Result<&Config, &Unreadable> {
        self.config.get_or_init(|| self.parse()).as_deref()
    }

    /// What is wrong with the rest of a config, which containerd 2 does not read until a pod needs it.
    pub(super) fn settings_fault(&self) -> Option<&Unreadable> {
        self.settings.get_or_init(|| self.parse::<Settings>().err()).as_ref()
    }

    fn parse<T: de::DeserializeOwned>(&self) -> Result<T, Unreadable> {
        self.shape.as_ref().map_err(Clone::clone)?;
        Ok(serde_json::from_slice(&self.bytes)?)
    }
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        // The parser quotes a whole string that it did not expect.
        let message: String = error.to_string().chars().take(200).collect();
        if message.starts_with(PAST_LIMIT) { Self::PastLimit(message) } else { Self::Malformed(message) }
    }
}
