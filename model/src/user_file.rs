//! TOML files that people write: read as any editor saves them, with errors that name the file, the line and the fix.

use std::{fmt::Display, ops::Range};

use anyhow::Result;
use serde::de::DeserializeOwned;

use crate::{Error::BadInput, text};

/// The text of a user's file, without a byte-order mark and with plain line ends.
#[derive(Debug)]
pub struct UserFile {
    name: String,
    text: String,
}

impl UserFile {
    /// Text that is already read. Errors call it `name`.
    pub fn new(name: &str, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Self { name: name.to_owned(), text }
    }

    /// Parses it. Mistyped keys get a suggestion if `T` denies unknown fields.
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let message = with_suggestion(error.message()).unwrap_or_else(|| in_plain_words(error.message()));
            let hint = self.lookalike_hint(span.start).unwrap_or_default();
            self.error_at(span, format!("{message}{hint}"))
        })
    }

    /// A [`BadInput`] about the value at `span`, as [`toml::Spanned`] gives it.
    pub(crate) fn error_at(&self, span: Range<usize>, message: impl Display) -> anyhow::Error {
        BadInput(format!("{}:{}: {message}", self.name, self.line_at(span.start) + 1)).into()
    }

    fn line_at(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
    }

    /// Text pasted from a web page or a chat holds characters that look like TOML's own.
    fn lookalike_hint(&self, offset: usize) -> Option<&'static str> {
        let line = self.text.lines().nth(self.line_at(offset))?;
        if line.trim_start().starts_with("```") {
            return Some("; this line is Markdown's fence: remove it");
        }
        line.chars().find_map(|character| match character {
            '\u{2018}' | '\u{2019}' | '\u{201c}' | '\u{201d}' => {
                Some("; this line has curly quotes: use straight ones")
            }
            '\u{a0}' | '\u{200b}' | '\u{feff}' => Some("; this line has a no-break or zero-width space: retype it"),
            _ => None,
        })
    }
}

/// The text in a file's bytes, if they are text. Windows PowerShell's `>` writes UTF-16.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks();
        String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).ok().filter(|_| odd.is_empty())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    text.filter(|text| !text.contains('\0'))
}

/// serde lists every name that it knows, each in backticks; the nearest one is more help.
fn with_suggestion(message: &str) -> Option<String> {
    let what = [("unknown field `", "key"), ("unknown variant `", "value")];
    let (_, what) = what.into_iter().find(|(start, _)| message.starts_with(start))?;
    let mut quoted = message.split('`').skip(1).step_by(2);
    Some(text::unknown(what, quoted.next()?, quoted))
}

/// serde names Rust's types.
fn in_plain_words(message: &str) -> String {
    let words = [
        ("expected a sequence", "expected a list in brackets"),
        ("expected a nonzero u8", "expected a number from 1 to 255, without quotes"),
        ("expected a boolean", "expected true or false, without quotes"),
        ("missing field", "missing key"),
    ];
    words.iter().fold(message.trim().to_owned(), |message, (theirs, ours)| message.replace(theirs, ours))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde::Deserialize;

    use super::*;
    use crate::{cell::RuntimeKind, exit::Exit};

    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Sample {
        runtime: RuntimeKind,
        script: String,
    }

    const SAMPLE: &str = "runtime = 'podman'\nscript = '''\na\nb'''\n";

    #[rstest]
    #[case::plain(SAMPLE.into())]
    #[case::byte_order_mark(format!("\u{feff}{SAMPLE}").into())]
    #[case::crlf(SAMPLE.replace('\n', "\r\n").into())]
    #[case::utf16(format!("\u{feff}{SAMPLE}").encode_utf16().flat_map(u16::to_le_bytes).collect())]
    fn every_editor_gives_the_same_values(#[case] bytes: Vec<u8>) {
        let sample: Sample = UserFile::new("f.toml", &decode(&bytes).unwrap()).parse().unwrap();
        assert_eq!(sample, Sample { runtime: RuntimeKind::Podman, script: "a\nb".into() });
    }

    #[rstest]
    #[case("script = ''\r\n\r\nruntme = 'podman'", "f.toml:3: unknown key `runtme`; did you mean `runtime`?")]
    #[case("script = ''\nruntime = 'podmn'", "f.toml:2: unknown value `podmn`; did you mean `podman`?")]
    #[case("runtime = \u{201c}podman\u{201d}", "curly quotes: use straight ones")]
    #[case("```toml\nruntime = 'podman'", "Markdown's fence: remove it")]
    #[case("runtime = 'podman'", "f.toml:1: missing key `script`")]
    fn a_mistake_is_bad_input_with_its_place_and_fix(#[case] text: &str, #[case] ending: &str) {
        let error = UserFile::new("f.toml", text).parse::<Sample>().unwrap_err();
        assert!(error.to_string().ends_with(ending), "{error}");
        assert_eq!(Exit::of_error(&error), Exit::BadInput);
    }
}
