//! Why text cannot be taken as manifests, and which program would make manifests of it.

use super::value::{line_ends, offset_of};

/// What only Helm's templates hold between braces. Argo, Kyverno and Prometheus write `{{ }}` too.
const HELMS_OWN: [&str; 8] =
    [".Values", ".Release.", ".Chart.", ".Capabilities.", ".Files.", "include \"", "toYaml ", "define \""];

#[derive(Debug)]
pub(super) struct Refusal {
    pub cause: String,
    pub renderer: Option<Renderer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Renderer {
    Helm,
    Ko,
    Kustomize,
    Envsubst,
}

impl Refusal {
    pub(super) fn unrendered(renderer: Renderer, cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), renderer: Some(renderer) }
    }

    pub(super) fn helm() -> Self {
        Self::unrendered(Renderer::Helm, "this is a Helm template")
    }

    /// An image's name that some program has yet to fill in.
    pub(super) fn of_placeholder(name: &str) -> Option<Self> {
        let shown = shown(name);
        if name.starts_with("ko://") {
            Some(Self::unrendered(Renderer::Ko, format!("`{shown}` names a Go package, not an image")))
        } else if is_helm_template(name) {
            Some(Self::helm())
        } else if name.contains('$') && !name.contains("$(") {
            Some(Self::unrendered(Renderer::Envsubst, format!("`{shown}` holds a variable")))
        } else {
            is_expression(name).then(|| format!("`{shown}` is a template; render it first").into())
        }
    }

    /// Puts a place before the cause.
    pub(super) fn within(self, place: impl std::fmt::Display) -> Self {
        Self { cause: format!("{place}: {}", self.cause), ..self }
    }

    /// Names the line of `part`, a string of the tree that was parsed from `text`.
    pub(super) fn at(self, part: &str, text: &str) -> Self {
        match offset_of(part, text) {
            Some(offset) => self.within(format_args!("line {}", line_ends(&text.as_bytes()[..offset]) + 1)),
            None => self,
        }
    }
}

impl<T: Into<String>> From<T> for Refusal {
    fn from(cause: T) -> Self {
        Self { cause: cause.into(), renderer: None }
    }
}

pub(super) fn is_helm_template(text: &str) -> bool {
    text.split("{{").skip(1).filter_map(|rest| rest.split("}}").next()).any(is_helm_action)
}

pub(super) fn is_helm_action(action: &str) -> bool {
    HELMS_OWN.iter().any(|word| action.contains(word))
}

pub(super) fn is_expression(text: &str) -> bool {
    text.contains("{{") || text.contains('$')
}

/// No more than Kubernetes allows in a name, so that a long one that is repeated for each image cannot fill memory.
pub(super) fn shown(text: &str) -> &str {
    &text[..text.floor_char_boundary(253)]
}
