//! Takes secrets out of text by their shape, and leaves the image names and the prose that resemble them.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::reference::Reference;

/// Each pattern has a group `secret`, and a test of whether a match is something else.
type Rule = (Regex, fn(&Captures) -> bool);

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let never: fn(&Captures) -> bool = |_| false;
    let rules = [
        (
            r#"(?i)(?-u:\b)[a-z][a-z0-9+.-]*://(?<secret>[^/\s"']+)@(?<innocent>sha256:)?"#,
            is_marked as fn(&Captures) -> bool,
        ),
        (r#"(?i)_proxy["']?\s*[=:]\s*["']?(?<secret>[^/\s"':]+:[^/\s"']+)@"#, never),
        (
            r#"(?i)(?<key>[\w./-]*(?:token|password|secret|key-data))(?<sign>\\?["']?\s*[=:]\s*\\?["']?)(?<secret>[^\s"'\\,]{4,})(?<space> ?)"#,
            is_a_name_or_prose,
        ),
        (r"(?i)(?:--token\s+|(?-u:\b)bearer\s+|authorization:\s*basic\s+)(?<secret>[\w.+/=:-]+)", never),
        // kubeadm's token has the shape of some hosts' names.
        (
            r"(?<before>\w[.-]|/)?(?-u:\b)(?<secret>[a-z0-9]{6}\.[a-z0-9]{16})(?-u:\b)(?<innocent>/|[.:-]\w)?",
            is_in_a_name,
        ),
        (r"(?s)(?<secret>-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----)", never),
    ];
    rules.map(|(pattern, is_innocent)| (Regex::new(pattern).expect("a valid pattern"), is_innocent)).into()
});

/// Removes passwords in URLs, tokens and private keys.
pub fn without_secrets(text: &str) -> String {
    RULES.iter().fold(text.to_owned(), |text, (pattern, is_innocent)| {
        let redact = |found: &Captures| match found.name("secret").filter(|_| !is_innocent(found)) {
            Some(secret) => {
                let whole = found.get_match();
                format!("{}<redacted>{}", &text[whole.start()..secret.start()], &text[secret.end()..whole.end()])
            }
            None => found[0].to_owned(),
        };
        pattern.replace_all(&text, redact).into_owned()
    })
}

fn is_marked(found: &Captures) -> bool {
    found.name("innocent").is_some()
}

fn is_in_a_name(found: &Captures) -> bool {
    is_marked(found) || found.name("before").is_some()
}

/// `vault-secret:v1`, or `failed to fetch token: unexpected status`.
fn is_a_name_or_prose(found: &Captures) -> bool {
    let (key, value) = (&found["key"], found["secret"].trim_end_matches(['.', ':', ';', ')', '`']));
    match &found["sign"] {
        // Go puts an error after the address that it asked: `Post "https://host/token": dial tcp`.
        ": " | "\": " | "\\\": " if key.contains('/') && key.ends_with("/token") => is_a_word(value),
        ":" => {
            let is_a_version = value == "latest" || (value.starts_with(['v', '0', '1']) && value.contains('.'));
            let repository = key.rsplit('/').next().unwrap_or(key);
            let is_a_plain_key = ["token", "password", "secret"].contains(&key);
            format!("{repository}:{}", value.split('@').next().unwrap_or(value)).parse::<Reference>().is_ok()
                && value.split_once('@').is_none_or(|(_, digest)| digest.starts_with("sha256:") || digest == "<digest>")
                && (!is_a_plain_key || is_a_version)
        }
        ": " => ["token", "secret"].contains(&key) && is_a_word(value) && !found["space"].is_empty(),
        _ => false,
    }
}

fn is_a_word(value: &str) -> bool {
    value.chars().all(char::is_lowercase) || ["Post", "Head", "Forbidden", "x509"].contains(&value)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("via http://me:p@ss@proxy:3128/ ok", "via http://<redacted>@proxy:3128/ ok")]
    #[case("HTTPS_PROXY=me:pass@proxy:3128", "HTTPS_PROXY=<redacted>@proxy:3128")]
    #[case("K3S_TOKEN=abcdefgh next", "K3S_TOKEN=<redacted> next")]
    #[case(r#"{"clusterToken": "abcdefgh"}"#, r#"{"clusterToken": "<redacted>"}"#)]
    #[case("Using token abcdef.0123456789abcdef.", "Using token <redacted>.")]
    #[case("{Token:abcdefgh Name:a}", "{Token:<redacted> Name:a}")]
    #[case("password:hunter2", "password:<redacted>")]
    #[case("token:very-secret", "token:<redacted>")]
    #[case("secret:12.abc!", "secret:<redacted>")]
    #[case("x-access-token:abcdefgh@example.test", "x-access-token:<redacted>")]
    #[case("token: abcdefgh\nnext: 1", "token: <redacted>\nnext: 1")]
    #[case("token: abcd1234 # ours", "token: <redacted> # ours")]
    #[case("password: abcdefgh # ours", "password: <redacted> # ours")]
    #[case("--token abc Bearer d.e", "--token <redacted> Bearer <redacted>")]
    #[case("a -----BEGIN EC PRIVATE KEY-----\nb\n-----END EC PRIVATE KEY-----", "a <redacted>")]
    fn secrets_are_removed(#[case] text: &str, #[case] clean: &str) {
        assert_eq!(without_secrets(text), clean);
        assert_eq!(without_secrets(clean), clean);
    }

    #[rstest]
    #[case("harbor.internalregistry.test/app:v1")]
    #[case("harbor.internalregistry/app:v1")]
    #[case("harbor.internalregistry:5000/app")]
    #[case("eu.harbor.internalregistry")]
    #[case("vault-secret:v1.2.3")]
    #[case("has vault-secret:stable, but")]
    #[case("secret:v1.2.3 and token:latest")]
    #[case("example.test/token:stable@sha256:abc")]
    #[case("example.test/token:stable@<digest>")]
    #[case("https://example.test/app@sha256:abc")]
    #[case("docker://app@sha256:abc")]
    #[case("failed to fetch anonymous token: unexpected status: 403")]
    #[case(
        "failed to fetch anonymous token: unexpected status from GET request to https://a.test/token: 403 Forbidden"
    )]
    #[case("from GET request to https://a.test/token?scope=repository%3Aapp%3Apull&service=a.test: 401 Unauthorized")]
    #[case(r#"failed to fetch oauth token: Post "https://a.test/token": dial tcp: i/o timeout"#)]
    #[case(r#"failed to fetch anonymous token: Get "https://a.test/token": proxyconnect tcp: refused"#)]
    fn names_and_prose_stay(#[case] text: &str) {
        assert_eq!(without_secrets(text), text);
    }
}
