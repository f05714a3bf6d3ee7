//! Ways to get images onto nodes.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::plan::ProviderKind;

/// What a loader is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// Names of images in the runtime.
    Images,
    /// Archive files.
    Archives,
}

/// One of a provider's own loaders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loader {
    /// What it is given.
    pub input: Input,
    /// Whether it is `k3d image import --mode direct`.
    pub direct: bool,
}

/// The loaders that a check runs through. Each makes a check of its own, named with a suffix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loaders {
    /// The provider's default for this input, with no suffix.
    Usual(Input),
    /// As `Usual`, and on k3d `-direct`.
    EachMode(Input),
    /// `EachMode` of images, and of archives with `-archive`.
    Every,
}

/// A user's own loader, with `{cluster}`, `{images}` and `{archive}` for its arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CustomLoader {
    text: String,
    words: Vec<String>,
}

impl Loaders {
    /// Each loader that this provider has, with its suffix.
    pub(crate) fn of(self, provider: ProviderKind) -> Vec<(String, Loader)> {
        let (inputs, each_mode) = match self {
            Self::Usual(input) => (vec![("", input)], false),
            Self::EachMode(input) => (vec![("", input)], true),
            Self::Every => (vec![("", Input::Images), ("-archive", Input::Archives)], true),
        };
        let modes = [("", false), ("-direct", true)];
        let modes = &modes[..if each_mode && provider == ProviderKind::K3d { 2 } else { 1 }];
        let loaders = inputs.into_iter().flat_map(|(of_input, input)| {
            modes
                .iter()
                .map(move |(of_mode, direct)| (format!("{of_input}{of_mode}"), Loader { input, direct: *direct }))
        });
        loaders.collect()
    }
}

impl CustomLoader {
    /// The command's words for one load. `Err` says why it cannot take this input.
    pub(crate) fn words(&self, cluster: &str, input: Input, sources: &[String]) -> Result<Vec<String>, String> {
        let placeholder = self.takes(input)?;
        let words = self.words.iter().map(|word| word.replace("{cluster}", cluster)).flat_map(|word| {
            if word.contains(placeholder) {
                sources.iter().map(|source| word.replace(placeholder, source)).collect()
            } else {
                vec![word]
            }
        });
        Ok(words.collect())
    }

    /// The placeholder for this input, or why there is none.
    pub(crate) fn takes(&self, input: Input) -> Result<&'static str, String> {
        let placeholder = match input {
            Input::Images => "{images}",
            Input::Archives => "{archive}",
        };
        if self.text.contains(placeholder) { Ok(placeholder) } else { Err(format!("--loader has no {placeholder}")) }
    }
}

impl FromStr for CustomLoader {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut words = shlex::split(text).ok_or("a quote is not closed")?;
        if text.contains("{images}") == text.contains("{archive}") {
            return Err("it needs either {images} or {archive}, and may have {cluster}".to_owned());
        }
        if let Some(word) = words.iter().find(|word| ["|", "||", "&&", ";", "<", ">"].contains(&word.as_str())) {
            return Err(format!("no shell reads it, so `{word}` would be an argument; put the commands in a script"));
        }
        // Loaders run in the check's folder, so paths that the user typed must not be relative.
        for word in words
            .iter_mut()
            .enumerate()
            .filter(|(index, word)| word.starts_with("./") || (*index == 0 && word.contains('/')))
        {
            *word.1 = std::path::absolute(&word.1).map_err(|error| error.to_string())?.to_string_lossy().into_owned();
        }
        Ok(Self { text: text.to_owned(), words })
    }
}

impl fmt::Display for CustomLoader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("load --to {cluster} {images}", &["load", "--to", "c", "a b", "$(x)"])]
    #[case("load 'one word' --image={images}", &["load", "one word", "--image=a b", "--image=$(x)"])]
    fn each_image_is_one_argument(#[case] text: &str, #[case] words: &[&str]) {
        let loader: CustomLoader = text.parse().unwrap();
        assert_eq!(loader.words("c", Input::Images, &["a b".into(), "$(x)".into()]).unwrap(), words);
        assert_eq!(loader.takes(Input::Archives).unwrap_err(), "--loader has no {archive}");
    }

    #[rstest]
    fn a_command_that_cannot_work_is_refused(
        #[values("load {cluster}", "load '{images}", "load {images} {archive}", "save {images} | load")] text: &str,
    ) {
        assert!(text.parse::<CustomLoader>().is_err());
    }

    #[test]
    fn only_k3d_has_a_direct_mode() {
        let suffixes = |provider| Loaders::Every.of(provider).into_iter().map(|(suffix, _)| suffix).collect::<Vec<_>>();
        assert_eq!(suffixes(ProviderKind::Kind), ["", "-archive"]);
        assert_eq!(suffixes(ProviderKind::K3d), ["", "-direct", "-archive", "-archive-direct"]);
    }
}
