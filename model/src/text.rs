//! Text for people: suggestions, counts, and making foreign text safe to show.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

pub use crate::secrets::without_secrets;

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

/// "missing, stale".
pub fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

/// The last `lines` lines.
pub fn tail(text: &str, lines: usize) -> String {
    let all: Vec<&str> = text.trim_end().lines().collect();
    all[all.len().saturating_sub(lines)..].join("\n")
}

/// The lines that only `old` has, after `- `, and those that only `new` has, after `+ `.
pub fn changed_lines(old: &str, new: &str) -> Vec<String> {
    let changes = line_changes(old, new).into_iter().filter(|(tag, _)| *tag != ChangeTag::Equal);
    changes.map(|(tag, line)| format!("{tag} {line}")).collect()
}

/// Every line of both, with the side that has it.
pub fn line_changes<'a>(old: &'a str, new: &'a str) -> Vec<(ChangeTag, &'a str)> {
    let (old, new): (Vec<&str>, Vec<&str>) = (old.lines().collect(), new.lines().collect());
    TextDiff::from_slices(&old, &new).iter_all_changes().map(|change| (change.tag(), change.value())).collect()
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

/// Foreign text that holds no secret, cannot drive a terminal, and gives no command to a CI runner that reads the log.
pub fn inert(foreign: &str) -> String {
    without_secrets(foreign).split('\n').map(one_line).collect::<Vec<_>>().join("\n")
}

/// Text that stays on its line, so it cannot pass for a line of ours, drive a terminal or command a CI runner.
pub fn one_line(foreign: &str) -> String {
    // GitHub's runner obeys `::name::` after any white space at the start of a line, and `##[name]` anywhere.
    let line = printable(foreign).replace('\n', r"\n").replace("##[", r"##\[").replace("##vso[", r"##vso\[");
    if line.trim_start().starts_with("::") { line.replacen("::", r"\::", 1) } else { line }
}

/// A message that may need several lines, with a bar before each but the first, as any of them may be foreign.
pub fn one_block(foreign: &str) -> String {
    without_secrets(foreign.trim_end()).split('\n').map(one_line).collect::<Vec<_>>().join("\n  | ")
}

/// The same value with every string changed, so that no field can be forgotten.
pub fn in_every_string<T: Serialize + DeserializeOwned>(
    value: &T,
    change: fn(&str) -> String,
) -> serde_json::Result<T> {
    serde_json::from_value(change_strings(serde_json::to_value(value)?, change))
}

fn change_strings(value: Value, change: fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(&text).into(),
        Value::Array(items) => items.into_iter().map(|item| change_strings(item, change)).collect(),
        Value::Object(map) => map.into_iter().map(|(key, item)| (change(&key), change_strings(item, change))).collect(),
        other => other,
    }
}

/// Each item once, in the order in which they first come.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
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

    #[test]
    fn foreign_lines_do_not_pass_for_ours() {
        assert_eq!(one_line("a\n  fix it:\n::error::x ##[group]"), r"a\n  fix it:\n::error::x ##\[group]");
        assert_eq!(one_line(" ::error::x"), r" \::error::x");
        assert_eq!(one_block("a\n  fix it:\n::error::x\n"), "a\n  |   fix it:\n  | \\::error::x");
    }

    #[test]
    fn escapes_stay_text() {
        assert_eq!(printable("a\x1b[2Jb\r\n"), "a\\u{1b}[2Jb\\r\n");
    }
}
