//! Walks through documents, and notes each image and each field that may name one.

use super::{
    Contents, ImageUse, Reason, Unchecked, mistakes,
    refusal::{Refusal, Renderer, is_helm_action, shown},
    shape::{self, CONTAINER_LISTS, Named, Site},
    value::{Field, Value, line_ends, offset_of},
};

const MOST_NAMES: usize = 250_000;

/// A live object's metadata and status repeat its spec, or hold an older one. A schema only describes fields.
const UNREAD: [&str; 3] = ["metadata", "status", "openAPIV3Schema"];

/// What lies under these is handed to a program, matched, or yet to be built. No node is asked for it.
const DATA: [&str; 19] = [
    "annotations",
    "anyPattern",
    "arguments",
    "data",
    "env",
    "exclude",
    "labels",
    "match",
    "matchLabels",
    "matrix",
    "output",
    "outputs",
    "parameters",
    "params",
    "pattern",
    "results",
    "validate",
    "variables",
    "withItems",
];

#[derive(Clone, Copy)]
struct Scope<'a> {
    /// As in `Deployment/web`.
    object: &'a str,
    /// Where the object begins in the path.
    depth: usize,
    /// Inside a custom resource, whose controller may give any field any meaning.
    is_custom: bool,
    /// Under a key that a later one of the same name replaces.
    is_replaced: bool,
}

struct Walk<'a> {
    text: &'a str,
    file: &'a str,
    path: Vec<&'a str>,
    uses: Vec<ImageUse>,
    /// Each with its offset in the text.
    unchecked: Vec<(Option<usize>, Unchecked)>,
}

pub(super) fn contents<'a>(documents: &'a [Value<'a>], text: &'a str, file: &'a str) -> Result<Contents, Refusal> {
    let mut walk = Walk { text, file, path: Vec::new(), uses: Vec::new(), unchecked: Vec::new() };
    for (index, document) in documents.iter().enumerate() {
        let object = &format!("document {}", index + 1);
        if matches!(document, Value::Text(_) | Value::Scalar) {
            return Err(format!("{object} is plain text, not a Kubernetes object").into());
        }
        if document.text_at("apiVersion").is_some_and(|version| version.starts_with("kustomize.config.k8s.io/")) {
            return Err(Refusal::unrendered(Renderer::Kustomize, format!("{object} is a kustomization")));
        }
        walk.value(document, Scope { object, depth: 0, is_custom: false, is_replaced: false })?;
    }
    walk.unchecked.sort_by_key(|(offset, _)| *offset);
    let (mut line, mut counted) = (1, 0);
    let with_line = |(offset, unchecked): (Option<usize>, Unchecked)| {
        let Some(offset) = offset else { return unchecked };
        line += line_ends(&text.as_bytes()[counted..offset]);
        counted = offset;
        Unchecked { line: Some(line), ..unchecked }
    };
    Ok(Contents { uses: walk.uses, unchecked: walk.unchecked.into_iter().map(with_line).collect() })
}

impl<'a> Walk<'a> {
    fn value(&mut self, value: &'a Value<'a>, scope: Scope) -> Result<(), Refusal> {
        match value {
            Value::Map(_) => self.map(value, scope),
            Value::List(items) => items.iter().try_for_each(|item| self.value(item, scope)),
            Value::Text(text) => {
                let names: Vec<&str> = shape::names_in(&self.path, text).take(MOST_NAMES + 1).collect();
                names.into_iter().try_for_each(|name| self.note(name.to_owned(), Reason::Unsure, name, scope))
            }
            Value::Template(inside) => match inside.fields().iter().find(|(action, _)| is_helm_action(action)) {
                Some((action, _)) => Err(Refusal::helm().at(action, self.text)),
                None if CONTAINER_LISTS.contains(&self.key()) => {
                    Err(Refusal::from("this is a template; render it first").at(self.key(), self.text))
                }
                None => Ok(()),
            },
            Value::Null | Value::Scalar => Ok(()),
        }
    }

    fn map(&mut self, map: &'a Value<'a>, scope: Scope) -> Result<(), Refusal> {
        mistakes::in_map(map, self.text)?;
        if map.text_at("kind") == Some("Secret") {
            return Ok(());
        }
        let (name, mut scope) = (object_name(map), scope);
        if let Some(object) = &name {
            scope = Scope { object, depth: self.path.len(), is_custom: scope.is_custom || is_custom(map), ..scope };
        }
        if shape::has_parts(self.key(), map)
            && let Some(Named::Image(name) | Named::Unchecked(name, _)) = shape::in_parts(map)
        {
            self.note(name, Reason::InParts, map.fields().first().map_or("", |(key, _)| key), scope)?;
        }
        // In the order in which a pod starts its containers.
        let same_keys = || map.fields().chunk_by(|(one, _), (other, _)| one == other);
        let is_first = |same: &&[Field]| same[0].0 == CONTAINER_LISTS[0];
        let is_replaced = scope.is_replaced;
        for same in same_keys().filter(is_first).chain(same_keys().filter(|same| !is_first(same))) {
            for (index, (key, value)) in same.iter().enumerate().filter(|(_, (key, _))| !UNREAD.contains(&&**key)) {
                scope.is_replaced = is_replaced || index + 1 < same.len();
                let site = Site { parent: self.key(), holder: map, key, value };
                self.path.push(key);
                self.field(&site, scope)?;
                self.path.pop();
            }
        }
        Ok(())
    }

    fn field(&mut self, site: &Site<'a>, scope: Scope) -> Result<(), Refusal> {
        if !scope.is_custom {
            mistakes::in_field(site.key, site.value, self.text)?;
        }
        if let Some(name) = self.in_a_pod(site, scope)? {
            return self.take(name.to_owned(), site, scope);
        }
        let is_data = self.path.iter().any(|key| DATA.contains(key));
        // A Helm release's values may hold templates of their own.
        let is_unrendered = |name: &&str| {
            let renderer = Refusal::of_placeholder(name).and_then(|refusal| refusal.renderer);
            renderer == Some(Renderer::Ko) || renderer == Some(Renderer::Helm) && !self.path.contains(&"values")
        };
        if let Some(name) = site.value.text().filter(|_| site.key == "image" && !is_data).filter(is_unrendered) {
            return self.take(name.to_owned(), site, scope);
        }
        // A tool's own settings, such as k3d's, look like an object, but have their image at the top.
        let is_asked_for = scope.is_custom && !is_data && self.path.len() > scope.depth + 1;
        match site.named() {
            Some(Named::Image(name)) if is_asked_for => self.take(name, site, scope),
            Some(Named::Image(name)) => self.note(name, Reason::Unsure, site.key, scope),
            Some(Named::Unchecked(name, reason)) if is_asked_for || shape::reference(&name).is_some() => {
                self.note(name, reason, site.key, scope)
            }
            Some(Named::Unchecked(..)) => Ok(()),
            None => self.value(site.value, scope),
        }
    }

    /// The image of a pod's container or volume, as it is written.
    fn in_a_pod(&self, site: &Site<'a>, scope: Scope) -> Result<Option<&'a str>, Refusal> {
        let image = match (site.parent, site.key) {
            (list, "image") if CONTAINER_LISTS.contains(&list) => Some(site.value),
            ("volumes", "image") => site.value.get("reference"),
            _ => None,
        };
        let fault = match image {
            None => return Ok(None),
            Some(Value::Template(inside)) if inside.fields().iter().any(|(action, _)| is_helm_action(action)) => {
                return Err(Refusal::helm().at(site.key, self.text));
            }
            Some(Value::Template(_)) => "is a map; render a template first",
            Some(Value::Text(name)) if scope.is_custom => return Ok(shape::reference(name).map(|_| &**name)),
            Some(Value::Text(name)) if !name.is_empty() => return Ok(Some(name)),
            Some(_) if scope.is_custom || scope.is_replaced => return Ok(None),
            // Helm's values, as in `image: {repository: app, tag: v1}`.
            Some(Value::Map(fields)) if !fields.is_empty() => return Ok(None),
            Some(_) => "is empty or not a string",
        };
        let container = shown(site.holder.text_at("name").unwrap_or("?"));
        Err(Refusal::from(format!("{}: the image of `{container}` {fault}", scope.object)).at(site.key, self.text))
    }

    fn take(&mut self, image: String, site: &Site, scope: Scope) -> Result<(), Refusal> {
        if scope.is_replaced {
            return self.note(shown(&image).to_owned(), Reason::Replaced, site.key, scope);
        }
        let policy = site.holder.text_at("imagePullPolicy").or(site.value.text_at("pullPolicy"));
        let is_in_a_pod = site.parent == "volumes" || CONTAINER_LISTS.contains(&site.parent);
        let name = site.holder.text_at("name").filter(|_| is_in_a_pod || site.is_container_image());
        let container = name.or(is_in_a_pod.then_some("?")).map(shown);
        self.uses.push(ImageUse {
            image,
            pull_policy: policy.map(|policy| shown(policy).to_owned()),
            object: scope.object.to_owned(),
            container: container.map_or_else(|| self.field_name(scope), str::to_owned),
        });
        self.keep_within_the_limit()
    }

    /// `part` is a string of the tree that tells the line.
    fn note(&mut self, text: String, reason: Reason, part: &str, scope: Scope) -> Result<(), Refusal> {
        let offset = offset_of(part, self.text).or_else(|| offset_of(self.key(), self.text));
        let reason = if scope.is_replaced { Reason::Replaced } else { reason };
        let (file, object, field) = (self.file.to_owned(), scope.object.to_owned(), self.field_name(scope));
        self.unchecked.push((offset, Unchecked { file, text, reason, object, field, line: None }));
        self.keep_within_the_limit()
    }

    fn keep_within_the_limit(&self) -> Result<(), Refusal> {
        if self.uses.len() + self.unchecked.len() > MOST_NAMES {
            return Err(format!("it names an image more than the limit of {MOST_NAMES} times").into());
        }
        Ok(())
    }

    fn key(&self) -> &'a str {
        self.path.last().copied().unwrap_or_default()
    }

    fn field_name(&self, scope: Scope) -> String {
        let keys: Vec<&str> = self.path[scope.depth..].iter().copied().map(shown).collect();
        shown(&keys.join(".")).to_owned()
    }
}

fn object_name(map: &Value) -> Option<String> {
    let (kind, metadata) = (map.text_at("kind")?, map.get("metadata")?);
    let name = metadata.text_at("name").or(metadata.text_at("generateName")).unwrap_or("?");
    Some(format!("{}/{}", shown(kind), shown(name)))
}

/// A custom resource's group must have a dot. Kubernetes' own groups that have one hold no pod.
fn is_custom(object: &Value) -> bool {
    let group = object.text_at("apiVersion").and_then(|version| version.split_once('/'));
    group.is_some_and(|(group, _)| group.contains('.'))
}
