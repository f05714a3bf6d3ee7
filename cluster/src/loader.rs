//! Ways to get images onto nodes.

use std::{fmt, path::Path, str::FromStr};

use loadproof_model::report::SkipKind;
use serde::{Deserialize, Serialize};

use crate::command::Command;

/// A program that gets images onto a cluster's nodes. Each provider is one, and so is a user's own.
pub trait Loader: Send + Sync {
    /// The host's command for one load. It gets the runtime's variables, the provider on `PATH`, and `KUBECONFIG`.
    fn command(&self, request: &Request) -> Result<Command, Unsupported>;
}

/// One load.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The provider's program.
    pub provider: &'a Path,
    /// The cluster's name.
    pub cluster: &'a str,
    /// How to load.
    pub way: LoadMode,
    /// The images' names, or the archives' paths.
    pub sources: &'a [String],
    /// The nodes to load onto, if not all. Only a provider's own loader and ours are asked for that.
    pub nodes: Option<&'a [String]>,
}

/// Why a loader cannot take a load. The check is skipped with these words.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unsupported(pub String);

/// What a loader is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// Names of images in the runtime.
    Images,
    /// Archive files.
    Archives,
}

/// One way to call a loader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoadMode {
    /// What it is given.
    pub input: Input,
    /// Whether it goes straight to the nodes, as `k3d image import --mode direct` does.
    pub direct: bool,
}

/// A user's own loader, with `{cluster}`, `{images}` and `{archive}` for its arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CustomLoader {
    text: String,
    words: Vec<String>,
}

impl Request<'_> {
    /// The source in a request that only asks whether a loader takes such a load. Its command is not run.
    pub const ANY_SOURCE: &'static str = "any";

    /// Refuses any other input. A gate accepts the skips that come of this.
    pub fn must_be_of(&self, input: Input) -> Result<(), Unsupported> {
        (self.way.input == input).then_some(()).ok_or_else(|| self.wrong_input())
    }

    /// The kind of skip that a loader's refusal of this load makes.
    pub fn skip_kind(&self, refusal: &Unsupported) -> SkipKind {
        if *refusal == self.wrong_input() { SkipKind::NotForThisLoader } else { SkipKind::Other }
    }

    fn wrong_input(&self) -> Unsupported {
        Unsupported(format!("--loader has no {}", self.way.input.placeholder()))
    }
}

impl Input {
    fn placeholder(self) -> &'static str {
        match self {
            Self::Images => "{images}",
            Self::Archives => "{archive}",
        }
    }
}

impl CustomLoader {
    /// The text that stands for `loadproof load`.
    pub(crate) const BUILTIN: &str = "builtin";

    /// Whether it is `loadproof load`, which takes every load that a provider's own loader does.
    pub fn is_builtin(&self) -> bool {
        self.text == Self::BUILTIN
    }
}

impl Loader for CustomLoader {
    fn command(&self, request: &Request) -> Result<Command, Unsupported> {
        if self.is_builtin() {
            let load = Command::of(&self.words).args(["--cluster", request.cluster]);
            let flag = if request.way.input == Input::Archives { "--archive=" } else { "" };
            let sources = request.sources.iter().map(|source| format!("{flag}{source}"));
            return Ok(load.args(request.nodes.map(|nodes| format!("--nodes={}", nodes.join(",")))).args(sources));
        }
        request.must_be_of(if self.text.contains("{images}") { Input::Images } else { Input::Archives })?;
        let placeholder = request.way.input.placeholder();
        let words = self.words.iter().map(|word| word.replace("{cluster}", request.cluster)).flat_map(|word| {
            if word.contains(placeholder) {
                request.sources.iter().map(|source| word.replace(placeholder, source)).collect()
            } else {
                vec![word]
            }
        });
        Ok(Command::of(words))
    }
}

impl FromStr for CustomLoader {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == Self::BUILTIN {
            let program = std::env::current_exe().map_err(|error| error.to_string())?;
            return Ok(Self { text: text.to_owned(), words: Command::new(program).arg("load").words });
        }
        let mut words = shlex::split(text).ok_or("a quote is not closed")?;
        if text.contains("{images}") == text.contains("{archive}") {
            return Err("it needs either {images} or {archive}, and may have {cluster}".to_owned());
        }
        if let Some(word) = words.iter().find(|word| ["|", "||", "&&", ";", "<", ">"].contains(&word.as_str())) {
            return Err(format!("no shell reads it, so `{word}` would be an argument; put the commands in a script"));
        }
        // Loaders run in the check's folder, so paths that the user typed must not be relative.
        for (index, word) in words.iter_mut().enumerate() {
            if word.starts_with("./") || (index == 0 && word.contains('/')) {
                *word = std::path::absolute(&word).map_err(|error| error.to_string())?.to_string_lossy().into_owned();
            }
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
        let sources = ["a b".to_owned(), "$(x)".to_owned()];
        let command = |input| {
            let way = LoadMode { input, direct: false };
            loader.command(&Request { provider: "".as_ref(), cluster: "c", way, sources: &sources, nodes: None })
        };
        assert_eq!(command(Input::Images).unwrap().words, words);
        assert_eq!(command(Input::Archives).unwrap_err().0, "--loader has no {archive}");
    }

    #[rstest]
    fn a_command_that_cannot_work_is_refused(
        #[values("load {cluster}", "load '{images}", "load {images} {archive}", "save {images} | load")] text: &str,
    ) {
        assert!(text.parse::<CustomLoader>().is_err());
    }
}
