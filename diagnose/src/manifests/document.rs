//! Parses YAML or JSON documents, within limits.

use std::cell::Cell;

use serde::de::{DeserializeSeed, IgnoredAny};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, budget::BudgetBreach};

use super::{
    mistakes,
    refusal::Refusal,
    value::{Counting, MOST_VALUES, Value, too_many_values},
};

const DEEPEST_YAML: usize = 100;
/// serde_json's own limit.
const DEEPEST_JSON: usize = 127;
const MOST_DOCUMENTS: usize = 100_000;

pub(super) fn parse(text: &str) -> Result<Vec<Value<'_>>, Refusal> {
    if !text.trim_start().starts_with(['{', '[']) {
        return parse_yaml(text);
    }
    // JSON values may follow each other with no `---`, which YAML forbids; and YAML's flow style is not JSON.
    let (count, mut documents) = (Cell::new(0), Vec::new());
    let (mut ends, mut start) = (serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>(), 0);
    while let Some(skipped) = ends.next() {
        let json = &text[start..ends.byte_offset()];
        start += json.len();
        match skipped.and_then(|_| Counting(&count).deserialize(&mut serde_json::Deserializer::from_str(json))) {
            Ok(_) if documents.len() == MOST_DOCUMENTS => return Err(too_many_documents().into()),
            Ok(document) => documents.push(document),
            Err(_) if count.get() > MOST_VALUES => return Err(too_many_values().into()),
            Err(error) if error.to_string().starts_with("recursion limit") => return Err(too_deep(DEEPEST_JSON).into()),
            Err(error) if error.is_eof() => {
                return Err(format!("line {}: the JSON is cut off, or lacks a closing bracket", error.line()).into());
            }
            Err(_) => {
                drop(documents);
                return parse_yaml(text);
            }
        }
    }
    Ok(documents)
}

fn parse_yaml(text: &str) -> Result<Vec<Value<'_>>, Refusal> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST_YAML,
            max_documents: MOST_DOCUMENTS,
            max_nodes: MOST_VALUES,
            max_events: 3 * MOST_VALUES,
            enforce_alias_anchor_ratio: false,
        },
        // Helm charts repeat labels often, and kubectl takes that. Other repeats lose an image.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        strict_booleans: true,
        ignore_binary_tag_for_string: true,
        emit_comments: false,
        // The lines around a mistake may belong to a Secret.
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| match error.budget_breach() {
        Some(BudgetBreach::Depth { .. }) => too_deep(DEEPEST_YAML).into(),
        Some(BudgetBreach::Documents { .. }) => too_many_documents().into(),
        Some(BudgetBreach::Nodes { .. }) => too_many_values().into(),
        Some(BudgetBreach::RecordedAnchorEvents { .. }) => {
            "its aliases expand past the limit of a million values".into()
        }
        _ => {
            let line = error.location().and_then(|location| usize::try_from(location.line()).ok());
            line.and_then(|line| mistakes::behind_syntax_error(text, line))
                .unwrap_or_else(|| format!("cannot read it as YAML or JSON: {error}").into())
        }
    })
}

fn too_deep(limit: usize) -> String {
    format!("it nests deeper than the limit of {limit} levels")
}

fn too_many_documents() -> String {
    format!("it has more than the limit of {MOST_DOCUMENTS} documents")
}
