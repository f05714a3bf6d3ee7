//! Tells from a field's key, value and neighbours whether it names a container image. It knows no kind.

use loadproof_model::reference::Reference;

use super::{
    Reason,
    refusal::{is_expression, shown},
    value::Value,
};

pub(super) const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// Keys that only something that runs as a container has beside its image.
const CONTAINERS_OWN: [&str; 9] =
    ["args", "command", "env", "envFrom", "imagePullPolicy", "script", "securityContext", "volumeMounts", "workingDir"];

/// How the keys end under which containers are kept.
const CONTAINER_HOLDERS: [&str; 6] = ["container", "containers", "sidecar", "sidecars", "steps", "steptemplate"];

/// How the keys end whose value is an image's name.
const IMAGE_KEYS: [&str; 6] = ["image", "imagename", "imageref", "imagereference", "imagerepository", "imageurl"];

/// A host of 253 characters, a path of 255, a tag of 128 and a digest.
const LONGEST_REFERENCE: usize = 800;

/// What a field names.
pub(super) enum Named {
    Image(String),
    Unchecked(String, Reason),
}

/// A field, with the map that holds it and the key that leads to that map.
pub(super) struct Site<'a> {
    pub parent: &'a str,
    pub holder: &'a Value<'a>,
    pub key: &'a str,
    pub value: &'a Value<'a>,
}

impl Site<'_> {
    pub(super) fn named(&self) -> Option<Named> {
        match self.value {
            Value::Text(text) if ends_like(self.key, &IMAGE_KEYS) => self.whole_name(text.trim()),
            Value::Text(text) if self.is_image_setting() => {
                let is_name = text.contains(['/', ':']) && reference(text).is_some();
                is_name.then(|| Named::Unchecked(text.to_string(), Reason::Unsure))
            }
            Value::Map(_) if ends_like(self.key, &["image"]) => in_parts(self.value),
            _ => None,
        }
    }

    pub(super) fn is_container_image(&self) -> bool {
        let has_its_keys = || CONTAINERS_OWN.iter().any(|key| self.holder.get(key).is_some());
        self.key == "image" && (ends_like(self.parent, &CONTAINER_HOLDERS) || has_its_keys())
    }

    /// A variable or a parameter that is called an image.
    fn is_image_setting(&self) -> bool {
        let is_called_so = |name: &str| ends_like(name, &IMAGE_KEYS) || name.starts_with("RELATED_IMAGE");
        matches!(self.key, "value" | "default") && self.holder.text_at("name").is_some_and(is_called_so)
    }

    fn whole_name(&self, text: &str) -> Option<Named> {
        let unchecked = |reason| Some(Named::Unchecked(shown(text).to_owned(), reason));
        let version_keys = ["tag", "imageTag", "version", "imageVersion"];
        match reference(text) {
            Some(name) if name.tag.is_some() || name.digest.is_some() => Some(Named::Image(text.to_owned())),
            Some(_) if version_keys.iter().any(|key| self.holder.get(key).is_some()) => {
                let tag = version_keys.iter().find_map(|key| self.holder.text_at(key));
                Some(Named::Unchecked(joined(text, ":", tag), Reason::InParts))
            }
            Some(_) if self.is_container_image() => Some(Named::Image(text.to_owned())),
            // A machine's image, a repository to watch and a picture are spelt like this too.
            Some(_) => unchecked(Reason::Unsure),
            None if text.is_empty() => None,
            None if self.is_container_image() => unchecked(Reason::NotAName),
            None if is_expression(text) || !text.contains("://") && self.key == "image" => unchecked(Reason::Unsure),
            None => None,
        }
    }
}

/// A name that is spread over the keys of a map, as Helm's values and Kustomize's `images` have it.
pub(super) fn in_parts(map: &Value) -> Option<Named> {
    let first = |keys: &[&str]| keys.iter().find_map(|key| map.text_at(key)).map(shown);
    if let Some(whole) = map.text_at("reference").filter(|whole| reference(whole).is_some()) {
        return Some(Named::Image(whole.to_owned()));
    }
    let tag = first(&["tag", "newTag", "version"]);
    let Some(path) = first(&["repository", "repo", "newName", "name"]) else {
        return tag.map(|tag| Named::Unchecked(format!("*:{tag}"), Reason::InParts));
    };
    let name = first(&["registry"]).map_or(path.to_owned(), |registry| format!("{registry}/{path}"));
    let name = joined(&joined(&name, ":", tag), "@", first(&["digest"]));
    // A chart has its own default for each part that is left out, and a second path joins the first in its own way.
    let paths = ["repository", "repo", "name", "image"].iter().filter(|key| map.get(key).is_some()).count();
    Some(if paths == 1 && is_full_name(&name) { Named::Image(name) } else { Named::Unchecked(name, Reason::InParts) })
}

/// Whether a map that no key calls an image has the parts of a name.
pub(super) fn has_parts(parent: &str, map: &Value) -> bool {
    let is_listed = ends_like(parent, &["images"]) && map.get("image").is_none();
    let has_path = ["repository", "newName"].iter().any(|key| map.text_at(key).and_then(reference).is_some());
    (has_path && (is_listed || map.get("tag").is_some())) || map.get("newTag").is_some()
}

/// The names in a string that no key calls an image: a flag, an entry of `images`, or a manifest kept as text.
pub(super) fn names_in<'a>(parents: &[&str], text: &'a str) -> impl Iterator<Item = &'a str> {
    let is_listed = parents.iter().rev().take(2).any(|key| ends_like(key, &["images"]));
    text.lines().filter(|line| line.contains(':')).filter_map(move |line| {
        let line = line.trim_start_matches([' ', '-']).trim_end();
        if line.starts_with('#') {
            return None;
        }
        let (key, name) = line.rsplit_once(": ").or_else(|| line.rsplit_once('=')).unwrap_or(("", line));
        let name = name.trim_matches(['"', '\'', ',', ' ', '}', ']']);
        let is_called_so = is_listed || ends_like(key.trim_end_matches('"'), &IMAGE_KEYS);
        (is_full_name(name) || is_called_so && reference(name).is_some()).then_some(name)
    })
}

pub(super) fn reference(text: &str) -> Option<Reference> {
    if text.len() > LONGEST_REFERENCE { None } else { text.parse().ok() }
}

/// With a registry and a tag or digest, which nothing but an image or another OCI artifact has.
fn is_full_name(text: &str) -> bool {
    let Some((host, path)) = text.split_once('/').filter(|(_, path)| path.contains(':')) else { return false };
    !path.starts_with('/') && reference(text).is_some_and(|reference| reference.registry == host)
}

fn joined(start: &str, separator: &str, end: Option<&str>) -> String {
    end.map_or(start.to_owned(), |end| format!("{start}{separator}{}", shown(end)))
}

/// In any of `baseImage`, `base_image` and `BASE-IMAGE`.
fn ends_like(key: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| {
        let mut letters = key.bytes().rev().filter(|byte| !matches!(byte, b'_' | b'-'));
        ending.bytes().rev().all(|wanted| letters.next().is_some_and(|letter| letter.to_ascii_lowercase() == wanted))
    })
}
