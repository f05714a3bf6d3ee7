//! The limits on what an archive's documents may hold, so that none can fill memory.

use std::{fmt, marker::PhantomData, ops::Deref};

use anyhow::{Result, ensure};
use serde::{
    Deserialize, Deserializer,
    de::{self, SeqAccess, Visitor},
};

const LONGEST_LIST: usize = 10_000;
pub(super) const PAST_LIMIT: &str = "passes the limit of";

/// Indexes that list each other many times would otherwise multiply.
const MOST_REFERENCES: usize = 200_000;

/// How many references have been followed.
#[derive(Default)]
pub(super) struct Budget(usize);

impl Budget {
    pub(super) fn spend(&mut self, references: usize) -> Result<()> {
        ensure!(
            self.0 + references <= MOST_REFERENCES,
            "it refers to blobs more than the limit of {MOST_REFERENCES} times"
        );
        self.0 += references;
        Ok(())
    }
}

/// A string of bounded length, since it is repeated in findings. Go reads `null` as an empty one.
#[derive(Clone, Debug, Default)]
pub(super) struct Text<const LONGEST: usize = 255>(Box<str>);

impl<const LONGEST: usize> Text<LONGEST> {
    pub(super) fn new<E: de::Error>(text: &str) -> Result<Self, E> {
        if text.len() > LONGEST {
            return Err(E::custom(format!("{PAST_LIMIT} {LONGEST} bytes for a name")));
        }
        Ok(Self(text.into()))
    }
}

impl<'de, const LONGEST: usize> Deserialize<'de> for Text<LONGEST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(&Option::<String>::deserialize(deserializer)?.unwrap_or_default())
    }
}

impl<const LONGEST: usize> Deref for Text<LONGEST> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// A list that is refused as soon as it grows too long. Go writes an empty one as `null`.
#[derive(Debug, Default)]
pub(super) struct List<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
            type Value = List<T>;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a list")
            }

            fn visit_unit<E>(self) -> Result<List<T>, E> {
                Ok(List(Vec::new()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<List<T>, A::Error> {
                let mut all = Vec::new();
                while let Some(item) = items.next_element()? {
                    if all.len() == LONGEST_LIST {
                        return Err(de::Error::custom(format!("{PAST_LIMIT} {LONGEST_LIST} items in a list")));
                    }
                    all.push(item);
                }
                Ok(List(all))
            }
        }

        deserializer.deserialize_any(Items(PhantomData))
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}
