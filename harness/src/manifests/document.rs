//! Parses YAML or JSON documents into plain trees, within limits.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, budget::BudgetBreach};

use crate::exit::BadInput;

const DEEPEST: usize = 100;
const MOST_DOCUMENTS: usize = 100_000;
const MOST_VALUES: usize = 4_000_000;

/// A tree that takes any key, as an unrendered `{{ .Field }}` in a node's own manifests is a map used as one.
pub(super) enum Value {
    Null,
    /// A number or a boolean.
    Scalar,
    Text(String),
    List(Vec<Value>),
    Map(Vec<(String, Value)>),
}

pub(super) fn parse(text: &str) -> Result<Vec<Value>, BadInput> {
    // `cat` leaves each file's byte-order mark at the start of a line.
    let text = text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n");
    if !text.trim_start().starts_with(['{', '[']) {
        return parse_yaml(&text);
    }
    // JSON values may follow each other with no `---`, which YAML forbids; and YAML's flow style is not JSON.
    let as_json: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(&text).into_iter().collect();
    as_json.or_else(|_| parse_yaml(&text))
}

impl Value {
    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        let Self::Map(fields) = self else { return None };
        fields.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub(super) fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(super) fn text_at(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    pub(super) fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }
}

fn parse_yaml(text: &str) -> Result<Vec<Value>, BadInput> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST,
            max_documents: MOST_DOCUMENTS,
            max_nodes: MOST_VALUES,
            max_events: 3 * MOST_VALUES,
            enforce_alias_anchor_ratio: false,
        },
        // As kubectl reads it. Helm charts repeat labels often.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        strict_booleans: true,
        ignore_binary_tag_for_string: true,
        // The lines around a mistake may belong to a Secret.
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        BadInput(match error.budget_breach() {
            Some(BudgetBreach::Depth { .. }) => format!("it nests deeper than the limit of {DEEPEST} levels"),
            Some(BudgetBreach::Documents { .. }) => format!("it has more than the limit of {MOST_DOCUMENTS} documents"),
            Some(BudgetBreach::Nodes { .. }) => format!("it has more than the limit of {MOST_VALUES} values"),
            Some(BudgetBreach::RecordedAnchorEvents { .. }) => {
                "its aliases expand past the limit of a million values".to_owned()
            }
            _ => format!("cannot read it as YAML or JSON: {error}"),
        })
    })
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Value, E> {
        Ok(Value::Scalar)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Value, E> {
        Ok(Value::Scalar)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Value, E> {
        Ok(Value::Scalar)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Value, E> {
        Ok(Value::Scalar)
    }

    fn visit_bytes<E>(self, _: &[u8]) -> Result<Value, E> {
        Ok(Value::Scalar)
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element()? {
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut fields = BTreeMap::new();
        while let Some((key, value)) = map.next_entry()? {
            if let Value::Text(key) = key {
                fields.insert(key, value);
            }
        }
        Ok(Value::Map(fields.into_iter().collect()))
    }
}
