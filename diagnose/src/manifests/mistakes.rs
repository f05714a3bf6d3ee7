//! Slips of the hand that would lose an image in silence, or get a message about something else.

use super::{
    refusal::{Refusal, is_helm_template, shown},
    shape::CONTAINER_LISTS,
    value::Value,
};

const ODD_SPACE: &str = "it has a no-break or zero-width space, which YAML does not take for a space; retype it";

/// A parser often stumbles a little after the cause, or only at the end of a comment that opens the file.
const LINES_BACK: usize = 3;

/// The cause of a syntax error on this line, where it is one that people often meet.
pub(super) fn behind_syntax_error(text: &str, line: usize) -> Option<Refusal> {
    let lines = || (1..).zip(text.lines());
    let near = lines().take(line).skip(line.saturating_sub(LINES_BACK));
    near.chain(lines().take(1)).find_map(|(number, line)| {
        let refusal = if line.contains("{{") && is_helm_template(text) {
            Refusal::helm()
        } else if line.trim_start().starts_with("{{") || line.trim_start().starts_with("{%") {
            "this is a template; render it first".into()
        } else if line.starts_with("```") {
            "this is Markdown's fence; remove it".into()
        } else if line.trim_start().starts_with("//") || line.trim_start().starts_with("/*") {
            "neither JSON nor YAML has such a comment; remove it".into()
        } else if is_oddly_spaced(line) || line.split(':').skip(1).any(|rest| rest.starts_with(is_odd_space)) {
            ODD_SPACE.into()
        } else {
            return None;
        };
        Some(refusal.within(format_args!("line {number}")))
    })
}

/// What is wrong in any map.
pub(super) fn in_map(map: &Value, text: &str) -> Result<(), Refusal> {
    let odd = map.fields().iter().map(|(key, _)| key).filter(|key| is_oddly_spaced(key) || key.ends_with(is_odd_space));
    if let Some(key) = odd.min_by_key(|key| key.as_ptr()) {
        return Err(Refusal::from(ODD_SPACE).at(key, text));
    }
    let second = |key| map.all(key).get(1).map(|(key, _)| key);
    if second("kind").is_some() && (second("metadata").is_some() || second("spec").is_some()) {
        let start = ["apiVersion", "kind", "metadata", "spec"].into_iter().filter_map(second);
        let cause = "a second object begins here; put a line with `---` before it";
        return Err(Refusal::from(cause).at(start.min_by_key(|key| key.as_ptr()).map_or("", |key| key), text));
    }
    Ok(())
}

/// What is wrong with a field of one of Kubernetes' own kinds, whose spelling is known.
pub(super) fn in_field(key: &str, value: &Value, text: &str) -> Result<(), Refusal> {
    let refuse = |cause: &str, part: &str| Err(Refusal::from(cause).at(part, text));
    let misspelt = |key: &str, meant: &str| refuse(&format!("Kubernetes knows no `{key}`; write `{meant}`"), key);
    if !CONTAINER_LISTS.contains(&key) {
        let has_image = |holder: &Value| holder.text_at("image").is_some();
        let meant = value.items().iter().any(has_image).then(|| nearest(key, &CONTAINER_LISTS)).flatten();
        return meant.map_or(Ok(()), |meant| misspelt(key, meant));
    }
    if value.text_at("image").is_some() {
        return refuse("containers must be a list; is a `-` missing?", key);
    }
    for container in value.items() {
        if let Some(words) = container.text().filter(|words| words.starts_with("image:")) {
            return refuse("`image:` needs a space after it", words);
        }
        for (key, _) in container.fields() {
            let meant = nearest(key, &["image", "imagePullPolicy"]);
            if let Some(meant) = meant.filter(|meant| container.get(meant).is_none() && !is_oddly_spaced(key)) {
                return misspelt(key, meant);
            }
        }
    }
    Ok(())
}

fn nearest<'a>(key: &str, known: &[&'a str]) -> Option<&'a str> {
    let key = shown(key).to_lowercase();
    let is_near =
        |known: &&str| key.len().abs_diff(known.len()) <= 1 && strsim::osa_distance(&key, &known.to_lowercase()) <= 1;
    known.iter().copied().find(is_near)
}

/// Whether the indent, with its dashes, has a character that only looks like a space.
fn is_oddly_spaced(line: &str) -> bool {
    line.trim_start_matches([' ', '-']).starts_with(is_odd_space)
}

fn is_odd_space(character: char) -> bool {
    !character.is_ascii() && (character.is_whitespace() || matches!(character, '\u{200b}' | '\u{2060}' | '\u{feff}'))
}
