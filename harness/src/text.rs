//! Text for people: suggestions, counts, and making foreign text safe to show.

use std::sync::LazyLock;

use regex::Regex;

/// "unknown runtime `podmn`; did you mean `podman`?", or the whole list when nothing is near.
pub fn unknown<'a>(what: &str, typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let scored = known.iter().map(|name| (strsim::jaro_winkler(typed, name), name));
    match scored.filter(|(score, _)| *score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, nearest)) => format!("unknown {what} `{typed}`; did you mean `{nearest}`?"),
        None => format!("unknown {what} `{typed}`; choose from {}", known.join(", ")),
    }
}

/// "1 image", "2 images".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The last `lines` lines.
pub fn tail(text: &str, lines: usize) -> String {
    let all: Vec<&str> = text.trim_end().lines().collect();
    all[all.len().saturating_sub(lines)..].join("\n")
}

/// The first twelve digits of a digest, as runtimes show IDs.
pub fn short_id(digest: &str) -> &str {
    let digits = digest.strip_prefix("sha256:").unwrap_or(digest);
    digits.get(..12).unwrap_or(digits)
}

/// Spells out control characters other than newline and tab, so that a name or a tool's output cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let is_bidi = |character: char| matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let spell = |character: char| match character {
        '\n' | '\t' => character.to_string(),
        _ if character.is_control() || is_bidi(character) => character.escape_default().to_string(),
        _ => character.to_string(),
    };
    text.chars().map(spell).collect()
}

/// Removes passwords in URLs, tokens and private keys.
pub fn without_secrets(text: &str) -> String {
    static SECRETS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        let rules = [
            (r#"(?i)\b([a-z][a-z0-9+.-]*://)[^/\s"']+@"#, "$1<redacted>@"),
            (r#"(?i)(_proxy["']?\s*[=:]\s*["']?)[^/\s"':]+:[^/\s"']+@"#, "$1<redacted>@"),
            (r#"(?i)((?:token|password|secret|key-data)\\?["']?\s*[=:]\s*\\?["']?)[^\s"'\\,]{4,}"#, "$1<redacted>"),
            (r"(?i)(--token\s+|\bbearer\s+|authorization:\s*basic\s+)[\w.+/=:-]+", "$1<redacted>"),
            (r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b", "<redacted>"),
            (r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----", "<redacted>"),
        ];
        rules.map(|(pattern, with)| (Regex::new(pattern).expect("a valid pattern"), with)).into()
    });
    SECRETS.iter().fold(text.to_owned(), |text, (pattern, with)| pattern.replace_all(&text, *with).into_owned())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("podmn", "unknown runtime `podmn`; did you mean `podman`?")]
    #[case("lxc", "unknown runtime `lxc`; choose from docker, podman")]
    fn a_mistyped_name_gets_help(#[case] typed: &str, #[case] message: &str) {
        assert_eq!(unknown("runtime", typed, ["docker", "podman"]), message);
    }

    #[rstest]
    #[case("via http://me:p@ss@proxy:3128/ ok", "via http://<redacted>@proxy:3128/ ok")]
    #[case("HTTPS_PROXY=me:pass@proxy:3128", "HTTPS_PROXY=<redacted>@proxy:3128")]
    #[case("K3S_TOKEN=abcdefgh next", "K3S_TOKEN=<redacted> next")]
    #[case(r#"{"clusterToken": "abcdefgh"}"#, r#"{"clusterToken": "<redacted>"}"#)]
    #[case("Using token abcdef.0123456789abcdef", "Using token <redacted>")]
    #[case("https://example.test/app@sha256:abc", "https://example.test/app@sha256:abc")]
    fn secrets_are_removed(#[case] text: &str, #[case] clean: &str) {
        assert_eq!(without_secrets(text), clean);
    }

    #[test]
    fn escapes_stay_text() {
        assert_eq!(printable("a\x1b[2Jb\r\n"), "a\\u{1b}[2Jb\\r\n");
    }
}
