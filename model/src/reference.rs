//! Image references, parsed and completed as the kubelet and containerd do it.

use std::{fmt, str::FromStr, sync::LazyLock};

use regex::Regex;

const DEFAULT_REGISTRY: &str = "docker.io";
const LONGEST_NAME: usize = 255;

/// A well-formed reference, with Docker Hub's registry and `library/` filled in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    /// The registry's host, with its port.
    pub registry: String,
    /// The path in the registry.
    pub path: String,
    /// The tag, if one was written.
    pub tag: Option<String>,
    /// The digest, if one was written.
    pub digest: Option<String>,
}

/// Text that is not a reference.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not an image reference: {reason}")]
pub struct Malformed {
    pub(crate) text: String,
    /// The part that is wrong.
    pub(crate) reason: &'static str,
}

impl Reference {
    /// Registry and path.
    pub fn repository(&self) -> String {
        format!("{}/{}", self.registry, self.path)
    }

    /// The tag that a pod gets.
    pub fn tag_or_latest(&self) -> &str {
        self.tag.as_deref().unwrap_or("latest")
    }

    /// As Docker prints it, without what it fills in by itself.
    pub fn familiar(&self) -> String {
        let whole = self.to_string();
        let mut short = ["docker.io/library/", "docker.io/"].iter().filter_map(|hub| whole.strip_prefix(hub));
        short.find(|short| short.parse().as_ref() == Ok(self)).unwrap_or(&whole).to_owned()
    }

    /// The exact name that a node looks up for a pod: a digest wins over a tag, and no tag means `latest`.
    pub fn lookup_name(&self) -> String {
        match &self.digest {
            Some(digest) => format!("{}@{digest}", self.repository()),
            None => format!("{}:{}", self.repository(), self.tag_or_latest()),
        }
    }

    /// Whether a pod with this image and no pull policy gets `Always`.
    pub fn defaults_to_always(&self) -> bool {
        self.tag.as_deref().map_or(self.digest.is_none(), |tag| tag == "latest")
    }
}

/// Whether a name is an image ID, which containerd lists beside references.
pub fn is_image_id(name: &str) -> bool {
    name.strip_prefix("sha256:").is_some_and(|digits| is_hex(digits, 64))
}

/// Whether a name is one that `ctr import --digests` made up, as in `import-2026-01-31@sha256:…`.
pub fn is_import_name(name: &str) -> bool {
    static IMPORT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(docker\.io/library/)?import-[0-9]{4}-[0-9]{2}-[0-9]{2}@.*"));
    IMPORT.is_match(name)
}

impl FromStr for Reference {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        static HOST: LazyLock<Regex> = LazyLock::new(|| {
            let label = "[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?";
            pattern(&format!(r"({label}(\.{label})*|\[[a-fA-F0-9:]+\])(:[0-9]+)?"))
        });
        static COMPONENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*"));
        static TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,127}"));
        let require = |holds: bool, reason: &'static str| {
            if holds { Ok(()) } else { Err(Malformed { text: text.to_owned(), reason }) }
        };

        require(!is_hex(text, 64), "it is an image ID")?;
        let (rest, digest) = text.split_once('@').map_or((text, None), |(rest, digest)| (rest, Some(digest)));
        let (name, tag) = match rest.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (rest, None),
        };
        let (registry, path) = match name.split_once('/') {
            Some(("index.docker.io", path)) => (DEFAULT_REGISTRY, path),
            Some((first, path)) if is_registry(first) => (first, path),
            _ => (DEFAULT_REGISTRY, name),
        };
        let is_official = registry == DEFAULT_REGISTRY && !path.contains('/');
        let path = if is_official { format!("library/{path}") } else { path.to_owned() };

        require(HOST.is_match(registry), "the registry is not a host name")?;
        require(
            path.split('/').all(|part| COMPONENT.is_match(part)),
            "the path must be lower-case letters and digits with . _ - / between them",
        )?;
        require(path.len() <= LONGEST_NAME, "the path is longer than 255 characters")?;
        require(tag.is_none_or(|tag| TAG.is_match(tag)), "the tag must be 1 to 128 letters, digits and _ . -")?;
        require(digest.is_none_or(is_digest), "the digest is not sha256: and 64 hex digits")?;
        Ok(Self { registry: registry.to_owned(), path, tag: tag.map(str::to_owned), digest: digest.map(str::to_owned) })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.repository())?;
        self.tag.iter().try_for_each(|tag| write!(formatter, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(formatter, "@{digest}"))
    }
}

fn is_registry(first: &str) -> bool {
    first == "localhost"
        || first.contains(['.', ':'])
        || first.contains(|character: char| character.is_ascii_uppercase())
}

fn is_digest(text: &str) -> bool {
    let lengths = [("sha256:", 64), ("sha384:", 96), ("sha512:", 128)];
    lengths.iter().any(|(prefix, length)| text.strip_prefix(prefix).is_some_and(|digits| is_hex(digits, *length)))
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn pattern(whole: &str) -> Regex {
    Regex::new(&format!("^(?:{whole})$")).expect("a valid pattern")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("app", "docker.io/library/app:latest")]
    #[case("team/app:v1", "docker.io/team/app:v1")]
    #[case("index.docker.io/app:v1", "docker.io/library/app:v1")]
    #[case("localhost/app", "localhost/app:latest")]
    #[case("host:5000/a/b", "host:5000/a/b:latest")]
    #[case("host:5000", "docker.io/library/host:5000")]
    #[case("[::1]:5000/a:v1", "[::1]:5000/a:v1")]
    #[case::a_digest_wins_over_a_tag(&format!("x.test/a:v1@sha256:{:064}", 1), &format!("x.test/a@sha256:{:064}", 1))]
    fn names_are_completed(#[case] text: &str, #[case] name: &str) {
        assert_eq!(text.parse::<Reference>().unwrap().lookup_name(), name);
    }

    #[rstest]
    fn malformed_names_are_refused(
        #[values("", "host:<none>", "repo@sha256:<none>", "<none>@<none>", "App", "a//b", "a:", "a:v1 ", "a:v1\n")]
        text: &str,
    ) {
        assert!(text.parse::<Reference>().is_err());
    }
}
