//! A document as a plain tree, which borrows its strings from the text.

use std::{borrow::Cow, cell::Cell, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};

pub(super) const MOST_VALUES: usize = 4_000_000;

pub(super) enum Value<'a> {
    Null,
    /// A number or a boolean.
    Scalar,
    Text(Cow<'a, str>),
    List(Box<[Value<'a>]>),
    /// Sorted by key. A repeated key keeps all of its values, in the order of the text.
    Map(Box<[Field<'a>]>),
    /// An unquoted `{{ .Field }}`, which YAML reads as a map whose key is a map. Holds what is between the braces.
    Template(Box<Value<'a>>),
}

pub(super) type Field<'a> = (Cow<'a, str>, Value<'a>);

impl<'a> Value<'a> {
    /// The last value of a key, which is the one that kubectl takes.
    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        self.all(key).last().map(|(_, value)| value)
    }

    /// Each time that a key is written.
    pub(super) fn all(&self, key: &str) -> &[Field<'a>] {
        let fields = self.fields();
        &fields[fields.partition_point(|(own, _)| **own < *key)..fields.partition_point(|(own, _)| **own <= *key)]
    }

    pub(super) fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The text of a key, unless it is empty.
    pub(super) fn text_at(&self, key: &str) -> Option<&str> {
        self.get(key)?.text().filter(|text| !text.is_empty())
    }

    pub(super) fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub(super) fn fields(&self) -> &[Field<'a>] {
        if let Self::Map(fields) = self { fields } else { &[] }
    }
}

impl<'de> Deserialize<'de> for Value<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Counting(&Cell::new(0)).deserialize(deserializer)
    }
}

/// Reads a value, and stops once the count has passed [`MOST_VALUES`].
#[derive(Clone, Copy)]
pub(super) struct Counting<'a>(pub &'a Cell<usize>);

impl<'de> DeserializeSeed<'de> for Counting<'_> {
    type Value = Value<'de>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value<'de>, D::Error> {
        self.0.set(self.0.get() + 1);
        if self.0.get() > MOST_VALUES {
            return Err(Error::custom(too_many_values()));
        }
        deserializer.deserialize_any(self)
    }
}

pub(super) fn too_many_values() -> String {
    format!("it has more than the limit of {MOST_VALUES} values")
}

impl<'de> Visitor<'de> for Counting<'_> {
    type Value = Value<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value<'de>, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Value<'de>, E> {
        Ok(Value::Scalar)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Value<'de>, E> {
        Ok(Value::Scalar)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Value<'de>, E> {
        Ok(Value::Scalar)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Value<'de>, E> {
        Ok(Value::Scalar)
    }

    fn visit_str<E>(self, text: &str) -> Result<Value<'de>, E> {
        Ok(Value::Text(text.to_owned().into()))
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Value<'de>, E> {
        Ok(Value::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value<'de>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Value::List(items.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value<'de>, A::Error> {
        let (mut fields, mut unnamed, mut template) = (Vec::new(), Vec::new(), None);
        while let Some((key, value)) = map.next_entry_seed(self, self)? {
            match key {
                Value::Text(key) => fields.push((key, value)),
                Value::Map(_) => template = Some(key),
                // A number, as in a map of ports. What lies under it still counts.
                _ => unnamed.push(value),
            }
        }
        fields.extend((!unnamed.is_empty()).then(|| ("?".into(), Value::List(unnamed.into()))));
        fields.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(match template {
            Some(inside) if fields.is_empty() => Value::Template(inside.into()),
            _ => Value::Map(fields.into()),
        })
    }
}

/// Where a string of the tree is in the text. `None` if it had to be copied, as one with an escape is.
pub(super) fn offset_of(part: &str, text: &str) -> Option<usize> {
    part.as_ptr().addr().checked_sub(text.as_ptr().addr()).filter(|offset| *offset < text.len())
}

/// How many line ends these bytes hold.
pub(super) fn line_ends(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte == b'\n').count()
}
