//! Made-up nodes, whose images share one base.

use jiff::Timestamp;
use loadproof_cluster::store::{
    cri::Container,
    intake::{Entry, Piece, Role, Stamp},
};
use loadproof_model::witness::store::CriImage;
use serde_json::json;

use super::{Needs, Seen, tidied};

pub(crate) const BASE: u64 = 1000;
pub(crate) const TOP: u64 = 10;
pub(crate) const BUNDLE: &str = "import-2026-01-31@sha256:bundle";

/// When the command under test began.
pub(crate) const BEGAN: Timestamp = Timestamp::constant(100, 0);

pub(crate) fn id(digit: char) -> String {
    format!("sha256:{}", digit.to_string().repeat(64))
}

pub(crate) fn node() -> Seen {
    let mut seen = Seen::default();
    seen.disk.blobs.insert("base".into(), Piece { bytes: BASE, ..Piece::default() });
    seen
}

/// A pod with these images.
pub(crate) fn needs(images: &[&str]) -> Needs {
    let (mut needs, containers) =
        (Needs::default(), Vec::from_iter(images.iter().map(|image| json!({"image": image}))));
    needs.add("default/pod/web", &json!({"spec": {"containers": containers}}));
    needs
}

impl Seen {
    /// A name that ends in `@` gets the image's digit as its digest. A word after it says how it is labelled.
    pub(crate) fn image(mut self, digit: char, names: &[&str]) -> Self {
        let (id, target) = (id(digit), format!("manifest-{digit}"));
        self.disk.blobs.insert(id.clone(), Piece { bytes: TOP, ..Piece::default() });
        self.disk.blobs.insert(target.clone(), Piece { blobs: vec![id.clone(), "base".into()], ..Piece::default() });
        let mut listed = CriImage { id: id.clone(), ..CriImage::default() };
        for words in names.iter().copied().chain([&*id]) {
            let (name, label) = words.split_once(' ').unwrap_or((words, ""));
            let role = match label {
                "ours" | "fresh" => Some(Role::Pinned),
                "companion" => Some(Role::Companion),
                _ => None,
            };
            let stamp = role
                .map(|_| Stamp { at: if label == "fresh" { BEGAN } else { Timestamp::UNIX_EPOCH }, by: "ada".into() });
            let is_pinned = role == Some(Role::Pinned) || label == "pinned";
            let name = name.replace('@', &format!("@{id}"));
            listed.repo_tags.extend((name != id).then(|| tidied(&name)));
            self.entries.insert(name, Entry { target: target.clone(), is_pinned, role, stamp });
        }
        self.images.push(listed);
        self
    }

    pub(crate) fn bundle(mut self, digits: &str) -> Self {
        let blobs = digits.chars().map(|digit| format!("manifest-{digit}")).collect();
        self.disk.blobs.insert("index".into(), Piece { blobs, ..Piece::default() });
        self.entries.insert(BUNDLE.into(), Entry { target: "index".into(), ..Entry::default() });
        self
    }

    pub(crate) fn running(mut self, digit: char) -> Self {
        self.containers.push(Container { pod: "default/pod/old".into(), image: vec![id(digit)] });
        self
    }

    pub(crate) fn shipping(self, manifests: &str) -> Self {
        Self { manifests: manifests.to_owned(), ..self }
    }
}
