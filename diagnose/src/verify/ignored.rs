//! `--ignore`: the patterns for images that are not to be checked.

use glob::Pattern;
use loadproof_model::{Error::BadInput, reference::Reference};

pub(super) struct Ignored(Vec<Pattern>);

impl Ignored {
    pub(super) fn of(patterns: &[String]) -> loadproof_model::Result<Self> {
        let refuse = |text, why| BadInput(format!("`{text}` is no pattern for --ignore: {why}"));
        let parsed = patterns.iter().map(|text| Pattern::new(text).map_err(|error| refuse(text, error.msg)));
        Ok(Self(parsed.collect::<Result<_, _>>()?))
    }

    /// A pattern may have the name in any of its spellings, with or without its tag and digest.
    pub(super) fn matches(&self, name: &str) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let mut spellings = vec![name.to_owned()];
        if let Ok(reference) = name.parse::<Reference>() {
            let tagged = Reference { digest: None, ..reference.clone() };
            for whole in [reference.lookup_name(), tagged.to_string(), reference.repository()] {
                let short = ["docker.io/", "docker.io/library/"].map(|hub| whole.strip_prefix(hub).map(str::to_owned));
                spellings.extend(short.into_iter().flatten().chain([whole]));
            }
        }
        // A name with brackets is no pattern for itself.
        self.0.iter().any(|pattern| pattern.as_str() == name || spellings.iter().any(|one| pattern.matches(one)))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("postgres", "postgres:17", true)]
    #[case("postgres:17", "docker.io/library/postgres:17", true)]
    #[case("postgres:17", &format!("postgres:17@sha256:{}", "a".repeat(64)), true)]
    #[case("docker.io/*", "bitnami/redis:7", true)]
    #[case("bitnami/*", "docker.io/bitnami/redis:7", true)]
    #[case("*/sidecar", "example.test:5000/a/b/sidecar:v1", true)]
    #[case("$(params.images[0])", "$(params.images[0])", true)]
    #[case("postgres", "postgres-exporter:1", false)]
    #[case("postgres", "example.test/postgres:17", false)]
    #[case("postgres:1", "postgres:17", false)]
    fn a_pattern_takes_any_spelling_of_a_whole_name(#[case] pattern: &str, #[case] name: &str, #[case] matches: bool) {
        assert_eq!(Ignored::of(&[pattern.to_owned()]).unwrap().matches(name), matches);
    }
}
